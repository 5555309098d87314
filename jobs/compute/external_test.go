package compute_test

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/bfv"
)

// externalProduct multiplies ann's and cy's values for bob, and counts its evaluations.
func externalProduct(evaluations *atomic.Int32) compute.External {
	preset := schemes.Presets()[1]
	return compute.External{
		Name: "products", Owners: []string{"cy", "ann"}, To: []string{"bob"},
		Needs: compute.Needs{Preset: preset, Relinearization: 4},
		Inputs: func(s schemes.Setting) ([]schemes.Meta, error) {
			m, err := s.BFV(65537, 4)
			return []schemes.Meta{m}, err
		},
		Encode: func(ev *schemes.Evaluator, m schemes.Meta, owner string, _ int) (*schemes.Plaintext, error) {
			return bfv.Encode(ev, m, []uint64{uint64(len(owner)), 10})
		},
		Declare: func(in []schemes.Meta) ([]schemes.Meta, error) {
			m, err := in[0].Mul(in[0])
			if err == nil {
				m, err = m.Relinearize()
			}
			return []schemes.Meta{m}, err
		},
		Evaluate: func(ev *schemes.Evaluator, keys *schemes.Keys, in [][]*schemes.Ciphertext, _ []schemes.Meta) ([]*schemes.Ciphertext, error) {
			evaluations.Add(1)
			ct, err := ev.Mul(in[0][0], in[1][0])
			if err == nil {
				ct, err = ev.Relinearize(ct, keys)
			}
			return []*schemes.Ciphertext{ct}, err
		},
	}
}

func externally(e compute.External) compute.Program {
	return func(m *compute.Machine) (any, error) {
		plaintexts, err := m.ReleaseExternal(e)
		if len(plaintexts) == 0 {
			return nil, err
		}
		values := make([]uint64, 3)
		return values, bfv.Decode(plaintexts[0], values)
	}
}

func TestAnExternalComputationIsPlannedAndReleased(t *testing.T) {
	var evaluations atomic.Int32
	program := externally(externalProduct(&evaluations))
	results, err := group.Run(t.Context(), true, program)
	if got, _ := results["bob"].([]uint64); err != nil || !slices.Equal(got, []uint64{6, 100, 0}) || results["ann"] != nil || evaluations.Load() != 1 {
		t.Fatalf("got %v after %d evaluations, and %v", results, evaluations.Load(), err)
	}
	plan, err := compute.NewPlan(t.Context(), compute.Setting{Members: members, Threshold: 3, TrustCombiner: true}, program)
	if err != nil {
		t.Fatal(err)
	}
	if r := plan.Releases[0]; r.Name != "products" || r.Len != 256 || r.Times != 1 || plan.FloodedShares != 1 ||
		!plan.Keys[0].Relinearization || !strings.Contains(plan.Notes[0], "Nothing checks") {
		t.Errorf("the plan is %+v", plan)
	}
}

func TestAnExternalComputationNeedsTrustAndItsDeclaredBound(t *testing.T) {
	type metas = []schemes.Meta
	honest := externalProduct(new(atomic.Int32))
	declaring := func(declare func(metas) (metas, error)) compute.Program {
		e := honest
		e.Declare = declare
		return externally(e)
	}
	if _, err := group.Run(t.Context(), false, externally(honest)); err == nil || !strings.Contains(err.Error(), "trust_combiner") {
		t.Errorf("without trust: %v", err)
	}
	if _, err := compute.RunPlain(t.Context(), members, externally(honest)); err == nil || !strings.Contains(err.Error(), "no plain run") {
		t.Errorf("a plain run: %v", err)
	}
	for name, c := range map[string]struct {
		declare func(metas) (metas, error)
		want    error
	}{
		"another bound": {func(in metas) (metas, error) { return in, nil }, schemes.ErrMismatch},
		"no bound":      {func(metas) (metas, error) { return metas{{}}, nil }, schemes.ErrMismatch},
		"no room": {func(in metas) (metas, error) {
			m, err := in[0].Assume(0, 0x1p200)
			return metas{m}, err
		}, compute.ErrNoRoom},
	} {
		if _, err := group.Run(t.Context(), true, declaring(c.declare)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestKeysThatCannotExistAreRefusedInThePlan(t *testing.T) {
	sums, products := schemes.Presets()[0], schemes.Presets()[1]
	for words, needs := range map[string]compute.Needs{
		"a preset from schemes.PresetByName": {},
		"no evaluation keys":                 {Preset: sums},
		"element 4 at level 2":               {Preset: products, Galois: map[uint64]int{4: 2}},
		"key at level 9":                     {Preset: products, Relinearization: 9},
	} {
		_, err := compute.NewPlan(t.Context(), setting, func(m *compute.Machine) (any, error) { return nil, m.MakeKeys(needs) })
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}
