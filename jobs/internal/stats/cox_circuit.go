package stats

import (
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/portable"
)

// This file is the encrypted arithmetic of a Cox model with one baseline. For each risk set
// it has x, which is S0 divided by a bound on the stratum's weight, and numerators v, which
// are entries of S1 and S2 divided by that and by a bound on their spread. Each party's values
// have |v| ≤ x by construction, and the parties' x add up to at most 1. Every range that is
// assumed below follows from those two facts, for any x in [0, 1], so the noise bounds hold for
// any data. Only the accuracy needs x to be at least some least share, and a total shows whether it was.
const (
	// A fit first tries to invert every x from firstLeastShare up. Noise grows with the group and
	// with 1/x, so while no preset has room it doubles that share, up to lastLeastShare.
	firstLeastShare, lastLeastShare = 0x1p-14, 0x1p-6
	// fineScale is the largest size that is encoded as it is. Inputs of that size gain five bits
	// over their noise, but their squares would be too large to refresh.
	fineScale = 32
	// termError bounds what flooding adds to a risk set's term of the derivatives, and logError to one of
	// the loss. Such a bound is about ten standard deviations, and the errors of all terms are then averaged.
	termError, logError = 2e-4, 1e-2
	// slotsAtOnce is how many reals a ciphertext holds in the presets that such a circuit takes.
	slotsAtOnce = 1 << 13
)

// A riskLayout arranges the risk sets of a model of p columns in vectors. A vector has a row for
// each risk set, which holds some of its entries. Adding the rows gives the entries' totals.
type riskLayout struct{ times, strata, p int }

// entries counts a risk set's sums, which are those of [weighted].
func (l riskLayout) entries() int { return 1 + l.p + triangle(l.p, 0) }

func ceilPow2(n int) int { return 1 << bits.Len(uint(n-1)) }

func (l riskLayout) rows() int { return ceilPow2(l.times * l.strata) }

func (l riskLayout) width() int { return min(ceilPow2(l.entries()), slotsAtOnce/l.rows()) }

// A riskShape is some tables in one vector, one below the other. Each has a row of some width for each risk set.
// All of them go through the same arithmetic for the price of one, as long as they fit a ciphertext.
type riskShape struct{ tables, width int }

// shapeFor returns the shape that has so many tables, or as many as fit, with rows as wide as fit then.
func (l riskLayout) shapeFor(tables int) riskShape {
	tables = min(ceilPow2(tables), slotsAtOnce/l.rows())
	return riskShape{tables, min(l.width(), slotsAtOnce/l.rows()/tables)}
}

// A riskValue is what a party gives for a position in a risk set's row of a table.
type riskValue func(own *riskSums, table, set, position int) float64

// riskInput declares a vector of the parties' values. Their totals must lie from least to 1. They are encrypted at scale times their size.
func (b *baseline) riskInput(f *newton, name string, shape riskShape, least, scale float64, value riskValue) compute.Vector {
	in := compute.Input{Name: name, Owners: b.owners, Len: shape.tables * b.rows() * shape.width, Min: least * scale, Max: scale}
	return b.m.Reals(in, fromPart(b.session, func(part *Part) ([]float64, error) {
		own, err := b.sumsOf(f, part)
		values := make([]float64, in.Len)
		for i := 0; err == nil && i < in.Len; i++ {
			if row := i / shape.width; row%b.rows() < len(own.sets) {
				values[i] = scale * value(own, row/b.rows(), row%b.rows(), i%shape.width)
			}
		}
		return values, err
	})).Assume(in.Min, in.Max).Scale(1 / scale)
}

// share returns an entry of a party's sums for a risk set, scaled so that its size is at most x.
func (b *baseline) share(own *riskSums, set, entry int) float64 {
	sums, weight := own.sets[set], b.weights[set/b.times]
	return max(-sums[0], min(sums[entry]/b.unit(entry), sums[0])) / weight // The limits only catch rounding.
}

// unit returns the bound on an entry of the sums divided by S0.
func (b *baseline) unit(entry int) float64 {
	switch {
	case entry == 0:
		return 1
	case entry <= b.p:
		return math.Sqrt(b.spread)
	}
	return b.spread
}

// risk declares x, in every position.
func (b *baseline) risk(f *newton, shape riskShape, scale float64) compute.Vector {
	return b.riskInput(f, "the risk in each risk set", shape, 0, scale, func(own *riskSums, _, set, _ int) float64 { return b.share(own, set, 0) })
}

// events declares each risk set's share of all events in the first few tables, and zero in the others.
func (b *baseline) events(f *newton, shape riskShape, tables int) compute.Vector {
	return b.riskInput(f, "the events in each risk set", shape, 0, 1, func(own *riskSums, table, set, _ int) float64 {
		if table >= tables {
			return 0
		}
		return own.events[set] / float64(f.events())
	})
}

// overEvents returns the mean over the events of each position of a row, summed over the tables. Flooding the terms
// first keeps their errors independent, where their bounds would otherwise add up over all risk sets.
func overEvents(name string, terms, events compute.Vector, shape riskShape, within float64, to []string) compute.Output {
	return compute.Output{Name: name, Value: terms.Flood(within).Mul(events).Fold(shape.width), To: to, Tolerance: within / 100}
}

// divider returns a function that divides by x whatever is at most x in size. Fine and rough
// both hold x, and were encrypted at fineScale and at 1.
//
// The iteration of Goldschmidt (see compute.Vector.Inverse) finds a y that takes x·y towards 1. The noise bound
// of an inverse grows with the square of its size. So y is found as a product of a few factors, and each is
// flooded, which moves it a little but starts its noise afresh. Throughout, x·y lies in [0, 1], and is at least
// least if x is at least leastShare. With e = 1 − x·y, a last factor (1 + e)(1 + e²)(1 + e⁴) takes x·y to 1 − e⁸.
func divider(m *compute.Machine, fine, rough compute.Vector, leastShare float64) func(v compute.Vector) compute.Vector {
	const stepsInAFactor, closeEnough = 5, 7.0 / 8
	var factors []compute.Vector
	reached, product := fine, rough // Both are x·y. The steps of a factor move only the second.
	for least := leastShare; least < closeEnough; product = reached {
		factor := m.Const(1)
		for step := 0; step < stepsInAFactor && least < (1+closeEnough)/2; step++ {
			k, e := 2/(1+least), (1-least)/(1+least)
			t := product.Scale(-k).Shift(1) // It lies from −e to 1.
			factor, product, least = factor.Mul(t.Shift(1)).Scale(k), t.Mul(t).Scale(-1).Shift(1).Assume(0, 1), 1-float64(e*e)
		}
		// All later factors magnify the first one's noise. A product with a public vector needs
		// a rescaling, in which the planner brings it to the largest size that can be flooded.
		if factors == nil {
			factor = factor.Mul(m.Const(slices.Repeat([]float64{1}, fine.Len())...))
		}
		moved := least / 32 // The factor is never under least, so it stays positive.
		factor, least = factor.Flood(moved).Scale(1/(1+moved)), (least-moved)/(1+moved)
		factors, reached = append(factors, factor), reached.Mul(factor).Assume(0, 1)
	}
	e := reached.Scale(-1).Shift(1)
	square := e.Mul(e)
	factors = append(factors, e.Shift(1).Mul(square.Shift(1)).Mul(square.Mul(square).Shift(1)))
	return func(v compute.Vector) compute.Vector {
		for _, factor := range factors {
			v = v.Mul(factor).Assume(-1, 1)
		}
		return v
	}
}

// releaseMeans releases, for each entry of the sums, its mean over the events after division by S0. From those of
// S2 it first takes the products of S1's. The first is thus 1 if every inverse was found. They are nil where they are not known.
func (b *baseline) releaseMeans(f *newton, to []string) (means []float64, err error) {
	released, err := b.m.Release(b.means(f, to)...)
	for errors.Is(err, compute.ErrNoRoom) && b.leastShare < lastLeastShare { // Nothing has been sent, and every node finds the same.
		b.leastShare *= 2
		released, err = b.m.Release(b.means(f, to)...)
	}
	for _, r := range released {
		means = append(means, r.Reals()...)
	}
	for entry := range min(len(means), b.entries()) {
		means[entry] *= b.unit(entry)
	}
	return means, err
}

func (b *baseline) means(f *newton, to []string) (outputs []compute.Output) {
	// The three numerators of a term share a vector if there is room.
	shape := b.shapeFor(3)
	if shape.tables < 3 || shape.width < b.width() {
		shape = b.shapeFor(1)
	}
	events, over := b.events(f, shape, 1), divider(b.m, b.risk(f, shape, fineScale), b.risk(f, shape, 1), b.leastShare)
	// These list for each position the entry itself, and the two whose product is taken from it. -1 stands for none.
	var own, left, right []int
	for entry := range 1 + b.p {
		own, left, right = append(own, entry), append(left, -1), append(right, -1)
	}
	for i := range b.p {
		for j := range i + 1 {
			own, left, right = append(own, len(own)), append(left, 1+i), append(right, 1+j)
		}
	}
	for start := 0; start < b.entries(); start += b.width() {
		ratio := func(entries ...[]int) compute.Vector {
			return over(b.riskInput(f, "the terms' weighted sums over each risk set", shape, -1, fineScale, func(sums *riskSums, table, set, i int) float64 {
				if table >= len(entries) || start+i >= b.entries() || entries[table][start+i] < 0 {
					return 0
				}
				return b.share(sums, set, entries[table][start+i])
			}))
		}
		var terms compute.Vector
		if shape.tables == 1 {
			terms = ratio(own).Sub(ratio(left).Mul(ratio(right)))
		} else { // The first table then has the terms. The others have no events, so nothing of them is released.
			all, table := ratio(own, left, right), b.rows()*shape.width
			terms = all.Sub(all.Rotate(table).Mul(all.Rotate(2 * table)))
		}
		outputs = append(outputs, overEvents("the gradient and Hessian of the current model, summed over all times", terms, events, shape, termError, to))
	}
	return outputs
}

// meanLogarithm returns the mean over the events of log x, in each position of a row. That is right where x is
// at least the least share, and stays bounded down to zero.
//
// With t = 1 − x and g(t) = log(1 + t + … + t^15), the sum g(t) + g(t^16) + g(t^256) + … telescopes to
// −log x. It ends once the next power of t is under e^-16, and g is smooth on all of [0, 1].
// Each power goes into a table of its own, so that one evaluation of g serves them all.
func (b *baseline) meanLogarithm(f *newton, name string, to []string) compute.Output {
	const squarings, degree = 4, 15
	g := func(t float64) float64 {
		sum := 0.0
		for range 1 << squarings {
			sum = float64(sum*t) + 1
		}
		return portable.Log(sum)
	}
	count := 1
	for float64(int(1)<<(count*squarings))*b.leastShare < 16 {
		count++
	}
	shape := b.shapeFor(count)
	t, total, powers := b.risk(f, shape, 1).Scale(-1).Shift(1), b.m.Const(0), b.m.Const(0)
	for k := range count {
		table, size := k%shape.tables, b.rows()*shape.width
		mask := make([]float64, t.Len())
		copy(mask[table*size:], slices.Repeat([]float64{1}, size))
		if powers = powers.Add(t.Mul(b.m.Const(mask...))); table == shape.tables-1 || k == count-1 { // A table that has no power adds g(0) = 0.
			total, powers = total.Sub(powers.Assume(0, 1).Approximate(g, degree)), b.m.Const(0)
		}
		for range squarings {
			t = t.Mul(t)
		}
	}
	return overEvents(name, total, b.events(f, shape, count), shape, logError, to)
}
