// Package portable has elementary functions that give the same bits on every
// processor, which those of package math do not. Nodes that derive a constant
// on their own must agree on it exactly.
//
// Every product is converted before it is added to: that forbids the compiler
// to fuse the two. The same care is needed wherever the results are used.
package portable

import "math"

// Exp returns e^x, to about 13 digits.
func Exp(x float64) float64 {
	x = min(max(x, -800), 800)
	k := math.Round(x / math.Ln2)
	r, sum := x-float64(k*math.Ln2), 1.0
	for i := 16.0; i > 0; i-- {
		sum = 1 + float64(sum*r)/i
	}
	return math.Ldexp(sum, int(k))
}

// Log returns the natural logarithm of a positive x.
func Log(x float64) float64 {
	fraction, exponent := math.Frexp(x)
	z, sum := (fraction-1)/(fraction+1), 0.0
	for i := 37.0; i > 0; i -= 2 {
		sum = 1/i + float64(sum*z*z)
	}
	return float64(2*z*sum) + float64(float64(exponent)*math.Ln2)
}

// CosPi returns cos(πx).
func CosPi(x float64) float64 {
	x = math.Abs(x - 2*math.Round(x/2))
	sign := 1.0
	if x > 0.5 {
		x, sign = 1-x, -1
	}
	square, sum := math.Pi*math.Pi*x*x, 1.0
	for i := 24.0; i > 0; i -= 2 {
		sum = 1 - float64(sum*square)/(i*(i-1))
	}
	return sign * sum
}

// Chebyshev returns the sum of c[k]·T_k(x), by Clenshaw's recurrence.
func Chebyshev(c []float64, x float64) float64 {
	var b, before float64
	for k := len(c) - 1; k > 0; k-- {
		b, before = c[k]+float64(2*x*b)-before, b
	}
	return c[0] + float64(x*b) - before
}

// Sample returns the points cos(πi/intervals) from 1 down to −1, and what Chebyshev gives at each. It
// takes each step of the recurrence for all points in turn, so that no step waits for the one before.
func Sample(c []float64, intervals int) (points, values []float64) {
	points, values = make([]float64, intervals+1), make([]float64, intervals+1)
	for i := range points {
		points[i] = CosPi(float64(i) / float64(intervals))
	}
	before := make([]float64, len(points))
	for k := len(c) - 1; k > 0; k-- {
		for i, x := range points {
			before[i] = c[k] + float64(2*x*values[i]) - before[i]
		}
		values, before = before, values
	}
	for i, x := range points {
		values[i] = c[0] + float64(x*values[i]) - before[i]
	}
	return points, values
}

// Interpolate returns the Chebyshev coefficients of f on [-1, 1]. Those that are
// rounding error become zero, so that odd and even functions cost half.
func Interpolate(f func(float64) float64, degree int) []float64 {
	points := degree + 1
	cos := make([]float64, 4*points)
	for i := range cos {
		cos[i] = CosPi(float64(i) / float64(2*points))
	}
	c, largest := make([]float64, points), 0.0
	for j := range points {
		y := 2 * f(cos[2*j+1]) / float64(points)
		for k := range c {
			c[k] += float64(y * cos[k*(2*j+1)%len(cos)])
		}
		largest = max(largest, math.Abs(y)*float64(points))
	}
	c[0] /= 2
	for k := range c {
		if math.Abs(c[k]) < largest/(1<<46) {
			c[k] = 0
		}
	}
	return c
}

// Steep is an odd polynomial of degree 15 that maps [-1, 1] into itself. It
// rises with slope 8.6 at zero, peaks at SteepPeak, and from there on stays
// above SteepFloor. It is the start of the sign function's Chebyshev series.
func Steep(x float64) float64 { return Chebyshev(steep[:], x) / steepHeight }

// Landmarks of Steep.
const (
	SteepPeak  = 0.195
	SteepFloor = 0.76
)

const steepHeight = 0.928

var steep = [...]float64{0, 1, 0, -1. / 3, 0, 1. / 5, 0, -1. / 7, 0, 1. / 9, 0, -1. / 11, 0, 1. / 13, 0, -1. / 15}
