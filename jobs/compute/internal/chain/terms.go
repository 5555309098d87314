// Package chain computes sums of products in which every factor is known to one party,
// under BFV and without a relinearization or Galois key.
//
// The first owner encrypts its factors. Each next owner makes a hop: it multiplies those
// ciphertexts by its own factors, adds a fresh encryption of zero, and drops the primes that
// hold only noise. The products of one sum lie in one lane, which is a class of slots whose
// total follows from a few coefficients of the plaintext. Only those coefficients are opened.
package chain

import (
	"errors"
	"slices"

	"github.com/witan-fhe/witan/jobs/compute/internal/graph"
)

// ErrUnsuited reports outputs that no chain of a sensible size computes.
var ErrUnsuited = errors.New("the outputs are not short sums of products of single owners' values")

const (
	maxSums  = 1 << 12 // elements that one release opens
	maxTerms = 1 << 10 // of one sum
	maxDepth = 1 << 12 // of the graph above the owners' own values
	// visitWork is the planner's work for one step through the graph.
	visitWork = 32
)

// A vector is a list of integers that one owner knows. A public one has no owner.
type vector struct {
	id        int
	owner     string
	place     int // that of its owner in the chain
	magnitude float64
	lo, hi    float64 // bounds on every value
	// Its values are those of node, or else the owner's part of source, or else a secret multiplier.
	node   *graph.Node
	source *graph.Source
}

func (v *vector) isMultiplier() bool { return v.node == nil && v.source == nil }

// A factor has, in row r of its term, the element start + stride·r of a vector.
type factor struct {
	*vector
	start, stride int
}

// A term is the sum over its rows of the product of its factors.
type term struct {
	rows    int
	negated bool
	factors []factor
}

// magnitude bounds the sum of some terms.
func magnitude(terms []term) (total float64) {
	for _, t := range terms {
		product := float64(t.rows)
		for _, f := range t.factors {
			product *= max(f.magnitude, 1)
		}
		total = graph.Sum(total, product)
	}
	return total
}

// An expander rewrites elements of a graph as terms, by the distributive law.
type expander struct {
	budget *graph.Budget
	// holder names the one party on whose inputs a node depends. It is empty for
	// a public node, and a node that depends on several is not listed.
	holder map[*graph.Node]string
	made   []*vector
	ofNode map[*graph.Node][]*vector
	depth  int
}

func newExpander(budget *graph.Budget, roots []*graph.Node) *expander {
	e := &expander{budget: budget, holder: map[*graph.Node]string{}, ofNode: map[*graph.Node][]*vector{}}
	for n := range graph.Walk(roots) {
		holder, alone := "", n.Whole // Other exact nodes are residues, which have no value in the clear.
		if n.Op == graph.OpInput {
			holder, alone = n.Input.Owners[0], len(n.Input.Owners) == 1
		}
		for _, arg := range n.Args {
			other, listed := e.holder[arg]
			alone = alone && listed && (other == "" || holder == "" || other == holder)
			holder = max(holder, other)
		}
		if alone {
			e.holder[n] = holder
		}
	}
	return e
}

func (e *expander) add(v vector) *vector {
	v.id = len(e.made)
	e.made = append(e.made, &v)
	return &v
}

// addends returns the vectors whose sum is n, if n is an input or is known to one party.
func (e *expander) addends(n *graph.Node) []*vector {
	switch holder, alone := e.holder[n]; {
	case e.ofNode[n] != nil:
	case alone:
		e.ofNode[n] = []*vector{e.add(vector{owner: holder, node: n, magnitude: n.Magnitude(), lo: n.Lo, hi: n.Hi})}
	case n.Op == graph.OpInput:
		for _, owner := range n.Input.Owners {
			e.ofNode[n] = append(e.ofNode[n], e.add(vector{
				owner: owner, source: n.Input, magnitude: max(-n.Input.Min, n.Input.Max), lo: n.Input.Min, hi: n.Input.Max,
			}))
		}
	}
	return e.ofNode[n]
}

// element returns the terms that add up to element i of n.
func (e *expander) element(n *graph.Node, i int) ([]term, error) { return e.expand(n, i, 0, 1) }

// expand returns the terms that add up to count elements of n, which lie stride apart.
// A term that has count rows has one for each of those elements, in their order.
func (e *expander) expand(n *graph.Node, start, stride, count int) (terms []term, err error) {
	if n.Len == 1 {
		start, stride = 0, 0
	}
	e.depth++
	defer func() { e.depth-- }()
	if e.budget.Spend(visitWork) != nil || e.depth > maxDepth {
		return nil, ErrUnsuited
	}
	for _, v := range e.addends(n) {
		terms = append(terms, term{rows: count, factors: []factor{{v, start, stride}}})
	}
	switch {
	case terms != nil:
		return terms, nil
	case n.Op == graph.OpSame:
		return e.expand(n.Args[0], start, stride, count)
	case n.Op == graph.OpPick:
		return e.picked(n, start, stride, count)
	case n.Op == graph.OpFold && count == 1:
		return e.expand(n.Args[0], start, n.Len, n.Args[0].Len/n.Len)
	case n.Op == graph.OpFold && stride*count == n.Len:
		return e.expand(n.Args[0], start, stride, n.Args[0].Len/stride)
	case n.Op != graph.OpAdd && n.Op != graph.OpSub && n.Op != graph.OpMul:
		return nil, ErrUnsuited
	}
	a, err := e.expand(n.Args[0], start, stride, count)
	if err != nil {
		return nil, err
	}
	b, err := e.expand(n.Args[1], start, stride, count)
	if err != nil {
		return nil, err
	}
	if n.Op == graph.OpMul {
		return e.multiply(a, b, count)
	}
	if len(a)+len(b) > maxTerms {
		return nil, ErrUnsuited
	}
	for _, t := range b {
		t.negated = t.negated != (n.Op == graph.OpSub)
		a = append(a, t)
	}
	return a, nil
}

// picked expands an OpPick, if the elements that it takes are evenly spaced.
func (e *expander) picked(n *graph.Node, start, stride, count int) ([]term, error) {
	if e.budget.Spend(count) != nil {
		return nil, ErrUnsuited
	}
	from := func(row int) int { return max(n.Pick(start+stride*row), -1) }
	first, step := from(0), from(min(1, count-1))-from(0)
	for row := range count {
		if i := from(row); i != first+step*row || i < 0 != (first < 0) {
			return nil, ErrUnsuited
		}
	}
	if first < 0 {
		return nil, nil
	}
	return e.expand(n.Args[0], first, step, count)
}

// multiply takes the products of two lists of terms, element by element. The product of
// two sums over rows is no sum over rows, and is refused.
func (e *expander) multiply(a, b []term, count int) (terms []term, err error) {
	if len(a)*len(b) > maxTerms {
		return nil, ErrUnsuited
	}
	for _, x := range a {
		for _, y := range b {
			aligned := x.rows == count && y.rows == count || count == 1 && min(x.rows, y.rows) == 1
			if !aligned || e.budget.Spend(visitWork*(len(x.factors)+len(y.factors))) != nil {
				return nil, ErrUnsuited
			}
			terms = append(terms, term{max(x.rows, y.rows), x.negated != y.negated, slices.Concat(x.spread(), y.spread())})
		}
	}
	return terms, nil
}

// spread returns the factors of t, such that a single row serves any number of rows.
func (t term) spread() []factor {
	factors := slices.Clone(t.factors)
	for i := range factors {
		if t.rows == 1 {
			factors[i].stride = 0
		}
	}
	return factors
}
