package compute

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/ckks"
)

// executor runs a circuit. At a node that does not evaluate it only makes the
// collective calls.
type executor struct {
	*encrypted
	ctx  context.Context
	c    *circuit
	ev   *schemes.Evaluator
	keys *schemes.Keys

	bootstrapper *ckks.Bootstrapper
}

// collect gives the local party's inputs, and fills the input registers.
func (e *executor) collect() error {
	inputs := slices.DeleteFunc(slices.Clone(e.c.registers), func(r *register) bool { return r.kind != kindInput })
	of := func(owner string) []*register {
		return slices.DeleteFunc(slices.Clone(inputs), func(r *register) bool { return !slices.Contains(r.feed.owners, owner) })
	}
	each := func(r *register) meta {
		m, _ := r.feed.each(r.at) // compiling has checked it
		return m
	}
	own := func() ([]*ciphertext, error) { return e.encrypt(of(e.Self)) }
	if e.c.summed {
		sums, err := e.Collective.Sum(e.ctx, e.step(), inputs[0].feed.owners, convert(inputs, each), own)
		if err != nil {
			return err
		}
		return e.take(inputs, sums)
	}
	var parts []Part
	var order []*register
	for _, member := range e.plan.setting.Members {
		if owned := of(member); len(owned) > 0 {
			parts, order = append(parts, Part{member, convert(owned, each)}), append(order, owned...)
		}
	}
	given, err := e.Collective.Inputs(e.ctx, e.step(), parts, own)
	if err != nil {
		return err
	}
	return e.take(order, slices.Concat(given...))
}

func (e *executor) encrypt(inputs []*register) ([]*ciphertext, error) {
	values := map[*source]numbers{}
	for _, r := range inputs {
		if s := r.feed.source; s != nil && values[s].len() == 0 {
			var err error
			if values[s], err = s.read(e.Self); err != nil {
				return nil, err
			}
		}
	}
	cts := make([]*ciphertext, len(inputs))
	err := inParallel(len(inputs), func(i int) error {
		f := inputs[i].feed
		m, err := f.describe(inputs[i].at)
		if err = errors.Join(err, e.ctx.Err()); err != nil {
			return err
		}
		pt, err := f.encode(e.ev, m, values[f.source])
		if err != nil {
			return err
		}
		defer pt.Free()
		cts[i], err = e.ev.Encrypt(pt, e.keys.Public)
		return err
	})
	if err != nil {
		freeAll(cts)
		return nil, err
	}
	return cts, nil
}

func inParallel(count int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func freeAll[T interface{ Free() }](values []T) {
	for _, v := range values {
		v.Free()
	}
}

// take puts ciphertexts in their registers. Flooding follows the registers' Metas,
// so a ciphertext that has another is refused.
func (e *executor) take(registers []*register, cts []*ciphertext) error {
	if !e.Collective.Evaluates() {
		freeAll(cts)
		return nil
	}
	if !slices.EqualFunc(registers, cts, func(r *register, ct *ciphertext) bool { return r.meta == ct.Meta() }) {
		freeAll(cts)
		return fmt.Errorf("%w: got ciphertexts other than the %d planned, which start with %v", schemes.ErrMismatch, len(registers), registers[0].meta)
	}
	for i, r := range registers {
		r.ct = cts[i]
	}
	return nil
}

func (e *executor) evaluate() error {
	for _, r := range e.c.registers {
		if o := r.operand; o != nil {
			o.uses, o.level = o.uses+1, max(o.level, r.at)
		}
	}
	for rest := e.c.registers; len(rest) > 0; {
		count, err := 1, e.ctx.Err()
		switch r := rest[0]; {
		case err != nil || r.kind == kindInput:
		case r.kind == kindRefresh:
			for count < len(rest) && rest[count].round == r.round {
				count++
			}
			err = e.refresh(rest[:count])
		case e.Collective.Evaluates():
			err = e.compute(r)
		}
		if err != nil {
			return err
		}
		for _, r := range rest[:count] {
			r.drop()
		}
		rest = rest[count:]
	}
	return nil
}

// drop frees what r was the last to use.
func (r *register) drop() {
	for _, arg := range r.args {
		if arg.uses--; arg.uses == 0 {
			arg.ct.Free()
			arg.ct = nil
		}
	}
	if o := r.operand; o != nil {
		if o.uses--; o.uses == 0 {
			o.pt.Free()
		}
	}
}

func (e *executor) free() {
	e.bootstrapper.Free()
	for _, r := range e.c.registers {
		if r.ct.Free(); r.operand != nil {
			r.operand.pt.Free()
		}
	}
}

func (e *executor) compute(r *register) error {
	args := convert(r.args, func(arg *register) *ciphertext { return arg.ct })
	// Operands meet at the lowest one's level, so it is enough to lower the first.
	if !slices.ContainsFunc(r.args, func(arg *register) bool { return arg.meta.Level() == r.at }) {
		low, err := e.ev.Lower(args[0], r.at)
		if err != nil {
			return err
		}
		defer low.Free()
		args[0] = low
	}
	ct, err := r.run(e, args)
	if err != nil {
		return err
	}
	return e.take([]*register{r}, []*ciphertext{ct})
}

func (e *executor) plaintext(o *operand) (*schemes.Plaintext, error) {
	if o.pt != nil {
		return o.pt, nil
	}
	m, err := o.describe(o.level)
	if err == nil {
		o.pt, err = o.encode(e.ev, m)
	}
	return o.pt, err
}

func (e *executor) batch(registers []*register) Batch {
	b := Batch{Metas: metasOf(registers)}
	if e.Collective.Evaluates() {
		b.Ciphertexts = convert(registers, func(r *register) *ciphertext { return r.ct })
	}
	return b
}

func (e *executor) refresh(registers []*register) error {
	worn := convert(registers, func(r *register) *register { return r.args[0] })
	fresh, err := e.Collective.Refresh(e.ctx, e.step(), e.batch(worn))
	if err != nil {
		return err
	}
	return e.take(registers, fresh)
}

// decrypt releases the openings, those with the same recipients together.
func (e *executor) decrypt(opened map[*opening]Result) error {
	for rest := e.c.openings; len(rest) > 0; {
		to := rest[0].To
		var now, later []*opening
		var registers []*register
		for _, o := range rest {
			if slices.Equal(o.To, to) {
				now, registers = append(now, o), append(registers, o.registers...)
			} else {
				later = append(later, o)
			}
		}
		plaintexts, err := e.Collective.Release(e.ctx, e.step(), e.batch(registers), to)
		if err == nil && slices.Contains(to, e.Self) {
			err = decodeAll(now, len(registers), plaintexts, opened)
		}
		if freeAll(plaintexts); err != nil {
			return err
		}
		rest = later
	}
	return nil
}

func decodeAll(openings []*opening, count int, plaintexts []*schemes.Plaintext, opened map[*opening]Result) (err error) {
	if len(plaintexts) != count {
		return fmt.Errorf("%w: a release gave %d plaintexts for %d ciphertexts", schemes.ErrMismatch, len(plaintexts), count)
	}
	for _, o := range openings {
		if opened[o], err = o.decode(plaintexts[:len(o.registers)]); err != nil {
			return err
		}
		plaintexts = plaintexts[len(o.registers):]
	}
	return nil
}
