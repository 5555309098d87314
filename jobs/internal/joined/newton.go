package joined

import (
	"math"

	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/internal/shares"
)

// This file has Newton's method. Its bounds hold for any data, since the weights are never negative and never above
// a known peak, and each column's squares add up to at most the rows. The Hessian's eigenvalues therefore lie
// between 0 and a known bound. The model alone has no bound of its own, so the group tests one before it uses a model.

const (
	// maxSteps counts those that are tried again, with a wider link or a longer solve. MaxSolves longer ones reach the floor of any.
	maxSteps, maxSolves = 30, 3
	// maxModel bounds the norm of the coefficients of the scaled columns.
	maxModel = 1 << 10
	// settled bounds the sum of the squares by which a step moved the scores, if the next is to be the last. Newton's method
	// squares its error, so little is left after that. Where outcomes are separated, every step moves some score by 1 or more.
	settled = 1. / 16
)

var (
	errSingular = NoFit("the model has no unique fit: a term is constant in the records that count, or follows from the others, or nearly so. " +
		"An extreme outlier, or a mean far above the spread, can do the same; drop the term, leave the outlier out under where, or centre the column")
	errDiverges = NoFit("the fit diverges: the outcome never varies, the terms separate its values for all records or for some, one record is extreme, or a mean lies far above the spread; " +
		"drop or merge rare levels, leave outliers out under where, centre the column, or give a logistic_regression a penalty, such as \"l2: 0.01\"")
)

// A system is the equations of one step, H·step = gradient, divided by a bound on H's eigenvalues.
type system struct {
	hessian, gradient *shares.Matrix
	bound             float64
	// outside is under 1 only if all scores are within the link's range, and moved only if they have settled.
	outside, moved *shares.Matrix
	// scores has those of each block, as the link's guard gives them.
	scores []*shares.Matrix
	// loss is the cumulants less the outcomes times the scores, summed. Only a precise system has it.
	loss *shares.Matrix
}

// A newton is the state of the iteration.
type newton struct {
	*fit
	blocks []*block
	model  *shares.Matrix
	// reach picks the link, and least is the lowest eigenvalue of the Hessian that a solve allows for.
	reach int
	least float64
	// delicate says that a solve had to allow for a lower one than at first, so that the link's error may matter despite a penalty. A plan assumes so.
	delicate bool
	// scores are those of the model before. Under Standardize, means and squares are the columns'
	// in the cohort, the latter about those means. Penalty has each coefficient's. Any may be nil.
	scores                  []*shares.Matrix
	means, squares, penalty *shares.Matrix
	// roots finishes the square roots of the squares over their bound, which are right if no squares are under rootsFrom.
	roots     func() *shares.Matrix
	rootsFrom float64
}

func (f *fit) constant(x float64) *shares.Matrix {
	return f.s.Const(1, 1, func(int, int) float64 { return x })
}

// derivatives returns a block's part of the Hessian, with that of the gradient below it. Weights may be nil for ones.
func derivatives(b *block, weights, residuals *shares.Matrix) *shares.Matrix {
	weighted := b.x
	if weights != nil {
		weighted = b.x.Times(weights)
	}
	return shares.Stack(weighted, residuals).Mul(b.x.T())
}

// newSystem takes the sums over the blocks, and the peak of the weights and the norm of the residuals in them. It adds the penalty.
func (t *newton) newSystem(sums *shares.Matrix, peak, residuals float64, pull *shares.Matrix) *system {
	size, rows := t.size(), float64(t.rows)
	squares := float64(rows * (1 + float64(float64(len(t.Columns))*t.shrink()*t.shrink())))
	e := &system{bound: float64(peak * squares * (1 + 0x1p-6)), outside: t.constant(0), moved: t.constant(0)}
	e.hessian, e.gradient = sums.Slice(0, size), sums.Row(size).Assume(residuals*math.Sqrt(squares)*(1+0x1p-6), infinite)
	if t.penalty != nil {
		e.hessian, e.bound = e.hessian.Add(t.penalty.Diagonal()), e.bound+t.penalty.Peak
	}
	if pull != nil {
		e.gradient = e.gradient.Sub(pull)
	}
	e.hessian, e.gradient = e.hessian.Scale(1/e.bound), e.gradient.Scale(1/e.bound)
	return e
}

// start returns the system whose solution is the first model. As in R's glm, that is a weighted
// least-squares fit to the scores that the outcomes suggest. For a linear model it is the only one.
func (t *newton) start(local func(string) (*Records, error)) *system {
	root, peak, norm := math.Sqrt(float64(t.rows)), 1.0, 0.0
	sums := sum(t.blocks, func(b *block) *shares.Matrix {
		var weights *shares.Matrix
		targets := b.y
		switch t.Family {
		case Binomial: // R's means are 1/4 and 3/4, which give every record one weight, and this score.
			targets = b.y.Shift(-0.5).Scale(4.864)
		case Poisson:
			weight := func(y float64) float64 { return min(max(y, 0), 8) + 0.1 }
			weights = t.row(b, local, t.outcome, infinite, 8.1, func(y float64, s scaling) float64 { return weight(s.of(y)) })
			targets = t.row(b, local, t.outcome, infinite, 8, func(y float64, s scaling) float64 {
				y = max(s.of(y), 0)
				return math.Log(y+0.1) - 0.1/(y+0.1)
			})
		default:
		}
		if b.offset != nil {
			targets = targets.Sub(b.offset)
		}
		if weights != nil {
			targets, peak = targets.Times(weights), weights.Peak
		}
		norm = max(norm, min(targets.Peak*root, targets.Norm*math.Sqrt(float64(len(t.blocks)))))
		return derivatives(b, weights, targets)
	})
	if t.Family == Binomial {
		t.penalize(sums.Slice(0, t.size()))
		const weight = 3. / 16
		sums, peak, norm = sums.Scale(weight), weight, norm*weight
	}
	e := t.newSystem(sums, peak, norm, nil)
	if t.Family != Gaussian {
		e.moved = t.constant(2)
	}
	return e
}

// penalize takes the cohort's moments from the sums of the columns' products, and sets the penalty.
func (t *newton) penalize(products *shares.Matrix) {
	rows := float64(t.rows) * (1 + 0x1p-6)
	if t.Standardize {
		t.means = products.Row(0).Scale(1/t.n).Assume(infinite, math.Sqrt(rows/t.n))
		t.squares = withIntercept(t.constant(0), products.OnDiagonal().Sub(t.means.Times(t.means).Scale(t.n))).Assume(infinite, rows*t.shrink()*t.shrink())
	}
	switch {
	case t.L2 > 0 && t.Standardize:
		t.penalty = t.squares.Scale(t.L2 * t.n / (t.n - 1))
	case t.L2 > 0:
		t.penalty = t.byHolders(t.n, func(s scaling) float64 { return math.Ldexp(t.L2*t.n, -2*s.exponent) })
	}
}

// beginRoots begins the roots that standardizing takes, unless those under way will do once a system has been solved.
// That shows that no eigenvalue is under a fifth of the solve's least, which bounds each column's squares from below.
func (t *newton) beginRoots(e *system) {
	least := max(t.least, shares.Floor(t.size())*e.bound) / (16 * (0.5 + float64(2*t.L2)))
	if t.Standardize && (t.roots == nil || least < t.rootsFrom) {
		t.roots, t.rootsFrom = shares.Sqrt(t.squares.Scale(1/t.squares.Peak), least/t.squares.Peak), least
	}
}

// byHolders returns the row that has zero for the intercept, and for each column what its first holder makes of its scaling.
func (f *fit) byHolders(peak float64, of func(scaling) float64) *shares.Matrix {
	return f.s.Input(1, f.size(), infinite, peak, func(party string) ([]float64, error) {
		row := make([]float64, f.size())
		for i, column := range f.columns {
			if column[0].holder == party {
				s, err := f.scalingOf(column[0], party)
				if err != nil {
					return nil, err
				}
				row[1+i] = of(s)
			}
		}
		return row, nil
	})
}

// scoresOf returns a block's scores under the model.
func (t *newton) scoresOf(b *block) *shares.Matrix {
	if b.offset == nil {
		return t.model.Mul(b.x)
	}
	return t.model.Mul(b.x).Add(b.offset)
}

// evaluate returns the system at the current model. A precise one has the loss, and needs fine products.
func (t *newton) evaluate(precise bool) *system {
	l, root := links[t.Family][t.reach](precise), math.Sqrt(float64(t.rows))
	var pull *shares.Matrix
	var peak, norm float64
	var scores []*shares.Matrix
	outside, moved, loss := t.constant(0), t.constant(0), t.constant(0)
	sums := sum(t.blocks, func(b *block) *shares.Matrix {
		u := t.scoresOf(b)
		waves := u.Scale(1/l.period).Waves(len(l.mean)-1, 3)
		if t.penalty != nil && pull == nil { // Here it shares the polynomials of the waves' last product.
			pull = t.model.Times(t.penalty)
		}
		means, guarded := waves.Apply(l.mean), waves.Apply(l.guard).Shift(l.centre)
		weights := means
		if l.weight != nil {
			weights = waves.Apply(l.weight)
		}
		if outside = outside.Add(u.Sub(guarded).Squares()); precise {
			loss = loss.Add(waves.Apply(l.cumulant).Mul(b.cohort.T())).Sub(u.Mul(b.y.T()))
		} else {
			if t.scores != nil {
				moved = moved.Add(guarded.Sub(t.scores[len(scores)]).Squares())
			}
			scores = append(scores, guarded)
		}
		peak, norm = weights.Peak, (1+means.Peak)*(root+4)
		return derivatives(b, weights, b.y.Sub(means))
	})
	e := t.newSystem(sums, peak, norm, pull)
	e.moved, e.scores, e.loss = moved.Scale(1/settled), scores, loss
	if !safeguard.Removed("a test of the scores' range") {
		e.outside = outside
	}
	if t.scores == nil {
		e.moved = t.constant(2)
	}
	return e
}

// solve returns rows·H⁻¹, and a number that is under 1 only if that is right to about the part tolerance.
func (t *newton) solve(e *system, rows *shares.Matrix, least, tolerance float64) (solution, missed *shares.Matrix) {
	// A solve that is done must pass the test for certain, although the test has only a rough limit.
	solution, missed = shares.Solve(e.hessian, rows, max(least/e.bound, shares.Floor(t.size())), tolerance/float64(t.size()*(len(t.owners())+2)))
	return solution, missed.Scale(1 / tolerance)
}

// tested returns a model with the bound that it must be tested for, and the number that is under 1 only if it keeps that.
func tested(model *shares.Matrix) (bounded, excess *shares.Matrix) {
	return model.Assume(maxModel, maxModel), model.Squares().Scale(1. / (maxModel * maxModel))
}

// StepName names the verdicts on each step of a fit.
const StepName = "whether a step of the fit kept its scores in range, solved its equations, stayed bounded, and is the last"

// watch is shown each step. Only tests set it.
var watch = func(*newton, *system) {}

// converge takes steps until the model has settled. It returns the last system.
func (t *newton) converge(local func(string) (*Records, error)) (*system, error) {
	t.model = t.s.Const(1, t.size(), func(int, int) float64 { return 0 })
	// This suits most models. Standardized columns have about n times their penalty at least.
	t.least = t.n * max(0x1p-10, min(t.L2, 1./12))
	e, done, planning := t.start(local), false, false
	last := e
	t.beginRoots(e) // Their products then travel with those of the steps.
	step := func(int) (bool, error) {
		if t.s.Fine(t.Family == Gaussian || t.least < 0x1p-18*last.bound); e == nil {
			e = t.evaluate(false)
		}
		last = e
		change, missed := t.solve(e, e.gradient, t.least, 1./16)
		next, excess := tested(t.model.Add(change))
		verdicts, err := t.s.Under(StepName, e.outside, missed, excess, e.moved)
		if err != nil || verdicts == nil { // A plan goes on as if the step were sound.
			if t.model, t.scores, t.delicate, planning = next, e.scores, true, true; t.Family != Gaussian {
				e = nil
			}
			return false, err
		}
		watch(t, e)
		switch inRange, solved, bounded := verdicts[0], verdicts[1], verdicts[2]; {
		case !inRange && t.reach+1 < len(links[t.Family]):
			t.reach, e = t.reach+1, nil
		case inRange && !solved && t.least > shares.Floor(t.size())*e.bound:
			t.least, t.delicate = t.least/64, true
		case !inRange || !solved || !bounded && !safeguard.Removed("a test of the model's bound"):
			if e.scores == nil {
				return true, errSingular
			}
			return true, errDiverges
		default:
			t.model, t.scores, e, done = next, e.scores, nil, verdicts[3]
		}
		return done, nil
	}
	_, err := step(0)
	if err == nil && !done && t.Family == Gaussian {
		err = t.m.Repeat(maxSolves, step)
	} else if err == nil && !done {
		err = t.m.Repeat(maxSteps, step)
	}
	if err == nil && !done && !planning {
		err = errDiverges
	}
	return last, err
}
