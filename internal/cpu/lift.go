package cpu

import (
	"math"
	"math/bits"

	"github.com/witan-fhe/witan/internal/backend"
)

// liftTable holds the constants that take a polynomial out of one basis, of product Q.
type liftTable struct {
	primes   []int
	inverse  []uint64   // (Q/q_j)⁻¹ mod q_j, by rank
	cofactor [][]uint64 // for each target prime: Q/q_j by rank, then −Q
	wide     bool
}

func (r *ring) liftTable(from backend.Basis) *liftTable {
	if t, ok := r.lifts.Load(from); ok {
		return t.(*liftTable)
	}
	t := &liftTable{cofactor: make([][]uint64, len(r.moduli))}
	for j := range from.All() {
		q, others := r.p.Primes[j], from&^(1<<j)
		t.primes = append(t.primes, j)
		t.inverse = append(t.inverse, backend.InvMod(r.p.Product(others, q), q))
		t.wide = t.wide || bits.Len64(q) > narrowBits
		for i, m := range r.moduli {
			t.cofactor[i] = append(t.cofactor[i], r.p.Product(others, m.q))
		}
	}
	for i, m := range r.moduli {
		t.cofactor[i] = append(t.cofactor[i], m.neg(r.p.Product(from, m.q)))
	}
	r.lifts.Store(from, t)
	return t
}

// lifted is one polynomial on its way out of a basis: the rows y_j, then v.
type lifted struct {
	*liftTable
	rows *slab
}

// prepareLifts does the part of l that no target prime changes, for outputs from, …, to-1.
func (r *ring) prepareLifts(l *backend.Lift, from, to int) []lifted {
	lifts := make([]lifted, to-from)
	var rows []inversion
	for k := range lifts {
		poly, basis := l.Source(from + k)
		x := lifted{r.liftTable(basis), r.b.take((basis.Len() + 1) * r.n)}
		for rank, j := range x.primes {
			m := r.moduli[j]
			rows = append(rows, inversion{m, x.rows.row(rank, r.n), r.row(l.Src, poly, j), m.mul(l.Pre.At(j), x.inverse[rank])})
		}
		lifts[k] = x
	}
	if l.Coefficients {
		r.b.each(len(rows), func(row int) {
			s := newSum(rows[row].m, r.n)
			s.addend.add(rows[row].src, rows[row].scale)
			s.writeAddend(rows[row].dst)
			s.release()
		})
	} else {
		r.invert(rows)
	}
	size := min(r.n, 2*chunkWords)
	pieces := r.n / size
	r.b.each(len(lifts)*pieces, func(task int) { r.countWraps(lifts[task/pieces], task%pieces*size, size) })
	return lifts
}

// countWraps computes part of the row v.
func (r *ring) countWraps(x lifted, at, size int) {
	v := x.rows.row(len(x.primes), r.n)[at:][:size]
	if len(x.primes) == 1 {
		half := r.p.Primes[x.primes[0]] / 2
		for j, y := range x.rows.words[at:][:size] {
			v[j] = (half - y) >> 63
		}
		return
	}
	for j := range v {
		v[j] = math.Float64bits(0.5)
	}
	for rank, i := range x.primes {
		reciprocal := 1 / float64(r.p.Primes[i])
		for j, y := range x.rows.row(rank, r.n)[at:][:size] {
			v[j] = math.Float64bits(math.FMA(float64(int64(y)), reciprocal, math.Float64frombits(v[j])))
		}
	}
	for j, a := range v {
		v[j] = uint64(int64(math.Float64frombits(a)))
	}
}

// addLifted adds scale·x to s.addend, for prime i.
func (r *ring) addLifted(s *sum, x lifted, i int, scale uint64) {
	for rank, cofactor := range x.cofactor[i] {
		if cofactor != 0 {
			s.addend.add(x.rows.row(rank, r.n), s.m.mul(cofactor, scale))
		}
	}
	s.addend.wide = s.addend.wide || x.wide
}
