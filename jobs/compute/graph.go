package compute

import "math"

// A program builds a graph of these few operations, and a release hands the
// graph to the interpreter. Everything else is written in terms of them.
type operation uint8

const (
	opInput  operation = iota
	opConst            // values
	opAdd              // args[0] + args[1]; one of length 1 serves every element
	opSub              // likewise
	opMul              // likewise
	opPick             // element i is args[0][pick(i)], or zero if that is negative
	opFold             // element i sums those at i, i+length, ...; length is a power of two
	opBlocks           // each element is the sum of its block of width; a power of two
	opSeries           // a Chebyshev series, of an argument in [-1, 1]
	opSame             // args[0], with other bounds
	opRandom           // uniform modulo each plaintext prime, and known to nobody
	opLogic            // logic, element by element
)

// node is a vector in the graph. It never changes once built.
type node struct {
	op     operation
	args   []*node
	length int
	exact  bool // integers, computed without error
	public bool // depends on no input
	// bitwise marks secret integers that are computed by gates.
	bitwise bool
	lo, hi  float64 // bounds on every element
	// drift bounds how far approximations have moved the elements off the integers
	// that they stand for. It is huge if they stand for none.
	drift float64

	input  *source
	logic  *logic
	values []float64 // opConst's elements; opSeries' coefficients
	pick   func(int) int
	width  int    // of opBlocks; of an opPick that only repeats its argument, that one's length
	claim  *claim // opSame's, if any
	// assumed marks bounds that the program gave, and a plain run checks.
	assumed bool
}

// claim replaces the noise bound that the generic formulas give a real vector
// by own times that, plus gain times the noise of args[1], plus units times
// the noise of one rescaling.
type claim struct{ own, gain, units float64 }

// magnitude bounds the absolute value of every element.
func (n *node) magnitude() float64 { return max(-n.lo, n.hi) }

// pattern is the vector that n repeats, or else n.
func (n *node) pattern() *node {
	if n.op == opPick && n.width > 0 {
		return n.args[0]
	}
	return n
}

// whole reports integers, if only once they are rounded.
func (n *node) whole() bool { return n.drift < 1.0/16 }

func (n *node) inheritedDrift() float64 {
	switch {
	case n.exact:
		return 0
	case len(n.args) == 0 || n.op == opSeries:
		return 1
	}
	a, drift := n.args[0], n.args[0].drift
	switch n.op {
	case opAdd, opSub:
		drift += n.args[1].drift
	case opMul:
		b := n.args[1]
		drift = float64(drift*(b.magnitude()+1)) + float64(b.drift*(a.magnitude()+1))
	case opFold:
		drift *= float64(a.length / n.length)
	case opBlocks:
		drift *= float64(n.width)
	default:
	}
	return min(drift, 1)
}

// add records a node, which takes its kind from its arguments.
func (m *Machine) add(n *node) Vector {
	if len(n.args) > 0 {
		n.exact, n.public = n.op != opSeries, true
		for _, arg := range n.args {
			n.exact, n.public = n.exact && arg.exact, n.public && arg.public
			n.bitwise = n.bitwise || arg.bitwise
		}
		n.bitwise = n.bitwise || n.op == opLogic && !n.public
	}
	n.drift = n.inheritedDrift()
	m.nodes++
	switch {
	case m.err != nil:
		return Vector{m: m}
	case m.nodes > maxNodes:
		return m.fail("a program makes at most %d operations between releases", maxNodes)
	case !n.exact && (n.bitwise || n.op == opLogic):
		return m.fail("bitwise integers cannot meet a real number, or a comparison of inputs that have no bits declared")
	case n.length < 1 || n.length > maxLen:
		return m.fail("a vector holds 1 to %d values, not %d", maxLen, n.length)
	case !(n.lo <= n.hi) || math.IsInf(n.magnitude(), 0):
		return m.fail("%w: its values grow past 10^308", ErrNoRoom)
	}
	return Vector{m, n}
}

// walk visits each node that the roots depend on once, arguments first.
func walk(roots []*node, visit func(*node) error) error {
	type frame struct {
		n    *node
		next int
	}
	seen := map[*node]bool{}
	stack := []frame{{n: &node{args: roots}}}
	for {
		top := &stack[len(stack)-1]
		if top.next < len(top.n.args) {
			arg := top.n.args[top.next]
			top.next++
			if !seen[arg] {
				seen[arg] = true
				stack = append(stack, frame{n: arg})
			}
			continue
		}
		if len(stack) == 1 {
			return nil
		}
		if err := visit(top.n); err != nil {
			return err
		}
		stack = stack[:len(stack)-1]
	}
}
