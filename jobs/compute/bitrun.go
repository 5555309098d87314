package compute

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/tfhe"
)

// releaseBitwise is Release for outputs of which some are bitwise. The others go
// their usual way, once every bit has been given and before any is decrypted.
// So does the test of IfZero, without which no bit is decrypted at all.
func (m *Machine) releaseBitwise(outputs []Output) ([]Result, error) {
	isBitwise := func(o Output) bool { return o.Value.Bitwise() }
	first, asked := slices.IndexFunc(outputs, isBitwise), len(outputs)
	bitwise, guard := slices.DeleteFunc(slices.Clone(outputs), func(o Output) bool { return !isBitwise(o) }), outputs[first].IfZero
	if slices.ContainsFunc(bitwise, func(o Output) bool { return o.IfZero != guard }) {
		return nil, &OutputError{first, outputs[first].Name, errors.New("the bitwise outputs of one release must have the same IfZero")}
	}
	if _, ok := m.engine.(plain); ok {
		return m.engine.release(m, outputs)
	}
	test := slices.IndexFunc(outputs, func(o Output) bool {
		return o.Value == guard && o.OnlyZeros && o.IfZero.n == nil && len(o.To) == len(m.members)
	})
	if test < 0 && guard.n != nil {
		test, outputs = asked, append(outputs, Output{Name: "a check", Value: guard, To: m.members, OnlyZeros: true})
	}
	results := make([]Result, len(outputs))
	if plan, ok := m.engine.(*Plan); ok {
		s, err := compileBits(m, bitwise, plan.holders)
		if err != nil {
			return nil, &OutputError{first, outputs[first].Name, err}
		}
		err = m.releaseOthers(outputs, results)
		if culprit, ok := errors.AsType[*OutputError](err); ok && culprit.Index == asked {
			culprit.Index = first
		}
		plan.addBits(s, int64(m.times))
		return results[:asked], err
	}

	e, err := m.engine.(*encrypted).collectBits(m, bitwise)
	if err == nil {
		err = m.releaseOthers(outputs, results)
	}
	shut := test >= 0 && results[test].Hidden(0)
	if err == nil && !shut {
		err = e.evaluate()
	}
	if err != nil {
		return nil, err
	}
	rest := e.outputs
	for i, o := range outputs {
		if !isBitwise(o) {
			continue
		}
		if results[i].shut = shut; !shut && slices.Contains(o.To, e.run.Self) {
			results[i] = e.result(rest[0])
		}
		rest = rest[1:]
	}
	return results[:asked], nil
}

// releaseOthers sets the results of the outputs that are not bitwise.
func (m *Machine) releaseOthers(outputs []Output, results []Result) error {
	var places []int
	for i, o := range outputs {
		if !o.Value.Bitwise() {
			places = append(places, i)
		}
	}
	if len(places) == 0 {
		return nil
	}
	released, err := m.engine.release(m, convert(places, func(i int) Output { return outputs[i] }))
	if culprit, ok := errors.AsType[*OutputError](err); ok {
		culprit.Index = places[culprit.Index]
	}
	for i, result := range released {
		results[places[i]] = result
	}
	return err
}

// bitExecutor runs a bitStage. At a node that does not evaluate it only makes the
// collective calls.
type bitExecutor struct {
	*bitStage
	run   *encrypted
	ctx   context.Context
	group TFHECollective
	ev    *tfhe.Evaluator
	keys  *tfhe.Keys
	given [][][]byte // by owner, then by chunk
}

func (r *encrypted) collectBits(m *Machine, outputs []Output) (e *bitExecutor, err error) {
	e = &bitExecutor{run: r, ctx: m.ctx}
	var ok bool
	if e.group, ok = r.Collective.(TFHECollective); !ok {
		return nil, errors.New("bitwise integers need a Collective that is also a TFHECollective")
	}
	if e.bitStage, err = compileBits(m, outputs, r.plan.holders); err != nil {
		return nil, err
	}
	if err := r.spend(e.listed().releases()); err != nil || len(e.audiences) == 0 {
		return e, err
	}
	if e.ev, err = tfhe.NewEvaluator(r.Backend, e.setting); err != nil {
		return nil, err
	}
	// All keys come first, since making them can need members that the rest does not.
	if _, err := r.prepare(e.ctx, new(stage)); err != nil {
		return nil, err
	}
	if e.keys, err = e.group.TFHEKeys(e.ctx, e.setting.Preset); err != nil {
		return nil, err
	}
	parts := e.parts()
	e.given, err = e.group.TFHEInputs(e.ctx, r.step(), e.setting.Preset, parts, e.encrypt)
	if err == nil && r.Collective.Evaluates() && !slices.EqualFunc(parts, e.given, func(part TFHEPart, given [][]byte) bool {
		return slices.Equal(part.Sizes, convert(given, func(data []byte) int { return len(data) }))
	}) {
		err = fmt.Errorf("%w: got other encrypted bits than were planned", schemes.ErrMismatch)
	}
	return e, err
}

// encrypt packs those of the local party's bits that some output depends on.
func (e *bitExecutor) encrypt() (packed [][]byte, err error) {
	values := map[*source][]*big.Int{}
	for _, s := range e.sources {
		if slices.Contains(s.Owners, e.run.Self) {
			read, err := s.read(e.run.Self)
			if err != nil {
				return nil, err
			}
			values[s] = read.asWide()
		}
	}
	for first, lanes := range e.chunks {
		var bits []uint8
		for lane := first; lane < first+lanes; lane++ {
			for _, number := range e.program.Inputs[slices.Index(e.members, e.run.Self)] {
				in := e.inputs[number]
				bits = append(bits, uint8(values[in.source][lane+int(in.element)].Bit(int(in.bit))))
			}
		}
		data, err := e.ev.Encrypt(e.keys, tfhe.Bit, bits)
		if err = errors.Join(err, e.ctx.Err()); err != nil {
			return nil, err
		}
		packed = append(packed, data)
	}
	return packed, nil
}

// evaluate computes and decrypts one chunk after another, so that memory does not
// grow with the lanes.
func (e *bitExecutor) evaluate() error {
	for first, lanes := range e.chunks {
		if err := e.evaluateChunk(first/e.chunk, lanes); err != nil {
			return err
		}
	}
	return nil
}

func (e *bitExecutor) evaluateChunk(chunk, lanes int) error {
	var outputs []*tfhe.Ciphertexts
	defer func() { freeAll(outputs) }()
	for i, a := range e.audiences {
		for from, total := 0, lanes*len(a.wires); from < total; from += squashedBits {
			count := min(squashedBits, total-from)
			err := e.decrypt(a, count, func() (_ *tfhe.Squashed, err error) {
				if outputs == nil {
					if outputs, err = e.compute(chunk); err != nil {
						return nil, err
					}
				}
				return e.ev.Squash(e.ctx, e.keys, outputs[i].Slice(from, from+count))
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *bitExecutor) compute(chunk int) ([]*tfhe.Ciphertexts, error) {
	var inputs []*tfhe.Ciphertexts
	defer func() { freeAll(inputs) }()
	for i, part := range e.parts() {
		ct, err := e.ev.Unpack(e.given[i][chunk])
		if err != nil {
			return nil, fmt.Errorf("the input of %s: %w", part.Owner, err)
		}
		inputs = append(inputs, ct)
	}
	return e.ev.Run(e.ctx, e.keys, e.program.Program, inputs...)
}

// decrypt releases the next count bits of an audience, which squash computes.
func (e *bitExecutor) decrypt(a *audience, count int, squash func() (*tfhe.Squashed, error)) error {
	var squashed *tfhe.Squashed
	defer func() { squashed.Free() }()
	err := e.run.Collective.Unattended(e.ctx, e.run.step(), func() (err error) {
		if e.run.Collective.Evaluates() {
			squashed, err = squash()
		}
		return err
	})
	if err != nil {
		return err
	}
	bits, err := e.group.TFHERelease(e.ctx, e.run.step(), e.setting.Preset, count, squashed, a.to)
	if err == nil && slices.Contains(a.to, e.run.Self) && len(bits) != count {
		err = fmt.Errorf("%w: a release gave %d bits for %d", schemes.ErrMismatch, len(bits), count)
	}
	a.bits = append(a.bits, bits...)
	return err
}
