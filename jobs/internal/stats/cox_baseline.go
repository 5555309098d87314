package stats

import (
	"context"
	"errors"
	"math"
	"math/big"
	"slices"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/formula"
	"github.com/witan-fhe/witan/jobs/internal/portable"
)

// With one baseline, a risk set has records of every party. For each time t of the grid let d be
// the number of events, and S0, S1 and S2 the sums of w, w·z and w·z·z' over the records at risk.
// Then Breslow's loss and its derivatives are, but for terms that follow from the moments,
//
//	Σ d·log S0,   Σ d·S1/S0,   Σ d·(S2/S0 − S1·S1'/S0²).
//
// The sums of two successive times differ by the records that leave between them, so they stay
// encrypted. Only the totals over all times are released; cox_circuit.go computes them.
//
// That circuit needs values of a known size. So each round first releases two rounded figures: an
// upper bound on each stratum's total weight, and one on S2/S0. Parties divide their sums by those.
const (
	// maxRiskSets bounds the times of the grid times the strata, and maxEntries their sums.
	maxRiskSets, maxEntries = 1 << 12, 1 << 18
	// maxScore bounds the size of a score. A fit that needs more fails.
	maxScore = 40
	// Weights are released in units of 2^-riskFraction, and are under 2^riskBits of those.
	riskFraction, riskBits = 64, 160
	// leastSpread is the least bound on S2/S0. Most models never need another, which then tells nothing.
	leastSpread = 16
	// baselineTolerance is the size of a step at which the fit ends. The standard errors are off by about as much.
	baselineTolerance = 5e-4
	// mostBlur is how far the bound on the circuit's error may reach, as a share of the Hessian. Real errors are a small part of it.
	mostBlur = 0.2
)

// layout returns the arrangement of a design's risk sets, or says why they are too many.
func (a *cox) layout(d *formula.Design) (riskLayout, error) {
	l := riskLayout{times: len(timeGrid(a.Step, a.Horizon)), strata: 1, p: len(d.Columns)}
	for _, v := range d.Strata {
		if v.Levels == nil {
			return l, Invalid("formula", -1, "without strata(.party), %s needs its levels in the job", v.Text)
		}
		l.strata = min(l.strata*len(v.Levels), maxRiskSets+1)
	}
	if most := min(maxRiskSets, maxEntries/l.entries()); l.strata*l.times > most {
		return l, Invalid("step", -1, "one baseline for this model has room for %d steps, over all strata; choose a longer step", most)
	}
	return l, nil
}

// A baseline is the state of such a fit, besides Newton's.
type baseline struct {
	*session
	riskLayout
	// leastShare is the smallest share of its stratum's weight that a risk set may have.
	leastShare float64
	// theta is that of the current round, and own holds the local parties' sums there.
	theta []float64
	own   map[*Part]*riskSums
	// weights bounds each stratum's total weight, and spread the diagonal of S2/S0.
	weights []float64
	spread  float64
}

// riskSums are one party's part of every risk set, stratum by stratum.
type riskSums struct {
	sets   []weighted
	events []float64
}

// fitBaseline returns the fit and its log-likelihood.
func (a *cox) fitBaseline(s *session, m *model) (*newton, float64, error) {
	l, err := a.layout(m.Design)
	if err != nil {
		return nil, 0, refuse("%v", err)
	}
	b := &baseline{session: s, riskLayout: l, leastShare: firstLeastShare}
	f, err := s.maximize(m, ridge{}, likelihood{start: startCox, pool: b.pool, approximate: true})
	var logRisk float64
	if err == nil {
		logRisk, err = b.logRisk(f, s.insiders(m.common))
	}
	if errors.Is(err, compute.ErrNoRoom) {
		err = refuse("one baseline for all parties needs more room than encrypted arithmetic has for this model and group; add strata(.party), or choose a longer step")
	}
	if f == nil || err != nil {
		return nil, 0, err
	}
	scores := f.accepted.dot(f.projection(f.outcome()))
	if f.Offset != nil {
		scores = add(scores, f.moments.covariance[f.outcome()][f.outcome()+1])
	}
	return f, toFloat(times(scores, float64(f.moments.n))) - logRisk, nil
}

// logRisk releases the sum over the events of log S0, for the last round's theta. That is the sum of log x, and of
// the logarithms of the bounds by which S0 was divided.
func (b *baseline) logRisk(f *newton, to []string) (float64, error) {
	const what, rest, unit = "the log-likelihood of the fitted model", "the part of that which follows from the bounds", 0x1p-16
	divisors := b.input(rest, 1, derivativeBits, func(part *Part) ([]*big.Int, error) {
		own, err := b.sumsOf(f, part)
		sum := 0.0
		for set, events := range own.events {
			sum += events * math.Log(b.weights[set/b.times])
		}
		return []*big.Int{big.NewInt(int64(math.Round(sum / unit)))}, err
	})
	released, err := b.m.Release(b.meanLogarithm(f, what, to), compute.Output{Name: rest, Value: divisors, To: to})
	if err != nil || !released[0].Known() {
		return 0, err
	}
	mean, copies := 0.0, released[0].Reals() // They differ only by their flooding.
	for _, x := range copies {
		mean += x / float64(len(copies))
	}
	return float64(float64(f.events())*mean) + float64(unit*released[1].Reals()[0]), nil
}

// sum returns a party's sums in the current round. The coordinates of aliased columns are left at zero.
func (b *baseline) sum(ctx context.Context, f *newton, r *reader) (*riskSums, error) {
	own := &riskSums{events: make([]float64, b.strata*b.times)}
	for range own.events {
		own.sets = append(own.sets, newWeighted(b.p))
	}
	meanOffset, padded := toFloat(f.meanOffset()), make([]float64, b.p)
	var levels []float64
	err := f.scan(ctx, r, func(z []float64, rec *record) {
		stratum := 0
		levels = f.stratum(levels[:0], rec)
		for i, level := range levels {
			stratum = stratum*len(f.Strata[i].Levels) + int(level)
		}
		time, event := f.ending(rec)
		set := stratum*b.times + int(time)
		copy(padded, z)
		if own.sets[set].add(math.Exp(min(dot(b.theta, z)+f.offset(rec)-meanOffset, maxScore)), padded); event {
			own.events[set]++
		}
	})
	for set := len(own.sets) - 1; set > 0; set-- {
		if set%b.times > 0 {
			addScaled(own.sets[set-1], 1, own.sets[set])
		}
	}
	return own, err
}

// roundUp returns an integer above x that has at most so many significant bits.
func roundUp(x float64, significant int) *big.Int {
	fraction, exponent := math.Frexp(max(x, 1))
	n, _ := big.NewFloat(math.Ceil(math.Ldexp(math.Floor(math.Ldexp(fraction, significant))+1, exponent-significant))).Int(nil)
	return n
}

// bounds returns a party's total weight in each stratum, and the fourth power of its bound on the diagonal of
// S2/S0, all rounded up. The fourth root of the parties' sum of the latter is then little above their largest.
func (b *baseline) bounds(own *riskSums) (bounds []*big.Int) {
	spread := 0.0
	for i, set := range own.sets {
		if i%b.times == 0 {
			bounds = append(bounds, roundUp(math.Ldexp(set[0], riskFraction), 3))
		}
		for k := 0; k < b.p && set[0] > 0; k++ {
			spread = max(spread, set[1+b.p+triangle(k, k)]/set[0])
		}
	}
	power := new(big.Int)
	if spread > leastSpread {
		power.Exp(roundUp(spread, 1), big.NewInt(4), nil)
	}
	return append(bounds, power)
}

// pool is a round of the fit.
func (b *baseline) pool(f *newton, to []string) (*derivatives, error) {
	const what = "rough bounds on each stratum's total risk under the current model, and on the spread of the terms"
	if b.own = map[*Part]*riskSums{}; f != nil {
		b.theta = f.theta.floats()
	}
	bounds := b.input(what, b.strata+1, riskBits, func(part *Part) ([]*big.Int, error) {
		own, err := b.sumsOf(f, part)
		return b.bounds(own), err
	})
	released, err := b.m.Release(compute.Output{Name: what, Value: bounds, To: to})
	if err != nil {
		return nil, err
	}
	if sums := released[0].BigInts(); released[0].Known() {
		b.weights = makeVector(b.strata, func(i int) softFloat { return times(ofInt(sums[i]), 1.0/(1<<riskFraction)) }).floats()
		b.spread = max(leastSpread, toFloat(root(root(ofInt(sums[b.strata])))))
	}
	means, err := b.releaseMeans(f, to)
	if means == nil {
		return nil, err
	}
	return b.derivatives(f, means)
}

// derivatives completes the released means with what follows from the moments.
func (b *baseline) derivatives(f *newton, means []float64) (*derivatives, error) {
	p, events := f.size(), float64(f.events())
	switch missed := 1 - means[0]; {
	case f.accepted != nil && f.step > 0.1: // A long step may have gone astray, and is then undone.
	case slices.Max(b.weights) >= portable.Exp(maxScore)/2:
		return nil, noFit("some record's hazard is over e^%d times the typical one; check the offset, and the terms for extreme values", maxScore-1)
	case missed > termError/2:
		return nil, noFit("at the last events, under 1/%.0f of the cohort's risk is left, which is too little for encrypted arithmetic; "+
			"choose an earlier horizon, or add strata(.party)", 1/b.leastShare)
	}
	for i, row := range f.rescale {
		if toFloat(row.dot(row))*events*b.spread*termError > mostBlur {
			return nil, noFit("the coefficient of %q cannot be found under encryption: the term hardly varies among the records at risk, separates "+
				"the events from the others, or has extreme values; remove or transform it, or add strata(.party)", f.nameOf(i))
		}
	}
	f.tolerance = max(baselineTolerance, termError/10*math.Sqrt(b.spread*float64(p))) // A shorter step could be noise.
	ofEvents := f.projection(f.outcome()).scaled(float64(f.moments.n))
	gradient := makeVector(p, func(i int) softFloat { return sub(ofFloat(events*means[1+i]), ofEvents[i]) })
	d := &derivatives{
		loss: blank(), slack: 1, precise: true, gradient: f.rescale.apply(gradient),
		hessian: f.rescale.around(makeMatrix(p, p, func(i, j int) softFloat { return ofFloat(events * means[1+b.p+triangle(i, j)]) })),
	}
	// The loss only has to tell a step that overshoots, and the trapezoid rule gives it without a logarithm.
	// At the start of a whole step of Newton's, the slope along it is minus the square of the decrement.
	if f.accepted != nil {
		step := makeVector(p, func(i int) softFloat { return sub(f.theta[i], f.accepted[i]) })
		before := ofFloat(-f.decrement * f.decrement * step.length() / f.step)
		d.loss = add(f.loss, times(add(before, step.dot(gradient)), 0.5))
	}
	return d, nil
}

func (b *baseline) sumsOf(f *newton, part *Part) (own *riskSums, err error) {
	if own = b.own[part]; own == nil {
		if own, err = b.sum(b.ctx, f, part.reader); err == nil {
			b.own[part] = own
		}
	}
	return own, err
}
