package compute

import (
	"math"
	"slices"

	"github.com/witan-fhe/witan/jobs/compute/internal/graph"
	"github.com/witan-fhe/witan/jobs/internal/portable"
)

// Inverse returns 1/v, to twelve digits. The range of v must not hold zero.
func (v Vector) Inverse() Vector {
	lo, hi := v.Range()
	switch {
	case v.n == nil:
		return v
	case hi < 0:
		return v.Scale(-1).Inverse().Scale(-1)
	case lo <= 0:
		return v.m.fail("cannot invert values from %g to %g: they could be zero", lo, hi)
	case lo < hi/(1<<30):
		return v.m.fail("%w: cannot invert values from %g to %g, which are over a billion times apart; narrow their range", ErrNoRoom, lo, hi)
	}
	// This is the iteration of Goldschmidt, "Applications of Division by Convergence"
	// (thesis, MIT, 1964): x and y take the same factors until x is 1, and y is then 1/v.
	// Each step first centres x, which lies in [a, b], on 1. That doubles the early rate.
	x, y := v, v.constant(1)
	for a, b := lo, hi; ; {
		k, e := 2/(a+b), (b-a)/(b+a)
		t := x.Scale(-k).Shift(1).within(-e, e)
		a, b = 1-float64(e*e), 1
		y = y.Mul(t.Shift(1)).Scale(k).within(a/hi, 1/lo)
		if e*e < graph.Settled {
			return y.drifting(graph.Sum(e*e/lo, v.n.Drift/lo/max(lo-v.n.Drift, graph.Underflow)))
		}
		x = t.Mul(t).Scale(-1).Shift(1)
	}
}

// Sqrt returns the square root of v, whose range must not reach below zero. It has
// twelve digits down to 2^-22 of the top of that range, and under that falls short by
// at most 0.00003 of the largest root. With up to 16 elements, 2^-26 and 0.000008 apply.
func (v Vector) Sqrt() Vector {
	lo, hi := v.Range()
	switch {
	case v.n == nil || lo == 0 && hi == 0:
		return v
	case lo < 0:
		return v.m.fail("cannot take the root of values from %g to %g: they could be negative", lo, hi)
	}
	n := &graph.Node{Op: graph.OpRoot, Args: []*graph.Node{v.n}, Len: v.Len(), Lo: math.Sqrt(lo), Hi: math.Sqrt(hi), Gap: hi * 0x1p-22}
	if v.Len() <= 16 { // A lower floor magnifies noise more, and flooding blurs a short vector less.
		n.Gap = hi * 0x1p-26
	}
	if n.Gap = max(n.Gap, lo); lo < n.Gap {
		n.Drift = float64(graph.RootShortfall * math.Sqrt(n.Gap))
		n.Lo = max(n.Lo-n.Drift, 0)
	}
	return v.m.add(n)
}

const maxDegree = 255

// Approximate applies to every element the polynomial of the given degree that
// interpolates f at the Chebyshev points of v's range. Degrees just under a
// power of two are the best value. f must give the same bits at every node.
// The result stands for the polynomial, however far that is from f.
func (v Vector) Approximate(f func(float64) float64, degree int) Vector {
	if v.n != nil && (degree < 1 || degree > maxDegree) {
		return v.m.fail("a polynomial's degree is 1 to %d, not %d", maxDegree, degree)
	}
	return v.series(v.interpolate(f, degree), 0)
}

// Apply returns f(v) for a smooth f, by the cheapest polynomial that is right to
// eight digits of f's largest value on the range of v, or failing that to six. The
// plan's precision counts the difference, as measured at over a thousand points. f must give the same bits at every node.
func (v Vector) Apply(f func(float64) float64) Vector {
	for degree := 7; v.n != nil; degree = 2*degree + 1 {
		c := v.interpolate(f, degree)
		if c == nil {
			return Vector{m: v.m}
		}
		// The interpolation's points stop short of the ends, where all of a function's rise may lie.
		middle, half := v.domain()
		samples, size, off := 1024+16*degree, 0.0, 0.0
		points, values := portable.Sample(c, samples)
		for i, x := range points {
			y := f(middle + float64(half*x))
			size, off = max(size, math.Abs(y)), max(off, math.Abs(y-values[i]))
		}
		switch v.m.spend(samples * (degree + 32)); {
		case off <= 1e-8*size || degree == maxDegree && off <= 1e-6*size:
			return v.series(c, graph.Sum(2*off, interpolationError(degree)*size))
		case degree == maxDegree:
			return v.m.fail("%w: the range from %g to %g is too wide for this function; narrow it", ErrNoRoom, v.n.Lo, v.n.Hi)
		}
	}
	return v
}

// interpolationError is the relative error that float64 leaves in an interpolating polynomial.
func interpolationError(degree int) float64 { return float64(degree+1) * 0x1p-44 }

// domain returns the interval that a polynomial of v is fitted on.
func (v Vector) domain() (middle, half float64) {
	// Stretching a sliver of a range would stretch rounding errors out of it.
	middle, half = float64((v.n.Lo+v.n.Hi)/2), max((v.n.Hi-v.n.Lo)/2, v.n.Magnitude()/(1<<16))
	if half == 0 {
		half = 1
	}
	return middle, half
}

// interpolate returns the Chebyshev coefficients of f on v's domain, or nil after a mistake.
func (v Vector) interpolate(f func(float64) float64, degree int) []float64 {
	if v.n == nil {
		return nil
	}
	v.m.spend(64 * (degree + 1) * (degree + 1))
	middle, half := v.domain()
	c := portable.Interpolate(func(x float64) float64 { return f(float64(middle) + float64(half*x)) }, degree)
	if slices.ContainsFunc(c, func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }) {
		v.m.fail("%w: the function is not finite on all of the range from %g to %g; narrow it", ErrNoRoom, v.n.Lo, v.n.Hi)
	}
	if v.m.err != nil {
		return nil
	}
	return c
}

// series applies a Chebyshev series on v's domain, which is within drift of the function that is meant.
func (v Vector) series(c []float64, drift float64) Vector {
	if c == nil {
		return Vector{m: v.m}
	}
	middle, half := v.domain()
	x, p := v.Shift(-middle).Scale(1/half), graph.NewPolynomial(c)
	if x.n == nil {
		return x
	}
	return v.m.add(&graph.Node{Op: graph.OpSeries, Args: []*graph.Node{x.n}, Len: x.Len(), Lo: p.Lo, Hi: p.Hi, Polynomial: p, Drift: drift})
}

// Polynomial returns c[0] + c[1]·v + c[2]·v² and so on. The result is exact if v
// and the coefficients are.
func (v Vector) Polynomial(c ...float64) Vector {
	if v.n == nil {
		return v
	}
	if len(c) < 2 || len(c) > maxDegree+1 {
		return v.m.fail("a polynomial's degree is 1 to %d, not %d", maxDegree, len(c)-1)
	}
	if !v.Exact() || !v.m.Const(c...).Exact() {
		horner := func(x float64, of func(float64) float64) (y float64) {
			for _, coefficient := range slices.Backward(c) {
				y = float64(y*x) + of(coefficient)
			}
			return y
		}
		middle, half := v.domain()
		series := v.interpolate(func(x float64) float64 { return horner(x, func(c float64) float64 { return c }) }, len(c)-1)
		return v.series(series, interpolationError(len(c)-1)*horner(math.Abs(middle)+half, math.Abs))
	}
	powers, total := []Vector{1: v}, v.Scale(c[1]).Shift(c[0])
	for k := 2; k < len(c); k++ {
		powers = append(powers, powers[k/2].Mul(powers[k-k/2]))
		if c[k] != 0 {
			total = total.Add(powers[k].Scale(c[k]))
		}
	}
	return total
}
