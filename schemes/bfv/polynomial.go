package bfv

import (
	"fmt"

	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/internal/plain"
)

// Polynomial returns Σ coefficients[k]·x^k, slot by slot. Degree d takes
// ⌈log₂ d⌉ products in a row, and then the noise of one constant; the powers
// whose coefficient is zero are skipped where they can be.
func Polynomial(ev *schemes.Evaluator, x *schemes.Ciphertext, coefficients []int64, keys *schemes.Keys) (*schemes.Ciphertext, error) {
	if x.Meta().Scheme() != schemes.BFV || len(coefficients) < 2 {
		return nil, fmt.Errorf("%w: a polynomial needs a BFV ciphertext and two coefficients or more", schemes.ErrMismatch)
	}
	var s plain.Steps
	powers := map[int]*schemes.Ciphertext{1: x}
	var power func(k int) *schemes.Ciphertext
	power = func(k int) *schemes.Ciphertext {
		if _, known := powers[k]; !known {
			powers[k] = s.Keep(ev.Relinearize(s.Keep(ev.Mul(power(k/2), power(k-k/2))), keys))
		}
		return powers[k]
	}
	total := s.Keep(ev.MulInteger(x, coefficients[1]))
	for k, c := range coefficients {
		if k > 1 && c != 0 {
			total = s.Keep(ev.Add(total, s.Keep(ev.MulInteger(power(k), c))))
		}
	}
	return s.Finish(s.Keep(ev.AddInteger(total, coefficients[0])))
}
