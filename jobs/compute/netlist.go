package compute

import (
	"context"
	"math"
	"slices"

	"github.com/witan-fhe/witan/jobs/internal/gates"
)

// A netlist is the graph of a release's bitwise outputs, lowered to gates. If the
// graph treats all elements alike, the gates are those of one element, and run
// once for each lane. Otherwise there is one lane, with gates for every element.
type netlist struct {
	*gates.Builder
	members []string
	lanes   int
	sources []*source
	// inputs says where each of the builder's inputs comes from, in lane 0.
	inputs  []inputBit
	outputs []bitwiseOutput
}

type inputBit struct {
	source       *source
	element, bit int32
}

// A bitwiseOutput has the elements of one lane, and whether each is hidden.
type bitwiseOutput struct {
	Output
	values []gates.Int
	hidden []gates.Wire // nil if none can be
}

// elementwise reports whether element i of each root depends on no other element of any secret.
func elementwise(roots []*node) bool {
	alike := true
	_ = walk(roots, func(n *node) error {
		moves := n.op == opPick || n.op == opFold || n.op == opBlocks
		alike = alike && !moves && (n.public && n.length == 1 || !n.public && n.length == roots[0].length)
		return nil
	})
	return alike
}

// newNetlist keeps look-ups whole if tables is set, and else makes them of gates.
func newNetlist(ctx context.Context, members []string, outputs []Output, tables bool) (*netlist, error) {
	l := &netlist{Builder: gates.NewBuilder(tables), members: members, lanes: 1}
	roots := convert(outputs, func(o Output) *node { return o.Value.n })
	if elementwise(roots) {
		l.lanes = roots[0].length
	}
	known := map[*node][]gates.Int{}
	err := walk(roots, func(n *node) error {
		const elementCost = 32 // its bounds take as much memory as that many wires
		length, args := max(n.length/l.lanes, 1), convert(n.args, func(arg *node) []gates.Int { return known[arg] })
		l.Charge(length * elementCost)
		for i := 0; i < length && l.Err() == nil && ctx.Err() == nil; i++ {
			x := l.element(n, args, known[n])
			known[n] = append(known[n], x)
			l.Charge(len(x.Bits))
		}
		if n.op == opInput {
			l.sources = append(l.sources, n.input)
		}
		if l.Err() != nil {
			return l.Err()
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	for _, o := range outputs {
		l.outputs = append(l.outputs, l.hide(o, known[o.Value.n]))
	}
	return l, l.Err()
}

// element returns the element of n that comes after those done.
func (l *netlist) element(n *node, args [][]gates.Int, done []gates.Int) gates.Int {
	i := len(done)
	x := convert(args, func(arg []gates.Int) gates.Int { return arg[min(i, len(arg)-1)] })
	switch n.op {
	case opInput:
		return l.input(n.input, i)
	case opConst:
		return gates.Constant(nearestInt(n.values[i]))
	case opAdd:
		return l.Sum(x...)
	case opSub:
		return l.Sub(x[0], x[1])
	case opMul:
		return l.Mul(x[0], x[1])
	case opLogic:
		return n.logic.build(l.Builder, x)
	case opPick:
		if j := n.pick(i); j >= 0 {
			return args[0][j]
		}
		return l.Sum()
	case opFold:
		var terms []gates.Int
		for j := i; j < len(args[0]); j += n.length {
			terms = append(terms, args[0][j])
		}
		return l.Sum(terms...)
	case opBlocks:
		if i%n.width > 0 {
			return done[i-1]
		}
		return l.Sum(args[0][i:][:n.width]...)
	default: // other bounds, which a larger float may have rounded
		if n.magnitude() >= 1<<52 {
			return x[0]
		}
		return x[0].Within(nearestInt(math.Floor(n.lo)), nearestInt(math.Ceil(n.hi)))
	}
}

// input has each owner give the bits of its own value, and adds them.
func (l *netlist) input(s *source, element int) gates.Int {
	lo, hi := s.bounds()
	return l.Sum(convert(s.Owners, func(owner string) gates.Int {
		x := l.Input(slices.Index(l.members, owner), lo, hi)
		for bit := range x.Bits {
			l.inputs = append(l.inputs, inputBit{s, int32(element), int32(bit)})
		}
		return x
	})...)
}

// hide zeroes the elements that MinCount or OnlyZeros keeps from the recipients.
func (l *netlist) hide(o Output, values []gates.Int) bitwiseOutput {
	out, zero := bitwiseOutput{Output: o, values: slices.Clone(values)}, l.Sum()
	if o.MinCount == 0 && !o.OnlyZeros {
		return out
	}
	for i, x := range values {
		hidden := l.Equal(x, zero).Not()
		if out.values[i] = zero; o.MinCount > 0 {
			hidden = l.And(hidden, l.Greater(gates.Constant(nearestInt(float64(o.MinCount))), x))
			out.values[i] = l.Select(hidden, zero, x)
		}
		out.hidden = append(out.hidden, hidden)
	}
	return out
}
