// Package joined holds the analyses of records whose columns lie with different
// parties. Each party sorts its records by id, so the ids themselves are never
// sent, and encrypts its columns along with a verdict on which records count.
// Only sums over all records, a final model or a circuit's outputs are decrypted.
package joined

import (
	"context"
	"fmt"
	"math"

	"github.com/witan-fhe/witan/internal/table"
	"github.com/witan-fhe/witan/jobs/compute"
)

// Args are the keys of a valid job that concern a joined analysis.
type Args struct {
	Analysis string
	Join     string
	Where    []string
	Ranges   map[string][2]float64

	MinCount int
	Columns  []string

	Outcome    string
	Predictors []string
	L2         float64
	AUC        bool

	// Inputs names a column for each input of Circuit.
	Circuit *compute.Bristol
	Inputs  []string
}

// Analysis is a joined analysis with its arguments.
type Analysis struct {
	args  Args
	query Query
	run   func(*Analysis, *Join) (any, error)

	schedule func(facts) (*schedule, error)
}

// FitError reports an analysis that has no trustworthy answer on this data.
type FitError struct{ Reason string }

func (e *FitError) Error() string { return e.Reason }

// largest bounds values, so that their squares can be summed.
const largest = 1e100

// New prepares the analysis that args names.
func New(args Args) (*Analysis, error) {
	a := &Analysis{args: args, query: Query{Join: args.Join}, schedule: newSchedule}
	var terms []string
	switch args.Analysis {
	case "count":
		a.run = (*Analysis).count
	case "correlation":
		a.run, terms = (*Analysis).correlation, args.Columns
	case "logistic_regression":
		a.run, terms = (*Analysis).logistic, append([]string{args.Outcome}, args.Predictors...)
	case "circuit":
		a.run, terms = (*Analysis).circuit, args.Inputs
		a.readCircuit()
	default:
		return nil, fmt.Errorf("%q is not an analysis of joined records", args.Analysis)
	}
	var err error
	if a.query.Terms, err = ParseTerms(terms); err != nil {
		return nil, err
	}
	if a.query.Where, err = ParseTerms(args.Where); err != nil {
		return nil, err
	}
	ranges := make([][2]float64, len(terms))
	for i, term := range a.query.Terms {
		ranges[i] = [2]float64{-largest, largest}
		if r, ok := RangeOf(args.Ranges, term); ok {
			ranges[i] = [2]float64{max(r[0], -largest), min(r[1], largest)}
		}
	}
	a.query.Convert = func(term int, value table.Number) (float64, string) {
		x, r := value.Float64(), ranges[term]
		switch {
		case term == 0 && args.Outcome != "" && x != 0 && x != 1:
			return 0, "is neither 0 nor 1; make the outcome a condition, such as \"" + args.Outcome + " > 0\""
		case x < r[0] || x > r[1]:
			return 0, fmt.Sprintf("is outside the range from %g to %g", r[0], r[1])
		}
		return x, ""
	}
	return a, nil
}

// ParseTerms parses columns and conditions.
func ParseTerms(texts []string) (terms []table.Term, err error) {
	terms = make([]table.Term, len(texts))
	for i, text := range texts {
		if terms[i], err = table.ParseTerm(text); err != nil {
			return nil, err
		}
	}
	return terms, nil
}

// RangeOf finds the range that a job declares for a plain column.
func RangeOf(ranges map[string][2]float64, term table.Term) (r [2]float64, found bool) {
	r = [2]float64{math.Inf(-1), math.Inf(1)}
	for column, declared := range ranges {
		if !term.IsCondition() && table.Fold(column) == table.Fold(term.Column) {
			r, found = [2]float64{max(r[0], declared[0]), min(r[1], declared[1])}, true
		}
	}
	return r, found
}

// Read checks every record of a party's table, and keeps the columns that the
// analysis needs. Faults in the data are of type *table.Error.
func (a *Analysis) Read(ctx context.Context, t *table.Table) (*Records, error) {
	return a.query.Read(ctx, t)
}

// Program returns the analysis as a program, whose result encodes as JSON. Its
// errors include ErrMismatch, *DataError and *FitError.
func (a *Analysis) Program(roles Roles) compute.Program {
	return func(m *compute.Machine) (any, error) {
		j, err := a.query.Across(m, roles)
		if err != nil {
			return nil, err
		}
		return a.run(a, j)
	}
}

const countName = "the number of records that count"

func (a *Analysis) count(j *Join) (any, error) {
	results, err := j.Release(compute.Output{Name: countName, Value: j.Counts().Sum(), To: j.Recipients, MinCount: a.args.MinCount})
	if err != nil || !results[0].Known() {
		return nil, err
	}
	var result struct {
		N *int64 `json:"n"`
	}
	if !results[0].Hidden(0) {
		result.N = &results[0].Ints()[0]
	}
	return result, nil
}
