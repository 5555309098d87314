package jobs

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/witan-fhe/witan/internal/suggest"
	"github.com/witan-fhe/witan/internal/table"
)

// Summary is a party's own view of what it is about to contribute, by which it
// can tell a wrong file, unit or coding before it approves. It stays with the party.
type Summary struct {
	File    string `json:"file"`
	Records int64  `json:"records"`
	// Used counts the records that meet the job's conditions and miss no needed
	// value, as far as this party can tell.
	Used    int64           `json:"used"`
	Columns []ColumnSummary `json:"columns"`
	// Warnings point at signs of a mistake, such as a condition that no record meets.
	Warnings []string `json:"warnings,omitempty"`
}

// ColumnSummary describes a column, or a condition as 1 or 0, over all the
// file's records. The statistics are zero if N is, or if the column holds text.
type ColumnSummary struct {
	Name      string  `json:"name"`
	Condition bool    `json:"condition,omitempty"`
	Text      bool    `json:"text,omitempty"`
	N         int64   `json:"n"`
	Missing   int64   `json:"missing"`
	Min       float64 `json:"min"`
	Mean      float64 `json:"mean"`
	Max       float64 `json:"max"`
}

func (c *ColumnSummary) add(x float64) {
	const largest = 1e300 // JSON has no infinity
	x = max(-largest, min(x, largest))
	if c.N++; c.N == 1 {
		c.Min, c.Max = x, x
	}
	c.Min, c.Max, c.Mean = math.Min(c.Min, x), math.Max(c.Max, x), c.Mean+(x-c.Mean)/float64(c.N)
}

// summarize describes those of the terms whose columns t has. The first few are
// conditions that a used record meets.
func summarize(ctx context.Context, t *table.Table, where, others []string) (Summary, error) {
	s := Summary{File: t.Name(), Columns: []ColumnSummary{}}
	var fields []*table.Field
	var filters int
	for i, text := range slices.Concat(where, others) {
		term, err := table.ParseTerm(text)
		if err != nil || !t.Has(term.Column) || slices.ContainsFunc(fields, func(f *table.Field) bool { return f.Term.Text == term.Text }) {
			continue
		}
		field, err := t.Field(term)
		if err != nil {
			return s, err
		}
		if fields = append(fields, field); i < len(where) {
			filters++
		}
		s.Columns = append(s.Columns, ColumnSummary{Name: term.Text, Condition: term.IsCondition()})
	}
	err := t.Scan(ctx, func(r *table.Record) error {
		used := true
		for i, field := range fields {
			c := &s.Columns[i]
			// The job has already refused text where it needs numbers.
			switch value, present, err := field.Value(r); {
			case err != nil:
				c.Text, c.N = true, c.N+1
			case !present:
				c.Missing, used = c.Missing+1, false
			default:
				c.add(value.Float64())
				used = used && (i >= filters || value == table.One)
			}
		}
		if s.Records++; used {
			s.Used++
		}
		return nil
	})
	for i, c := range s.Columns {
		switch {
		case c.Text:
			s.Columns[i] = ColumnSummary{Name: c.Name, Text: true, N: c.N, Missing: c.Missing}
		case s.Records == 0:
		case c.N == 0:
			s.Warnings = append(s.Warnings, fmt.Sprintf("%q is missing in every record", c.Name))
		case c.Condition && c.Max == 0:
			s.Warnings = append(s.Warnings, fmt.Sprintf("no record here meets %q", c.Name))
		}
	}
	return s, err
}

// warnIfFew must follow the last change to Used.
func (s *Summary) warnIfFew() {
	const few = 5
	switch {
	case s.Used == 0:
		s.Warnings = append(s.Warnings, "the job will use none of this file's records")
	case s.Used < few:
		s.Warnings = append(s.Warnings, fmt.Sprintf("the job will use only %d of this file's records; sums over so few can give them away", s.Used))
	}
}

// warnOfNearMisses points at a mistyped column where a party need not hold them
// all, and so gets no error for one that it lacks.
func (s *Summary) warnOfNearMisses(t *table.Table, wanted []string) {
	spare := without(t.Columns(), sharedColumns(t.Columns(), wanted))
	for _, name := range wanted {
		if near, ok := suggest.Closest(name, spare); ok && !t.Has(name) {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the job's column %q must come from another party, unless it means this file's %q", name, near))
		}
	}
}
