package joined

import (
	"math"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/internal/portable"
	"github.com/witan-fhe/witan/jobs/internal/shares"
)

// This file computes what a fit releases, and takes that back to the columns' own units. Of the inverse of the
// Hessian only the diagonal is released: all of it would give the Hessian, which is as telling as the sums of products.

// A figure is released, and then read into the estimates.
type figure struct {
	shares.Output
	read func(values []float64)
}

// An estimation collects the figures of a model that has settled.
type estimation struct {
	*newton
	Estimates
	figures []figure
	// origin is the record whose score is reported as the intercept. Deviations is set under Standardize.
	origin, deviations *shares.Matrix
	// dispersion multiplies the variances.
	dispersion float64
}

func (e *estimation) add(m *shares.Matrix, step float64, read func(values []float64)) {
	e.figures = append(e.figures, figure{shares.Output{Matrix: m, Step: step}, read})
}

// estimate fits the model, and releases it.
//
// The noise on the columns can give a finite answer where the true columns have none. So a model without
// a penalty settles on the true records, and only its last step and its standard errors are taken from the noisy ones.
func (f *fit) estimate() (*Estimates, error) {
	first := f.clean
	if f.L2 > 0 {
		first = f.noisy
	}
	f.s.Fine(f.L2 == 0)
	e := &estimation{newton: &newton{fit: f, blocks: f.load(first)}, Estimates: Estimates{N: int64(f.n)}, dispersion: 1}
	last, err := e.converge(first)
	if err != nil {
		return nil, err
	}
	e.chooseUnits(last)
	clean := e.blocks
	switch {
	case f.L2 == 0:
		err = e.finish(last)
	case e.delicate:
		_, err = e.refine()
	}
	if err != nil {
		return nil, err
	} else if f.L2 > 0 && f.AUC && f.blurs() {
		clean = f.load(f.clean)
	}
	if e.addCoefficients(); f.AUC {
		e.addAUC(clean)
	}
	values, err := f.s.Release(e.name(), f.Recipients, lists.Map(e.figures, func(x figure) shares.Output { return x.Output })...)
	if values == nil {
		return nil, err
	}
	for i, x := range e.figures {
		x.read(values[i])
	}
	return &e.Estimates, nil
}

func (e *estimation) name() string {
	name := "the coefficients"
	if e.L2 == 0 {
		name += ", their standard errors, and the sums behind the deviance"
	}
	if e.Model.AUC {
		name += "; the AUC, and the number of records with the outcome"
	}
	return name
}

// chooseUnits sets the origin and the deviations.
func (e *estimation) chooseUnits(last *system) {
	switch {
	case e.Standardize:
		e.beginRoots(last)
		e.origin, e.deviations = e.means, e.roots().Scale(math.Sqrt(e.squares.Peak/(e.n-1)))
	case e.Intercept:
		first := e.s.Const(1, e.size(), func(_, j int) float64 { return float64(1 - min(j, 1)) })
		e.origin = first.Add(e.byHolders(maxShift, func(s scaling) float64 { return s.of(0) }))
	}
}

// exponent returns the power of two that takes coefficient i to the columns' own units.
func (e *estimation) exponent(i int) (exponent int) {
	if e.Family == Gaussian {
		exponent = e.outcome.exponent
	}
	if e.Intercept {
		i--
	}
	if i >= 0 && !e.Standardize {
		for _, x := range e.columns[i] {
			exponent -= x.exponent
		}
	}
	return exponent
}

// withIntercept returns a row with another entry in the place of the intercept's.
func withIntercept(intercept, row *shares.Matrix) *shares.Matrix {
	return shares.Stack(intercept, row.T().Slice(1, row.Cols)).T()
}

// addCoefficients adds the model's, in steps of 2^-26 of the outcome's scale for each of a column's.
// A linear model can be far more certain than that, and its products are all fine ones.
func (e *estimation) addCoefficients() {
	e.s.Fine(true)
	coefficients := e.model
	if e.Standardize {
		coefficients = coefficients.Times(e.deviations)
	}
	if e.Intercept {
		intercept := e.model.Mul(e.origin.T())
		if e.Family == Gaussian {
			intercept = intercept.Add(e.centreOf(e.outcome)).Sub(e.centreOf(e.offset))
		}
		coefficients = withIntercept(intercept, coefficients)
	}
	step := 0x1p-26 * e.shrink()
	if e.Family == Gaussian {
		step = 0x1p-34
	}
	e.add(coefficients, step, func(values []float64) {
		for i, x := range values {
			e.Coefficients = append(e.Coefficients, math.Ldexp(x, e.exponent(i)))
		}
	})
}

// centreOf returns the scaled centre of a factor, which may be nil.
func (f *fit) centreOf(x *factor) *shares.Matrix {
	return f.s.Input(1, 1, infinite, maxAddedShift, func(party string) ([]float64, error) {
		if x == nil || party != x.holder {
			return nil, nil
		}
		s, err := f.scalingOf(x, party)
		return []float64{-s.of(0)}, err
	})
}

// finish takes the last steps, and adds the deviance and the standard errors. System is the last of those before.
func (e *estimation) finish(system *system) (err error) {
	var last *lastStep
	switch e.s.Fine(true); {
	case e.Family != Gaussian:
		last, err = e.refine()
	case !e.blurs():
		last, err = e.takeLast(system)
	}
	if err == nil && e.blurs() {
		last, err = e.takeNoisy()
	}
	if err != nil {
		return err
	}
	if e.Family != Gaussian {
		e.addDeviance(last.loss.Scale(2).Sub(last.gain()))
	} else if err := e.addSquares(last.gradient.Scale(last.bound)); err != nil {
		return err
	}
	inverse := last.inverse
	variances := inverse.OnDiagonal()
	if e.Standardize {
		variances = variances.Times(e.squares.Scale(1 / (e.n - 1)))
	}
	if e.Intercept {
		variances = withIntercept(e.origin.Mul(inverse).Mul(e.origin.T()), variances)
	}
	e.add(variances, 0x1p-26/last.bound, func(values []float64) {
		for i, x := range values {
			e.StdErrors = append(e.StdErrors, math.Ldexp(math.Sqrt(x*e.dispersion), e.exponent(i)))
		}
	})
	return nil
}

// addSquares adds a linear model's sums of squares. Products has those of the outcome with the columns.
func (e *estimation) addSquares(products *shares.Matrix) error {
	total := sum(e.blocks, func(b *block) *shares.Matrix { return b.y.Squares() })
	// Least squares leave residuals no longer than the outcome. Twice that allows for the errors.
	residual := sum(e.blocks, func(b *block) *shares.Matrix {
		return b.y.Sub(e.model.Mul(b.x)).Assume(4*(math.Sqrt(float64(e.rows))+4), infinite).Squares()
	})
	if e.Intercept {
		total = total.Sub(products.T().Row(0).Squares().Scale(1 / e.n))
	}
	// The answer is yes for certain only under a part of the limit, so that part is set to the least.
	if tiny, err := e.s.Under(accurateName, residual.Scale(1/(leastResidual*e.n*float64(len(e.owners())+2)))); err != nil {
		return err
	} else if tiny != nil && tiny[0] && !safeguard.Removed("residuals large enough to measure") {
		return errNoResidual
	}
	step := 0x1p-48 * e.n
	e.add(shares.Stack(residual, total), step, func(values []float64) {
		residual, total := values[0], values[1]
		e.dispersion, e.Explained = residual/(e.n-float64(e.size())), 1-residual/total
		e.Deviance = math.Ldexp(residual, 2*e.outcome.exponent)
		if e.LogLikelihood = math.NaN(); e.Deviance > 0 {
			e.LogLikelihood = -e.n / 2 * (portable.Log(2*math.Pi*e.Deviance/e.n) + 1)
		}
	})
	return nil
}

// addDeviance takes twice the loss. A Poisson model's deviance and likelihood also have terms of the counts alone.
func (e *estimation) addDeviance(deviance *shares.Matrix) {
	saturated := e.constant(0)
	if e.Family == Poisson {
		inCohort := func(norm, peak float64, of func(y float64, s scaling) float64) *shares.Matrix {
			return sum(e.blocks, func(b *block) *shares.Matrix { return e.row(b, e.clean, e.outcome, norm, peak, of).Mul(b.cohort.T()) })
		}
		// A scaled count is at most the root of the rows, whose logarithm is under 8. An unscaled one is at most MaxCount.
		deviance = deviance.Add(inCohort(8*math.Sqrt(float64(e.rows)), infinite, func(y float64, s scaling) float64 {
			y = s.of(y)
			return y*math.Log(max(y, math.SmallestNonzeroFloat64)) - y
		}).Scale(2))
		saturated = inCohort(infinite, 20, func(y float64, _ scaling) float64 { return e.Saturated(y) })
	}
	e.add(shares.Stack(deviance, saturated), 0x1p-20, func(values []float64) {
		// Dividing counts by their scale has divided the deviance and the Hessian by it.
		e.Deviance, e.dispersion = max(math.Ldexp(values[0], e.outcome.exponent), 0), math.Ldexp(1, -e.outcome.exponent)
		if e.LogLikelihood = -e.Deviance / 2; e.Family == Poisson {
			e.LogLikelihood += values[1]
		}
	})
}
