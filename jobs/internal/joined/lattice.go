package joined

import (
	"math/big"
	"slices"
)

// A lattice is a column as whole multiples of the greatest common divisor of its differences.
type lattice struct {
	// units has each row's distance from the first value, in that divisor. It is zero where the value is missing.
	units []float64
	// width is the distance from the least value to the largest.
	width float64
	// uneven says that a few values, but no more, miss a coarser lattice, as one weight of 70.5 does among
	// whole ones. The remainder of an exact sum then rests on those records alone.
	uneven bool
}

// fewUneven is the most values that count as few for [lattice.uneven].
const fewUneven = 4

// lattice reads a term in the steps in which it is summed.
func (r *Records) lattice(term int, scale Scale) lattice {
	var rows []int
	var steps []*big.Int
	for row, x := range r.Values[term] {
		if r.has(term, row) {
			rows, steps = append(rows, row), append(steps, scale.Steps(x))
		}
	}
	l := lattice{units: make([]float64, len(r.Counts))}
	divisor, difference := new(big.Int), new(big.Int)
	for _, x := range steps {
		divisor.GCD(nil, nil, divisor, difference.Sub(x, steps[0]))
	}
	if divisor.Sign() == 0 {
		return l
	}
	for i, x := range steps {
		l.units[rows[i]], _ = difference.Quo(difference.Sub(x, steps[0]), divisor).Float64()
	}
	l.width = slices.Max(l.units) - slices.Min(l.units)
	// If so few are off a lattice, one of any more values is on it.
	l.uneven = slices.ContainsFunc(steps[:min(len(steps), fewUneven+1)], func(origin *big.Int) bool {
		return fewMiss(steps, origin, new(big.Int), map[string]bool{divisor.String(): true})
	})
	return l
}

// fewMiss reports whether some divisor of modulus divides the distance from origin of all values but a few, and not of all.
// Every number divides a modulus of zero. Tried has the moduli that need no further look.
func fewMiss(values []*big.Int, origin, modulus *big.Int, tried map[string]bool) bool {
	if tried[modulus.String()] {
		return false
	}
	tried[modulus.String()] = true
	var finer []*big.Int
	for _, x := range values {
		divisor := new(big.Int).Sub(x, origin)
		if divisor.GCD(nil, nil, divisor, modulus).Cmp(modulus) == 0 {
			continue
		} else if finer = append(finer, divisor); len(finer) > fewUneven {
			// One of these values is on the lattice that is sought, if there is any.
			return slices.ContainsFunc(finer, func(m *big.Int) bool { return fewMiss(values, origin, m, tried) })
		}
	}
	return len(finer) > 0
}
