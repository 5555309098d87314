// Package gates builds Boolean circuits, from integer arithmetic or from files in
// Bristol Fashion, and compiles them to TFHE programs. Its wires show which bits
// are constant or the same, on which the shape of an adder, the width of a table
// and the bits that must be encrypted and released all depend.
package gates

import (
	"errors"
	"fmt"
)

// Wire is a constant, an input or a gate's output, or the negation of one.
type Wire uint32

// The constants.
const (
	Zero Wire = iota
	One
)

// Not returns the negation of w.
func (w Wire) Not() Wire { return w ^ 1 }

// Negated reports whether w is the opposite of w.Plain().
func (w Wire) Negated() bool { return w&1 == 1 }

// Plain returns w without its negation. That of a constant is Zero.
func (w Wire) Plain() Wire { return w &^ 1 }

func (w Wire) cell() int { return int(w >> 1) }

type kind uint8

const (
	kindConstant kind = iota
	kindInput         // number a, of owner b
	kindAnd           // of wires a and b
	kindXor           // likewise; neither is negated
	kindEntry         // bit b of look-up a
)

type cell struct {
	kind kind
	a, b Wire
}

// ErrTooLarge reports a circuit past the limits on gates or on memory.
var ErrTooLarge = errors.New("it is too large to compute on bits")

// maxCells bounds the inputs and gates of a circuit.
const maxCells = 1 << 21

// Builder collects a circuit. It folds constants, and makes equal gates once.
// After it has grown too large it returns constants, and Err says so.
type Builder struct {
	whole   bool
	cells   []cell
	known   map[cell]Wire
	inputs  int
	lookups []lookup
	tables  map[tableKey][]uint64
	work    int
	err     error
}

// NewBuilder returns an empty circuit. With tables it keeps look-ups whole, and
// otherwise makes them of gates.
func NewBuilder(tables bool) *Builder {
	return &Builder{whole: tables, cells: []cell{{}}, known: map[cell]Wire{}, tables: map[tableKey][]uint64{}}
}

// Err wraps ErrTooLarge, or is nil.
func (b *Builder) Err() error { return b.err }

// Charge counts steps that take time or memory but may add no gate, and reports
// whether there is still room for them.
func (b *Builder) Charge(steps int) bool {
	const maxWork = 32 * maxCells
	if b.work += min(steps, maxWork+1); b.work > maxWork && b.err == nil {
		b.err = fmt.Errorf("%w: it takes over %d steps to lay out", ErrTooLarge, maxWork)
	}
	return b.err == nil
}

func (b *Builder) add(c cell) Wire {
	if !b.Charge(1) {
		return Zero
	}
	if len(b.cells) == maxCells {
		b.err = fmt.Errorf("%w: it has over %d inputs and gates", ErrTooLarge, maxCells)
		return Zero
	}
	b.cells = append(b.cells, c)
	return Wire(len(b.cells)-1) << 1
}

func (b *Builder) shared(c cell) Wire {
	w, ok := b.known[c]
	if !ok {
		if w = b.add(c); b.err == nil {
			b.known[c] = w
		}
	}
	return w
}

// And returns x ∧ y.
func (b *Builder) And(x, y Wire) Wire {
	switch x, y = min(x, y), max(x, y); {
	case x == Zero || x == y.Not():
		return Zero
	case x == One || x == y:
		return y
	}
	return b.shared(cell{kindAnd, x, y})
}

// Or returns x ∨ y.
func (b *Builder) Or(x, y Wire) Wire { return b.And(x.Not(), y.Not()).Not() }

// Xor returns x ⊕ y.
func (b *Builder) Xor(x, y Wire) Wire {
	flip := (x ^ y) & 1
	switch x, y = min(x, y).Plain(), max(x, y).Plain(); x {
	case Zero:
		return y ^ flip
	case y:
		return flip
	}
	return b.shared(cell{kindXor, x, y}) ^ flip
}

// Mux returns x if condition is 1, and y if not. The two ways round share all
// their gates but one.
func (b *Builder) Mux(condition, x, y Wire) Wire {
	switch {
	case condition == One || x == y:
		return x
	case condition == Zero:
		return y
	case x.cell() == 0:
		return b.And(condition.Not(), y^x) ^ x
	case y.cell() == 0:
		return b.And(condition, x^y) ^ y
	}
	return b.Xor(y, b.And(condition, b.Xor(x, y)))
}

// All returns the conjunction of the wires, by a balanced tree.
func (b *Builder) All(wires []Wire) Wire {
	switch len(wires) {
	case 0:
		return One
	case 1:
		return wires[0]
	}
	return b.And(b.All(wires[:len(wires)/2]), b.All(wires[len(wires)/2:]))
}
