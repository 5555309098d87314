package bootstrap

import (
	"math/big"
	"sort"
	"sync"
)

// failureBits bounds the odds that a pass meets a coefficient outside its Range,
// among the 2^coefficientBits of the largest ring.
const failureBits, coefficientBits = 128, 16

var ranges sync.Map

// Range is the least K such that all coefficients of a raised phase lie within K
// times the first prime, but for odds of 2^-128. Under a secret of the given weight,
// each is the sum of weight+1 numbers that are uniform in ±1/2.
func Range(weight int) int {
	if k, ok := ranges.Load(weight); ok {
		return k.(int)
	}
	n := int64(weight + 1)
	whole := new(big.Int).MulRange(1, n)
	whole.Lsh(whole, uint(n))
	k := sort.Search(weight/2+1, func(k int) bool {
		// One tail of the Irwin–Hall distribution is Σ (−1)^j·C(n, j)·(n − 2k − 2j)^n / (2^n·n!).
		tail, binomial, term := new(big.Int), big.NewInt(1), new(big.Int)
		for j := int64(0); n > 2*(int64(k)+j); j++ {
			term.Exp(big.NewInt(n-2*(int64(k)+j)), big.NewInt(n), nil)
			tail.Add(tail, term.Mul(term, binomial))
			binomial.Quo(binomial.Mul(binomial, big.NewInt(j-n)), big.NewInt(j+1))
		}
		return tail.Lsh(tail, 1+coefficientBits+failureBits).Cmp(whole) < 0
	})
	ranges.Store(weight, k)
	return k
}

// cosine returns c with cos(2π·turns·y) = Σ c[k]·T_2k(y), until the terms vanish.
// They are Bessel's J_0 and ±2·J_2k at 2π·turns, by Miller's backward recurrence.
func cosine(turns float64) []float64 {
	number := func(x float64) *big.Float { return new(big.Float).SetPrec(128).SetFloat64(x) }
	half, _ := number(0).SetString("3.14159265358979323846264338327950288419716939937510")
	half.Mul(half, number(turns))
	terms := make([]*big.Float, 7*int(turns)+64)
	above, at, total := number(0), number(1), number(0)
	for n := 2 * len(terms); n > 0; n-- {
		below := number(float64(n))
		below.Sub(below.Quo(below.Mul(below, at), half), above)
		if above, at = at, below; n%2 == 1 {
			terms[n/2] = number(0).Mul(at, number(float64(min(n, 2))))
			total.Add(total, terms[n/2])
		}
	}
	c := make([]float64, len(terms))
	for k, term := range terms {
		if c[k], _ = term.Quo(term, total).Float64(); k%2 == 1 {
			c[k] = -c[k]
		}
	}
	return c
}
