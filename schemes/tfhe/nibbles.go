package tfhe

import (
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/internal/cggi"
)

// Bootstrap is the nibble f[x], by one rotation. Its noise is fresh, and its range that of f over x's.
func (p *Program) Bootstrap(x Wire, f [16]uint8) Wire {
	if slices.Max(f[:]) > 15 {
		p.ok("Bootstrap", errors.New("the function has a value above 15"))
	}
	if !p.takes("Bootstrap", []Wire{x}, Nibble) {
		return Wire{}
	}
	reached := f[x.v.least : x.v.most+1]
	return p.ranged(Nibble, p.apply("Bootstrap", x, func(v int) uint32 { return cggi.Nibble.Word(f[v]) }), int(slices.Min(reached)), int(slices.Max(reached)))
}

// apply returns a form whose phase is f of the nibble x.
func (p *Program) apply(call string, x Wire, f func(v int) uint32) form {
	var t turn
	varies := false
	for v := x.v.least; v <= x.v.most; v++ {
		t[v] = f(v)
		varies = varies || t[v] != t[x.v.least]
	}
	if !varies {
		return form{constant: t[x.v.least]}
	}
	out := p.turned(call, t, x.v.shifted(cggi.Nibble.Word(1)/2), nibbleMargin)
	// Rotations by one mask can give near coefficients of one noise polynomial.
	s, mask := &p.sources[out.terms[0].From], x.v.key()
	if _, ok := p.families[mask]; !ok {
		p.families[mask] = s.family
	}
	s.family = p.families[mask]
	return out
}

// Term is a nibble times a weight from −15 to 15.
type Term struct {
	Weight int
	Wire   Wire
}

// Sum is the nibble constant + Σ terms. The terms' ranges must keep it within 0 to
// 15. It is free while the weights of bootstrapped values have a 2-norm of at most 5;
// beyond what the noise allows, terms are bootstrapped with their weights first.
func (p *Program) Sum(constant int, terms ...Term) Wire {
	if !p.has("Sum", Nibble) {
		return Wire{}
	}
	least, most := constant, constant
	parts := make([]form, len(terms))
	for i, t := range terms {
		if t.Weight < -15 || t.Weight > 15 {
			p.ok("Sum", fmt.Errorf("a weight of %d is outside -15 to 15", t.Weight))
		}
		if !p.takes("Sum", []Wire{t.Wire}, Nibble) {
			return Wire{}
		}
		ends := []int{t.Weight * t.Wire.v.least, t.Weight * t.Wire.v.most}
		least, most, parts[i] = least+slices.Min(ends), most+slices.Max(ends), t.Wire.v.times(t.Weight)
	}
	if least < 0 || most > 15 || most < least {
		p.ok("Sum", fmt.Errorf("it ranges from %d to %d, but a nibble from 0 to 15", least, most))
		return Wire{}
	}
	refreshed := make([]bool, len(terms))
	for {
		sum, noisiest := form{constant: cggi.Nibble.Word(uint8(constant))}, -1
		for i, part := range parts {
			if sum = sum.plus(1, part); !refreshed[i] && (noisiest < 0 || p.variance(part) > p.variance(parts[noisiest])) {
				noisiest = i
			}
		}
		if p.noise.Fits(p.variance(sum), 0, nibbleMargin) {
			return p.ranged(Nibble, sum, least, most)
		}
		if noisiest < 0 {
			p.ok("Sum", fmt.Errorf("%w: too many terms depend on one nibble; make them one function", ErrNoise))
			return Wire{}
		}
		t := terms[noisiest]
		parts[noisiest], refreshed[noisiest] = p.apply("Sum", t.Wire, func(v int) uint32 { return cggi.Nibble.Word(uint8(t.Weight * v)) }), true
	}
}

// Bits returns the four bits of a nibble or a block, lowest first. Each takes a
// rotation; those of a block follow one another, and serve a Lookup without another.
func (p *Program) Bits(x Wire) []Wire {
	bits := make([]Wire, 4)
	if !p.takes("Bits", []Wire{x}, Block, Nibble) {
		return bits
	}
	rest := x.v.form
	for i := range bits {
		if x.v.kind == Nibble {
			bits[i] = p.wire(Bit, p.apply("Bits", x, func(v int) uint32 { return cggi.Bit.Word(uint8(v >> i & 1)) }))
			continue
		}
		// The lower bits are gone from the rest, and the higher ones overflow.
		s := only(p.selector("Bits", rest.times(8>>i).shifted(quarter)))
		bits[i], rest = p.wire(Bit, s.times(selectorToBit)), rest.plus(-1<<i, s.shifted(cggi.SelectorWord))
	}
	return bits
}

// Join is the nibble or block of up to four bits, lowest first. Each takes a rotation.
func (p *Program) Join(k Kind, bits ...Wire) Wire {
	if k == Bit || len(bits) > 4 {
		p.ok("Join", fmt.Errorf("%d bits do not make a %s", len(bits), k))
	}
	if !p.has("Join", k) || !p.takes("Join", bits, Bit) {
		return Wire{}
	}
	var sum form
	for i, b := range bits {
		size := k.inner().Word(1<<i) / 2
		sum = sum.plus(1, p.sign("Join", b.v.form, size, bitMargin).shifted(size))
	}
	return p.ranged(k, sum, 0, 1<<len(bits)-1)
}
