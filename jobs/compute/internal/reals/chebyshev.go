package reals

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/witan-fhe/witan/internal/chebyshev"
	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/jobs/compute/internal/circuit"
	"github.com/witan-fhe/witan/jobs/compute/internal/graph"
	"github.com/witan-fhe/witan/schemes"
)

// The generic noise bound of a polynomial adds up the sizes of all its terms, although
// they mostly cancel. A tighter one splits the noise in two. Write z = m + e for the
// argument, and p for the polynomial as it is computed, rounded constants included:
//
//	result − p(m) = (p(z) − p(m)) + own.
//
// The first part is at most e times the slope of p between m and z. The second arises in
// the computation itself, and is what the generic bound gives if z counts as the message.
// An isolated register tracks that part beside its Meta, which stays the generic one.

// isolate returns a copy of a settled form, from which on own noise and slip are counted.
func (d *approximate) isolate(f *form, size float64) *form {
	t := f.terms[0]
	r := d.c.Assume(t.r, size/math.Abs(t.c), -1)
	r.Isolated, r.Own = true, 0
	return &form{terms: []term{{c: t.c, r: r}}, size: size}
}

// noise returns bounds on a settled form's noise: on the root mean square of its slots, and on any one.
func (f *form) noise() (mean, worst float64) {
	t := f.terms[0]
	return max(math.Abs(t.c)*t.r.Meta.Noise(), underflow*circuit.LeastNoise), float64(math.Abs(t.c) * t.r.Meta.Tolerance())
}

// ownNoise is the part of a settled form's noise that has arisen since its arguments were isolated.
func (f *form) ownNoise() float64 { return float64(math.Abs(f.terms[0].c) * f.terms[0].r.Own) }

// setNoise replaces the noise bound of a settled form by an argued one.
func (d *approximate) setNoise(f *form, noise float64) {
	if !(noise >= 0 && sum(noise, f.size, f.slip) <= overflow) {
		d.c.Fail(errOverflow)
	}
	t := &f.terms[0]
	t.r = d.c.Assume(t.r, f.size/math.Abs(t.c), noise/math.Abs(t.c))
	t.r.Isolated = false
}

// An evaluation is a polynomial's result, before the errors of its argument are counted.
type evaluation struct {
	// form is settled, and has only the slip of the computation itself.
	*form
	// These describe the argument. Excess is its message's largest distance from
	// [-1, 1], and overhang adds the noise to that.
	inNoise, worstNoise, inSlip, excess, overhang float64
}

// roundedSlope bounds what the rounding of constants adds to the slope of a polynomial of degree n.
// It adds a polynomial that is at most e.slip on [-1, 1], so Markov's inequality applies.
func (e evaluation) roundedSlope(n int) float64 { return float64(n*n) * e.slip * growth(n, e.overhang) }

// evaluate computes a Chebyshev series in the least depth that its degree allows, by
// the baby steps and giant steps of package chebyshev.
func (d *approximate) evaluate(arg *form, p *graph.Polynomial) evaluation {
	depth := bits.Len(uint(max(p.Degree(), 1)))
	d.settle(arg)
	arg = arg.clone()
	// One refresh of the argument is cheaper than several of its powers.
	x := d.room(d.settleOver(arg, 1), depth)
	arg.terms[0].r = x
	e := evaluation{excess: max(arg.size-1, 0)}
	e.inNoise, e.worstNoise = arg.noise()
	e.inSlip, e.overhang = arg.slip, e.excess+e.worstNoise
	if !(float64(p.Degree()*p.Degree())*e.overhang <= maxOverhang) {
		d.c.Fail(fmt.Errorf("%w: errors could carry a function's argument out of its range", schemes.ErrNoRoom))
	}
	// Series of one argument share its powers.
	if d.powers[power{x, 1}] == nil {
		d.powers[power{x, 1}] = d.isolate(arg, 1+e.overhang)
	}
	s := splitting{approximate: d, x: x, overhang: d.powers[power{x, 1}].size - 1, short: 1 << max(depth/2, 1)}
	if depth > 5 && x.Meta.Depth() == 2 && d.floor == 0 && !d.c.Local {
		s, depth = s.shallow(p), math.MaxInt
	}
	if e.form = s.split(p.Coefficients, depth); len(e.terms) == 0 {
		e.terms = []term{{r: s.power(1).terms[0].r}}
	}
	e.limit(max(-p.Lo, p.Hi) * growth(p.Degree(), e.overhang))
	d.settle(e.form)
	return e
}

// carry counts the argument's errors in an evaluation of degree n, whose ideal
// polynomial has at most that slope wherever the argument can be.
func (d *approximate) carry(e evaluation, n int, slope float64) *form {
	d.setNoise(e.form, sum(e.ownNoise(), sum(slope, e.roundedSlope(n))*e.inNoise))
	e.slip = sum(e.slip, slope*e.inSlip)
	return e.form
}

func (d *approximate) series(arg *form, p *graph.Polynomial) *form {
	e, n := d.evaluate(arg, p), p.Degree()
	// The ideal argument may lie further out than the actual one.
	overhang := max(e.overhang, e.inSlip)
	if !(float64(n*n)*overhang <= maxOverhang) {
		d.c.Fail(fmt.Errorf("%w: rounding could carry a function's argument out of its range", schemes.ErrNoRoom))
	}
	// This charge is for the coefficients, on whose accuracy a caller's range may rest.
	e.charge(0x1p-46 * max(-p.Lo, p.Hi))
	return d.carry(e, n, p.Slope*growth(n, overhang))
}

// power names the Chebyshev polynomial T_k of a register.
type power struct {
	x *circuit.Register
	k int
}

// splitting is the evaluation of one series of x. Those below the degree short are summed directly.
type splitting struct {
	*approximate
	x        *circuit.Register
	overhang float64
	short    int
	// paired is T_short·T_2short, if the series is split for a shallow preset.
	paired *form
}

// shallow returns the splitting of a long series for a preset that refreshes after every two products. The least depth is then worth
// nothing, and what counts is how many values are refreshed. So the baby steps and the first two giant steps are refreshed as soon as
// they are made. A weighted sum of the babies then has a level left for its product with either giant, or with both
// at once. Each 32 coefficients but the lowest thus take one further refresh.
func (s splitting) shallow(p *graph.Polynomial) splitting {
	s.short = 8
	var used [2]bool // Dividing by even giants keeps a series odd or even.
	for k, c := range p.Coefficients[1:] {
		used[(k+1)%2] = used[(k+1)%2] || c != 0
	}
	fresh := func(k int) *form {
		f := s.power(k)
		s.room(f.terms[0].r, 2)
		return f
	}
	for k := 2; k < s.short; k++ {
		if used[k%2] {
			fresh(k)
		}
	}
	second := fresh(2 * s.short) // It is made before the first is refreshed, so that the two share a round.
	s.paired = s.product(fresh(s.short), second)
	s.settleOver(s.paired, 1)
	return s
}

// split evaluates a series within depth, as a short direct sum plus products with giant steps.
func (s splitting) split(c []float64, depth int) *form {
	steps, rest := chebyshev.Splitting{Babies: s.short, Trim: true}.Split(c, depth)
	products := lists.Map(steps, func(step chebyshev.Step) *form {
		giant := s.power(step.Giant)
		if s.paired == nil || step.Giant != 2*s.short || len(step.Quotient) <= s.short {
			return s.times(step.Quotient, giant, depth)
		}
		halves, low := chebyshev.Splitting{Babies: s.short}.Split(step.Quotient, depth)
		both := s.Add(s.times(halves[0].Quotient, s.paired, depth), s.times(low, giant, depth), false)
		return both.charge(rounding(halves[0]) * giant.size)
	})
	f := scalar(rest[0])
	for k := 1; k < len(rest); k++ {
		if rest[k] != 0 {
			t := s.power(k).times(rest[k])
			f.terms, f.size, f.slip = append(f.terms, t.terms...), f.size+t.size, f.slip+t.slip
		}
	}
	f.charge(roundoff * f.size)
	for i, step := range slices.Backward(steps) {
		f = s.Add(products[i], f, false).charge(rounding(step))
	}
	return f
}

// times evaluates the product of a series and a giant step within depth.
func (s splitting) times(c []float64, giant *form, depth int) *form {
	if len(c) == 1 {
		return giant.times(c[0])
	}
	return s.product(s.split(c, depth-1), giant)
}

// rounding bounds the error of the coefficients that a step has changed.
func rounding(step chebyshev.Step) (bound float64) {
	for j := 1; j < len(step.Quotient); j++ {
		bound = sum(bound, roundoff*math.Abs(step.Remainder[step.Giant-j]))
	}
	return bound
}

// product multiplies two forms over the factor 1, so that the terms of a series add up freely.
func (s splitting) product(a, b *form) *form {
	return productOf(term{c: 1, r: s.c.Tensor(s.room(s.settleOver(a, 1), 1), s.room(s.settleOver(b, 1), 1))}, a, b)
}

// power returns T_k, by T_(a+b) = 2·T_a·T_b − T_(a−b).
func (s splitting) power(k int) *form {
	key := power{s.x, k}
	if s.powers[key] == nil {
		a, less := 1<<(bits.Len(uint(k-1))-1), scalar(1)
		twice := s.product(s.power(a), s.power(k-a)).times(2)
		if 2*a > k {
			less = s.power(2*a - k)
		}
		s.powers[key] = s.Add(twice, less, true).limit(growth(k, s.overhang))
		s.settleOver(s.powers[key], 1)
	}
	return s.powers[key]
}

// growth bounds, as a multiple of its largest size on [-1, 1], a polynomial of degree n
// at any complex point within η of that interval. By V. A. Markov's inequality no
// derivative exceeds that of the Chebyshev polynomial Tₙ at 1, so by Taylor's formula the
// multiple is at most Tₙ(1 + η) ≤ cosh(n·√(2η)). This form of it needs n²η ≤ maxOverhang.
func growth(n int, η float64) float64 { return sum(1, 1.03*float64(n*n)*η) }

const maxOverhang = 1.0 / 8
