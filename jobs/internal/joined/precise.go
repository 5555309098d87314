package joined

import (
	"math"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/internal/shares"
)

// This file has the last steps of a fit, which make its figures right or refuse it.
//
// The steps before use a link that is off by about 1e-8. That is too much if a coefficient rests on records of little weight,
// as it does on an outlier: they then settle on another model, with another Hessian. A precise link is off by about 2^-43 of its peak.
// A solve succeeds only if no eigenvalue is under 2^-27 of the Hessian's bound, so that error moves a variance by about 2^-16 at most.

const (
	// maxPreciseSteps is enough for Newton's method to take an error near 1 in the scores to one of exactEnough.
	maxPreciseSteps = 5
	// exactEnough bounds the norm of what the last step adds to the scores. No weight changes by a larger
	// part than its score moves, so the Hessian before the step is right to that part.
	exactEnough = 0x1p-15
	// leastResidual is the least mean square of a linear model's scaled residuals from which its release gives four digits of a standard error.
	leastResidual = 0x1p-36
)

var (
	errImprecise = NoFit("the fit cannot be computed to its stated accuracy: a coefficient rests on an extreme outlier, or on records whose outcome is all but certain; " +
		"leave the outlier out under where, take the column's logarithm, or drop the term")
	errNoResidual = NoFit("the residuals are too small to measure beside the outcome: it is constant or follows from the terms, one record is extreme, or its mean lies far above its spread; " +
		"drop the term that gives it, leave the outlier out under where, or centre the outcome")
	errNoisy = NoFit("the noise that protects the records would move the fit by about a standard error or more, as it does if a coefficient rests on an outlier or on few events; " +
		"leave the outlier out under where, take fewer terms, or agree on \"exact: true\"")
)

// These name the verdicts on the last steps.
const (
	lastStepName = "whether a last step of the fit kept its scores in range, solved its equations, and stayed bounded"
	accurateName = "whether the fit has its stated accuracy"
)

// A lastStep is a step that also inverts the Hessian. Change is what it has added to the model.
type lastStep struct {
	*system
	inverse, change *shares.Matrix
}

// gain returns how far the step lowers twice the loss. That is also its squared length in standard errors, if the outcome is not scaled.
func (l *lastStep) gain() *shares.Matrix { return l.gradient.Mul(l.change.T()).Scale(l.bound) }

// require returns a refusal unless some numbers are all under 1.
func (t *newton) require(name string, refusal error, numbers ...*shares.Matrix) error {
	verdicts, err := t.s.Under(name, numbers...)
	if slices.Contains(verdicts, false) {
		return refusal
	}
	return err
}

// takeLast solves a system to many digits, and updates the model. A linear model's system gives the whole of it.
func (t *newton) takeLast(e *system) (*lastStep, error) {
	size, scale := t.size(), e.gradient.Norm
	solution, missed := t.solve(e, shares.Stack(t.s.Identity(size, 1), e.gradient.Scale(1/scale)), t.least/4, 0x1p-32)
	change := solution.Row(size).Scale(scale)
	model := change
	if t.Family != Gaussian {
		model = t.model.Add(change)
	}
	model, excess := tested(model)
	if err := t.require(lastStepName, errSingular, e.outside, missed, excess); err != nil {
		return nil, err
	}
	t.model = model
	return &lastStep{e, solution.Slice(0, size).Scale(1 / e.bound), change.Assume(2*maxModel, infinite)}, nil
}

// refine takes steps with the precise link until one barely moves the scores, and returns that one.
func (t *newton) refine() (last *lastStep, err error) {
	t.s.Fine(true)
	var verdicts []bool
	err = t.m.Repeat(maxPreciseSteps, func(int) (_ bool, err error) {
		if last, err = t.takeLast(t.evaluate(safeguard.Kept("a precise link for the last steps", true))); err != nil {
			return true, err
		}
		if safeguard.Removed("last steps until the scores stay put") {
			return true, nil
		}
		// A sum of squares is only as exact as its bound is tight, so a first test bounds the moves for the second.
		moves := lists.Map(t.blocks, func(b *block) *shares.Matrix { return last.change.Mul(b.x).T() })
		all := shares.Stack(moves...)
		if err = t.require(accurateName, errImprecise, all.Squares()); err != nil {
			return true, err
		}
		verdicts, err = t.s.Under(accurateName, all.Assume(2, 2).Squares().Scale(1/(exactEnough*exactEnough)))
		return verdicts != nil && verdicts[0], err
	})
	if err == nil && verdicts != nil && !verdicts[0] {
		err = errImprecise
	}
	return last, err
}

// takeNoisy takes one step on the records with their noise, and refuses one that is longer than a standard error.
func (t *newton) takeNoisy() (*lastStep, error) {
	t.blocks = t.load(t.noisy)
	if t.Family == Gaussian {
		return t.takeLast(t.start(t.noisy))
	}
	last, err := t.takeLast(t.evaluate(true))
	if err != nil || safeguard.Removed("a test of how far the noise moves a fit") {
		return last, err
	}
	length := last.gain()
	if t.Family == Poisson { // Dividing the counts by their scale has divided the gain by it. A larger scale than this would cost the test its digits.
		const largest = 1 << 10
		length = length.Mul(t.s.Input(1, 1, infinite, largest, func(party string) ([]float64, error) {
			if party != t.outcome.holder {
				return nil, nil
			}
			s, err := t.scalingOf(t.outcome, party)
			return []float64{min(math.Ldexp(1, s.exponent), largest)}, err
		}))
	}
	// The errors could make a length of zero negative, which no verdict allows.
	return last, t.require(accurateName, errNoisy, length.Shift(0x1p-5))
}
