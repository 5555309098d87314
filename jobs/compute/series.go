package compute

import (
	"math"
	"slices"

	"github.com/witan-fhe/witan/jobs/internal/portable"
)

const maxDegree = 255

// Assume returns v with the range [lo, hi], in place of the one that follows
// from the inputs. Nothing checks it under encryption: if it is false, results
// are wrong, and masks and flooding may be too narrow to hide what they should.
func (v Vector) Assume(lo, hi float64) Vector {
	if v = v.ranged(lo, hi); v.n != nil {
		v.n.assumed = true
	}
	return v
}

func (v Vector) ranged(lo, hi float64) Vector {
	if v.n == nil {
		return v
	}
	if !(lo <= hi) {
		return v.m.fail("there is no range from %g to %g", lo, hi)
	}
	return v.m.add(&node{op: opSame, args: []*node{v.n}, length: v.Len(), lo: lo, hi: hi})
}

// AssumeNoise returns v with an argued bound on its encryption noise, in place
// of the generic one, which grows with every step of an iteration even if the
// iteration damps errors. The unit is the noise that one multiplication adds to
// numbers near 1. Flooding follows the bound, so a false one can leak the key:
// compare it with measured noise.
func (v Vector) AssumeNoise(units float64) Vector {
	if v.n != nil && !(units >= 1) {
		return v.m.fail("noise is at least 1 unit, not %g", units)
	}
	return v.claiming(claim{units: units})
}

func (v Vector) claiming(c claim, from ...*node) Vector {
	if v.n == nil {
		return v
	}
	return v.m.add(&node{op: opSame, args: append([]*node{v.n}, from...), length: v.Len(), lo: v.n.lo, hi: v.n.hi, claim: &c})
}

// through returns f(v), for an f whose slope is at most gain. The noise that v
// came with then grows by no more than that, whatever steps f takes.
func (v Vector) through(gain float64, f func(Vector) Vector) Vector {
	return f(v.claiming(claim{})).claiming(claim{own: 1, gain: gain}, v.n)
}

// Approximate applies to every element the polynomial of the given degree that
// interpolates f at the Chebyshev points of v's range. Degrees just under a
// power of two are the best value. f must give the same bits at every node.
func (v Vector) Approximate(f func(float64) float64, degree int) Vector {
	if v.n == nil {
		return v
	}
	if degree < 1 || degree > maxDegree {
		return v.m.fail("a polynomial's degree is 1 to %d, not %d", maxDegree, degree)
	}
	// Stretching a sliver of a range would stretch rounding errors out of it.
	middle, half := (v.n.lo+v.n.hi)/2, max((v.n.hi-v.n.lo)/2, v.n.magnitude()/(1<<16))
	if half == 0 {
		half = 1
	}
	c := portable.Interpolate(func(x float64) float64 { return f(float64(middle) + float64(half*x)) }, degree)
	if slices.ContainsFunc(c, func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }) {
		return v.m.fail("the function is not finite on all of the range from %g to %g", v.n.lo, v.n.hi)
	}
	return v.Shift(-middle).Scale(1/half).series(c, steepest(c))
}

// series applies a Chebyshev series to elements in [-1, 1].
func (v Vector) series(c []float64, gain float64) Vector {
	return v.through(gain, func(x Vector) Vector {
		if x.n == nil {
			return x
		}
		lo, hi := extremes(c)
		return x.m.add(&node{op: opSeries, args: []*node{x.n}, length: x.Len(), lo: lo, hi: hi, values: c})
	})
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
		return v.Approximate(func(x float64) (y float64) {
			for _, coefficient := range slices.Backward(c) {
				y = float64(y*x) + coefficient
			}
			return y
		}, len(c)-1)
	}
	powers, sum := []Vector{1: v}, v.Scale(c[1]).Shift(c[0])
	for k := 2; k < len(c); k++ {
		powers = append(powers, powers[k/2].Mul(powers[k-k/2]))
		if c[k] != 0 {
			sum = sum.Add(powers[k].Scale(c[k]))
		}
	}
	return sum
}

// extremes bounds a Chebyshev series on [-1, 1]. As a function of the angle it is
// a sum of cosines, whose curvature limits what can happen between samples.
func extremes(c []float64) (lo, hi float64) {
	samples := 32 * len(c)
	lo, hi = math.Inf(1), math.Inf(-1)
	for i := range samples + 1 {
		y := portable.Chebyshev(c, portable.CosPi(float64(i)/float64(samples)))
		lo, hi = min(lo, y), max(hi, y)
	}
	slack := 0.0
	for k, coefficient := range c {
		turn := math.Pi * float64(k) / float64(samples)
		slack += float64(math.Abs(coefficient) * turn * turn / 8)
	}
	return lo - slack, hi + slack
}

// steepest bounds the slope of a Chebyshev series on [-1, 1].
func steepest(c []float64) float64 {
	d := make([]float64, len(c)+1)
	for k := len(c) - 1; k > 0; k-- {
		d[k-1] = d[k+1] + float64(2*float64(k)*c[k])
	}
	d[0] /= 2
	lo, hi := extremes(d[:len(c)])
	return max(-lo, hi)
}
