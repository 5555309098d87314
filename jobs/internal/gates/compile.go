package gates

import (
	"slices"

	"github.com/witan-fhe/witan/schemes/tfhe"
)

// Compiled is the part of a circuit that some outputs depend on, as a TFHE program.
type Compiled struct {
	*tfhe.Program
	// Inputs lists, for each owner, the numbers of its inputs that are needed. The
	// program has an input for each owner that has any, in this order.
	Inputs [][]int
}

// live marks the cells that the outputs depend on.
func (b *Builder) live(outputs []Wire) []bool {
	live := make([]bool, len(b.cells))
	mark := func(wires ...Wire) {
		for _, w := range wires {
			live[w.cell()] = true
		}
	}
	mark(outputs...)
	for i, c := range slices.Backward(b.cells) {
		switch {
		case !live[i]:
		case c.kind == kindAnd || c.kind == kindXor:
			mark(c.a, c.b)
		case c.kind == kindEntry:
			mark(b.lookups[c.a].index...)
		}
	}
	return live
}

// Compile makes a program with an output for each list of wires. The setting's
// preset must have tables if b keeps them. Mistakes are left in the program's Err.
func (b *Builder) Compile(setting tfhe.Setting, owners int, outputs [][]Wire) *Compiled {
	p := &Compiled{tfhe.NewProgram(setting), make([][]int, owners)}
	live, made := b.live(slices.Concat(outputs...)), make([]tfhe.Wire, len(b.cells))
	cells := make([][]int, owners)
	for i, c := range b.cells {
		if live[i] && c.kind == kindInput {
			p.Inputs[c.b], cells[c.b] = append(p.Inputs[c.b], int(c.a)), append(cells[c.b], i)
		}
	}
	for _, owned := range cells {
		if len(owned) > 0 {
			for i, w := range p.Input(setting.Fresh(tfhe.Bit), len(owned)) {
				made[owned[i]] = w
			}
		}
	}
	read := func(wires ...Wire) []tfhe.Wire {
		out := make([]tfhe.Wire, len(wires))
		for i, w := range wires {
			if out[i] = made[w.cell()]; w.Negated() {
				out[i] = p.Not(out[i])
			}
		}
		return out
	}
	made[0] = p.Constant(false)
	for i, c := range b.cells {
		switch {
		case !live[i] || made[i] != tfhe.Wire{} || p.Err() != nil:
		case c.kind == kindEntry:
			l := b.lookups[c.a]
			copy(made[i-int(c.b):], p.Lookup(read(l.index...), l.entries, tfhe.Bit, l.width))
		case c.kind == kindAnd:
			made[i] = p.Gate(tfhe.And, read(c.a)[0], read(c.b)[0])
		default:
			made[i] = p.Gate(tfhe.Xor, read(c.a)[0], read(c.b)[0])
		}
	}
	for _, wires := range outputs {
		p.Output(read(wires...)...)
	}
	return p
}
