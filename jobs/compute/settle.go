package compute

import (
	"math"
)

// room returns r, refreshed unless it can be rescaled depth times more.
func (d *approximate) room(r *register, depth int) *register {
	if r = newest(r); r.meta.Depth() < d.floor+depth && r.meta.Level() < d.c.setting.Preset.TopLevel() {
		return d.c.refresh(r)
	}
	return r
}

// whole reports a multiplier that is free of levels.
func whole(c float64) (int64, bool) {
	k := math.Round(c)
	return int64(k), math.Abs(k) <= 1<<16 && math.Abs(c-k) <= math.Abs(k)*0x1p-50
}

// depthWith is the depth that a form has left once it is computed over a factor.
func (f *form) depthWith(factor float64) int {
	least := math.MaxInt
	for _, t := range f.terms {
		if t.r == nil {
			continue
		}
		depth := newest(t.r).meta.Depth()
		if t.raw() {
			depth--
		}
		if _, free := whole(t.c / factor); !free || t.p != nil {
			depth--
		}
		least = min(least, depth)
	}
	return least
}

// settle computes a form, and returns it as a register times a factor. It picks
// the factor that spends the fewest levels, and 1 if that does as well as any.
func (d *approximate) settle(f *form) (*register, float64) {
	_, exponent := math.Frexp(f.size)
	factor, depth := math.Ldexp(1, exponent), math.MinInt
	consider := func(c, least float64) {
		if size := f.size / math.Abs(c); c != 0 && (f.size == 0 || size >= least && size <= greatest) && f.depthWith(c) > depth {
			factor, depth = c, f.depthWith(c)
		}
	}
	// No multiplier is whole over π, so that depth is the one after any rescaling.
	if d.floor == 0 && f.depthWith(1) > f.depthWith(math.Pi) {
		consider(1, smallestAsGiven)
	} else {
		consider(1, 1.0/16)
	}
	for _, t := range f.terms {
		// Small values are first doubled, which is free, or rescaling would blur them.
		if _, exponent := math.Frexp(f.size / t.c); exponent < 0 && t.raw() {
			t.c = math.Ldexp(t.c, max(exponent, -16))
		}
		if t.p == nil {
			consider(t.c, smallest)
		}
	}
	return d.settleOver(f, factor), factor
}

// settleOver computes a form divided by a factor, and leaves the form saying so.
func (d *approximate) settleOver(f *form, factor float64) *register {
	c := d.c
	var products, sum *register // at the square of the scale, and at the scale
	var scaled []*register
	var weights []float64
	for _, t := range f.terms {
		weight := t.c / factor
		k, free := whole(weight)
		switch {
		case t.r == nil:
		case t.p != nil:
			r := d.room(t.r, 1)
			for ; math.Abs(weight)*t.p.size > exactLimit && c.err == nil; weight /= 2 * exactLimit {
				r = c.addTimes(nil, 2*exactLimit, r)
			}
			products = c.add(products, c.mulOperand(r, d.operand(t.p, weight)))
		case free && t.raw():
			products = c.addTimes(products, k, t.r)
		case free:
			sum = c.addTimes(sum, k, newest(t.r))
		case t.raw():
			scaled, weights = append(scaled, d.room(c.rescale(t.r), 1)), append(weights, weight)
		default:
			scaled, weights = append(scaled, d.room(t.r, 1)), append(weights, weight)
		}
	}
	if scaled != nil {
		products = c.add(products, c.weightedSum(scaled, weights))
	}
	if products != nil {
		sum = c.add(sum, c.rescale(products))
	}
	for _, t := range f.terms {
		if t.r == nil {
			sum = c.addOperand(sum, d.operand(t.p, t.c/factor))
		}
	}
	if f.offset != 0 {
		sum = c.addReal(sum, f.offset/factor)
	}
	if bound := f.size / math.Abs(factor); sum.meta.Bound() > 1.25*bound {
		sum = c.assume(sum, bound, -1)
	}
	f.terms, f.offset = []term{{c: factor, r: sum}}, 0
	return sum
}
