package bootstrap

import (
	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
)

// step is a node with its constants as residues.
type step struct {
	node
	// weights has one for each term, and then the constant. divided is the same
	// over the prime that the node loses.
	weights, divided []backend.Scalars
	// spent lists the nodes that no later one reads.
	spent []int
}

func (r *reduction) steps() []step {
	params, steps, lastUse := r.noise.Params, make([]step, len(r.nodes)), make([]int, len(r.nodes)-1)
	for i, n := range r.nodes {
		s := step{node: n}
		for _, p := range n.products {
			lastUse[p[0]], lastUse[p[1]] = i, i
		}
		for _, t := range n.terms {
			lastUse[t.node] = i
			s.weights = append(s.weights, params.Integer(rlwe.Fixed(t.weight, r.unscaled(n)/r.nodes[t.node].scale)))
		}
		s.weights = append(s.weights, params.Integer(rlwe.Fixed(n.constant, r.unscaled(n))))
		inverse := params.Ratio(0, 1<<(n.level+1))
		for _, weight := range s.weights {
			s.divided = append(s.divided, params.Scalars(func(i int, q uint64) uint64 { return backend.MulMod(weight[i], inverse[i], q) }))
		}
		steps[i] = s
	}
	for node, i := range lastUse {
		steps[i].spent = append(steps[i].spent, node)
	}
	return steps
}

// reduce runs the reduction on every pair of y at once.
func (p pass) reduce(y backend.Polys) backend.Polys {
	values := append(make([]backend.Polys, 0, len(p.steps)), y)
	for _, s := range p.steps[1:] {
		dst := p.w.Temp(p.w.At(s.level), y.Count)
		if len(s.products) == 0 {
			p.weightedSum(dst, s, values)
		} else {
			p.products(dst, s, values)
		}
		values = append(values, dst)
		for _, node := range s.spent {
			values[node].Free()
		}
	}
	return values[len(values)-1]
}

// weightedSum sums and rescales in one form.
func (p pass) weightedSum(dst backend.Polys, s step, values []backend.Polys) {
	w, lost := p.w, backend.Basis(1)<<(s.level+1)
	terms := func(weights []backend.Scalars, basis backend.Basis) []backend.Term {
		terms := []backend.Term{{Scale: weights[len(s.terms)], Only: []backend.Basis{basis, 0}}}
		for i, t := range s.terms {
			terms = append(terms, backend.Term{X: backend.Of(values[t.node]), Scale: weights[i]})
		}
		return terms
	}
	rest := &backend.Lift{Src: w.Temp(lost, dst.Count), Terms: terms(s.weights, lost), Scale: w.MinusRatio(0, lost)}
	w.Eval(dst, backend.Form{Terms: terms(s.divided, dst.Basis), Lift: rest})
}

// products sums a node's products and terms, and relinearizes them once.
func (p pass) products(dst backend.Polys, s step, values []backend.Polys) {
	w := p.w
	sum := w.Temp(w.At(s.level+1), dst.Count/2*3)
	defer sum.Free()
	tensor := backend.Tensor{Dst: sum, A: values[s.products[0][0]], B: values[s.products[0][1]], Constant: s.weights[len(s.terms)]}
	for _, factors := range s.products[1:] {
		tensor.More = append(tensor.More, [2]backend.Polys{values[factors[0]], values[factors[1]]})
	}
	for i, t := range s.terms {
		tensor.Addends = append(tensor.Addends, backend.Multiple{Pairs: values[t.node], Scale: s.weights[i]})
	}
	w.Do(func() error { return w.Ops.Tensor(tensor) })
	op := backend.KeySwitch{Src: sum.Every(2, 3), Key: w.Halves(p.keys.Relinearization.Inner()), Digits: w.Digits(s.level + 1), Special: w.Special()}
	for h := range 2 {
		op.Dst[h], op.Add[h] = dst.Every(h, 2), sum.Every(h, 3)
	}
	w.Do(func() error { return w.Ops.KeySwitch(op) })
}
