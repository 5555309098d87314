package schemes

import (
	"math"

	"github.com/witan-fhe/witan/internal/backend"
)

// Noise is measured by the Euclidean norm of its coefficients, which is also the
// root mean square of its slots. Sums use the triangle inequality and products a
// bound on the other factor's largest slot, so neither assumes independence.
// Only freshly drawn terms are bounded by their variance, taking the polynomials
// of a ciphertext to be uniform; docs/parameters.md gives the odds.
//
// Nodes must agree on every bound to the last bit, so the formulas use only
// correctly rounded operations, and add through sum.

const (
	floodingBits  = 40
	errorVariance = backend.ErrorBits / 2.0
	// productTail bounds the largest slot of a product of two random polynomials,
	// in deviations: one exceeds x with odds of about √(πx)·e^(−2x).
	productTail = 32
	// sumTail bounds a coefficient or slot of flooding noise, in deviations.
	sumTail = 12
)

// sum adds with each term rounded first, which stops a compiler from fusing.
func sum(terms ...float64) float64 {
	total := 0.0
	for _, term := range terms {
		total += float64(term)
	}
	return total
}

func (s Setting) degree() float64 { return float64(s.Preset.N()) }

// norm bounds a fresh polynomial whose coefficients have the given variance. Its
// square is a mean over N/2 slots, so it exceeds its expectation by little.
func (s Setting) norm(variance float64) float64 {
	return math.Sqrt(s.degree()*variance) * sum(1, 16/math.Sqrt(s.degree()))
}

// secretWeight is the expected squared norm of the sum of the parties' ternary secrets.
func (s Setting) secretWeight() float64 { return s.degree() * float64(s.Parties) * 2 / 3 }

// keyVariance is that of the sum of the parties' errors.
func (s Setting) keyVariance() float64 { return float64(s.Parties) * errorVariance }

// rounding bounds r₀ + r₁·s (+ r₂·s²), for r uniform in ±1/2.
func (s Setting) rounding(degree int) float64 {
	weight := s.secretWeight()
	if degree == 2 {
		weight = 16 * weight * weight // s² has twice the variance, and heavier tails
	}
	return s.norm(sum(1, weight) / 12)
}

// encryption bounds u·e + e₀ + e₁·s, divided by the first special prime.
func (s Setting) encryption() float64 {
	noise := s.norm(errorVariance * sum(1, 2*s.secretWeight()))
	if p := s.Preset.params().P; len(p) > 0 {
		return sum(noise/float64(p[0]), s.rounding(1))
	}
	return noise
}

// keySwitching bounds Σ digit·error / P and its rounding, for a key whose error
// has the given variance.
func (s Setting) keySwitching(level int, keyVariance float64) float64 {
	p := s.Preset.params()
	squares := 0.0
	for _, digit := range p.Digits(level) {
		ratio := p.Size(digit) / p.Size(p.Special())
		squares = sum(squares, ratio*ratio)
	}
	return sum(s.norm(squares/12*s.degree()*keyVariance), s.rounding(1))
}

// relinearization is keySwitching for the error s·e₀ + u·e₁ + e₂. The factor 4
// allows for the tails of a product of three polynomials.
func (s Setting) relinearization(level int) float64 {
	return s.keySwitching(level, 4*s.keyVariance()*sum(1, 2*s.secretWeight()))
}

// overflow bounds the largest slot of (c₀ + c₁·s)/Q, the factor by which a BFV
// product multiplies the other operand's noise, apart from T.
func (s Setting) overflow() float64 {
	return productTail * math.Sqrt(s.degree()/12*sum(1, s.secretWeight()))
}

// quantization bounds the rounding of a plaintext's coefficients, at worst.
func (s Setting) quantization() float64 { return math.Sqrt(s.degree()) / 2 }

// floodBits is the width of the four uniform integers that hide a polynomial of
// the given norm, to statistical distance 2^-40.
func floodBits(norm float64) int {
	fraction, exponent := math.Frexp(max(norm, 1))
	if fraction == 0.5 {
		exponent--
	}
	return floodingBits + exponent
}

// floodDeviation is that of a coefficient of all the parties' flooding noise.
func (s Setting) floodDeviation(bits int) float64 {
	return math.Ldexp(math.Sqrt(float64(s.Parties)/3), bits)
}

// flooded bounds a coefficient of a polynomial of the given norm, once every party has flooded it.
func (s Setting) flooded(norm float64) float64 {
	bits := floodBits(norm)
	flood := min(math.Ldexp(float64(2*s.Parties), bits), sumTail*s.floodDeviation(bits))
	// The last term covers the encryption of zero in a switch to a recipient's key.
	return sum(norm, flood, s.norm(s.keyVariance()*sum(1, 2*s.secretWeight())))
}
