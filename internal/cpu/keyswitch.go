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
	raised, lowered := r.alloc(op.Basis()|op.Special, 2), r.alloc(op.Dst[0].Basis, 2)
	defer raised.Free()
	defer lowered.Free()
	for k := range op.Src.Count {
		r.applyKey(raised, &op, k)
		r.divide(lowered, raised)
		r.eachRow(lowered, func(_, h, i int) {
			if dst, src := r.row(op.Dst[h], k, i), r.row(lowered, h, i); op.Galois > 1 {
				r.permute(dst, src, op.Galois, 0)
			} else {
				copy(dst, src)
			}
		})
	}
	return nil
}

// applyKey sets the two polynomials of raised to the x of backend.KeySwitch, for
// op.Src[k]. A worker extends all digits to one prime and uses them at once.
func (r *ring) applyKey(raised backend.Polys, op *backend.KeySwitch, k int) {
	digits := r.prepareLifts(&backend.Lift{Src: op.Src.At(k), Digits: op.Digits}, 0, len(op.Digits))
	r.makeRows(&rowWork{
		rows: raised.Basis.Len(), addends: len(digits), prime: raised.Basis.At,
		addend: func(s *sum, row, d int) {
			if i := raised.Basis.At(row); !op.Digits[d].Has(i) {
				r.addLifted(s, digits[d], i, 1)
			}
		},
		finish: func(s *sum, row int, extended *slab, from, to int) {
			i := raised.Basis.At(row)
			special := r.p.Product(op.Special, s.m.q)
			for at := from; at < to; at += s.n {
				for h, add := range op.Add {
					for d := range digits {
						digit := extended.row(d, r.n)
						if op.Digits[d].Has(i) {
							digit = r.row(op.Src, k, i)
						}
						spare, _ := s.room()
						s.addProduct(digit[at:], r.chunk(s, spare, &op.Key[h], d, i, at))
					}
					if add.Buf != nil && special != 0 {
						s.addScaled(r.row(add, k, i)[at:], special)
					}
					s.flush(r.row(raised, h, i)[at:])
				}
			}
		},
	})
	for _, digit := range digits {
		digit.rows.release()
	}
}
