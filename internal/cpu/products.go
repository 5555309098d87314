package cpu

import (
	"cmp"
	"math/bits"

	"github.com/witan-fhe/witan/internal/backend"
)

func (r *ring) Tensor(op backend.Tensor) error {
	if err := cmp.Or(r.p.CheckTensor(op), r.usable(op.Dst, op.A, op.B)); err != nil {
		return err
	}
	r.eachRow(op.Dst.Every(0, 3), func(_, k, i int) {
		s := newSum(r.moduli[i], r.n)
		defer s.release()
		var a, b [2][]uint64
		for h := range 2 {
			a[h], b[h] = r.row(op.A, 2*k+h, i), r.row(op.B, (2*k+h)%op.B.Count, i)
		}
		for at := 0; at < r.n; at += s.n {
			for degree := range 3 {
				dst := r.row(op.Dst, 3*k+degree, i)[at:]
				for h := max(degree-1, 0); h <= min(degree, 1); h++ {
					s.addProduct(a[h][at:], b[degree-h][at:])
				}
				if op.Accumulate {
					s.addScaled(dst, 1)
				}
				s.flush(dst)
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
