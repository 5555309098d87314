package cpu

import (
	"cmp"

	"github.com/witan-fhe/witan/internal/backend"
)

func (r *ring) KeySwitch(op backend.KeySwitch) error {
	views := []backend.Polys{op.Src, op.Dst[0], op.Dst[1], op.Add[0], op.Add[1], op.Key[0].Polys, op.Key[1].Polys}
	if err := cmp.Or(r.p.CheckKeySwitch(op), r.usable(views...)); err != nil {
		return err
	}
	basis := op.Dst[0].Basis
	if op.Basis() != basis {
		r.switchAndRescale(&op)
		return nil
	}
	divide, subtract := make(backend.Scalars, len(r.moduli)), make(backend.Scalars, len(r.moduli))
	for i := range basis.All() {
		m := r.moduli[i]
		divide[i] = backend.InvMod(r.p.Product(op.Special, m.q), m.q)
		subtract[i] = m.neg(divide[i])
	}
	raised := r.alloc(basis|op.Special, 2)
	defer raised.Free()
	for k := range op.Src.Count {
		r.applyKey(raised, &op, k)
		lifts := r.prepareLifts(&backend.Lift{Src: raised.Over(op.Special)}, 0, 2)
		r.eachRow(raised.Over(basis), func(_, h, i int) {
			s, lowered := newSum(r.moduli[i], r.n), r.b.take(r.n)
			r.addLifted(s, lifts[h], i, subtract[i])
			s.writeAddend(lowered.words)
			s.m.ntt(lowered.words, lowered.words)
			dst, x := r.row(op.Dst[h], k, i), r.row(raised, h, i)
			out := dst
			if op.Galois > 1 {
				out = lowered.words
			}
			for at := 0; at < r.n; at += s.n {
				s.addScaled(lowered.words[at:], 1)
				s.addScaled(x[at:], divide[i])
				if op.Add[h].Buf != nil {
					s.addScaled(r.row(op.Add[h], k, i)[at:], 1)
				}
				s.flush(out[at:])
			}
			if op.Galois > 1 {
				r.permute(dst, out, op.Galois, 0)
			}
			lowered.release()
			s.release()
		})
		lifts[0].rows.release()
		lifts[1].rows.release()
	}
	return nil
}

// applyKey sets the two polynomials of raised to the key's inner products with the
// digits of op.Src[k]. A worker extends all digits to one prime and uses them at
// once, so the extended digits never exist as a whole.
func (r *ring) applyKey(raised backend.Polys, op *backend.KeySwitch, k int) {
	digits := r.prepareLifts(&backend.Lift{Src: op.Src.At(k), Digits: op.Digits}, 0, len(op.Digits))
	r.eachRow(raised.At(0), func(_, _, i int) {
		s, extended := newSum(r.moduli[i], r.n), r.b.take(len(digits)*r.n)
		var rows [backend.MaxPrimes][]uint64
		for d, digit := range digits {
			if op.Digits[d].Has(i) {
				rows[d] = r.row(op.Src, k, i)
				continue
			}
			rows[d] = extended.row(d, r.n)
			r.addLifted(s, digit, i, 1)
			s.writeAddend(rows[d])
			s.m.ntt(rows[d], rows[d])
		}
		for at := 0; at < r.n; at += s.n {
			for h := range 2 {
				for d := range digits {
					spare, _ := s.room()
					s.addProduct(rows[d][at:], r.chunk(s, spare, &op.Key[h], d, i, at))
				}
				s.flush(r.row(raised, h, i)[at:])
			}
		}
		extended.release()
		s.release()
	})
	for _, digit := range digits {
		digit.rows.release()
	}
}
