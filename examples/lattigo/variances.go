package main

import (
	"errors"

	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	"github.com/tuneinsight/lattigo/v6/schemes/bgv"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/bfv"
	"github.com/witan-fhe/witan/schemes/lattigo"
)

// variances is the program of the party that has these readings. It sums the
// squared differences of all pairs of parties, which gives n·(n−1) times the variance.
func variances(own []uint64) compute.Program {
	return func(m *compute.Machine) (any, error) {
		preset, err := schemes.PresetByName("n14")
		if err != nil {
			return nil, err
		}
		n := len(m.Members())
		released, err := m.ReleaseExternal(compute.External{
			Name: "each sensor's variance", Owners: m.Members(),
			Needs: compute.Needs{Preset: preset, Relinearization: preset.TopLevel()},
			Inputs: func(s schemes.Setting) ([]schemes.Meta, error) {
				input, err := s.BFV(preset.PlainPrimes()[0], preset.TopLevel())
				return []schemes.Meta{input}, err
			},
			Encode: func(ev *schemes.Evaluator, input schemes.Meta, _ string, _ int) (*schemes.Plaintext, error) {
				return bfv.Encode(ev, input, own)
			},
			Declare:  func(inputs []schemes.Meta) ([]schemes.Meta, error) { return declare(inputs[0], n*(n-1)/2) },
			Evaluate: evaluate,
		})
		if len(released) == 0 { // an error, or the program is only being planned
			return nil, err
		}
		defer released[0].Free()
		sums, result := make([]uint64, len(own)), make([]float64, len(own))
		err = bfv.Decode(released[0], sums)
		for i, sum := range sums {
			result[i] = float64(sum) / float64(n*(n-1))
		}
		return result, err
	}
}

// declare bounds the noise, which Lattigo does not track, by taking the steps of evaluate on a Meta.
func declare(input schemes.Meta, pairs int) ([]schemes.Meta, error) {
	m, err := input.Add(input)
	if err == nil {
		m, err = m.Mul(m)
	}
	if err == nil {
		m, err = m.Relinearize()
	}
	if err == nil {
		m, err = m.Sum(pairs)
	}
	return []schemes.Meta{m}, err
}

// evaluate hands the parameters, keys and inputs to Lattigo, and takes its result back.
func evaluate(ev *schemes.Evaluator, keys *schemes.Keys, inputs [][]*schemes.Ciphertext, declared []schemes.Meta) ([]*schemes.Ciphertext, error) {
	params, err := lattigo.BFVParameters(ev.Setting().Preset, declared[0].Prime())
	if err != nil {
		return nil, err
	}
	collectiveKeys, err := lattigo.EvaluationKeys(keys)
	if err != nil {
		return nil, err
	}
	evaluator := bgv.NewEvaluator(params, collectiveKeys, true)

	var earlier []*rlwe.Ciphertext
	var total *rlwe.Ciphertext
	for _, input := range inputs {
		x, err := lattigo.Ciphertext(input[0])
		if err != nil {
			return nil, err
		}
		for _, y := range earlier {
			term := x.CopyNew()
			err := errors.Join(evaluator.Sub(x, y, term), evaluator.MulRelin(term, term, term))
			if err == nil && total != nil {
				err = evaluator.Add(total, term, term)
			}
			if err != nil {
				return nil, err
			}
			total = term
		}
		earlier = append(earlier, x)
	}
	result, err := lattigo.Import(ev, total, declared[0])
	return []*schemes.Ciphertext{result}, err
}
