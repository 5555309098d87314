package backend

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// CheckView checks that v lies inside its buffer and includes the primes of need.
func (p *Params) CheckView(v Polys, need Basis) error {
	switch {
	case v.Buf == nil:
		return errors.New("backend: a polynomial is missing")
	case v.Basis == 0 || !v.Stored.Covers(v.Basis) || !p.All().Covers(v.Stored):
		return fmt.Errorf("backend: primes %#x are not among the stored %#x", v.Basis, v.Stored)
	case !v.Basis.Covers(need):
		return fmt.Errorf("backend: an input has primes %#x, but %#x are needed", v.Basis, need)
	case v.Count < 1 || v.Offset < 0 || v.Stride < 0 || v.Offset+(v.Count-1)*v.Stride+v.Stored.Len() > v.Buf.Rows():
		return fmt.Errorf("backend: %d polynomials from row %d do not fit %d rows", v.Count, v.Offset, v.Buf.Rows())
	}
	return nil
}

// CheckAlloc checks the arguments of Alloc.
func (p *Params) CheckAlloc(basis Basis, count int) error {
	if basis == 0 || !p.All().Covers(basis) || count < 1 {
		return fmt.Errorf("backend: cannot allocate %d polynomials over primes %#x", count, basis)
	}
	return nil
}

// CheckPair checks an operation from each polynomial of src to one of dst.
func (p *Params) CheckPair(dst, src Polys) error {
	return cmp.Or(p.CheckView(dst, 0), p.CheckView(src, dst.Basis), checkLength("polynomials", src.Count, dst.Count))
}

// CheckWords checks the arguments of Read, Write and their slot forms.
func (p *Params) CheckWords(v Polys, words []uint64) error {
	return cmp.Or(p.CheckView(v, 0), checkLength("words", len(words), v.Count*v.Basis.Len()*p.N))
}

// CheckPacked checks the arguments of Pack and Unpack.
func (p *Params) CheckPacked(v Polys, packed []byte) error {
	if err := p.CheckView(v, 0); err != nil {
		return err
	}
	return checkLength("bytes", len(packed), p.PackedSize(v.Basis, v.Count))
}

// CheckReals checks the arguments of Encode and Decode, but not the values.
func (p *Params) CheckReals(v Polys, r Reals) error {
	if !(r.Scale >= 1) || math.IsInf(r.Scale, 0) {
		return fmt.Errorf("backend: scale %g is not a finite number of at least 1", r.Scale)
	}
	return cmp.Or(p.CheckView(v, 0), checkLength("reals", len(r.Values), v.Count*p.N))
}

// CheckDot checks the arguments of Dot.
func (p *Params) CheckDot(out []uint64, x Polys, y Operand) error {
	if !y.Present() {
		return errors.New("backend: an inner product lacks its second operand")
	}
	return cmp.Or(p.CheckView(x, 0), p.checkOperand(&y, x.Basis), checkLength("words", len(out), x.Count*x.Basis.Len()))
}

// CheckForm checks the arguments of Eval.
func (p *Params) CheckForm(dst Polys, f Form) error {
	if f.Leading < 0 || f.Leading > dst.Count {
		return fmt.Errorf("backend: a form for the first %d of %d polynomials", f.Leading, dst.Count)
	}
	err := p.CheckView(dst, 0)
	for i := 0; i < len(f.Terms) && err == nil; i++ {
		err = p.checkTerm(&f.Terms[i], dst.Basis)
	}
	for i := range f.Noise {
		err = cmp.Or(err, p.checkNoise(&f.Noise[i], dst.Basis))
	}
	if l := f.Lift; l != nil {
		if l.Src.Buf == nil && len(l.Terms)+len(l.Noise) > 0 {
			err = cmp.Or(err, p.CheckAlloc(l.Src.Basis, l.Src.Count))
		} else {
			err = cmp.Or(err, p.CheckView(l.Src, 0))
		}
		err = cmp.Or(err, p.checkScalars(l.Pre, l.Src.Basis), p.checkScalars(l.Scale, dst.Basis))
		for i := 0; i < len(l.Terms) && err == nil; i++ {
			err = p.checkTerm(&l.Terms[i], l.Src.Basis)
		}
		for i := range l.Noise {
			err = cmp.Or(err, p.checkNoise(&l.Noise[i], l.Src.Basis))
		}
		left := l.Src.Basis
		for _, digit := range l.Digits {
			if digit == 0 || !left.Covers(digit) {
				return fmt.Errorf("backend: digit %#x is not among primes %#x", digit, left)
			}
			left &^= digit
		}
	}
	return err
}

// CheckSumPair checks the arguments of SumPair.
func (p *Params) CheckSumPair(dst [2]Polys, addends [2][]Polys) error {
	if len(addends[0]) > MaxPairAddends {
		return fmt.Errorf("backend: a pair of sums of %d addends, more than %d", len(addends[0]), MaxPairAddends)
	}
	err := cmp.Or(p.CheckPair(dst[0], dst[1]), p.CheckPair(dst[1], dst[0]), checkLength("addends", len(addends[1]), len(addends[0])))
	for h := range dst {
		for _, addend := range addends[h] {
			err = cmp.Or(err, p.CheckPair(dst[h], addend))
		}
	}
	return err
}

// CheckTensor checks the argument of Tensor.
func (p *Params) CheckTensor(op Tensor) error {
	if len(op.More) >= MaxTensorProducts || len(op.Addends) > MaxTensorAddends {
		return fmt.Errorf("backend: %d products and %d addends are too many for one tensor", 1+len(op.More), len(op.Addends))
	}
	basis := op.Dst.Basis
	check := func(a, b Polys) error {
		if a.Count%2 != 0 || op.Dst.Count != a.Count/2*3 || (b.Count != a.Count && b.Count != 2) {
			return fmt.Errorf("backend: cannot multiply %d and %d polynomials into %d", a.Count, b.Count, op.Dst.Count)
		}
		return cmp.Or(p.CheckView(a, basis), p.CheckView(b, basis))
	}
	err := cmp.Or(p.CheckView(op.Dst, 0), check(op.A, op.B), p.checkScalars(op.Constant, basis))
	for _, factors := range op.More {
		err = cmp.Or(err, check(factors[0], factors[1]))
	}
	for _, m := range op.Addends {
		err = cmp.Or(err, check(m.Pairs, m.Pairs), p.checkScalars(m.Scale, basis))
	}
	return err
}

// CheckKeySwitch checks the argument of KeySwitch.
func (p *Params) CheckKeySwitch(op KeySwitch) error {
	basis := op.Basis()
	if !basis.Covers(op.Dst[0].Basis) || op.Dst[1].Basis != op.Dst[0].Basis {
		return fmt.Errorf("backend: cannot switch keys from primes %#x to %#x and %#x", basis, op.Dst[0].Basis, op.Dst[1].Basis)
	}
	err := cmp.Or(p.checkDigits(op.Digits, basis, op.Special), p.CheckView(op.Src, basis), p.checkGalois(max(op.Galois, 1)),
		p.checkKey(&op.Key, len(op.Digits), basis|op.Special))
	for h, add := range op.Add {
		if err = cmp.Or(err, p.CheckPair(op.Dst[h], op.Src)); add.Buf != nil {
			err = cmp.Or(err, p.CheckView(add, basis), checkLength("polynomials", add.Count, op.Src.Count))
		}
	}
	return err
}

// checkDigits checks that the digits partition basis, and that special lies outside it.
func (p *Params) checkDigits(digits []Basis, basis, special Basis) error {
	if special == 0 || special&basis != 0 || !p.All().Covers(special) {
		return fmt.Errorf("backend: cannot switch keys over primes %#x with special primes %#x", basis, special)
	}
	rest := basis
	for _, digit := range digits {
		if digit == 0 || !rest.Covers(digit) {
			return fmt.Errorf("backend: digit %#x is empty, repeated or outside primes %#x", digit, basis)
		}
		rest &^= digit
	}
	return checkLength("primes in digits", (basis &^ rest).Len(), basis.Len())
}

func (p *Params) checkKey(key *[2]Operand, digits int, basis Basis) error {
	for _, half := range key {
		if !half.Present() || half.Repeat > 1 || half.Galois != nil || (half.Uniform == nil && half.Polys.Count < digits) {
			return fmt.Errorf("backend: the key does not hold %d plain digits", digits)
		}
	}
	return cmp.Or(p.checkOperand(&key[0], basis), p.checkOperand(&key[1], basis))
}

func (p *Params) checkTerm(t *Term, basis Basis) error {
	if t.Y.Present() && !t.X.Present() {
		return errors.New("backend: a term has Y without X")
	}
	if len(t.Only) > 0 {
		var used Basis
		for _, only := range t.Only {
			used |= only
		}
		basis &= used
	}
	if err := p.checkOperand(&t.X, basis); err != nil || (!t.Y.Present() && t.Scale == nil) { // A long sum waits for its checks.
		return err
	}
	return cmp.Or(p.checkOperand(&t.Y, basis), p.checkScalars(t.Scale, basis))
}

func (p *Params) checkNoise(n *Noise, basis Basis) error {
	if n.Distribution < Ternary || n.Distribution > Flood {
		return fmt.Errorf("backend: unknown distribution %d", n.Distribution)
	}
	if n.Distribution == Flood && (n.Bits < 1 || n.Bits > MaxFloodBits) {
		return fmt.Errorf("backend: flooding of %d bits, outside 1 to %d", n.Bits, MaxFloodBits)
	}
	if n.Stream.Public {
		return errors.New("backend: noise cannot come from a public stream")
	}
	return p.checkScalars(n.Scale, basis)
}

func (p *Params) checkOperand(o *Operand, basis Basis) error {
	if o.Polys.Buf == nil {
		return checkLength("Galois elements without stored polynomials", len(o.Galois), 0)
	}
	if o.Uniform != nil {
		return errors.New("backend: an operand is both stored and uniform")
	}
	err := p.CheckView(o.Polys, basis)
	for _, g := range o.Galois {
		err = cmp.Or(err, p.checkGalois(g))
	}
	return err
}

func (p *Params) checkGalois(g uint64) error {
	if g%2 == 0 || g >= uint64(2*p.N) {
		return fmt.Errorf("backend: Galois element %d is not odd and below %d", g, 2*p.N)
	}
	return nil
}

func (p *Params) checkScalars(s Scalars, basis Basis) error {
	if s == nil {
		return nil
	}
	for i := range (basis & p.All()).All() {
		if i >= len(s) || s[i] >= p.Primes[i] {
			return fmt.Errorf("backend: the scalar for prime %d is missing or unreduced", i)
		}
	}
	return nil
}

func checkLength(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("backend: got %d %s, want %d", got, what, want)
	}
	return nil
}
