package bootstrap

import (
	"math/big"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/schemes"
)

// pass is one run of a circuit. Its steps take and return scratch ciphertexts, and
// each frees the one that it took, so that few are alive at once.
type pass struct {
	*Circuit
	w    *rlwe.Work
	keys *schemes.Keys
}

// run returns total + the bootstrapping of ct − total, as a result of the work. total may be absent.
func (p pass) run(ct, total backend.Polys, shift int) backend.Polys {
	w, plan := p.w, p.plan
	x := p.raise(p.enter(ct, total, shift))
	if !p.direct(p.keys) {
		x = p.trace(p.leaveSparse(x), plan.gap())
	}
	last := len(p.toSlots) - 1
	for _, m := range p.toSlots[:last] {
		x = p.apply(x, m, m.after)
	}
	x = p.reduce(p.split(p.apply(x, p.toSlots[last], p.toSlots[last].level)))
	x = p.trace(p.merge(x, plan.shift-shift), plan.repeats())
	if plan.Slim {
		x = p.addImage(x, plan.Setting.Preset.Conjugation())
	} else {
		x = p.leaveSlots(x)
	}
	if out := w.At(plan.OutputLevel); total.Buf != nil {
		return w.Set(w.New(out, 2), rlwe.Terms(x, total)...)
	} else if x.Basis != out {
		return w.Set(w.New(out, 2), rlwe.Terms(x)...)
	}
	w.Keep(x)
	return x
}

func power(exponent int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(exponent)) }

// enter returns a ciphertext at level 0 whose coefficients are the entries of ct − total, times 2^shift.
func (p pass) enter(ct, total backend.Polys, shift int) backend.Polys {
	w, level := p.w, p.plan.InputLevel
	times := func(level int, factor *big.Int) backend.Polys {
		terms := []backend.Term{{X: backend.Of(ct), Scale: w.Integer(factor)}}
		if total.Buf != nil {
			terms = append(terms, backend.Term{X: backend.Of(total), Scale: terms[0].Scale, Negate: true})
		}
		return w.Set(w.Temp(w.At(level), 2), terms...)
	}
	switch {
	case p.plan.Slim:
		return p.leaveSlots(times(level, power(shift+p.plan.entryShift)))
	case shift >= 0:
		return times(0, power(shift))
	}
	divisor := rlwe.Product(w.Q[1 : level+1])
	return w.Divide(w.Temp(w.At(0), 2), times(level, divisor.Rsh(divisor, uint(-shift))))
}

// raise switches x to the sparse secret, and reads it modulo all primes, the special ones too.
func (p pass) raise(x backend.Polys) backend.Polys {
	w := p.w
	sparse, to := w.Temp(x.Basis, 2), w.Halves(p.keys.ToSparse.Inner())
	w.Do(func() error {
		return w.Ops.KeySwitch(backend.KeySwitch{
			Dst: [2]backend.Polys{sparse.At(0), sparse.At(1)}, Src: x.At(1), Add: [2]backend.Polys{x.At(0)},
			Key: to, Digits: []backend.Basis{x.Basis}, Special: w.SparseBasis() &^ x.Basis,
		})
	})
	return w.Eval(w.Temp(w.Extended(w.Top()), 2), backend.Form{Lift: &backend.Lift{Src: sparse}})
}

// fromSparse is the key that switches back from the sparse secret, and then takes baby step b of the first matrix.
func (p pass) fromSparse(b int) [2]backend.Operand {
	halves := p.w.Halves(p.keys.FromSparse.Inner())
	return [2]backend.Operand{halves[0].At(b), halves[1].At(b)}
}

// leaveSparse switches back from the sparse secret. A raised ciphertext is so small that this needs no digits.
func (p pass) leaveSparse(raised backend.Polys) backend.Polys {
	defer raised.Free()
	w, from := p.w, p.fromSparse(0)
	c0, c1 := backend.Of(raised.At(0)), backend.Of(raised.At(1))
	w.Set(raised.At(0), backend.Term{X: c0, Scale: w.Ratio(w.Special(), 0)}, backend.Term{X: c1, Y: from[0]})
	w.Set(raised.At(1), backend.Term{X: c1, Y: from[1]})
	return w.Divide(w.Temp(w.At(w.Top()), 2), raised)
}

// image returns the automorphism of x, and keeps x.
func (p pass) image(x backend.Polys, element uint64) backend.Polys {
	return p.w.SwitchKey(p.w.Temp(x.Basis, 2), x, p.keys.Galois[element].Inner())
}

// addImage adds its automorphism to x, in place.
func (p pass) addImage(x backend.Polys, element uint64) backend.Polys {
	image := p.image(x, element)
	defer image.Free()
	return p.w.Set(x, rlwe.Terms(x, image)...)
}

// trace adds up so many repeats of the values, in place.
func (p pass) trace(x backend.Polys, repeats int) backend.Polys {
	for _, element := range p.plan.traceElements(repeats) {
		p.addImage(x, element)
	}
	return x
}

// apply multiplies x by a matrix, and divides the product down to a level. A raised x leaves the sparse secret on the way.
func (p pass) apply(x backend.Polys, m encoded, level int) backend.Polys {
	defer x.Free()
	w := p.w
	if m.folded {
		both := w.Temp(x.Basis, 4)
		defer both.Free()
		w.Set(both.Slice(0, 2), rlwe.Terms(x)...)
		w.SwitchKey(both.Slice(2, 4), x, p.keys.Galois[p.plan.Setting.Preset.Rotation(m.sources()[1])].Inner())
		x = both
	}
	steps := func(rotations []int, raised bool) []backend.Step {
		steps := make([]backend.Step, len(rotations))
		for i, rotation := range rotations {
			if steps[i].Galois = p.plan.Setting.Preset.Rotation(rotation); raised {
				steps[i].Key = p.fromSparse(i)
			} else if steps[i].Galois != 1 {
				steps[i].Key = w.Halves(p.keys.Galois[steps[i].Galois].Inner())
			}
		}
		return steps
	}
	op := backend.Linear{
		Dst: w.Temp(w.At(level), 2), Src: x, Digits: w.Digits(m.level), Special: w.Special(),
		Baby: steps(m.babySteps(), x.Basis.Covers(w.Special())), Giant: steps(m.giantSteps(), false),
		Chained: m.chained, Diagonals: m.diagonals, Index: m.index,
	}
	w.Do(func() error { return w.Ops.Linear(op) })
	return op.Dst
}

// split returns the reduction's input: the real parts of x, and if they go apart
// its imaginary parts. It rescales last, which divides the conjugation's noise away.
func (p pass) split(x backend.Polys) backend.Polys {
	w, q, count := p.w, x.Basis, 2*p.plan.halves()
	conjugate := p.image(x, p.plan.Setting.Preset.Conjugation())
	first := rlwe.Leading(q, 2, count)
	terms := []backend.Term{
		{X: backend.Of(x), Only: first},
		{X: backend.Of(conjugate), Only: first},
		{Scale: p.centre, Only: []backend.Basis{q, 0}},
	}
	if second := []backend.Basis{0, 0, q, q}; count == 4 {
		terms = append(terms,
			backend.Term{X: backend.Of(x), Y: backend.Of(p.unit), Only: second, Negate: true},
			backend.Term{X: backend.Of(conjugate), Y: backend.Of(p.unit), Only: second})
	}
	parts := w.Set(w.Temp(q, count), terms...)
	x.Free()
	conjugate.Free()
	defer parts.Free()
	return w.Divide(w.Temp(w.At(q.Len()-2), count), parts)
}

// merge joins the reduction's outputs, and multiplies them by 2^exponent. It also
// divides, modulo Q, by the number of repeats that the trace will add up.
func (p pass) merge(parts backend.Polys, exponent int) backend.Polys {
	defer parts.Free()
	w, basis, repeats := p.w, parts.Basis, uint64(p.plan.repeats())
	if p.plan.Slim {
		basis = w.At(p.plan.OutputLevel)
	}
	factor := w.Scalars(func(_ int, q uint64) uint64 {
		x := backend.PowMod(2, uint64(exponent), q)
		return backend.MulMod(x, q-(q-1)/repeats, q) // as q is 1 modulo repeats
	})
	terms := []backend.Term{{X: backend.Of(parts.Slice(0, 2)), Scale: factor}}
	if parts.Count == 4 {
		terms = append(terms, backend.Term{X: backend.Of(parts.Slice(2, 4)), Y: backend.Of(p.unit), Scale: factor})
	}
	return w.Set(w.Temp(basis, 2), terms...)
}

// leaveSlots is the transform to coefficients.
func (p pass) leaveSlots(x backend.Polys) backend.Polys {
	for _, m := range p.toCoefficients {
		if x = p.apply(x, m, m.after); m.turn != 0 { // the imaginary parts join the real ones
			p.addImage(x, p.plan.Setting.Preset.Rotation(m.slots))
		}
	}
	return x
}
