package compute

import (
	"math"

	"github.com/witan-fhe/witan/jobs/internal/gates"
	"github.com/witan-fhe/witan/jobs/internal/portable"
)

// Relative errors at which iterations stop: those of roots and inverses, and that
// of the sign, which with its rounding errors stays within signError.
const (
	settled   = 1e-7
	flat      = 1e-14
	signError = 1e-12
)

// Inverse returns 1/v, to seven digits. The range of v must not hold zero.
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
		return v.m.fail("%w: cannot invert values from %g to %g", ErrNoRoom, lo, hi)
	}
	// Goldschmidt's iteration: x and y take the same factors until x is 1. Each
	// step first centres x on 1, which doubles the early rate.
	x, y := v, v.constant(1)
	for a, b := lo, hi; ; {
		k, e := 2/(a+b), (b-a)/(b+a)
		t := x.Scale(-k).Shift(1).within(-e, e)
		a, b = 1-float64(e*e), 1
		y = y.Mul(t.Shift(1)).Scale(k).within(a/hi, 1/lo)
		if e*e < settled {
			return y
		}
		x = t.Mul(t).Scale(-1).Shift(1)
	}
}

// sqrtFloor is the part of its range under which Sqrt comes out too low.
const sqrtFloor = 1.0 / (1 << 16)

// Sqrt returns the square root of v, whose range must not reach below zero. It
// has seven digits down to 2^-16 of the top of that range; under that it falls
// short by at most 0.0002 of the largest root.
func (v Vector) Sqrt() Vector {
	lo, hi := v.Range()
	switch {
	case v.n == nil || lo == 0 && hi == 0:
		return v
	case lo < 0:
		return v.m.fail("cannot take the root of values from %g to %g: they could be negative", lo, hi)
	}
	// As in Inverse, with x taking each factor twice.
	x := v.Scale(1 / hi)
	y := x
	for a := max(lo/hi, sqrtFloor); 1-a > settled; {
		k := 3 / (a + math.Sqrt(a) + 1)
		y = y.Mul(x.Scale(-k/3).Shift(1)).Scale(1.5*math.Sqrt(k)).within(0, 1)
		x = x.through(2.25*k, func(x Vector) Vector {
			factor := x.Scale(-k / 3).Shift(1)
			return factor.Mul(factor).Mul(x).Scale(2.25*k).within(0, 1)
		})
		rest := 3 - float64(k*a)
		a = k * a * rest * rest / 4
	}
	return y.Scale(math.Sqrt(hi))
}

// Sign returns 1 for elements of gap or more and -1 for those of -gap or less, to
// twelve digits. In between, it rises from one to the other through 0. The cost
// grows with the logarithm of v's range over gap.
func (v Vector) Sign(gap float64) Vector { return v.sign(gap, false) }

// sign composes polynomials that first stretch the gap and then flatten the
// rest. If damped, the caller knows that steps do not amplify each other's
// noise, as they do for an element inside the gap.
func (v Vector) sign(gap float64, damped bool) Vector {
	if v.n == nil {
		return v
	}
	size := max(v.n.magnitude(), gap)
	if !(gap > 0) {
		return v.m.fail("a gap must be positive, not %g", gap)
	}
	if gap < size/(1<<45) {
		return v.m.fail("%w: values up to %g cannot be told apart to within %g", ErrNoRoom, size, gap)
	}
	x := v.Scale(1 / size)
	// Rounding errors in an element may have narrowed the gap a little.
	for least := gap/size - 0x1p-46; ; {
		f := flatten
		if least < 0.45 {
			f = portable.Steep
			least = min(f(min(least, portable.SteepPeak)), portable.SteepFloor)
		} else {
			least = f(least)
		}
		c, gain := portable.Interpolate(f, 15), 1.0
		if !damped {
			gain = steepest(c)
		}
		if x = x.series(c, gain).within(-1, 1); 1-least < flat {
			return x
		}
	}
}

// flatten is the odd polynomial of degree 15 that is flattest at ±1: x over the
// root of 1 − (1 − x²), by its Taylor series.
func flatten(x float64) float64 {
	sum, term := 0.0, x
	for i := 1.0; i <= 8; i++ {
		sum += term
		term = float64(term*(1-float64(x*x))*(2*i-1)) / (2 * i)
	}
	return sum
}

// nearWhole marks a result as within drift of integers.
func (v Vector) nearWhole(drift float64) Vector {
	if v = v.ranged(v.Range()); v.n != nil {
		v.n.drift = drift
	}
	return v
}

// Greater returns 1 where v exceeds w and 0 where it does not. Whole numbers are
// always compared rightly, and gap is ignored. Reals closer than gap give
// something in between, and equal ones 1/2.
func (v Vector) Greater(w Vector, gap float64) Vector {
	if v.Bitwise() || w.Bitwise() {
		return v.compared(w, 1, (*gates.Builder).Greater)
	}
	d := v.Sub(w)
	if d.Whole() {
		return d.Shift(-0.5).sign(0.5-d.n.drift, true).Shift(1).Scale(0.5).nearWhole(signError)
	}
	return d.sign(gap, false).Shift(1).Scale(0.5)
}

// Abs returns the size of v's elements. Those smaller than gap come out too low.
// For whole numbers gap is ignored.
func (v Vector) Abs(gap float64) Vector {
	if v.Bitwise() {
		return v.bitwiseMax(v.Scale(-1)).within(0, v.n.magnitude())
	}
	if v.Whole() {
		gap = 1 - v.n.drift
	}
	// A step's error matters only where the sign is steep, and there it is
	// multiplied by an element that is as small: by 4 in all, at most.
	size := v.node().magnitude()
	abs := v.through(2, func(x Vector) Vector {
		return x.Mul(x.sign(gap, true).claiming(claim{own: 4})).within(0, size)
	})
	if v.Whole() {
		return abs.nearWhole(v.n.drift + float64(size*signError))
	}
	return abs
}

// Max returns the larger of each pair of elements. Where reals are closer than
// gap, it returns something between the two.
func (v Vector) Max(w Vector, gap float64) Vector {
	if v.Bitwise() || w.Bitwise() {
		return v.bitwiseMax(w)
	}
	a, b, d := v.node(), w.node(), v.Sub(w)
	larger, short := v.Add(w).Add(d.Abs(gap)).Scale(0.5), float64(d.node().magnitude()*signError)
	if d.Whole() {
		larger = larger.nearWhole(d.n.drift + short)
	} else {
		short += float64(gap / 2)
	}
	return larger.within(max(max(a.lo, b.lo)-short, min(a.lo, b.lo)), max(a.hi, b.hi))
}

// Largest returns the largest element, as a vector of length 1. Elements closer
// than gap are treated as in [Vector.Max].
func (v Vector) Largest(gap float64) Vector {
	for v.Len() > 1 {
		half := (v.Len() + 1) / 2
		v = v.Slice(0, half).Max(v.Slice(v.Len()-half, v.Len()), gap)
	}
	return v
}
