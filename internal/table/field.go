package table

import (
	"fmt"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Record is one row of data. It is valid only during the call that receives it.
type Record struct {
	Line  int // where the row starts, counted from 1
	cells []string
}

// Field is a term bound to a table's column.
type Field struct {
	Term
	table *Table
	index int
}

// Field binds a term to its column. The error is an *Error that suggests a
// column for one that is not there, or says that the header repeats it.
func (t *Table) Field(term Term) (*Field, error) {
	index, err := t.find(term.Column)
	if err != nil {
		return nil, err
	}
	term.Value = norm.NFC.String(term.Value)
	return &Field{term, t, index}, nil
}

// Text returns the cell of f's column, without surrounding space and in
// Unicode's composed form. It returns false if the cell is missing.
func (f *Field) Text(r *Record) (string, bool) {
	if f.index >= len(r.cells) {
		return "", false
	}
	s := clean(r.cells[f.index])
	return s, !isMissing(s)
}

// Value returns the number in f's column, or 1 or 0 for a condition. It returns
// false if the cell is missing, and an *Error if a number is needed and the cell
// holds text or could be read in two ways.
func (f *Field) Value(r *Record) (Number, bool, error) {
	s, ok := f.Text(r)
	if !ok {
		return Number{}, false, nil
	}
	var sign int
	if f.numeric || f.Op == "" {
		n, err := f.table.number(f.index, s)
		if err != nil {
			return Number{}, false, f.Errorf(r, "%v", err)
		}
		if f.Op == "" {
			return n, true, nil
		}
		sign = n.Cmp(f.Term.number)
	} else {
		sign = strings.Compare(s, f.Term.Value)
	}
	if f.holds(sign) {
		return One, true, nil
	}
	return Number{}, true, nil
}

// Errorf returns an *Error at f's cell of r.
func (f *Field) Errorf(r *Record, format string, args ...any) error {
	return &Error{File: f.table.name, Line: r.Line, Column: f.table.columns[f.index], Message: fmt.Sprintf(format, args...)}
}

// isMissing knows how R, pandas, SQL, SAS, Stata and spreadsheets write "no value".
// "None" is not among them: it is a usual answer in a column of categories.
func isMissing(s string) bool {
	if s == "" {
		return true
	}
	if len(s) > 4 || '0' <= s[0] && s[0] <= '9' {
		return false
	}
	for _, spelling := range [...]string{"NA", "?", "N/A", "#N/A", "<NA>", "n.a.", "NaN", "NULL", `\N`, "."} {
		if strings.EqualFold(s, spelling) {
			return true
		}
	}
	return false
}
