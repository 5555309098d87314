package cpu

import (
	"cmp"
	"math/bits"

	"github.com/witan-fhe/witan/internal/backend"
)

func (r *ring) Tensor(op backend.Tensor) error {
	products, err := op.Products(), cmp.Or(r.p.CheckTensor(op), r.usable(op.Dst))
	for _, factors := range products {
		err = cmp.Or(err, r.usable(factors[:]...))
	}
	for _, m := range op.Addends {
		err = cmp.Or(err, r.usable(m.Pairs))
	}
	if err != nil {
		return err
	}
	r.eachRow(op.Dst.Every(0, 3), func(_, k, i int) {
		s := newSum(r.moduli[i], r.n)
		defer s.release()
		part := func(pairs backend.Polys, h int) []uint64 { return r.row(pairs, (2*k+h)%pairs.Count, i) }
		for at := 0; at < r.n; at += s.n {
			for degree := range 3 {
				for _, factors := range products {
					for h := max(degree-1, 0); h <= min(degree, 1); h++ {
						s.addProduct(part(factors[0], h)[at:], part(factors[1], degree-h)[at:])
					}
				}
				for n := 0; degree < 2 && n < len(op.Addends); n++ {
					s.addScaled(part(op.Addends[n].Pairs, degree)[at:], op.Addends[n].Scale.At(i))
				}
				if degree == 0 && op.Constant != nil {
					s.addConstant(op.Constant[i])
				}
				s.flush(r.row(op.Dst, 3*k+degree, i)[at:])
			}
		}
	})
	return nil
}

func (r *ring) Dot(out []uint64, x backend.Polys, y backend.Operand) error {
	if err := cmp.Or(r.p.CheckDot(out, x, y), r.usable(x, y.Polys)); err != nil {
		return err
	}
	r.eachRow(x, func(row, k, i int) {
		s := newSum(r.moduli[i], r.n)
		defer s.release()
		spare, _ := s.room()
		total := uint64(0)
		for at := 0; at < r.n; at += s.n {
			total = s.m.dot(total, r.row(x, k, i)[at:], r.chunk(s, spare, &y, k, i, at))
		}
		out[row] = total
	})
	return nil
}

// dot adds Σ x[j]·y[j] to total. Thirty-two 61-bit products fit 128 bits.
func (m *modulus) dot(total uint64, x, y []uint64) uint64 {
	for ; len(y) > 0; x, y = x[32:], y[32:] {
		hi, lo, left := uint64(0), total, (*[32]uint64)(x)
		for j, right := range (*[32]uint64)(y) {
			h, l := bits.Mul64(left[j], right)
			lo, l = bits.Add64(lo, l, 0)
			hi, _ = bits.Add64(hi, h, l)
		}
		total = m.reduce(hi, lo)
	}
	return total
}
