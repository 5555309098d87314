package gates

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// Limits on a file in Bristol Fashion.
const (
	maxWires  = 1 << 20
	maxValues = 1000
	// MaxValueBits is the width of the widest input or output.
	MaxValueBits = 1 << 16
)

// Bristol is a circuit from a file in Bristol Fashion. It is immutable.
type Bristol struct {
	// Inputs and Outputs hold the width of each value.
	Inputs, Outputs []int

	wires int
	steps []step
}

// A step sets one wire. Wire numbers are shifted up by two, under which lie the
// constants, so that every type of gate is a conjunction or a sum.
type step struct {
	and      bool
	a, b, to int32
}

const firstWire = 2

type parser struct {
	Bristol
	name, rest string
	line       int
	set        []bool
	err        error
}

// ParseBristol reads a circuit; an error gives name and the line.
// A wire must be set before it is read, and only once.
func ParseBristol(name, text string) (*Bristol, error) {
	p := &parser{name: name, rest: text}
	header := p.fields()
	if len(header) != 2 {
		p.fail("expected the number of gates and the number of wires")
		return nil, p.err
	}
	first, gates := p.line, p.number(header[0], "the number of gates", 0, maxWires)
	p.wires = p.number(header[1], "the number of wires", 1, maxWires)
	p.Inputs = p.widths("inputs")
	p.Outputs = p.widths("outputs")
	outputs := p.line
	if p.err != nil {
		return nil, p.err
	}
	p.set = make([]bool, p.wires)
	for i := range total(p.Inputs) {
		p.set[i] = true
	}
	for count := 0; p.err == nil; count++ {
		fields := p.fields()
		switch {
		case fields == nil && count < gates:
			p.fail("the file ends after %d gates, and line %d announces %d", count, first, gates)
		case fields == nil:
			return p.finish(outputs)
		case count == gates:
			p.fail("the file goes on after the %d gates that line %d announces", gates, first)
		default:
			p.gate(fields)
		}
	}
	return nil, p.err
}

func (p *parser) finish(line int) (*Bristol, error) {
	for wire := p.wires - total(p.Outputs); wire < p.wires; wire++ {
		if !p.set[wire] {
			p.line = line
			p.fail("wire %d is an output, and no gate sets it", wire)
			return nil, p.err
		}
	}
	return new(p.Bristol), nil
}

func total(widths []int) (bits int) {
	for _, width := range widths {
		bits += width
	}
	return bits
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("%s, line %d: %s", p.name, max(p.line, 1), fmt.Sprintf(format, args...))
	}
}

// fields returns the words of the next line that has any, or nil at the end.
func (p *parser) fields() []string {
	for p.rest != "" {
		end := strings.IndexAny(p.rest, "\r\n")
		if end < 0 {
			end = len(p.rest)
		}
		line := p.rest[:end]
		p.rest, p.line = strings.TrimPrefix(strings.TrimPrefix(p.rest[end:], "\r"), "\n"), p.line+1
		if fields := strings.Fields(line); len(fields) > 0 {
			return fields
		}
	}
	return nil
}

// number returns least after a fault.
func (p *parser) number(text, what string, least, most int) int {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || int(n) < least || int(n) > most {
		p.fail("expected %s, from %d to %d, and found %.20q", what, least, most, text)
		return least
	}
	return int(n)
}

func (p *parser) widths(what string) (widths []int) {
	fields := p.fields()
	if fields == nil {
		p.fail("the file ends before the line of its %s", what)
		return nil
	}
	if count := p.number(fields[0], "the number of "+what, 1, maxValues); len(fields) != count+1 {
		p.fail("expected the number of %s and then the width of each, as Bristol Fashion has them", what)
		return nil
	}
	for _, field := range fields[1:] {
		widths = append(widths, p.number(field, "a width in bits", 1, MaxValueBits))
	}
	if total(widths) > p.wires {
		p.fail("the %s have %d bits, and the circuit only %d wires", what, total(widths), p.wires)
	}
	return widths
}

// arities holds the inputs that each type of gate has for each output.
var arities = map[string]int{"XOR": 2, "AND": 2, "MAND": 2, "INV": 1, "NOT": 1, "EQ": 1, "EQW": 1}

func (p *parser) gate(fields []string) {
	name := fields[len(fields)-1]
	arity := arities[name]
	if arity == 0 {
		p.fail("a gate ends in XOR, AND, INV, NOT, EQ, EQW or MAND, and this one in %.20q", name)
		return
	}
	if len(fields) < 3 {
		p.fail("%s needs the numbers of its inputs and outputs, and their wires", name)
		return
	}
	ins, outs := p.number(fields[0], "the number of the gate's inputs", 1, maxWires), p.number(fields[1], "the number of the gate's outputs", 1, maxWires)
	switch wires := fields[2 : len(fields)-1]; {
	case name == "MAND" && ins != 2*outs:
		p.fail("MAND has two inputs for each output, not %d for %d", ins, outs)
	case name != "MAND" && (ins != arity || outs != 1):
		p.fail("a line of %s starts with \"%d 1\", not \"%d %d\"", name, arity, ins, outs)
	case len(wires) != ins+outs:
		p.fail("the gate lists %d wires where it announces %d", len(wires), ins+outs)
	default:
		p.connect(name, wires[:ins], wires[ins:])
	}
}

func (p *parser) connect(name string, ins, outs []string) {
	first := len(p.steps)
	for i := range outs {
		var s step
		switch name {
		case "EQ":
			s.a = int32(p.number(ins[0], "a constant", 0, 1))
		case "EQW":
			s.a = p.read(ins[0])
		case "INV", "NOT":
			s.a, s.b = p.read(ins[0]), int32(One)
		default:
			s = step{and: name != "XOR", a: p.read(ins[i]), b: p.read(ins[len(outs)+i])}
		}
		p.steps = append(p.steps, s)
	}
	for i, text := range outs {
		wire := p.number(text, "a wire", 0, p.wires-1)
		if p.set[wire] {
			p.fail("wire %d is set twice", wire)
		}
		p.set[wire], p.steps[first+i].to = true, int32(wire+firstWire)
	}
}

func (p *parser) read(text string) int32 {
	wire := p.number(text, "a wire", 0, p.wires-1)
	if !p.set[wire] {
		p.fail("wire %d is read before any gate sets it", wire)
	}
	return int32(wire + firstWire)
}

// Build adds the circuit to b, given an integer for each input. It returns all the
// outputs as one integer, with the first at its low end.
func (c *Bristol) Build(b *Builder, inputs []Int) Int {
	if !b.Charge(c.wires) {
		return b.Sum()
	}
	wires := append(make([]Wire, 0, firstWire+c.wires), Zero, One)
	for i, width := range c.Inputs {
		for bit := range width {
			wires = append(wires, inputs[i].Bit(bit))
		}
	}
	wires = wires[:firstWire+c.wires]
	for _, s := range c.steps {
		if s.and {
			wires[s.to] = b.And(wires[s.a], wires[s.b])
		} else {
			wires[s.to] = b.Xor(wires[s.a], wires[s.b])
		}
	}
	return Unsigned(slices.Clone(wires[len(wires)-total(c.Outputs):])...)
}

// Evaluate is Build in the clear: on constants, every gate folds away.
func (c *Bristol) Evaluate(inputs []*big.Int) *big.Int {
	constants := make([]Int, len(inputs))
	for i, x := range inputs {
		constants[i] = Constant(x)
	}
	return c.Build(NewBuilder(false), constants).Value(Wire.Negated)
}
