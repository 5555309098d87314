package shares

import "math"

// Solve returns rows·h⁻¹, for a symmetric h whose eigenvalues are from 0 to 1. The result is off by at most the part
// tolerance if none is under least. Missed is small only then: it is the sum, over the eigenvectors, of the part that is
// missing along each. The bounds hold for any such h, singular or not, as long as least is at least [Floor].
//
// It is the Newton–Schulz iteration with the scaling of Pan and Schreiber (SIAM J. Sci. Stat. Comput. 12, 1991). A step multiplies
// h and the rows by F = α(2 − αh), for α = 2/(1 + l) and a lower bound l on the eigenvalues. That keeps an
// eigenvalue from 0 to 1, and nearly quadruples l. F has a norm of at most 2α, which also bounds how much an error in h grows.
func Solve(h, rows *Matrix, least, tolerance float64) (solution, missed *Matrix) {
	s, size := h.s, h.Rows
	// The rows are scaled to the norm of h, since the two share one product. Twice the true bound allows for the errors.
	norm := 2 * math.Sqrt(float64(size))
	scale := max(rows.Norm, math.SmallestNonzeroFloat32) / norm
	h, rows = h.Assume(norm, 2), rows.Scale(1/scale)
	for least < 1-tolerance {
		alpha := 2 / (1 + least)
		both := Stack(h, rows).Mul(s.Identity(size, 2*alpha).Sub(h.Scale(alpha*alpha)).Assume(2*alpha*norm, 4*alpha))
		growth := 2 * alpha * (1 + 0x1p-6)
		h, rows = both.Slice(0, size).Assume(norm, 2), both.Slice(size, both.Rows).Scale(1/growth).Assume(norm, norm)
		least, scale = alpha*least*(2-float64(alpha*least)), scale*growth
	}
	return rows.Scale(scale), h.OnDiagonal().Sum().Scale(-1).Shift(float64(size))
}

// Floor is the lowest least that [Solve] takes for a matrix of some size. The errors in h start near size·2^-42. All steps
// together multiply them by under 2^8/least, so they stay far inside the bounds.
func Floor(size int) float64 { return math.Ldexp(float64(max(size, 16)), -31) }

// Sqrt begins to find the square roots of a row whose entries are from least to 1, to seven digits. Its products travel with those
// that are computed meanwhile. The function that it returns finishes them, unless Sqrt has been called again since.
//
// It is Goldschmidt's iteration, scaled as Solve is. A step multiplies the root by f = 3α/2·(1 − α²t/3), and
// t by f². That takes t from the entry to 1, and never past it.
func Sqrt(row *Matrix, least float64) func() *Matrix {
	bounded := func(m *Matrix, peak float64) *Matrix { return m.Assume(m.Norm, peak*(1+0x1p-6)) }
	both := bounded(row, 1).Repeat(2) // t, and the root
	var f *Matrix
	var stages []func()
	for l := math.Sqrt(least); l < 1-0x1p-24; {
		alpha := math.Sqrt(3 / (1 + l + float64(l*l)))
		stages = append(stages, func() {
			f = bounded(both.Row(0).Scale(-alpha*alpha*alpha/2).Shift(1.5*alpha), 1.5*alpha)
			both = bounded(both.Times(f), 1)
		}, func() {
			both = Stack(bounded(both.Row(0).Times(f), 1), both.Row(1))
		})
		l = 1.5 * alpha * l * (1 - float64(alpha*alpha*l*l)/3)
	}
	finish := row.s.inNoHurry(row, stages[:max(len(stages)-1, 0)]) // The last t is not needed.
	return func() *Matrix {
		finish()
		return both.Row(1)
	}
}
