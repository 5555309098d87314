package chain

import (
	"cmp"
	"errors"
	"math/big"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/compute/internal/exact"
	"github.com/witan-fhe/witan/jobs/compute/internal/graph"
	"github.com/witan-fhe/witan/schemes"
)

// A compiler turns outputs into the sums of a chain.
type compiler struct {
	*expander
	*Chain
	// wide lists the plaintext primes of 42 bits, and narrow is 65537.
	wide   []uint64
	narrow uint64
}

// An expansion is an output with the terms of each of its elements.
type expansion struct {
	*graph.Output
	elements [][]term
	// isCheck marks the test of an IfZero, which is made modulo one prime.
	isCheck bool
}

// Compile returns the chain that computes exact outputs, under the smallest preset that has room.
// It returns ErrUnsuited unless the outputs sum over rows, test one value for zero, or have a Modulus.
func Compile(budget *graph.Budget, members []string, setting func(*schemes.Preset) schemes.Setting, outputs []*graph.Output) (*Chain, error) {
	integers := lists.Filter(outputs, func(o *graph.Output) bool { return o.Modulus == 0 })
	sums := len(integers) == 1 && integers[0].OnlyZeros && integers[0].Value.Len == 1
	for n := range graph.Walk(graph.Roots(integers)) {
		if sums = sums || n.Op == graph.OpFold && !n.Public; !n.Whole { // A residue has no range to choose primes by.
			return nil, ErrUnsuited
		}
	}
	if !sums && len(integers) == len(outputs) {
		return nil, ErrUnsuited
	}
	presets := schemes.Presets()
	primes := presets[0].PlainPrimes()
	c := &compiler{
		expander: newExpander(budget, graph.Roots(outputs)), Chain: &Chain{members: members, checks: map[*graph.Output]*graph.Output{}},
		wide: primes[:len(primes)-1], narrow: primes[len(primes)-1],
	}
	expansions, err := c.expandAll(outputs)
	if err != nil {
		return nil, err
	}
	if c.orderOwners(); len(c.Owners) == 0 {
		return nil, ErrUnsuited
	}
	// Sums for the same readers share ciphertexts, which they can only do under the same primes.
	for rest := expansions; len(rest) > 0; {
		alike := func(x expansion) bool {
			return slices.Equal(x.To, rest[0].To) && x.IfZero == rest[0].IfZero && x.isCheck == rest[0].isCheck
		}
		if err := c.addAll(lists.Filter(rest, alike)); err != nil {
			return nil, err
		}
		rest = slices.DeleteFunc(slices.Clone(rest), alike)
	}
	c.vectors = c.made
	for _, v := range c.vectors {
		v.place = c.placeOf(v.owner)
	}
	for _, preset := range presets {
		c.Setting = setting(preset)
		if err = c.layOut(budget); !errors.Is(err, schemes.ErrNoRoom) {
			break
		}
	}
	return c.Chain, err
}

// Adopt gives the outputs that have an IfZero their checks. Call it once the chain is chosen.
func (c *Chain) Adopt() {
	for o, check := range c.checks {
		o.Check = check
	}
}

// expandAll expands the checks of the outputs, which are to be opened first, and then the outputs.
func (c *compiler) expandAll(outputs []*graph.Output) (list []expansion, err error) {
	checks, count := map[*graph.Node]*graph.Output{}, 0
	for _, o := range outputs {
		if o.IfZero == nil {
			continue
		}
		if checks[o.IfZero] == nil {
			checks[o.IfZero] = graph.NewCheck(o.Index, o.IfZero, c.members)
			list = append(list, expansion{Output: checks[o.IfZero], isCheck: true})
		}
		c.checks[o] = checks[o.IfZero]
	}
	for _, o := range outputs {
		if list, count = append(list, expansion{Output: o}), count+o.Value.Len; o.Modulus == 0 && (count > maxSums || o.MinCount > 0) {
			return nil, ErrUnsuited
		}
	}
	for i, x := range list {
		list[i].elements = make([][]term, x.Value.Len)
		for j := range x.Value.Len {
			if list[i].elements[j], err = c.element(x.Value, j); err != nil {
				return nil, err
			}
		}
	}
	return list, nil
}

// orderOwners puts those with the most kinds of factors last. The last owner adds up its products
// before it sends them, while the others send each kind for every row.
func (c *compiler) orderOwners() {
	kinds := map[string]int{}
	for _, v := range c.made {
		kinds[v.owner]++
	}
	c.Owners = lists.Filter(c.members, func(name string) bool { return kinds[name] > 0 })
	slices.SortStableFunc(c.Owners, func(a, b string) int { return kinds[a] - kinds[b] })
}

// span bounds how many values an element can take.
func (x expansion) span(i int) float64 {
	size := min(x.Value.Magnitude(), magnitude(x.elements[i])) * (1 + 0x1p-20)
	if x.Value.Lo < 0 {
		size *= 2
	}
	return size
}

// addAll adds the sums of outputs that have the same readers. Each element takes as many primes as its
// range needs, of those that carry the fewest sums so far. The residues of an integer are a function
// of it, so they reveal nothing more.
func (c *compiler) addAll(expansions []expansion) error {
	type element struct {
		expansion
		i, primes int
		sums      *[]*sum
	}
	var elements []element
	widest, results := 0.0, make([][][]*sum, len(expansions))
	for k, x := range expansions {
		results[k] = make([][]*sum, len(x.elements))
		for i := range x.elements {
			e := element{x, i, 1, &results[k][i]}
			if x.Modulus == 0 {
				widest = max(widest, x.span(i))
				for room := float64(c.wide[len(c.wide)-1]); room <= x.span(i) && !x.isCheck && e.primes <= len(c.wide); e.primes++ {
					room *= float64(c.wide[len(c.wide)-1])
				}
			}
			if elements = append(elements, e); e.primes > len(c.wide) {
				return ErrUnsuited
			}
		}
	}
	slices.SortStableFunc(elements, func(a, b element) int { return b.primes - a.primes })
	primes, load := slices.Clone(c.wide[:elements[0].primes]), map[uint64]int{}
	if widest < float64(c.narrow) {
		primes = []uint64{c.narrow}
	}
	for _, e := range elements {
		slices.SortStableFunc(primes, func(a, b uint64) int { return load[a] - load[b] })
		for _, prime := range primes[:e.primes] {
			load[prime]++
			*e.sums = append(*e.sums, &sum{prime: cmp.Or(e.Modulus, prime), terms: e.elements[e.i]})
		}
	}
	opening := &Opening{To: expansions[0].To, guarded: expansions[0].Output}
	for k, x := range expansions {
		c.addOutput(opening, x.Output, results[k])
	}
	c.Openings = append(c.Openings, opening)
	return nil
}

// addOutput adds an output's sums to an opening. It takes them by element, and then by prime.
func (c *compiler) addOutput(opening *Opening, o *graph.Output, sums [][]*sum) {
	all := slices.Concat(sums...)
	finish := func() {
		values := lists.Map(sums, func(residues []*sum) *big.Int { return combine(residues, o.Value.Lo < 0 && o.Modulus == 0) })
		if o.Result.Values.Wide = values; o.Modulus != 0 || o.Value.Magnitude() < graph.SmallLimit {
			o.Result.Values = graph.Numbers{Small: o.Result.Values.AsSmall()}
		}
	}
	if o.OnlyZeros {
		for _, s := range all {
			r := safeguard.Kept("secret multipliers in a test for zero", lists.Map(c.Owners, c.multiplier))
			s.terms = lists.Map(s.terms, func(t term) term { return term{t.rows, t.negated, slices.Concat(t.factors, r)} })
		}
		finish = func() {
			hidden := lists.Map(sums, func(residues []*sum) bool { return combine(residues, false).Sign() != 0 })
			o.Result = graph.Result{Values: graph.Numbers{Small: make([]int64, len(sums))}, Hidden: hidden}
		}
	}
	opening.sums, opening.finish = append(opening.sums, all...), append(opening.finish, finish)
}

// multiplier returns a secret number of one owner, which is uniform and never zero. So is the product
// of one from each owner, and a sum times that product shows only whether the sum is zero. Only all
// the owners together know it, and they know all the data anyway.
func (c *compiler) multiplier(owner string) factor {
	c.HasMasks = true
	return factor{vector: c.add(vector{owner: owner})}
}

// draw derives a multiplier from its owner's secret.
func (v *vector) draw(secret *[32]byte, prime uint64) uint64 {
	bytes := rlwe.Derive(secret, "a multiplier in a chain", uint64(v.id))
	x := new(big.Int).SetBytes(bytes[:])
	return 1 + x.Mod(x, new(big.Int).SetUint64(prime-1)).Uint64()
}

// combine returns the integer that has the sums' values as its residues.
func combine(sums []*sum, signed bool) *big.Int {
	residues, primes := lists.Map(sums, func(s *sum) []uint64 { return []uint64{s.value} }), lists.Map(sums, func(s *sum) uint64 { return s.prime })
	return exact.Combine(residues, primes, signed).AsWide()[0]
}
