package shares

import (
	"math"
	"slices"

	"github.com/witan-fhe/witan/internal/rlwe"
)

// A Matrix is real numbers, row by row, of which each owner holds a share. It never changes.
type Matrix struct {
	Rows, Cols int
	// Norm bounds the root of the sum of the entries' squares, and Peak bounds each entry. Both are public.
	Norm, Peak float64

	s *Session
	// round is the exchange of products after which it can be computed.
	round int
	// own is this node's share. It is computed only once it is needed, since the first owner gets
	// what completes its share of a product only with the other owners' next message.
	own     []wide
	compute func() []wide
}

func (a *Matrix) size() int { return a.Rows * a.Cols }

func (a *Matrix) share() []wide {
	if a.compute != nil {
		a.own, a.compute = a.compute(), nil
	}
	return a.own
}

// derive returns a matrix whose share fill computes from those of others.
func (s *Session) derive(rows, cols int, norm, peak float64, fill func(share []wide), from ...*Matrix) *Matrix {
	m := &Matrix{Rows: rows, Cols: cols, Norm: min(norm, peak*math.Sqrt(float64(rows*cols))), Peak: min(peak, norm), s: s}
	for _, source := range from {
		m.round = max(m.round, source.round)
	}
	if s.self >= 0 {
		m.compute = func() []wide {
			share := make([]wide, rows*cols)
			fill(share)
			return share
		}
	}
	return m
}

// Input returns the sum of the owners' matrices, which must keep the bounds. An owner's values are nil if it has no part.
func (s *Session) Input(rows, cols int, norm, peak float64, values func(owner string) ([]float64, error)) *Matrix {
	owners := []string{s.circle.Self}
	if s.circle.Plain {
		owners = s.circle.Owners
	}
	return s.derive(rows, cols, norm, peak, func(share []wide) {
		for _, owner := range owners {
			own, err := values(owner)
			s.fail(err)
			for i, x := range own {
				share[i].hi += x
			}
		}
	})
}

// Const returns a public matrix.
func (s *Session) Const(rows, cols int, entry func(i, j int) float64) *Matrix {
	squares, peak := 0.0, 0.0
	for k := range rows * cols {
		x := math.Abs(entry(k/cols, k%cols))
		squares, peak = rlwe.Sum(squares, x*x), max(peak, x)
	}
	return s.derive(rows, cols, math.Sqrt(squares), peak, func(share []wide) {
		for k := 0; k < len(share) && s.self == 0; k++ {
			share[k].hi = entry(k/cols, k%cols)
		}
	})
}

// Identity returns x times the identity matrix.
func (s *Session) Identity(size int, x float64) *Matrix {
	return s.Const(1, size, func(int, int) float64 { return x }).Diagonal()
}

// Assume returns a with bounds that the caller has argued for all data. A false one weakens the masks.
func (a *Matrix) Assume(norm, peak float64) *Matrix {
	return a.view(0, a.Rows, a.Cols, min(norm, a.Norm), min(peak, a.Peak))
}

// view returns consecutive entries of a, from the given one on, without copying them.
func (a *Matrix) view(first, rows, cols int, norm, peak float64) *Matrix {
	m := a.s.derive(rows, cols, norm, peak, nil, a)
	if m.compute != nil {
		m.compute = func() []wide { return a.share()[first:][:rows*cols] }
	}
	return m
}

// Scale returns x·a.
func (a *Matrix) Scale(x float64) *Matrix {
	return a.s.derive(a.Rows, a.Cols, a.Norm*math.Abs(x), a.Peak*math.Abs(x), func(share []wide) {
		for i, y := range a.share() {
			share[i] = y.times(x)
		}
	}, a)
}

// Add returns a + b.
func (a *Matrix) Add(b *Matrix) *Matrix {
	return a.s.derive(a.Rows, a.Cols, a.Norm+b.Norm, a.Peak+b.Peak, func(share []wide) {
		x, y := a.share(), b.share()
		for i := range share {
			share[i] = x[i].plus(y[i])
		}
	}, a, b)
}

// Sub returns a − b.
func (a *Matrix) Sub(b *Matrix) *Matrix { return a.Add(b.Scale(-1)) }

// Shift adds x to every entry.
func (a *Matrix) Shift(x float64) *Matrix {
	return a.Add(a.s.Const(a.Rows, a.Cols, func(int, int) float64 { return x }))
}

// gather returns the matrix whose entry (i, j) is the one of a at from(i, j), or zero if that is
// negative. No entry is taken more than uses times.
func (a *Matrix) gather(rows, cols, uses int, from func(i, j int) int) *Matrix {
	return a.s.derive(rows, cols, a.Norm*math.Sqrt(float64(uses)), a.Peak, func(share []wide) {
		x := a.share()
		for i := range rows {
			for j := range cols {
				if at := from(i, j); at >= 0 {
					share[i*cols+j] = x[at]
				}
			}
		}
	}, a)
}

// T returns the transpose.
func (a *Matrix) T() *Matrix {
	return a.gather(a.Cols, a.Rows, 1, func(i, j int) int { return j*a.Cols + i })
}

// Slice returns the rows from one up to another.
func (a *Matrix) Slice(from, to int) *Matrix {
	return a.view(from*a.Cols, to-from, a.Cols, a.Norm, a.Peak)
}

// Row returns one row.
func (a *Matrix) Row(i int) *Matrix { return a.Slice(i, i+1) }

// Reshape returns the same entries in the same order, in rows of another length.
func (a *Matrix) Reshape(cols int) *Matrix {
	return a.view(0, a.size()/cols, cols, a.Norm, a.Peak)
}

// Repeat returns so many copies of a, one below the other.
func (a *Matrix) Repeat(times int) *Matrix {
	return a.gather(times*a.Rows, a.Cols, times, func(i, j int) int { return i%a.Rows*a.Cols + j })
}

// Diagonal returns the square matrix that has a single row on its diagonal.
func (a *Matrix) Diagonal() *Matrix {
	return a.gather(a.Cols, a.Cols, 1, func(i, j int) int {
		if i != j {
			return -1
		}
		return i
	})
}

// OnDiagonal returns the diagonal of a square matrix, as a row.
func (a *Matrix) OnDiagonal() *Matrix {
	return a.gather(1, a.Cols, 1, func(_, j int) int { return j*a.Cols + j })
}

// Stack returns matrices of one width, one below the other.
func Stack(parts ...*Matrix) *Matrix {
	rows, squares, peak := 0, 0.0, 0.0
	for _, p := range parts {
		rows, squares, peak = rows+p.Rows, rlwe.Sum(squares, p.Norm*p.Norm), max(peak, p.Peak)
	}
	return parts[0].s.derive(rows, parts[0].Cols, math.Sqrt(squares), peak, func(share []wide) {
		for _, p := range parts {
			share = share[copy(share, p.share()):]
		}
	}, parts...)
}

// Mix returns the product of a public matrix, given by its rows, and a.
func (a *Matrix) Mix(weights [][]float64) *Matrix {
	// The largest sums of a row's and a column's sizes bound the map: their product is at least its norm squared.
	widest, columns := 0.0, make([]float64, a.Rows)
	for _, row := range weights {
		sum := 0.0
		for k, x := range row {
			sum, columns[k] = sum+math.Abs(x), columns[k]+math.Abs(x)
		}
		widest = max(widest, sum)
	}
	return a.s.derive(len(weights), a.Cols, a.Norm*math.Sqrt(widest*slices.Max(columns)), a.Peak*widest, func(share []wide) {
		x := a.share()
		inPieces(len(share), func(from, to int) {
			for from < to {
				col := from % a.Cols
				sums := share[from:min(to, from-col+a.Cols)]
				for k, weight := range weights[from/a.Cols] {
					if weight != 0 {
						addMultiple(sums, x[k*a.Cols+col:], weight)
					}
				}
				from += len(sums)
			}
		})
	}, a)
}

// addMultiple adds weight times the start of from to each entry of sums.
func addMultiple(sums, from []wide, weight float64) {
	for j := range sums {
		sums[j] = sums[j].plus(from[j].times(weight))
	}
}

// SumRows returns the sum of all rows.
func (a *Matrix) SumRows() *Matrix { return a.Mix([][]float64{slices.Repeat([]float64{1}, a.Rows)}) }

// Sum returns the sum of all entries.
func (a *Matrix) Sum() *Matrix { return a.Reshape(1).SumRows() }
