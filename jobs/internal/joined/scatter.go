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
	step := ((hi-lo)/2 + r.corrections[term]) / gridSize
	if !(step > 0) {
		return grid{origin: max(min(lo, largest), -largest), step: 1}
	}
	return grid{(lo + hi) / 2, step}
}

func (g grid) steps(x float64) int64 {
	return int64(min(max(math.Round((x-g.origin)/g.step), -gridSize), gridSize))
}

// fitted returns a grid on whose points all of a term's values lie, if its lattice is coarse enough for that.
// Rounding errors would be further digits of the sums, and their holder knows them.
func (g grid) fitted(r *Records, term int, l lattice) grid {
	unit := 2 * (g.step*gridSize - r.corrections[term]) / l.width
	if _, exponent := math.Frexp(unit / g.step); l.width > 0 && exponent > 1 {
		g.step = math.Ldexp(unit, 1-exponent)
	}
	return g
}

// onGrid returns a term's values by row, plus sign times its correction, or nil if the party does not hold it or withholds it.
func (j *Join) onGrid(r *Records, term int, sign float64) func(row int) int64 {
	if term >= len(r.Values) || r.Values[term] == nil || r.withheld[term] != nothing {
		return nil
	}
	g, column, shift := r.grid(term), r.Values[term], sign*r.corrections[term]
	return func(row int) int64 { return g.steps(column[row] + shift) }
}

func (r *Records) grid(term int) grid {
	if fitted, ok := r.grids[term]; ok {
		return fitted
	}
	return newGrid(r, term)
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
	// The lane that is shifted gets sign times its term's correction.
	columns := func(owners []string, term func(lane int) int, shifted int, sign float64) compute.Vector {
		if shared(owners[0]) { // Its holders have no grid in common.
			return j.powers(term(0), 1, sign)
		}
		in := compute.Input{Name: "the columns", Owners: owners, Min: -gridSize, Max: gridSize}
		return matrix(j, j.m.Ints, in, lanes, func(r *Records, lane int) func(int) int64 {
			if lane != shifted {
				return j.onGrid(r, term(lane), 0)
			}
			return j.onGrid(r, term(lane), sign)
		}).Assume(-gridSize, gridSize)
	}
	indicators := j.indicators(lanes)
	counts, mask := indicators.all(), indicators.masker()
	if few { // A party then has the same factor in more of the sums, and a chain sends each factor once.
		mask = func(_ string, column compute.Vector) compute.Vector { return column.Mul(counts) }
	}
	// Noise of deviation σ adds σ² to a square, and so would shrink every correlation. A correction c, which is near σ, takes that off, if
	// (x + c)(x − c) stands for x². Nobody else may learn c: it shows the range and the number of all the holder's usable records.
	corrected := j.guarded && j.readerHoldsData() && !safeguard.Removed("variances that the noise does not inflate")
	group := func(first, shifted int, sign float64) compute.Vector {
		return columns(j.holdersOf(first, lanes), func(lane int) int { return first + lane }, shifted, sign)
	}
	var groups []compute.Vector
	sums := []compute.Vector{counts.Fold(lanes)}
	for first := 0; first < p; first += lanes {
		groups = append(groups, group(first, 0, 0))
		sums = append(sums, groups[len(groups)-1].Mul(counts).Fold(lanes))
	}
	products := make([]int, p) // where each column's products start, among all the sums
	for k, holder := range j.Holders {
		repeated := func(sign float64) compute.Vector {
			return columns([]string{holder}, func(int) int { return k }, k%lanes, sign)
		}
		own, column := groups[k/lanes], groups[k/lanes]
		if lanes > 1 {
			column = repeated(0)
		}
		column, products[k] = mask(holder, column), len(sums)*lanes
		for _, earlier := range groups[:k/lanes] {
			sums = append(sums, earlier.Mul(column).Fold(lanes))
		}
		if corrected {
			own, column = group(k-k%lanes, k%lanes, 1), mask(holder, repeated(-1))
		}
		sums = append(sums, own.Mul(column).Fold(lanes))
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
