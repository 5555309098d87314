package table

import (
	"cmp"
	"math/big"
	"math/bits"
	"strconv"
)

// Number is the exact decimal ±Digits × 10^Exp, with at most 19 significant
// digits. Digits has no trailing zero and zero is the zero Number, so equal
// numbers are ==.
type Number struct {
	Digits   uint64
	Exp      int
	Negative bool
}

// One is the value of a condition that holds.
var One = Number{Digits: 1}

const (
	maxDigits   = 19
	maxExponent = 400
)

var powers = func() (p [maxDigits + 1]uint64) {
	p[0] = 1
	for i := 1; i < len(p); i++ {
		p[i] = 10 * p[i-1]
	}
	return p
}()

// ParseNumber reads a number as programs write it: a sign, digits with a
// decimal point, and an exponent. Digits past the 19th are dropped.
func ParseNumber(s string) (Number, bool) {
	var n Number
	i := 0
	if s != "" && (s[0] == '-' || s[0] == '+') {
		n.Negative, i = s[0] == '-', 1
	}
	seen, point := false, false
	for ; i < len(s); i++ {
		d := uint64(s[i] - '0')
		if s[i] == '.' && !point {
			point = true
			continue
		}
		if d > 9 {
			break
		}
		seen = true
		if n.Digits < powers[maxDigits-1] {
			n.Digits = 10*n.Digits + d
		} else {
			n.Exp++
		}
		if point {
			n.Exp--
		}
	}
	if !seen {
		return Number{}, false
	}
	if i < len(s) {
		if s[i] != 'e' && s[i] != 'E' {
			return Number{}, false
		}
		e, err := strconv.ParseInt(s[i+1:], 10, 16)
		if err != nil {
			return Number{}, false
		}
		n.Exp += int(e)
	}
	if n.Digits == 0 {
		return Number{}, true
	}
	for n.Digits%10 == 0 {
		n.Digits /= 10
		n.Exp++
	}
	return n, -maxExponent <= n.Exp && n.Exp <= maxExponent
}

// FromFloat returns the shortest decimal that reads back as f, which is the
// number that a person wrote to get f. It returns zero unless f is finite.
func FromFloat(f float64) Number {
	n, _ := ParseNumber(strconv.FormatFloat(f, 'e', -1, 64))
	return n
}

// Magnitude returns m such that 10^(m-1) <= |n| < 10^m, for n other than zero.
func (n Number) Magnitude() int { return n.length() + n.Exp }

func (n Number) length() int {
	l := bits.Len64(n.Digits) * 1233 >> 12 // 1233/4096 is just under log10(2)
	if n.Digits >= powers[l] {
		l++
	}
	return l
}

// Sign returns -1, 0 or 1.
func (n Number) Sign() int {
	switch {
	case n.Digits == 0:
		return 0
	case n.Negative:
		return -1
	}
	return 1
}

// Cmp compares n with m exactly.
func (n Number) Cmp(m Number) int {
	sign := n.Sign()
	if c := cmp.Compare(sign, m.Sign()); c != 0 || sign == 0 {
		return c
	}
	if c := cmp.Compare(n.Magnitude(), m.Magnitude()); c != 0 {
		return sign * c
	}
	return sign * cmp.Compare(n.Digits*powers[maxDigits-n.length()], m.Digits*powers[maxDigits-m.length()])
}

// Float64 returns the nearest float64, or an infinity if n is too large for one.
func (n Number) Float64() float64 {
	if n.Digits >= 1<<53 || n.Exp < -maxDigits || n.Exp > maxDigits {
		f, _ := strconv.ParseFloat(n.scientific(), 64)
		return f
	}
	// Both operands are exact, so the one rounding is the right one.
	f := float64(n.Sign()) * float64(n.Digits)
	if n.Exp < 0 {
		return f / float64(powers[-n.Exp])
	}
	return float64(f * float64(powers[n.Exp]))
}

// Rat returns n exactly.
func (n Number) Rat() *big.Rat {
	r, _ := new(big.Rat).SetString(n.scientific())
	return r
}

func (n Number) scientific() string {
	s := strconv.FormatUint(n.Digits, 10) + "e" + strconv.Itoa(n.Exp)
	if n.Negative {
		return "-" + s
	}
	return s
}

// String writes n exactly, with an exponent only if it is very large or small.
func (n Number) String() string {
	if m := n.Magnitude(); m > 21 || m < -6 {
		return n.scientific()
	}
	return n.Rat().FloatString(max(0, -n.Exp))
}
