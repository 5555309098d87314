package joined

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
)

// A lattice is a column as whole multiples of the greatest common divisor of its differences.
type lattice struct {
	// units has each row's distance from the first value, in that divisor or in the step of a coarser grid. It is zero where the value is missing.
	units []float64
	// width is the distance from the least value to the largest.
	width float64
	// If a few values, but no more, miss a coarser lattice, as one weight of 70.5 does among whole ones, the remainder of an exact
	// sum rests on those records alone. Coarser is then that lattice, and otherwise nil.
	coarser *congruence
	pockets []pocket
}

// A congruence is the numbers that differ from origin by a multiple of modulus, which may be zero.
type congruence struct{ origin, modulus *big.Int }

// nearest needs a modulus other than zero.
func (c congruence) nearest(x *big.Int) *big.Int {
	y := new(big.Int).Add(x, new(big.Int).Rsh(c.modulus, 1))
	return y.Sub(y, new(big.Int).Mod(new(big.Int).Sub(y, c.origin), c.modulus))
}

// A pocket is some records that alone decide part of a column's sums: the last digits, if only they have
// so many, or the first, if they are far larger than the rest. It has the bits of that part, for the sum and for the squares.
type pocket struct {
	records      int
	sum, squares float64
}

// fewUneven is the most values that count as few for [lattice.coarser].
const fewUneven = 4

// evened returns a term's lattice, once it has rounded the few values that miss a coarser one. It leaves them if that lattice's step
// is over a tenth of the distance between the quartiles. Of the records' slices it replaces Values, and overwrites none.
func (r *Records) evened(q *Query, term int, onGrid bool) lattice {
	l, scale := r.lattice(q, term, onGrid), q.Scales[term]
	// Rounding one rare digit away can bring out another.
	for left := fewUneven; l.coarser != nil && r.scales(q, term); l = r.lattice(q, term, onGrid) {
		rows, column := r.having(term), slices.Clone(r.Values[term])
		sorted := slices.Sorted(slices.Values(lists.Map(rows, func(row int) float64 { return column[row] })))
		if step := scale.Value(l.coarser.modulus); step == 0 || step > (sorted[len(rows)*3/4]-sorted[len(rows)/4])/10 {
			break
		}
		for _, row := range rows {
			x := scale.Steps(column[row])
			if nearest := l.coarser.nearest(x); nearest.Cmp(x) != 0 {
				column[row], left = scale.Value(nearest), left-1
			}
		}
		if left < 0 {
			break
		}
		r.Values = slices.Clone(r.Values)
		r.Values[term] = column
	}
	return l
}

// lattice reads a term in the steps in which it is summed. If it will be rounded to a grid, finer digits than that has do not count.
func (r *Records) lattice(q *Query, term int, onGrid bool) lattice {
	rows, inSteps := r.having(term), q.Scales[term].Steps
	if !r.scales(q, term) { // Only its own grid can hold such a column.
		g := newGrid(r, term)
		inSteps = func(x float64) *big.Int { return big.NewInt(g.steps(x)) }
	}
	steps := lists.Map(rows, func(row int) *big.Int { return inSteps(r.Values[term][row]) })
	l := lattice{units: make([]float64, len(r.Counts))}
	divisor, difference := new(big.Int), new(big.Int)
	for _, x := range steps {
		divisor.GCD(nil, nil, divisor, difference.Sub(x, steps[0]))
	}
	if divisor.Sign() == 0 {
		return l
	}
	unit, _ := divisor.Float64()
	if onGrid {
		width, _ := difference.Sub(slices.MaxFunc(steps, (*big.Int).Cmp), slices.MinFunc(steps, (*big.Int).Cmp)).Float64()
		unit = max(unit, width/(2*gridSize))
	}
	for i, x := range steps {
		distance, _ := difference.Sub(x, steps[0]).Float64()
		l.units[rows[i]] = distance / unit
	}
	l.width = slices.Max(l.units) - slices.Min(l.units)
	// If so few are off a lattice, one of any more values is on it.
	for _, origin := range steps[:min(len(steps), fewUneven+1)] {
		if l.coarser == nil {
			l.coarser = missedByFew(steps, congruence{origin, new(big.Int)}, unit, map[string]bool{})
		}
	}
	l.pockets = slices.Concat(finest(steps, unit, l.width), offStep(steps, unit), farthest(lists.Map(rows, func(row int) float64 { return l.units[row] })))
	return l
}

// missedByFew returns a congruence that contains c and that all values meet but a few, and not all, or else nil.
// Its modulus is zero or larger than unit. Tried has the moduli that need no further look.
func missedByFew(values []*big.Int, c congruence, unit float64, tried map[string]bool) *congruence {
	if size, _ := c.modulus.Float64(); size != 0 && size <= unit || tried[c.modulus.String()] {
		return nil
	}
	tried[c.modulus.String()] = true
	var finer []*big.Int
	divisor := new(big.Int)
	for i := 0; i < len(values) && len(finer) <= fewUneven; i++ {
		if divisor.GCD(nil, nil, divisor.Sub(values[i], c.origin), c.modulus).Cmp(c.modulus) != 0 {
			finer = append(finer, new(big.Int).Set(divisor))
		}
	}
	if 0 < len(finer) && len(finer) <= fewUneven {
		return &c
	}
	for _, modulus := range finer { // One of these values meets the congruence that is sought, if there is any.
		if found := missedByFew(values, congruence{c.origin, modulus}, unit, tried); found != nil {
			return found
		}
	}
	return nil
}

// finest returns, for each power of ten that divides most values, the pocket of those that it does not divide.
func finest(steps []*big.Int, unit, width float64) (pockets []pocket) {
	var endingIn [ScaleBits / 3]int // how many values end in so many zeros
	for _, x := range steps {
		if text := x.String(); x.Sign() != 0 {
			endingIn[len(text)-len(strings.TrimRight(text, "0"))]++
		}
	}
	records := 0
	for zeros, count := range endingIn {
		if records += count; records > 0 && records <= len(steps)/2 {
			bits := math.Log2(min(math.Pow10(zeros+1)/unit, width))
			pockets = append(pockets, pocket{records, bits, bits})
		}
	}
	return pockets
}

// offStep returns the pockets of the values that miss a step which most keep, such as whole years in days. It finds those
// steps in small samples, since the rows are in a random order.
func offStep(steps []*big.Int, unit float64) (pockets []pocket) {
	const samples, sampled = 16, 6
	tried, difference := map[float64]bool{}, new(big.Int)
	for sample := range slices.Chunk(steps[:min(len(steps), samples*sampled)], sampled) {
		modulus := new(big.Int)
		for _, x := range sample {
			modulus.GCD(nil, nil, modulus, difference.Sub(x, sample[0]))
		}
		if size, _ := modulus.Float64(); size > 2*unit && !tried[size] {
			tried[size] = true
			off := lists.Filter(steps, func(x *big.Int) bool { return difference.Mod(difference.Sub(x, sample[0]), modulus).Sign() != 0 })
			if bits := math.Log2(size / unit); len(off) <= len(steps)/2 {
				pockets = append(pockets, pocket{len(off), bits, bits})
			}
		}
	}
	return pockets
}

// twins returns the pockets of the records in which a term departs from a column that mostly gives it, as a corrected column does from
// the raw one, or a year of birth from an age. It looks at some other terms, and at the columns of a study's earlier steps.
func (r *Records) twins(term int, others []int, width float64) (pockets []pocket) {
	own := cmp.Or(r.unplaced, r)
	column, most := own.Values[term], int(r.Used/2)
	for _, other := range append(lists.Map(others, func(k int) []float64 { return own.Values[k] }), safeguard.Kept("own columns of earlier steps", r.Earlier)...) {
		for _, line := range [][2]float64{{1, 0}, {1, usualOffset(column, other, 1)}, {-1, usualOffset(column, other, -1)}} {
			differing := 0
			for row := 0; row < len(column) && differing <= most; row++ {
				if x, y := column[row], other[row]; (adds(x) || adds(y)) && x-line[0]*y != line[1] {
					differing++
				}
			}
			bits := math.Log2(width)
			if differing <= fewUneven {
				bits = math.MaxFloat32 // However narrow the column, so few stand out.
			}
			if 0 < differing && differing <= most {
				pockets = append(pockets, pocket{differing, bits, bits})
			}
		}
	}
	return pockets
}

// adds reports whether a value changes a sum. One step may keep a record's missing value where another drops the record.
func adds(x float64) bool { return x != 0 && !math.IsNaN(x) }

// usualOffset returns the value of x − slope·y that most of the first records have, if there is one, by Boyer and Moore's vote.
func usualOffset(x, y []float64, slope float64) (offset float64) {
	const sampled = 101
	for row, seen, lead := 0, 0, 0; row < len(x) && seen < sampled; row++ {
		if !adds(x[row]) || !adds(y[row]) {
			continue
		}
		if seen++; lead == 0 {
			offset = x[row] - slope*y[row]
		}
		if lead--; x[row]-slope*y[row] == offset {
			lead += 2
		}
	}
	return offset
}

// farthest returns the pockets of the values that lie farthest from the median. The rest blur a sum by the root of their squares.
func farthest(units []float64) (pockets []pocket) {
	slices.Sort(units)
	median := units[len(units)/2]
	slices.SortFunc(units, func(a, b float64) int { return cmp.Compare(math.Abs(a-median), math.Abs(b-median)) })
	const rounding = 0.25 // Whole numbers blur about as much.
	second, fourth := rounding, rounding
	for i, x := range units {
		if left := len(units) - i; left <= len(units)/2 && left > fewUneven {
			pockets = append(pockets, pocket{left, second, fourth})
		}
		square := (x - median) * (x - median)
		second, fourth = second+square, fourth+square*square
	}
	for i, p := range pockets {
		pockets[i].sum, pockets[i].squares = math.Log2(second/p.sum)/2, math.Log2(fourth/p.squares)/2
	}
	return pockets
}
