package compute

import (
	"math"
	"math/bits"
	"slices"
)

// power names the Chebyshev polynomial T_k of a register.
type power struct {
	x *register
	k int
}

// series evaluates a Chebyshev series in the least depth that its degree allows,
// with about the root of that many relinearizations.
func (d *approximate) series(arg *form, c []float64) *form {
	c = trimmed(c)
	depth := bits.Len(uint(max(len(c)-1, 1)))
	// One refresh of the argument is cheaper than several of its powers.
	x := d.room(d.settleOver(arg.times(1), 1), depth)
	f := d.split(x, c, depth, 1<<max(depth/2, 1))
	if len(f.terms) == 0 {
		f.terms = []term{{r: x}}
	}
	return f
}

func trimmed(c []float64) []float64 {
	for len(c) > 1 && c[len(c)-1] == 0 {
		c = c[:len(c)-1]
	}
	return c
}

// split sums a short series directly. A longer one is q·T_g + r, for the largest
// power of two g, and so is one whose direct sum would take more than depth.
func (d *approximate) split(x *register, c []float64, depth, short int) *form {
	c = trimmed(c)
	degree := len(c) - 1
	if degree <= 1 || degree < short && bits.Len(uint(degree-1)) < depth {
		f := &form{offset: c[0]}
		for k, coefficient := range c {
			if f.size += math.Abs(coefficient); k > 0 && coefficient != 0 {
				f.terms = append(f.terms, term{c: coefficient, r: d.power(x, k)})
			}
		}
		return f
	}
	g := 1 << (bits.Len(uint(degree)) - 1)
	q, r := slices.Clone(c[g:]), slices.Clone(c[:g])
	for j := 1; j < len(q); j++ { // T_(g+j) = 2·T_g·T_j − T_(g−j)
		q[j], r[g-j] = 2*q[j], r[g-j]-q[j]
	}
	giant := multiple(1, d.power(x, g), 1)
	if len(q) == 1 {
		return d.Add(giant.times(q[0]), d.split(x, r, depth, short), false)
	}
	quotient := d.split(x, q, depth-1, short)
	high := multiple(1, d.c.tensor(d.room(d.settleOver(quotient, 1), 1), d.room(giant.terms[0].r, 1)), quotient.size)
	return d.Add(high, d.split(x, r, depth, short), false)
}

func (d *approximate) power(x *register, k int) *register {
	if k == 1 {
		return x
	}
	key := power{x, k}
	if d.powers[key] == nil {
		a := 1 << (bits.Len(uint(k-1)) - 1)
		f := multiple(2, d.c.tensor(d.room(d.power(x, a), 1), d.room(d.power(x, k-a), 1)), 1)
		if 2*a == k {
			f.offset = -1
		} else {
			f.terms = append(f.terms, term{c: -1, r: d.power(x, 2*a-k)})
		}
		d.powers[key] = d.settleOver(f, 1)
	}
	return d.powers[key]
}
