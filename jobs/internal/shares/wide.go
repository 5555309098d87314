package shares

import (
	"math"
	"math/big"
	"math/bits"
)

// A wide is a real number of about 106 bits, as the unevaluated sum of two floats (Dekker, Numerische
// Mathematik 18, 1971). A share needs that many: the first 42 cancel against the other shares.
type wide struct{ hi, lo float64 }

// exactSum returns a + b without rounding.
func exactSum(a, b float64) wide {
	sum := a + b
	part := sum - a
	return wide{sum, (a - (sum - part)) + (b - part)}
}

func (a wide) plus(b wide) wide {
	sum := exactSum(a.hi, b.hi)
	lo := sum.lo + (a.lo + b.lo)
	hi := sum.hi + lo
	return wide{hi, lo - (hi - sum.hi)}
}

func (a wide) minus(b wide) wide { return a.plus(wide{-b.hi, -b.lo}) }

func (a wide) times(x float64) wide {
	hi := float64(a.hi * x)
	return wide{hi, math.FMA(a.hi, x, -hi) + float64(a.lo*x)}
}

func (a wide) float() float64 { return a.hi + a.lo }

// fraction returns a less some whole number, between −1 and 1.
func (a wide) fraction() float64 { return (a.hi - math.Round(a.hi)) + (a.lo - math.Round(a.lo)) }

// rounded returns the nearest integer, as two whole floats.
func (a wide) rounded() wide {
	hi := math.RoundToEven(a.hi)
	return wide{hi, math.RoundToEven(a.hi - hi + a.lo)}
}

// residue returns a sum of two whole floats modulo a prime of at most 50 bits.
func (a wide) residue(q float64) uint64 {
	x := remainder(a.hi, q) + remainder(a.lo, q)
	return uint64(int64(math.FMA(-math.Floor(x/q), q, x)))
}

// remainder takes multiples of q off a whole float, until it is under 2^51 in size. Each step is exact:
// what is left is a multiple of the quotient's last bit, and at most 2q times that.
func remainder(x, q float64) float64 {
	for math.Abs(x) >= 0x1p51 {
		x = math.FMA(-math.RoundToEven(x/q), q, x)
	}
	return x
}

// nearest returns the nearest integer.
func (a wide) nearest() *big.Int {
	whole := func(x float64) *big.Int {
		if math.IsNaN(x) || math.IsInf(x, 0) {
			return new(big.Int)
		}
		i, _ := big.NewFloat(math.Round(x)).Int(nil)
		return i
	}
	sum := whole(a.hi)
	return sum.Add(sum, whole(a.lo)).Add(sum, whole(a.fraction()))
}

// A word is an integer modulo 2^128.
type word struct{ hi, lo uint64 }

const wordBytes = 16

func wordOf(x *big.Int) word {
	half := func(x *big.Int) uint64 { return new(big.Int).And(x, new(big.Int).SetUint64(math.MaxUint64)).Uint64() }
	return word{half(new(big.Int).Rsh(x, 64)), half(x)}
}

// big returns the integer from 0 up that a stands for.
func (a word) big() *big.Int {
	x := new(big.Int).SetUint64(a.hi)
	return x.Lsh(x, 64).Or(x, new(big.Int).SetUint64(a.lo))
}

func (a word) plus(b word) word {
	lo, carry := bits.Add64(a.lo, b.lo, 0)
	return word{a.hi + b.hi + carry, lo}
}

func (a word) minus(b word) word {
	lo, borrow := bits.Sub64(a.lo, b.lo, 0)
	return word{a.hi - b.hi - borrow, lo}
}

// signed returns the integer from −2^127 up that a stands for.
func (a word) signed() wide {
	top, middle, bottom := float64(int64(a.hi)>>22), float64(a.hi<<42>>22|a.lo>>44), float64(a.lo<<20>>20)
	return exactSum(float64(top*0x1p86), float64(middle*0x1p44)).plus(wide{hi: bottom})
}
