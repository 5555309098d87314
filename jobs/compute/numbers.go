package compute

import (
	"math"
	"math/big"
	"slices"
)

// numbers is a vector in the clear. At most one of its fields is set, and its
// elements are shared freely, so they never change.
type numbers struct {
	small []int64
	wide  []*big.Int
	real  []float64
}

// smallLimit bounds the integers that are kept as int64.
const smallLimit = 1 << 62

func (v numbers) len() int { return len(v.small) + len(v.wide) + len(v.real) }

func convert[From, To any](from []From, f func(From) To) []To {
	if from == nil {
		return nil
	}
	to := make([]To, len(from))
	for i, x := range from {
		to[i] = f(x)
	}
	return to
}

// asSmall keeps the low 64 bits of each integer, which suffices for any sum or
// product that itself fits.
func (v numbers) asSmall() []int64 {
	if v.small != nil {
		return v.small
	}
	low, mask := new(big.Int), new(big.Int).SetUint64(math.MaxUint64)
	return convert(v.asWide(), func(x *big.Int) int64 { return int64(low.And(x, mask).Uint64()) })
}

func (v numbers) asWide() []*big.Int {
	switch {
	case v.small != nil:
		return convert(v.small, big.NewInt)
	case v.real != nil:
		return convert(v.real, nearestInt)
	}
	return v.wide
}

func (v numbers) asReal() []float64 {
	switch {
	case v.small != nil:
		return convert(v.small, func(x int64) float64 { return float64(x) })
	case v.wide != nil:
		return convert(v.wide, func(x *big.Int) (f float64) {
			if x != nil {
				f, _ = x.Float64()
			}
			return f
		})
	}
	return v.real
}

// nearestInt rounds a finite x.
func nearestInt(x float64) *big.Int {
	z, _ := big.NewFloat(math.Round(x)).Int(nil)
	return z
}

// outside returns the index of the first element not in [lo, hi], or -1. For
// integers the bounds are whole.
func (v numbers) outside(lo, hi float64) int {
	if v.real != nil {
		return slices.IndexFunc(v.real, func(x float64) bool { return !(lo <= x && x <= hi) })
	}
	least, most := nearestInt(lo), nearestInt(hi)
	if v.small != nil && least.IsInt64() && most.IsInt64() {
		a, b := least.Int64(), most.Int64()
		return slices.IndexFunc(v.small, func(x int64) bool { return x < a || x > b })
	}
	return slices.IndexFunc(v.asWide(), func(x *big.Int) bool { return x == nil || x.Cmp(least) < 0 || x.Cmp(most) > 0 })
}
