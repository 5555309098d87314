package graph

import (
	"math"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/jobs/internal/portable"
)

// A Polynomial is the Chebyshev series Σ Coefficients[k]·T_k(x), with bounds on it over [-1, 1].
type Polynomial struct {
	Coefficients []float64
	Lo, Hi       float64
	Slope        float64 // bounds the size of its derivative
}

func NewPolynomial(c []float64) *Polynomial {
	p := &Polynomial{Coefficients: trimmed(c)}
	p.Lo, p.Hi = extremes(p.Coefficients)
	derivative := make([]float64, len(p.Coefficients)+1)
	for k := len(p.Coefficients) - 1; k > 0; k-- {
		derivative[k-1] = derivative[k+1] + float64(2*float64(k)*p.Coefficients[k])
	}
	derivative[0] /= 2
	lo, hi := extremes(derivative[:len(p.Coefficients)])
	p.Slope = max(-lo, hi)
	return p
}

func (p *Polynomial) Degree() int          { return len(p.Coefficients) - 1 }
func (p *Polynomial) At(x float64) float64 { return portable.Chebyshev(p.Coefficients, x) }

func trimmed(c []float64) []float64 {
	for len(c) > 1 && c[len(c)-1] == 0 {
		c = c[:len(c)-1]
	}
	return c
}

// extremes bounds a Chebyshev series on [-1, 1]. As a function of the angle it is
// a sum of cosines, whose curvature limits what can happen between samples.
func extremes(c []float64) (lo, hi float64) {
	samples := 32 * len(c)
	_, values := portable.Sample(c, samples)
	slack := 0.0
	for k, coefficient := range c {
		turn := math.Pi * float64(k) / float64(samples)
		slack += float64(math.Abs(coefficient) * turn * turn / 8)
	}
	return slices.Min(values) - slack, slices.Max(values) + slack
}

// The sign function is a composition of odd polynomials of degree 15, as in Cheon,
// Kim and Kim, "Efficient Homomorphic Comparison Methods with Optimal Complexity"
// (https://eprint.iacr.org/2019/1234): steep ones push small values away from zero, and flat ones
// then push all values to ±1.
var (
	steep = sync.OnceValue(func() *Polynomial { return NewPolynomial(portable.Interpolate(portable.Steep, 15)) })
	// Flat is x over the root of 1 − (1 − x²), cut off after eight terms of Taylor's
	// series. Its derivative is FlatSlope·(1 − x²)⁷, so it rises from -1 to 1.
	Flat = sync.OnceValue(func() *Polynomial {
		c := portable.Interpolate(func(x float64) (y float64) {
			for i, term := 1.0, x; i <= 8; i++ {
				y += term
				term = float64(term*(1-float64(x*x))*(2*i-1)) / (2 * i)
			}
			return y
		}, 15)
		for k := range c { // The true coefficients are multiples of 2^-25.
			c[k] = math.Round(c[k]*0x1p30) * 0x1p-30
		}
		return &Polynomial{Coefficients: c, Lo: -1, Hi: 1, Slope: FlatSlope}
	})
)

const (
	FlatSlope = 6435.0 / 2048
	// MinGap is the least part of its range to within which a value's sign can be found.
	MinGap = 0x1p-45
)

// Floor bounds p from below on [least, 1], if p is steep or flat.
func (p *Polynomial) Floor(least float64) float64 {
	if p == Flat() {
		return p.At(min(least, 1))
	}
	return min(p.At(min(least, portable.SteepPeak)), portable.SteepFloor)
}

// SignSteps returns the polynomials that take all of [gap, 1] to within 10^-14 of 1.
// After any steep one come at least two flat ones.
func SignSteps(gap float64) (steps []*Polynomial) {
	for least := max(gap, MinGap/16); ; {
		p := Flat()
		if least < 0.45 {
			p = steep()
		}
		if steps, least = append(steps, p), p.Floor(least); 1-least < 1e-14 {
			return steps
		}
	}
}
