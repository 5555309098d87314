package joined

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/portable"
)

// facts are all that the members know of a fit before it starts.
type facts struct {
	predictors, rows int
	l2               float64
	// rarity says how rare the rarer outcome is; see variances.
	rarity int
}

// variances bounds the outcome's variance from below, for each rarity. An error
// in the sigmoid moves the intercept by that error over the variance, so a rare
// outcome needs a finer polynomial, which would slow down all other fits.
var variances = [...]float64{0.12, 1e-3, 0}

// A schedule is what a fit derives from those facts.
type schedule struct {
	// stiffness is the curvature that the intercept's holder scales it to, so that
	// it converges with the penalized coefficients however rare the outcome is.
	// Doing so takes a column of ones times leverage, at most.
	stiffness, maxLeverage float64
	// size bounds the coefficients on their way, and reach the scores.
	size, reach float64
	// The sigmoid is Steep so many times, and then a polynomial of this degree.
	stretches, degree int
	steps             []step
}

type step struct{ rate, momentum float64 }

const (
	// slack is how far a converged fit may seem to be from the optimum. Steps are
	// counted to reach aim from the worst start, which real data stays far from.
	slack, aim = 0.004, 0.005
	// maxSteps refuses a penalty so small that the fit would run for days.
	maxSteps = 2000
	// outerReach is the range of scores that the last polynomial covers, and
	// stretch what each Steep multiplies it by.
	outerReach, stretch = 12, 8.6
)

func newSchedule(f facts) (*schedule, error) {
	p, n, l2 := float64(f.predictors), float64(f.rows), f.l2
	s := &schedule{stiffness: max(p/16, l2, 0.25), degree: 32<<f.rarity - 1, stretches: 1, reach: outerReach * stretch}
	s.maxLeverage = math.Sqrt(s.stiffness / max(variances[f.rarity]/float64(1+f.rarity), 0.5/n))
	if l2 < 0.05 || n <= 2*p {
		s.degree = max(s.degree, 63)
	}

	// At the optimum l2·|β|² is the mean of u·σ(−u) over the scores u, which is
	// under 0.2785. Rows of standardized data are seldom longer than row, and a
	// score is seldom near the product of the two; the fit is checked at its end.
	norm := math.Sqrt(0.2785 / l2)
	row := min(math.Sqrt(n*p), float64(5*math.Sqrt(p))+max(15, math.Sqrt(n)/4))
	s.size = float64(2*norm) + 4
	for s.reach < float64(norm*row)+portable.Log(n) {
		s.stretches, s.reach = s.stretches+1, s.reach*stretch
	}

	// Chebyshev's iteration is the fastest for curvatures known only to lie between
	// two bounds. A standardized predictor adds at most 1/4 to the upper one.
	least, most := min(l2, s.stiffness/2), float64(p/4)+l2+float64(s.stiffness/2)
	if n < 16*p {
		// So few records are often separable, which flattens the loss along the intercept.
		least /= 2
	}
	centre, half := (most+least)/2, (most-least)/2
	ratio := half / centre
	s.steps = []step{{rate: 1 / centre}}
	for gradient := ratio * math.Sqrt(p) / 2; gradient > min(least, s.stiffness/2/s.maxLeverage)*aim; {
		next := 1 / (2*centre/half - ratio)
		s.steps = append(s.steps, step{rate: 2 * next / half, momentum: next * ratio})
		ratio, gradient = next, gradient*next
		if len(s.steps) > maxSteps {
			return nil, fmt.Errorf("%w: an l2 of %g needs over %d steps with %d predictors; raise it", compute.ErrNoRoom, l2, maxSteps, f.predictors)
		}
	}
	return s, nil
}

// distance estimates from a gradient how far a model is from the optimum.
func (s *schedule) distance(gradient []float64, l2 float64) float64 {
	distance := gradient[0] * s.maxLeverage / (s.stiffness / 2)
	for _, slope := range gradient[1:] {
		distance = math.Hypot(distance, slope/l2)
	}
	return distance
}

// residuals returns weight·σ(−u), given the scores u divided by reach.
//
// One polynomial over so wide a range would be too deep to evaluate between two
// refreshes. Steep squeezes the range instead: it distorts the middle, which the
// last polynomial undoes, and scrambles only scores where σ is already flat.
func (s *schedule) residuals(scores compute.Vector, weight float64) compute.Vector {
	for range s.stretches {
		scores = scores.Assume(-1, 1).Approximate(portable.Steep, 15)
	}
	return scores.Assume(-1, 1).Approximate(func(y float64) float64 {
		x := math.Abs(y)
		for range s.stretches {
			x = unsteep(x)
		}
		return weight / (1 + portable.Exp(math.Copysign(x*s.reach, y)))
	}, s.degree)
}

// unsteep inverts the rising part of Steep.
func unsteep(y float64) float64 {
	lo, hi := 0.0, portable.SteepPeak
	for range 56 {
		if middle := (lo + hi) / 2; portable.Steep(middle) < y {
			lo = middle
		} else {
			hi = middle
		}
	}
	return lo
}

// fitLanes chooses how many columns share a row. More lanes repeat the sigmoid's
// work, and fewer leave more ciphertexts to sum and refresh. Costs are in key
// switches.
func fitLanes(columns, rows int) (best int) {
	least := math.MaxInt
	for lanes := 1; lanes <= ceilPow2(columns); lanes *= 2 {
		ciphertexts, groups := (rows*lanes+slots-1)/slots, (columns+lanes-1)/lanes
		if cost := ciphertexts*(25+2*bits.Len(uint(lanes))+groups) + 9*groups; cost < least {
			best, least = lanes, cost
		}
	}
	return best
}
