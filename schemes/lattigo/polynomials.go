package lattigo

import (
	"fmt"
	"slices"

	"github.com/tuneinsight/lattigo/v6/ring"
	"github.com/tuneinsight/lattigo/v6/ring/ringqp"

	"github.com/witan-fhe/witan/internal/backend"
	ours "github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/schemes"
)

// montgomery is 2^64 modulo each prime: Lattigo holds keys multiplied by it.
func montgomery(p *ours.Params, inverse bool) backend.Scalars {
	return p.Scalars(func(_ int, q uint64) uint64 {
		if inverse {
			return backend.InvMod(backend.PowMod(2, 64, q), q)
		}
		return backend.PowMod(2, 64, q)
	})
}

// download returns count polynomials of x over basis, times scale.
func download(w *ours.Work, x backend.Operand, basis backend.Basis, count int, scale backend.Scalars) []ringqp.Poly {
	words := make([]uint64, count*basis.Len()*w.N)
	scaled := w.Set(w.Secret(basis, count), backend.Term{X: x, Scale: scale})
	w.Do(func() error { return w.Ops.Read(words, scaled) })
	var polys []ringqp.Poly
	for poly := range slices.Chunk(words, basis.Len()*w.N) {
		rows, split := slices.Collect(slices.Chunk(poly, w.N)), (basis &^ w.Special()).Len()
		polys = append(polys, ringqp.Poly{Q: ring.Poly{Coeffs: rows[:split:split]}, P: ring.Poly{Coeffs: rows[split:]}})
	}
	return polys
}

// upload returns the polynomials over basis, times scale. It reduces them, since Lattigo does so lazily.
func upload(w *ours.Work, polys []ringqp.Poly, basis backend.Basis, scale backend.Scalars) backend.Polys {
	words := make([]uint64, 0, len(polys)*basis.Len()*w.N)
	defer clear(words[:cap(words)])
	for _, poly := range polys {
		rows := slices.Concat(poly.Q.Coeffs, poly.P.Coeffs)
		if len(rows) != basis.Len() || len(poly.P.Coeffs) != (basis&w.Special()).Len() ||
			slices.ContainsFunc(rows, func(row []uint64) bool { return len(row) != w.N }) {
			w.Fail(fmt.Errorf("%w: a polynomial does not have the degree and primes of preset %s", schemes.ErrMismatch, w.Name))
			break
		}
		for rank, row := range rows {
			q := w.Ring.Ring.Primes[basis.At(rank)]
			for _, x := range row {
				words = append(words, x%q)
			}
		}
	}
	dst := w.Secret(basis, len(polys))
	w.Keep(dst)
	w.Do(func() error { return w.Ops.Write(dst, words) })
	return w.Set(dst, backend.Term{X: backend.Of(dst), Scale: scale})
}
