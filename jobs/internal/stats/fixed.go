package stats

import (
	"math/big"
	"math/bits"

	"github.com/witan-fhe/witan/jobs/internal/data"
)

// A value is a whole number of steps, at most 10^digits of them in size. By
// default that spans ±10^14 in steps of 10^-16; a declared range moves both.
const (
	digits        = 30
	defaultTop    = 14
	keptDigits    = 9   // a value is rounded to the step only if so many digits remain
	valueBits     = 100 // 10^digits < 2^valueBits
	recordBits    = 33  // data.MaxRecords < 2^recordBits
	sumOfPairBits = 2*valueBits + recordBits - 1
)

// fixed is a number of steps, as sign and 128-bit size.
type fixed struct {
	hi, lo   uint64
	negative bool
}

var one = fixed{lo: 1}

var powersOfTen = func() (p [digits + 1]fixed) {
	p[0].lo = 1
	for i := 1; i < len(p); i++ {
		p[i] = p[i-1].times(10)
	}
	return p
}()

// times multiplies by m; the product must fit.
func (f fixed) times(m uint64) fixed {
	carry, lo := bits.Mul64(f.lo, m)
	return fixed{f.hi*m + carry, lo, f.negative}
}

// minus returns f - g, rounded only after the subtraction.
func (f fixed) minus(g fixed) float64 {
	if f.negative != g.negative {
		lo, carry := bits.Add64(f.lo, g.lo, 0)
		return fixed{f.hi + g.hi + carry, lo, f.negative}.float()
	}
	if f.hi < g.hi || f.hi == g.hi && f.lo < g.lo {
		return -g.minus(f)
	}
	lo, borrow := bits.Sub64(f.lo, g.lo, 0)
	return fixed{f.hi - g.hi - borrow, lo, f.negative}.float()
}

func (f fixed) float() float64 {
	x := float64(float64(f.hi)*0x1p64) + float64(f.lo)
	if f.negative {
		return -x
	}
	return x
}

func fixedOf(x *big.Int) fixed {
	size := new(big.Int).Abs(x)
	hi, lo := new(big.Int).QuoRem(size, new(big.Int).Lsh(big.NewInt(1), 64), new(big.Int))
	return fixed{hi.Uint64(), lo.Uint64(), x.Sign() < 0}
}

// scale is a column's range and step.
type scale struct {
	min, max data.Number
	stepExp  int // the step is 10^stepExp
	declared bool
}

var defaultScale = scale{
	min:     data.Number{Digits: 1, Exp: defaultTop, Negative: true},
	max:     data.Number{Digits: 1, Exp: defaultTop},
	stepExp: defaultTop - digits,
}

func declaredScale(r [2]float64) scale {
	top := data.FromFloat(max(-r[0], r[1])).Magnitude()
	return scale{data.FromFloat(r[0]), data.FromFloat(r[1]), top - digits, true}
}

func (s *scale) step() *big.Rat { return data.Number{Digits: 1, Exp: s.stepExp}.Rat() }

func (s *scale) contains(n data.Number) bool {
	if !s.declared && n.Magnitude() <= defaultTop {
		return true
	}
	return n.Cmp(s.min) >= 0 && n.Cmp(s.max) <= 0
}

// steps converts a number that s contains. It returns false if rounding to the
// step costs significant digits.
func (s *scale) steps(n data.Number) (fixed, bool) {
	shift := n.Exp - s.stepExp
	switch {
	case n.Digits == 0:
		return fixed{}, true
	case shift >= 0:
		f := powersOfTen[shift].times(n.Digits)
		f.negative = n.Negative
		return f, true
	case n.Magnitude() < s.stepExp:
		return fixed{}, false
	}
	unit := powersOfTen[-shift].lo
	return fixed{0, (n.Digits + unit/2) / unit, n.Negative}, s.isCoarse(n)
}

// isCoarse reports whether enough of n's digits lie above the step.
func (s *scale) isCoarse(n data.Number) bool {
	return n.Digits != 0 && n.Magnitude()-s.stepExp >= keptDigits
}

// Steps makes a scale a joined.Scale. Noise can take a value past the range, and it then stays at the edge.
func (s *scale) Steps(x float64) *big.Int {
	n := data.FromFloat(x)
	f := fixed{powersOfTen[digits].hi, powersOfTen[digits].lo, n.Negative}
	if n.Digits == 0 || n.Magnitude()-s.stepExp <= digits {
		f, _ = s.steps(n)
	}
	var t total
	t.add(f)
	return t.big()
}

// Value is the inverse of Steps, for numbers of up to 15 digits.
func (s *scale) Value(steps *big.Int) float64 {
	x, _ := new(big.Rat).Mul(new(big.Rat).SetInt(steps), s.step()).Float64()
	return x
}

// Suits reports whether a column whose largest size is x fits the scale, and keeps enough digits.
func (s *scale) Suits(x float64) bool {
	n := data.FromFloat(x)
	if !s.declared && !s.contains(n) { // A declared range has been checked value by value.
		return false
	}
	_, kept := s.steps(n)
	return kept
}

// total is an exact running sum: a 256-bit integer in two's complement.
type total [4]uint64

func (t *total) add(f fixed) { t.addWords(f.lo, f.hi, 0, 0, f.negative) }

func (t *total) addProduct(f, g fixed) {
	w1, w0 := bits.Mul64(f.lo, g.lo)
	w3, w2 := bits.Mul64(f.hi, g.hi)
	for _, pair := range [2][2]uint64{{f.lo, g.hi}, {f.hi, g.lo}} {
		hi, lo := bits.Mul64(pair[0], pair[1])
		var carry uint64
		w1, carry = bits.Add64(w1, lo, 0)
		w2, carry = bits.Add64(w2, hi, carry)
		w3 += carry
	}
	t.addWords(w0, w1, w2, w3, f.negative != g.negative)
}

func (t *total) addWords(w0, w1, w2, w3 uint64, negative bool) {
	var carry uint64
	if negative {
		w0, w1, w2, w3, carry = ^w0, ^w1, ^w2, ^w3, 1
	}
	t[0], carry = bits.Add64(t[0], w0, carry)
	t[1], carry = bits.Add64(t[1], w1, carry)
	t[2], carry = bits.Add64(t[2], w2, carry)
	t[3], _ = bits.Add64(t[3], w3, carry)
}

func (t *total) big() *big.Int {
	x := big.NewInt(int64(t[3])) // the top word carries the sign
	for i := 2; i >= 0; i-- {
		x.Lsh(x, 64).Add(x, new(big.Int).SetUint64(t[i]))
	}
	return x
}
