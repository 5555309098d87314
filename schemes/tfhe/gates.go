package tfhe

import (
	"fmt"

	"github.com/witan-fhe/witan/internal/cggi"
)

// Fractions of the modulus.
const (
	eighth  = cggi.Eighth
	quarter = 2 * eighth
	half    = 4 * eighth
)

// Gate is a function of two bits a and b: bit a + 2b of its number is the result.
// All sixteen are gates.
type Gate uint8

// The usual gates.
const (
	And    Gate = 0b1000
	Nand   Gate = 0b0111
	AndNot Gate = 0b0010 // a and not b
	Or     Gate = 0b1110
	Nor    Gate = 0b0001
	Xor    Gate = 0b0110
	Xnor   Gate = 0b1001
)

func (g Gate) at(a, b bool) bool { return g>>(bit(a)+2*bit(b))&1 == 1 }

func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

func constant(b bool) form { return form{constant: cggi.Bit.Word(bit(b))} }

// literal is the bit x, or its negation.
func literal(x form, positive bool) form {
	if positive {
		return x
	}
	return x.times(-1)
}

// unary is the function of x that gives no for 0 and yes for 1.
func unary(x form, no, yes bool) form {
	if no == yes {
		return constant(yes)
	}
	return literal(x, yes)
}

// given returns what the bit x is for each value of the bit s, if s determines it.
func given(x, s form) (no, yes, ok bool) {
	switch {
	case x.known():
		return x.constant < half, x.constant < half, true
	case x.equal(s):
		return false, true, true
	}
	return true, false, x.equal(s.times(-1))
}

// Constant is a public bit.
func (p *Program) Constant(b bool) Wire { return p.wire(Bit, constant(b)) }

// Not negates a bit. It is free.
func (p *Program) Not(a Wire) Wire {
	if !p.takes("Not", []Wire{a}, Bit) {
		return Wire{}
	}
	return p.wire(Bit, a.v.times(-1))
}

// Gate applies g to two bits, by one rotation.
func (p *Program) Gate(g Gate, a, b Wire) Wire {
	if g > 0b1111 {
		p.ok("Gate", fmt.Errorf("there is no gate %d", g))
	}
	if !p.takes("Gate", []Wire{a, b}, Bit) {
		return Wire{}
	}
	return p.wire(Bit, p.gate(g, a.v.form, b.v.form))
}

func (p *Program) gate(g Gate, a, b form) form {
	for refreshes := 0; ; refreshes++ {
		if no, yes, ok := given(b, a); ok {
			return unary(a, g.at(false, no), g.at(true, yes))
		}
		if value, _, ok := given(a, b); ok {
			return unary(b, g.at(value, false), g.at(value, true))
		}
		phase, margin := g.phase(a, b)
		switch {
		case margin == 0:
			return phase
		case refreshes == 2 || p.noise.Fits(p.variance(phase), 0, margin):
			return p.sign("Gate", phase, eighth, margin)
		case p.variance(a) >= p.variance(b):
			a = p.sign("Gate", a, eighth, bitMargin)
		default:
			b = p.sign("Gate", b, eighth, bitMargin)
		}
	}
}

// phase returns a form that is in the first half of a turn just if g is 1, and its
// margin. For a gate that ignores an operand, it returns the result and 0.
func (g Gate) phase(a, b form) (form, float64) {
	switch {
	case g == Xor || g == Xnor:
		return literal(a.plus(1, b).times(2).shifted(quarter), g == Xor), 2 * bitMargin
	case g>>2 == g&0b11:
		return unary(a, g.at(false, false), g.at(true, false)), 0
	case g>>1&0b101 == g&0b101:
		return unary(b, g.at(false, false), g.at(false, true)), 0
	}
	// One pair of operands stands alone: the gate is an AND of literals, or its negation.
	alone, positive := g, g&(g-1) == 0
	if !positive {
		alone ^= 0b1111
	}
	both := literal(a, alone&0b1010 != 0).plus(1, literal(b, alone&0b1100 != 0))
	return literal(both.plus(1, constant(false)), positive), bitMargin
}

// sign is size if the phase is in the first half of a turn, and else −size.
func (p *Program) sign(call string, phase form, size uint32, margin float64) form {
	// Both symmetries give a rotation that is known already, but for its sign.
	positive := phase.known() || phase.terms[0].Weight > 0
	if phase = literal(phase, positive); phase.constant >= half {
		phase, positive = phase.shifted(half), !positive
	}
	var t turn
	for i := range t {
		t[i] = size
	}
	return literal(p.turned(call, t, phase, margin), positive)
}

// Mux is the bit yes if s is 1, and else the bit no. It takes two rotations in one layer.
func (p *Program) Mux(s, yes, no Wire) Wire {
	if !p.takes("Mux", []Wire{s, yes, no}, Bit) {
		return Wire{}
	}
	return p.wire(Bit, p.mux(s.v.form, yes.v.form, no.v.form))
}

func (p *Program) mux(s, yes, no form) form {
	if s.known() {
		if s.constant < half {
			return yes
		}
		return no
	}
	if _, value, ok := given(yes, s); ok {
		return p.gate(0b0100|0b1010*Gate(bit(value)), s, no)
	}
	if value, _, ok := given(no, s); ok {
		return p.gate(0b1000|0b0101*Gate(bit(value)), s, yes)
	}
	if _, same, ok := given(no, yes); ok {
		if same {
			return yes
		}
		return p.gate(Xnor, s, yes)
	}
	// At most one of the two is 1, so their sum is their OR, with the noise of both.
	return p.gate(And, s, yes).plus(1, p.gate(AndNot, no, s)).shifted(eighth)
}
