package joined

import (
	"math"
	"math/big"
	"math/bits"
	"slices"

	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/compute"
)

// A grid maps one party's column onto the integers up to ±gridSize. Sums of those
// are exact, and no statistic here changes with a column's origin or unit.
type grid struct{ origin, step float64 }

const (
	gridSize = 1 << 29
	// minSpread is the standard deviation, in steps, under which rounding to the
	// grid could move a correlation by 0.0001.
	minSpread = 1e4
)

func newGrid(r *Records, term int) grid {
	lo, hi := math.Inf(1), math.Inf(-1)
	for row, x := range r.Values[term] {
		if r.Counts[row] {
			lo, hi = min(lo, x), max(hi, x)
		}
	}
	step := (hi - lo) / 2 / gridSize
	if !(step > 0) {
		return grid{origin: max(min(lo, largest), -largest), step: 1}
	}
	return grid{(lo + hi) / 2, step}
}

// fitted returns a grid on whose points all values lie, if a lattice of so many units is coarse enough for that.
// Rounding errors would be further digits of the sums, and their holder knows them.
func (g grid) fitted(units float64) grid {
	if units == 0 || units > gridSize {
		return g
	}
	_, exponent := math.Frexp(gridSize / units)
	return grid{g.origin, g.step * gridSize / math.Ldexp(units, exponent-1)}
}

// onGrid returns a term's values by row, or nil if the party does not hold it or withholds it. Again asks for the second draw of the noise.
func (j *Join) onGrid(r *Records, term int, again bool) func(row int) int64 {
	if term >= len(r.Values) || r.Values[term] == nil || r.withheld[term] != nothing {
		return nil
	}
	g, column := newGrid(r, term), r.drawn(term, again)
	if j.judges(j.Holders[term]) {
		g = g.fitted(r.lattice(term, j.q.Scales[term]).width)
	}
	return func(row int) int64 {
		return int64(min(max(math.Round((column[row]-g.origin)/g.step), -gridSize), gridSize))
	}
}

// Scatter returns n·Σxy − Σx·Σy, which is n(n−1) times the sample covariance of x
// and y. It is exact, so nothing cancels however large the means are.
func Scatter(n, x, y, xy *big.Int) *big.Int {
	s := new(big.Int).Mul(n, xy)
	return s.Sub(s, new(big.Int).Mul(x, y))
}

// tooCoarse reports a column that varies too little for its grid, given its Scatter with itself.
func tooCoarse(n int64, scatter float64) bool {
	return scatter > 0 && scatter < minSpread*minSpread*float64(n)*float64(n-1)
}

func errTooCoarse(column string) error {
	return NoFit("%s varies over 100,000 times less in the records that count than in those that do not; "+
		"leave its outliers out with a condition on it under where", column)
}

func ceilPow2(n int) int { return 1 << bits.Len(uint(n-1)) }

// A lane is one position in each row of a packed matrix. lanesFor returns how many
// of so many columns fit side by side in a ciphertext.
func (j *Join) lanesFor(columns int) int {
	return min(ceilPow2(columns), max(slots/ceilPow2(j.mostRows), 1))
}

// holdersOf returns the parties that hold the terms of one group of lanes.
func (j *Join) holdersOf(first, lanes int) []string {
	return distinct(j.Holders[first:min(first+lanes, len(j.Holders))])
}

// fewParties and fewColumns bound the joins whose sums are laid out for a chain. Its bytes
// grow with the square of either, and those of packed columns only in proportion.
const fewParties, fewColumns = 5, 32

// ScatterMatrix releases the sums of the columns and of their products. At the
// recipients it returns the number of records that count, and the [Scatter] of
// each pair of columns on their grids. Names are the columns', for errors.
//
// It packs the columns side by side, and multiplies each such group by one column
// repeated in every lane. A single sum over the rows then yields that column's
// products with the whole group. Among few parties a group is one column: every sum
// is then a plain product of its holders' values, which the planner can give to a chain.
func (j *Join) ScatterMatrix(names []string) (n int64, scatter func(k, l int) float64, err error) {
	p := len(j.Holders)
	shared := func(holder string) bool { return len(j.Side(holder)) > 1 }
	lanes, few := j.lanesFor(p), len(j.selectors) <= fewParties && p <= fewColumns || slices.ContainsFunc(j.Holders, shared)
	if few {
		lanes = 1
	}
	columns := func(owners []string, again bool, term func(lane int) int) compute.Vector {
		if shared(owners[0]) { // Its holders have no grid in common.
			return j.powers(term(0), 1, again)
		}
		in := compute.Input{Name: "the columns", Owners: owners, Min: -gridSize, Max: gridSize}
		return matrix(j, j.m.Ints, in, lanes, func(r *Records, lane int) func(int) int64 {
			return j.onGrid(r, term(lane), again)
		}).Assume(-gridSize, gridSize)
	}
	indicators := j.indicators(lanes)
	counts, mask := indicators.all(), indicators.masker()
	if few { // A party then has the same factor in more of the sums, and a chain sends each factor once.
		mask = func(_ string, column compute.Vector) compute.Vector { return column.Mul(counts) }
	}
	var groups []compute.Vector
	sums := []compute.Vector{counts.Fold(lanes)}
	for first := 0; first < p; first += lanes {
		groups = append(groups, columns(j.holdersOf(first, lanes), false, func(lane int) int { return first + lane }))
		sums = append(sums, groups[len(groups)-1].Mul(counts).Fold(lanes))
	}
	products := make([]int, p) // where each column's products start, among all the sums
	for k, holder := range j.Holders {
		// A square takes two draws of the noise, whose own square would add to every variance.
		column, again := groups[k/lanes], j.guarded && j.readerHoldsData() && !safeguard.Removed("variances that the noise does not inflate")
		redrawn := column
		if lanes > 1 || again {
			redrawn = columns([]string{holder}, again, func(int) int { return k })
		}
		if lanes > 1 {
			column = redrawn
		}
		column, products[k] = mask(holder, column), len(sums)*lanes
		for _, group := range groups[:k/lanes+1] {
			if lanes == 1 && len(sums)-products[k] == k {
				group = redrawn
			}
			sums = append(sums, group.Mul(column).Fold(lanes))
		}
	}
	// Packing the sums costs room for noise, so it pays only if they are many.
	if len(sums) > 32 {
		sums = []compute.Vector{sums[0].Concat(sums[1:]...)}
	}
	outputs := make([]compute.Output, len(sums))
	for i, sum := range sums {
		outputs[i] = compute.Output{Name: "the number of records that count, and the sums of the columns and of their products", Value: sum, To: j.Recipients}
	}
	results, err := j.Release(outputs...)
	if err != nil || !results[0].Known() {
		return 0, nil, err
	}
	var all []*big.Int
	for _, result := range results {
		all = append(all, result.BigInts()...)
	}
	n, scatter = all[0].Int64(), func(k, l int) float64 {
		x, _ := Scatter(all[0], all[lanes+k], all[lanes+l], all[products[max(k, l)]+min(k, l)]).Float64()
		return x
	}
	for k, name := range names {
		if tooCoarse(n, scatter(k, k)) {
			return 0, nil, errTooCoarse(name)
		}
	}
	return n, scatter, nil
}
