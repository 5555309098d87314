package joined

import (
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"slices"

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

// onGrid returns a term's values by row, or nil if the party does not hold it.
func onGrid(r *Records, term int) func(row int) int64 {
	if term >= len(r.Values) || r.Values[term] == nil {
		return nil
	}
	g, column := newGrid(r, term), r.Values[term]
	return func(row int) int64 {
		return int64(min(max(math.Round((column[row]-g.origin)/g.step), -gridSize), gridSize))
	}
}

// scatter returns n·Σxy − Σx·Σy, which is n(n−1) times a covariance.
func scatter(n int64, xy, x, y *big.Int) float64 {
	d := new(big.Int).Mul(big.NewInt(n), xy)
	f, _ := d.Sub(d, new(big.Int).Mul(x, y)).Float64()
	return f
}

// blurred reports a column that varies too little for its grid.
func blurred(n int64, scatter float64) bool {
	return scatter > 0 && scatter < minSpread*minSpread*float64(n)*float64(n-1)
}

func errBlurred(column string) error {
	return &FitError{fmt.Sprintf("%s varies over 100,000 times less in the records that count than in those that do not; "+
		"leave its outliers out with a condition on it under where", column)}
}

func ceilPow2(n int) int { return 1 << bits.Len(uint(n-1)) }

// lanesFor returns how many of so many columns fit side by side in a ciphertext.
func (j *Join) lanesFor(columns int) int {
	return min(ceilPow2(columns), max(slots/ceilPow2(j.rows), 1))
}

// holdersOf returns the parties that hold the terms of one group of lanes.
func (j *Join) holdersOf(first, lanes int) []string {
	return distinct(j.Holders[first:min(first+lanes, len(j.Holders))])
}

// correlation packs the columns side by side, and multiplies each such group by
// one column repeated in every lane. A single sum over the rows then yields that
// column's products with the whole group.
func (a *Analysis) correlation(j *Join) (any, error) {
	p := len(j.Holders)
	lanes := j.lanesFor(p)
	columns := func(owners []string, term func(lane int) int) compute.Vector {
		in := compute.Input{Name: "the columns", Owners: owners, Min: -gridSize, Max: gridSize}
		return matrix(j, j.m.Ints, in, lanes, func(r *Records, lane int) func(int) int64 {
			return onGrid(r, term(lane))
		}).Assume(-gridSize, gridSize)
	}
	verdicts := j.verdicts(lanes)
	counts, sieve := verdicts.all(), verdicts.sieves()
	var groups []compute.Vector
	sums := []compute.Vector{counts.Fold(lanes)}
	for first := 0; first < p; first += lanes {
		groups = append(groups, columns(j.holdersOf(first, lanes), func(lane int) int { return first + lane }))
		sums = append(sums, groups[len(groups)-1].Mul(counts).Fold(lanes))
	}
	products := make([]int, p) // where each column's products start, among all the sums
	for k, holder := range j.Holders {
		column := groups[k/lanes]
		if lanes > 1 {
			column = columns([]string{holder}, func(int) int { return k })
		}
		column, products[k] = sieve(holder, column), len(sums)*lanes
		for _, group := range groups[:k/lanes+1] {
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
		return nil, err
	}
	var all []*big.Int
	for _, result := range results {
		all = append(all, result.BigInts()...)
	}
	n := all[0].Int64()
	return a.pearson(n, func(k, l int) float64 {
		return scatter(n, all[products[max(k, l)]+min(k, l)], all[lanes+k], all[lanes+l])
	})
}

func (a *Analysis) pearson(n int64, scatter func(k, l int) float64) (any, error) {
	result := struct {
		N      int64        `json:"n"`
		Matrix [][]*float64 `json:"matrix"`
	}{N: n}
	for k, name := range a.args.Columns {
		if blurred(n, scatter(k, k)) {
			return nil, errBlurred(name)
		}
		row := slices.Repeat([]*float64{nil}, len(a.args.Columns))
		for l := range row {
			if spread := math.Sqrt(scatter(k, k) * scatter(l, l)); spread > 0 {
				row[l] = new(rounded(scatter(k, l)/spread, 1e6))
			}
		}
		result.Matrix = append(result.Matrix, row)
	}
	return result, nil
}

// rounded drops digits that the computation does not vouch for.
func rounded(x, unit float64) float64 { return math.Round(x*unit)/unit + 0 }
