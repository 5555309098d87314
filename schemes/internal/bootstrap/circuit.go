package bootstrap

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/schemes"
)

// Circuit is a Plan with its constants on a backend.
type Circuit struct {
	plan                    *Plan
	ring                    *rlwe.Ring
	galois                  map[bool][]need // by whether the keys are direct
	toSlots, toCoefficients []encoded
	steps                   []step
	// unit is X^(N/2), which is i in every slot.
	unit backend.Polys
	// centre is −1/4, as the reduction's input has it before its rescaling.
	centre backend.Scalars
}

type need struct {
	element uint64
	level   int
}

// encoded is a matrix as backend.Linear takes it.
type encoded struct {
	matrix
	diagonals backend.Diagonals
	index     [][]int
}

// NewCircuit encodes the constants.
func NewCircuit(ev *schemes.Evaluator, p *Plan) (*Circuit, error) {
	if ev.Setting().Preset != p.Setting.Preset {
		return nil, fmt.Errorf("%w: a bootstrapping of preset %s is used with preset %s", schemes.ErrMismatch, p.noise.Name, ev.Setting().Preset.Name())
	}
	c, r := &Circuit{plan: p, ring: ev.Inner(), galois: map[bool][]need{}}, p.reduction
	for _, direct := range []bool{false, true} {
		levels := p.galois(direct)
		for _, element := range slices.Sorted(maps.Keys(levels)) {
			c.galois[direct] = append(c.galois[direct], need{element, levels[element]})
		}
	}
	c.steps = r.steps()
	c.centre = c.ring.Integer(rlwe.Fixed(-0.25/r.radius, r.unscaled(r.nodes[0])))

	w := c.ring.Begin()
	reals := make([]float64, w.N)
	reals[w.N/2] = 1
	c.unit = w.New(w.At(w.Top()), 1)
	w.Do(func() error { return w.Ops.Encode(c.unit, backend.Reals{Values: reals, Scale: 1}) })
	for _, m := range p.toSlots {
		c.toSlots = append(c.toSlots, m.encode(w, reals))
	}
	for _, m := range p.toCoefficients {
		c.toCoefficients = append(c.toCoefficients, m.encode(w, reals))
	}
	if err := w.End(); err != nil {
		return nil, err
	}
	return c, nil
}

// encode uses reals as scratch memory.
func (m *matrix) encode(w *rlwe.Work, reals []float64) encoded {
	basis, count, run := w.Extended(m.level), 0, min(w.N/2/m.period(), backend.MaxRun)
	sources := m.sources()
	e := encoded{matrix: *m, diagonals: backend.Diagonals{Polys: w.New(basis, (len(sources)*m.babies*m.giants+run-1)/run), Run: run}}
	one, slots := w.Temp(basis, 1), unsafe.Slice((*complex128)(unsafe.Pointer(&reals[0])), w.N/2)
	defer one.Free()
	for giant := range m.giants {
		row := slices.Repeat([]int{-1}, len(sources)*m.babies)
		for b := range row {
			offset := sources[b/m.babies]/m.stride() + m.ahead(giant) + b%m.babies
			if offset == -m.radix() || w.Failed() {
				continue
			}
			m.diagonal(slots, w.Ring.Ring.FFT(), offset, m.ahead(giant))
			w.Do(func() error { return w.Ops.Encode(one, backend.Reals{Values: reals, Scale: m.scale, Slots: true}) })
			w.Do(func() error { return w.Ops.Interleave(e.diagonals, count, one) })
			row[b], count = count, count+1
		}
		e.index = append(e.index, row)
	}
	return e
}

// Free returns the memory. A second call does nothing.
func (c *Circuit) Free() {
	for _, e := range slices.Concat(c.toSlots, c.toCoefficients) {
		e.diagonals.Polys.Free()
	}
	c.unit.Free()
	c.unit = backend.Polys{}
}

// check refuses keys that are missing, or that the plan's bounds do not cover.
func (c *Circuit) check(keys *schemes.Keys) (err error) {
	p := c.plan
	suits := func(key *schemes.EvaluationKey, kind uint64, level int) {
		k := key.Inner()
		if err = cmp.Or(err, c.ring.Suits(k, kind, level)); err == nil && k.Parties > p.Setting.Parties {
			err = fmt.Errorf("%w: a bootstrapping for %d parties got a key of %d", schemes.ErrMismatch, p.Setting.Parties, k.Parties)
		}
		if err == nil && k.Weight > p.Weight {
			err = fmt.Errorf("%w: a bootstrapping for a sparse secret of weight %d got a key of weight %d", schemes.ErrMismatch, p.Weight, k.Weight)
		}
	}
	suits(keys.ToSparse, rlwe.ToSparseKey, 0)
	suits(keys.FromSparse, rlwe.FromSparseKey, c.ring.Top())
	suits(keys.Relinearization, rlwe.RelinKey, p.RelinearizationLevel())
	for _, n := range c.galois[c.direct(keys)] {
		suits(keys.Galois[n.element], n.element, n.level)
	}
	return err
}

// direct reports whether the key from the sparse secret can take the first matrix's baby steps. It cannot if a trace comes between.
func (c *Circuit) direct(keys *schemes.Keys) bool {
	return c.plan.gap() == 1 && keys.FromSparse.Inner().B.Count == c.toSlots[0].babies
}

// Bootstrap runs every pass.
func (c *Circuit) Bootstrap(ct *schemes.Ciphertext, keys *schemes.Keys) (*schemes.Ciphertext, error) {
	if ct == nil || c.unit.Buf == nil {
		return nil, rlwe.ErrFreed
	}
	v, keys := ct.Inner(), cmp.Or(keys, new(schemes.Keys))
	m, shifts, err := c.plan.Twin(v.Meta)
	if err = cmp.Or(c.ring.Holds(v.Ring, v.Polys), err, c.check(keys)); err != nil {
		return nil, err
	}
	var total backend.Polys
	for _, shift := range shifts {
		before, w := total, c.ring.Begin()
		total = pass{c, w, keys}.run(v.Polys, before, shift)
		err := w.End()
		if before.Free(); err != nil {
			return nil, err
		}
	}
	out := new(schemes.Ciphertext)
	*out.Inner() = rlwe.Value[schemes.Meta]{Meta: m, Ring: c.ring, Polys: total}
	return out, nil
}
