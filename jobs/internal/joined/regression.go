package joined

import (
	"fmt"
	"math"

	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/shares"
)

// A joined regression is Newton's method on additive shares. Gradients, Hessians and the models on the way are never
// opened: a party that knows some of the columns could solve them for the others. design.go brings the records into
// shares, newton.go and precise.go fit the model, and estimates.go and auc.go compute what is released.

// outcomeTerm is the position of a model's outcome among its query's terms.
const outcomeTerm = 0

// Model is a generalized linear model on a query's terms, of which the first is the outcome.
type Model struct {
	Family    Family
	Intercept bool
	// Columns lists, for each column but the intercept, the terms whose product it is. Numbers should come before conditions.
	Columns [][]int
	// Offset is the term that is added to the scores, or 0 if there is none.
	Offset int
	// L2/2 times the squared coefficients, but for the intercept, is added to the mean loss. With Standardize, the
	// coefficients are per standard deviation in the cohort. Those two and AUC serve a binomial model with an intercept and no offset.
	L2               float64
	Standardize, AUC bool
	// Exact drops the noise on the columns, and the least number of records.
	Exact bool
	// Saturated returns the log-probability of a count under a mean of that count. A Poisson model needs it.
	Saturated func(y float64) float64
}

// Estimates are what the recipients learn of a model.
type Estimates struct {
	N int64
	// Coefficients has the intercept first, if there is one. StdErrors, Deviance and LogLikelihood are not set under a penalty.
	Coefficients, StdErrors []float64
	Deviance, LogLikelihood float64
	// Explained is the part of a linear model's variation that it explains.
	Explained float64
	AUC       float64
}

// CountName names the release of the number of records.
const CountName = "the number of records that count"

// RecordsPerCoefficient is the fewest that a model needs unless it is exact. The fewer there are, the more it tells of each.
const RecordsPerCoefficient = 10

// A fit is one interpretation of a model.
type fit struct {
	*Join
	Model
	design
	s *shares.Session
	// n is the size of the cohort. In a plan it is the number of rows.
	n float64
	// agreed says that this node knows the factors' exponents.
	agreed bool
}

// size is the number of coefficients.
func (f *fit) size() int {
	if f.Intercept {
		return len(f.Columns) + 1
	}
	return len(f.Columns)
}

// Fit fits a model. It returns nil but at the recipients. Every member learns the size of the
// cohort, so call [Join.Screen] for all of them first. A *FitError or a *TooFewError arises at every member.
func (j *Join) Fit(model Model) (*Estimates, error) {
	j.m.TrustMembers("it fits a model to joined records")
	f := &fit{Join: j, Model: model}
	if err := f.checkSize(); err != nil {
		return nil, err
	} else if err := f.count(); err != nil {
		return nil, err
	}
	f.newDesign()
	err := f.addNoise()
	if err == nil {
		err = f.agreeOnScales()
	}
	if err == nil {
		f.s, err = shares.NewSession(j.m, f.owners())
	}
	if err != nil {
		return nil, err
	}
	defer f.s.Close()
	return f.estimate()
}

// blurs reports whether the result is taken from records with noise.
func (f *fit) blurs() bool { return !f.Exact && f.readerHoldsData() }

// count releases the size of the cohort, and checks that it is enough.
func (f *fit) count() error {
	results, err := f.Release(compute.Output{Name: CountName, Value: f.Counts().Sum()})
	if f.n = float64(f.rows); err != nil || !results[0].Known() {
		return err
	}
	n, size := results[0].Ints()[0], int64(f.size())
	f.n, f.checked = float64(n), true
	hint := ""
	if f.FewLinked(n) {
		hint = ". " + FormsHint
	}
	switch {
	case !f.Exact && n < RecordsPerCoefficient*size && !safeguard.Removed("records for each joined coefficient"):
		return &TooFewError{Reason: fmt.Sprintf("a joined model needs %d for each coefficient, so %d for these %d, and %d count; "+
			"take fewer terms, widen the conditions, or agree on \"exact: true\"%s", RecordsPerCoefficient, RecordsPerCoefficient*size, size, n, hint)}
	case n < 2 || n <= size && f.L2 == 0:
		return NoFit("a model of %d coefficients needs more records than that, and %d count%s", size, n, hint)
	}
	return nil
}

// sum adds up what each block gives.
func sum(blocks []*block, of func(b *block) *shares.Matrix) *shares.Matrix {
	total := of(blocks[0])
	for _, b := range blocks[1:] {
		total = total.Add(of(b))
	}
	return total
}

// infinite stands for a bound that follows from a matrix's other one.
var infinite = math.Inf(1)
