package cpu

import (
	"cmp"
	"slices"

	"github.com/witan-fhe/witan/internal/backend"
)

func (r *ring) Interleave(dst backend.Diagonals, first int, src backend.Polys) error {
	if err := cmp.Or(r.p.CheckInterleave(dst, first, src), r.usable(dst.Polys, src)); err != nil {
		return err
	}
	r.eachRow(src.Over(dst.Polys.Basis), func(_, k, i int) {
		to, from := r.row(dst.Polys, (first+k)/dst.Run, i), r.row(src, k, i)
		for j := (first + k) % dst.Run; j < r.n; j += dst.Run {
			to[j] = from[j]
		}
	})
	return nil
}

func (r *ring) Linear(op backend.Linear) error {
	err := cmp.Or(r.p.CheckLinear(op), r.usable(op.Dst, op.Src, op.Diagonals.Polys))
	for _, step := range slices.Concat(op.Baby, op.Giant) {
		err = cmp.Or(err, r.usable(step.Key[0].Polys, step.Key[1].Polys))
	}
	if err != nil {
		return err
	}
	basis, all := op.Primes(), op.Src.Basis|op.Special
	sums := r.babySteps(&op)
	defer sums.Free()
	lowered, raised := r.alloc(basis, 1), r.alloc(all, 2)
	defer lowered.Free()
	defer raised.Free()
	var total []backend.Term
	for g, step := range slices.Backward(op.Giant) {
		v := sums.Slice(2*g, 2*g+2)
		if op.Chained && len(total) > 0 {
			r.eval(v, &backend.Form{Terms: append(total, backend.Term{X: backend.Of(v)})})
			total = nil
		}
		total = append(total, backend.Term{X: backend.Of(v)})
		if step.Galois == 1 {
			continue
		}
		r.divide(lowered, v.At(1))
		r.applyKey(raised, &backend.KeySwitch{Src: lowered, Digits: op.Digits, Key: step.Key}, 0)
		r.eval(raised.At(0), &backend.Form{Terms: []backend.Term{{X: backend.Of(raised.At(0))}, {X: backend.Of(v.At(0))}}})
		r.eval(v, &backend.Form{Terms: []backend.Term{{X: backend.Operand{Polys: raised, Galois: []uint64{step.Galois}}}}})
	}
	r.eval(raised, &backend.Form{Terms: total})
	r.divide(op.Dst, raised)
	return nil
}

// babySteps returns the pairs v_g. A worker takes one prime through all steps, so
// the rotated ciphertexts never exist as a whole.
func (r *ring) babySteps(op *backend.Linear) backend.Polys {
	all := op.Src.Basis | op.Special
	digits, sums := op.Src.Every(1, 2), r.alloc(all, 2*len(op.Giant))
	if !op.Small() {
		digits = r.alloc(all, op.Src.Count/2*len(op.Digits))
		defer digits.Free()
		r.eval(digits, &backend.Form{Lift: &backend.Lift{Src: op.Src.Every(1, 2), Repeat: len(op.Digits), Digits: op.Digits}})
	}
	r.eachRow(sums.At(0), func(_, _, i int) {
		s, rotated := newSum(r.moduli[i], r.n), r.b.take((2*op.Rotations()+1)*r.n)
		for b := range op.Rotations() {
			for h := range 2 {
				r.babyStep(s, rotated.row(2*b+h, r.n), rotated.row(2*op.Rotations(), r.n), op, digits, b, h, i)
			}
		}
		for at := 0; at < r.n; at += s.n {
			for k := range sums.Count {
				for b, t := range op.Index[k/2] {
					if t >= 0 {
						spare, _ := s.room()
						s.addProduct(rotated.row(2*b+k%2, r.n)[at:], r.diagonal(spare, op.Diagonals, t, i, at))
					}
				}
				s.flush(r.row(sums, k, i)[at:])
			}
		}
		rotated.release()
		s.release()
	})
	return sums
}

// babyStep sets dst to u_b[h] modulo prime i.
func (r *ring) babyStep(s *sum, dst, scratch []uint64, op *backend.Linear, digits backend.Polys, b, h, i int) {
	pair, step, special := b/len(op.Baby), &op.Baby[b%len(op.Baby)], r.p.Product(op.Special, s.m.q)
	identity := step.Identity()
	if identity {
		scratch = dst
	}
	for at := 0; at < r.n; at += s.n {
		if special != 0 && (identity || h == 0) {
			s.addScaled(r.row(op.Src, 2*pair+h, i)[at:], special)
		}
		for d := 0; !identity && d < op.BabyDigits(); d++ {
			spare, _ := s.room()
			s.addProduct(r.row(digits, pair*op.BabyDigits()+d, i)[at:], r.chunk(s, spare, &step.Key[h], d, i, at))
		}
		s.flush(scratch[at:])
	}
	if !identity {
		r.permute(dst, scratch, step.Galois, 0)
	}
}

// diagonal returns part of diagonal t modulo prime i, made in spare if it is not stored as such.
func (r *ring) diagonal(spare []uint64, d backend.Diagonals, t, i, at int) []uint64 {
	row := r.row(d.Polys, t/d.Run, i)[at:][:len(spare)]
	if d.Run == 1 {
		return row
	}
	mask, place := -d.Run, t%d.Run
	for j := range spare {
		spare[j] = row[j&mask+place]
	}
	return spare
}

// divide sets dst to src over the primes that dst lacks, rounded.
func (r *ring) divide(dst, src backend.Polys) {
	gone := src.Basis &^ dst.Basis
	plus, minus := make(backend.Scalars, len(r.moduli)), make(backend.Scalars, len(r.moduli))
	for i := range dst.Basis.All() {
		m := r.moduli[i]
		plus[i] = backend.InvMod(r.p.Product(gone, m.q), m.q)
		minus[i] = m.neg(plus[i])
	}
	r.eval(dst, &backend.Form{Terms: []backend.Term{{X: backend.Of(src), Scale: plus}}, Lift: &backend.Lift{Src: src.Over(gone), Scale: minus}})
}
