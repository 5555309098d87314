package cggi

import (
	"math"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
)

// Tail is how many deviations a normal variable exceeds, on either side, less often than 2^-128.
const Tail = 13.11

// Noise is the variances of a preset under the keys of some parties, with the
// modulus as the unit. Every node must take the same decisions from them, so no
// sum here or in a caller takes a product that a compiler could fuse.
type Noise struct {
	// Fresh is that of an encryption, and Rotation that of a rotation's output.
	Fresh, Rotation float64
	// Switch is what a key switch adds, and Rounding what the switch to 2N does.
	Switch, Rounding float64
	// Selection is the most that a CMUX adds. It is 0 without Params.Tables.
	Selection float64
	// Squash is that of a squashed value, with its encryption of zero.
	Squash float64

	// Those are means over keys. From key to key, a value's variance has a relative
	// deviation of valueSpread, and Switch has the deviation switchSpread.
	valueSpread, switchSpread float64
}

// errorVariance is that of backend.Error.
const errorVariance = backend.ErrorBits / 2.0

// digits is the expected sum of the squared digits of a uniform residue. The
// first digit takes the carry of the others, which adds up to a third.
func digits(g backend.Gadget) float64 {
	return (float64(float64(g.Levels)*(math.Ldexp(1, 2*g.Bits)+2)) + 4) / 12
}

// rest is the variance of what the digits leave out.
func rest(g backend.Gadget) float64 { return math.Ldexp(1.0/12, -2*g.Bits*g.Levels) }

// unit is the variance of one party's ring noise.
func unit(ring *rlwe.Params) float64 {
	q := ring.Size(primes(ring))
	return errorVariance / (q * q)
}

// Noise computes the variances under the keys of that many parties.
func (p *Params) Noise(parties int) Noise {
	n, d, degree, length := float64(parties), float64(p.Dimension), float64(p.N), float64(p.Length())
	row := n * unit(p.Z)                  // the noise of a key's row
	weight := float64(1 + p.Length()/2)   // the squared norm of (1, z)
	extraction := weight * (0x1p-64 / 12) // the rounding to 2^32
	lwe := n * p.Deviation * p.Deviation * 0x1p-64
	rounded, switchRounded := d*weight*rest(p.Rotation)*3/4, length*rest(p.Switch)/2
	v := Noise{
		Fresh: rlwe.Sum(length*row*2/3, weight*unit(p.Z), extraction),
		// Each of d/2 steps adds three products, doubled by X^e − 1. One has a message three times in four.
		Rotation: rlwe.Sum(3*d*(length+degree)*digits(p.Rotation)*row, rounded, extraction),
		Switch:   rlwe.Sum(length*digits(p.Switch)*lwe, switchRounded),
		Rounding: float64(p.Dimension+4) / (192 * degree * degree),
	}
	// What the digits leave out grows with the ones in z and the nonzero pairs in s. A
	// switching key also has few enough errors for their size to vary.
	v.valueSpread = math.Sqrt(1/length + 2/(3*d))
	v.switchSpread = rlwe.Sum(switchRounded/math.Sqrt(length), length*digits(p.Switch)*lwe*math.Sqrt(2/(length*float64(p.Switch.Levels))))
	if !p.Tables {
		v.valueSpread *= rounded / v.Rotation
	} else {
		// These are squared norms of a selector's noise polynomials. The trace keeps the
		// rotation's noise in the constant coefficient only, and multiplies that of each
		// of its own key switches by the number of conjugates that are still to be summed.
		traced := rlwe.Sum(v.Rotation, degree*degree*rlwe.Sum(degree*digits(TraceGadget)*row, weight*rest(TraceGadget)))
		square := degree * degree * degree / 48 // the squared norm of z²
		switched := rlwe.Sum(traced*weight, degree*rlwe.Sum(degree*digits(SquareGadget)*row, square*rest(SquareGadget)))
		v.Selection = rlwe.Sum(digits(SelectorGadget)*(traced+switched), weight*rest(SelectorGadget))
	}
	wide, wideRow := float64(Release().N), n*unit(Release())
	wideWeight := wide * n * 2 / 3
	v.Squash = rlwe.Sum(4*d*wide*digits(SquashGadget)*wideRow, d*(1+wideWeight)*rest(SquashGadget), 2*wide*wideRow)
	return v
}

// Before is the variance of the phase that a rotation sees, for a value of the
// given variance. Coarse is as in [backend.Rotation].
func (v Noise) Before(variance float64, coarse int) float64 {
	return rlwe.Sum(variance, v.Switch, math.Ldexp(v.Rounding, 2*coarse))
}

// Averaged is Before, raised so that its tail at 2^-128 is the mean of the tails of
// all keys. Noisier keys weigh more in that mean than quieter ones.
func (v Noise) Averaged(variance float64, coarse int) float64 {
	mean, spread := v.Before(variance, coarse), rlwe.Sum(variance*v.valueSpread, v.switchSpread)
	return rlwe.Sum(mean, Tail*Tail/4*spread*spread/mean)
}

// Fits reports whether a rotation of such a value strays by the margin less often than 2^-128.
func (v Noise) Fits(variance float64, coarse int, margin float64) bool {
	return v.Averaged(variance, coarse)*(Tail*Tail) <= margin*margin
}
