package stats

import (
	"context"
	"math"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/jobs/internal/data"
	"github.com/witan-fhe/witan/jobs/internal/joined"
)

// A role says what an analysis needs of a variable.
type role uint8

const (
	compared role = iota // any number
	summed               // a number that fits the column's scale
	binary               // 0 or 1
	duration             // a number that is not negative
	counted              // a whole number that is not negative, and fits the scale
	category             // one of a factor's levels
)

// A variable is a column or a condition that an analysis reads.
type variable struct {
	term data.Term
	role role
	scale
	levels []string // of a category
}

// variablesOf gives terms a role, and the scales of their columns.
func (c *common) variablesOf(r role, texts ...string) []variable {
	return lists.Map(parse(texts), func(term data.Term) variable { return c.variableOf(r, term) })
}

func (c *common) variableOf(r role, term data.Term) variable {
	v := variable{term: term, role: r, scale: defaultScale}
	if bounds, declared := joined.RangeOf(c.Ranges, term); declared && r != binary {
		if v.scale = declaredScale(bounds); c.Join != "" && !c.Exact {
			v.stepExp++ // Noise can take a value to several times the range, and cutting it off there would bias the sum.
		}
	}
	return v
}

// A record holds the variables of a row that meets the job's conditions.
type record struct {
	present []bool
	values  []data.Number
	steps   []fixed // of summed and binary variables
	levels  []int   // of categories: the positions of their values
	line    int
	group   int // set by an analysis that has groups or bins
}

// first returns the position of the first of values[from:to] that holds, or -1.
func (r *record) first(from, to int) int { return slices.Index(r.values[from:to], data.One) }

type reader struct {
	table     *data.Table
	variables []variable
	fields    []*data.Field // the variables', then the conditions'
	partial   bool
	// dropped counts, for each condition, the records that it was the first to drop. The first scan sets it.
	dropped []int64
	// incomplete has the records that miss a variable or a condition's value.
	incomplete lineSet
}

func newReader(t *data.Table, where []string, variables []variable, partial bool) (*reader, error) {
	r := &reader{table: t, variables: variables, partial: partial}
	for _, v := range slices.Concat(variables, new(common).variablesOf(compared, where...)) {
		var field *data.Field
		var err error
		if v.role == category {
			field, err = t.TextField(v.term.Column)
		} else {
			field, err = t.Field(v.term)
		}
		if err != nil {
			return nil, err
		}
		r.fields = append(r.fields, field)
	}
	return r, nil
}

// scan visits the records that count. Text where a number belongs is an error
// in any row, but a number out of range only in a row that counts, so that a
// condition can drop codes such as 999.
func (r *reader) scan(ctx context.Context, visit func(*record)) error {
	n := len(r.variables)
	rec := record{present: make([]bool, n), values: make([]data.Number, n), steps: make([]fixed, n), levels: make([]int, n)}
	dropped := make([]int64, len(r.fields)-n)
	if r.dropped == nil {
		r.dropped = dropped
	}
	fineness := make([]fineness, n)
	err := r.table.Scan(ctx, func(row *data.Record) error {
		if r.table.Skips != nil && r.table.Skips(row.Line()) {
			return nil
		}
		selected, complete, decided := true, true, true
		for i, field := range r.fields {
			var err error
			switch {
			case i >= n:
				var value data.Number
				var known bool
				if value, known, err = field.Value(row); selected && value != data.One {
					selected, decided = false, known
					dropped[i-n]++
				}
			case r.variables[i].role == category:
				var text string
				text, _, err = field.Text(row)
				rec.levels[i] = slices.Index(r.variables[i].levels, text)
				rec.present[i] = rec.levels[i] >= 0
			default:
				rec.values[i], rec.present[i], err = field.Value(row)
			}
			if err != nil {
				return err
			}
			complete = complete && (i >= n || rec.present[i])
		}
		if rec.line = row.Line(); !decided || selected && !complete {
			r.incomplete.add(rec.line)
		}
		if !selected || !complete && !r.partial {
			return nil
		}
		for i := range r.variables {
			if !rec.present[i] || r.variables[i].role == category {
				continue
			}
			var err error
			if rec.steps[i], err = r.variables[i].admit(rec.values[i], r.fields[i], row, &fineness[i]); err == nil {
				continue
			}
			if err = r.table.Unsuitable(err); err != nil || !r.partial {
				return err
			}
			rec.present[i] = false
		}
		visit(&rec)
		return nil
	})
	for _, f := range fineness {
		if err == nil && !f.coarse {
			err = r.table.Unsuitable(f.fault)
		}
	}
	return err
}

// fineness tells a column of tiny values, which the step would spoil, from one
// where 5.55e-17 is the round-off of a difference that should be 0.
type fineness struct {
	fault  error // of the first value that lost digits
	coarse bool  // some value is so large that the loss does not matter
}

// admit checks a value against its role and scale, and returns it in steps.
func (v *variable) admit(n data.Number, f *data.Field, row *data.Record, fine *fineness) (fixed, error) {
	switch {
	case v.role == binary && n != data.One && n.Sign() != 0:
		return fixed{}, f.Errorf(row, "%v is neither 0 nor 1; the job can use a condition such as \"%s == %[1]v\"", n, v.term.Column)
	case v.role == duration && n.Negative:
		return fixed{}, f.Errorf(row, "the time %v is negative", n)
	case v.role == counted && (n.Negative || n.Exp < 0):
		return fixed{}, f.Errorf(row, "%v is no count; the outcome of a Poisson model is 0, 1, 2 and so on", n)
	case v.declared && !v.contains(n):
		return fixed{}, f.Errorf(row, "%v is outside the range that the job declares, %v to %v", n, v.min, v.max)
	case v.role == compared || v.role == duration:
		return fixed{}, nil
	case !v.declared && !v.contains(n):
		return fixed{}, f.Errorf(row, "%v is outside the default range of ±1e%d; %s", n, defaultTop, v.adviseRange(n))
	}
	steps, ok := v.steps(n)
	if fine.coarse = fine.coarse || v.isCoarse(n); !ok && !fine.coarse && fine.fault == nil {
		fine.fault = f.Errorf(row, "%v is too fine for the step of 1e%d, which follows from the column's range; %s", n, v.stepExp, v.adviseRange(n))
	}
	return steps, nil
}

// adviseRange says how a job can make room for a value.
func (v *variable) adviseRange(n data.Number) string {
	switch {
	case math.IsInf(n.Float64(), 0):
		return "where can drop the records for which it is infinite"
	case v.term.IsComputed():
		return "rescale it, or name it under derive and declare its range"
	}
	return "the job can declare another with \"ranges: {" + v.term.Column + ": [MIN, MAX]}\""
}
