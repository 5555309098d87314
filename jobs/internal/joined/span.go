package joined

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// A span is all linear combinations of some sums over an unknown choice of records. Each sum gives every record a
// known whole number as its weight. The zero value has no sums.
type span struct {
	// basis is orthonormal. Volumes has, for each of its vectors, the length of the weights that it adds to the earlier ones.
	basis   [][]float64
	volumes []float64
	// leverage is, for each record, the largest share that it has in the squared weights of any combination. It is the
	// diagonal of the hat matrix (Hoaglin and Welsch, The American Statistician 32, 1978).
	leverage []float64
}

// with returns the span of these sums and further ones, by the Gram–Schmidt process. It overwrites the weights.
func (s span) with(sums ...[]float64) span {
	const rounding = 1e-12
	s = span{slices.Clip(s.basis), slices.Clip(s.volumes), slices.Clone(s.leverage)}
	for _, weights := range sums {
		whole := floats.Norm(weights, 2)
		for range 2 { // The second pass removes what rounding has left of the first.
			for _, b := range s.basis {
				floats.AddScaled(weights, -floats.Dot(weights, b), b)
			}
		}
		length := floats.Norm(weights, 2)
		if length <= rounding*whole {
			continue
		}
		floats.Scale(1/length, weights)
		s.basis, s.volumes = append(s.basis, weights), append(s.volumes, length)
		if s.leverage == nil {
			s.leverage = make([]float64, len(weights))
		}
		for i, w := range weights {
			s.leverage[i] += w * w
		}
	}
	return s
}

// singlesOut reports whether some combination has a record whose squared weight is at least so many times that of all the others.
func (s span) singlesOut(times float64) bool {
	const slack = 1e-9
	return slices.ContainsFunc(s.leverage, func(h float64) bool { return h+slack >= times*(1-h) })
}

// bits estimates how much the sums tell, if each record is chosen with probability p. It is the entropy of a normal distribution
// with their covariance, in steps of one.
func (s span) bits(p float64) (bits float64) {
	for _, length := range s.volumes {
		bits += max(math.Log2(length*math.Sqrt(2*math.Pi*math.E*p*(1-p))), 0)
	}
	return bits
}

// choiceBits returns the binary logarithm of the number of ways to choose k of n records.
func choiceBits(n, k int) float64 {
	logFactorial := func(m int) float64 {
		x, _ := math.Lgamma(float64(m + 1))
		return x
	}
	return (logFactorial(n) - logFactorial(k) - logFactorial(n-k)) / math.Ln2
}
