package joined

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/data"
)

// ErrMismatch reports that the parties do not hold the same ids.
var ErrMismatch = errors.New("the parties do not hold the same ids; ids are compared as text, so look for ones " +
	"that a spreadsheet has changed: 007 to 7, 7 to 7.0, or 123456789012 to 1.23457E+11")

// DataError reports data that does not suit a job, in words that quote nothing
// from any party's file.
type DataError struct {
	Parties []string // those whose data is meant
	Reason  string
}

func (e *DataError) Error() string { return e.Reason }

// Party is what the group knows of a party that gives data.
type Party struct {
	Name    string
	Columns []string
	Records int // rounded up
	// Pending marks a party that has not approved yet. A plan guesses that such
	// parties share the columns that nobody else holds.
	Pending bool
}

// Roles says who gives records and who gets the result.
type Roles struct {
	Parties    []Party
	Recipients []string
	// Local finds the records of a party that the interpreter speaks for.
	Local func(party string) (*Records, error)
	// Alignment is needed under overlap.
	Alignment *Alignment
}

// Join is a query's columns across the parties, in one interpretation of a program.
type Join struct {
	Roles
	// Holders names the party that holds each of the query's terms, or the first of its [Join.Side].
	Holders []string

	m *compute.Machine
	q *Query
	// mostRows bounds rows, and is the same in the plan and in the run.
	rows, mostRows int
	// selectors are the parties whose data decides which records count, with the first of a side for all of it.
	selectors []string
	overlap   bool
	sides     map[string][]string
	// checked says that the rows are known to be the same people at all parties.
	checked bool
	// guarded says that [Join.GuardSums] or [Join.GuardProducts] has run.
	guarded bool
	// The indicators in one lane, once they are declared.
	counts compute.Vector
	mask   func(party string, values compute.Vector) compute.Vector
}

// guessedRecords stands in for the number of records until a party declares it.
const guessedRecords = 1024

// Rows is the padded number of records: the most that a party has declared.
func (r Roles) Rows() int { return Pad(cmp.Or(r.declared(), guessedRecords)) }

func (r Roles) declared() (rows int) {
	for _, p := range r.Parties {
		rows = max(rows, min(p.Records, MaxRecords))
	}
	return rows
}

// Holds reports whether the party has declared all that a term reads.
func (p Party) Holds(term data.Term) bool {
	return !slices.ContainsFunc(term.Names(), func(name string) bool { return !holds(p.Columns, name) })
}

// Across finds who holds each of the query's columns. Under overlap it also aligns the ids, and blocks until the group has.
func (q *Query) Across(m *compute.Machine, roles Roles) (*Join, error) {
	j := &Join{Roles: roles, m: m, q: q, rows: roles.Rows(), overlap: q.Overlap}
	if q.Unpadded {
		j.rows = max(roles.declared(), 1)
	}
	var all, pending []string
	for _, p := range roles.Parties {
		if p.Records < 0 || p.Records > MaxRecords {
			return nil, &DataError{[]string{p.Name}, fmt.Sprintf("%s declared %d records", p.Name, p.Records)}
		}
		if all = append(all, p.Name); p.Pending {
			pending = append(pending, p.Name)
		}
	}
	if len(all) == 0 {
		return nil, &DataError{Reason: "no party gives data"}
	}
	terms := slices.Concat(q.Terms, q.Where)
	if j.mostRows = j.rows; q.Overlap {
		j.sides = sidesOf(roles.Parties, lists.Filter(terms, func(term data.Term) bool {
			return term.Column != data.Party && data.Fold(term.Column) != data.Fold(q.Join)
		}))
	}
	for i, term := range terms {
		var holders []string
		for _, p := range roles.Parties {
			if p.Holds(term) && j.Side(p.Name)[0] == p.Name {
				holders = append(holders, p.Name)
			}
		}
		switch {
		case len(holders) == 0 && len(pending) > 0:
			holders = pending[i*len(pending)/len(terms):][:1]
		case len(holders) == 0:
			return nil, &DataError{all, fmt.Sprintf("no party has a column %s, or all that it is derived from", term.Quoted())}
		case len(holders) > 1 && i < len(q.Terms) && data.Fold(term.Column) != data.Fold(q.Join):
			need := "a join needs it at one party only, unless they have different people and the job says \"overlap: true\""
			if q.Overlap {
				need = "parties may share a column only if they hold the same of the job's columns, for different people"
			}
			return nil, &DataError{holders, fmt.Sprintf("%s each have a column %q; %s", strings.Join(holders, " and "), term.Column, need)}
		}
		if i < len(q.Terms) {
			j.Holders = append(j.Holders, holders[0])
		}
		j.selectors = append(j.selectors, holders...)
	}
	switch j.selectors = distinct(j.selectors); {
	case len(j.selectors) == 0 && q.Overlap:
		j.selectors = all
	case len(j.selectors) == 0:
		j.selectors = all[:1]
	}
	if j.checked = q.Overlap; !q.Overlap {
		return j, nil
	} else if err := j.align(); err != nil {
		return nil, err
	}
	return j, j.checkSides()
}

// Machine returns the interpreter.
func (j *Join) Machine() *compute.Machine { return j.m }

// Len returns the number of rows in a column, padding included.
func (j *Join) Len() int { return j.rows }

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// Mismatch is zero if the parties hold the same ids: it is the other parties'
// digests, less as many times the first one's. Give it to every output as IfZero.
func (j *Join) Mismatch() compute.Vector { return j.mismatch(digestBits) }

// mismatch is Mismatch for the leading bits of the digests.
func (j *Join) mismatch(bits int) compute.Vector {
	limit := math.Ldexp(float64(len(j.Parties)), bits)
	in := compute.Input{Name: "a digest of the ids", Len: 1, Min: -limit, Max: limit}
	for _, p := range j.Parties {
		in.Owners = append(in.Owners, p.Name)
	}
	return j.m.Ints(in, func(party string) ([]int64, error) {
		r, err := j.Local(party)
		if err != nil {
			return nil, err
		}
		digest := r.digest >> (digestBits - bits)
		if party == in.Owners[0] {
			digest *= int64(1 - len(in.Owners))
		}
		return []int64{digest}, nil
	})
}

// IDCheck names the release that tells every member whether Mismatch is zero.
const IDCheck = "whether all parties hold the same ids"

func idCheck(mismatch compute.Vector) compute.Output {
	return compute.Output{Name: IDCheck, Value: mismatch, OnlyZeros: true}
}

// CheckIDs serves outputs that cannot take IfZero. It returns ErrMismatch, at
// every member, if the ids differ.
func (j *Join) CheckIDs() error {
	const bits = 36 // In a small group, the mismatch then fits one plaintext prime, which halves the bytes.
	if j.checked {
		return nil
	}
	same, err := j.m.Release(idCheck(j.mismatch(bits)))
	if err == nil && same[0].Hidden(0) {
		return ErrMismatch
	}
	return err
}

// Release releases exact outputs, or returns ErrMismatch if the ids differ.
func (j *Join) Release(outputs ...compute.Output) ([]compute.Result, error) {
	if j.checked {
		return j.m.Release(outputs...)
	}
	mismatch := j.Mismatch()
	for i := range outputs {
		outputs[i].IfZero = mismatch
	}
	count := len(outputs)
	if outputs[0].Value.Bitwise() { // These take a release for the check, which a plan should name.
		outputs = append(outputs, idCheck(mismatch))
	}
	results, err := j.m.Release(outputs...)
	if err != nil {
		return nil, err
	} else if results[0].Withheld() {
		return nil, ErrMismatch
	}
	return results[:count], nil
}

// Counts is 1 for each record that counts at every party, and 0 for the others.
func (j *Join) Counts() compute.Vector {
	if j.mask == nil {
		indicators := j.indicators(1)
		j.counts, j.mask = indicators.all(), indicators.masker()
	}
	return j.counts
}

// Mask takes a party's column, which is zero in the records that do not count
// there, and makes it zero in those that do not count elsewhere.
func (j *Join) Mask(party string, column compute.Vector) compute.Vector {
	j.Counts()
	return j.mask(party, column)
}

// indicators holds, by party, 1 in every lane of the records that count there.
type indicators struct {
	parties []string
	vectors []compute.Vector
}

func (j *Join) indicators(lanes int) indicators {
	v := indicators{parties: j.selectors}
	for _, party := range j.selectors {
		in := compute.Input{Name: "which records count", Owners: []string{party}, Max: 1}
		v.vectors = append(v.vectors, matrix(j, j.m.Ints, in, lanes, func(*Records, int) func(int) int64 {
			return func(int) int64 { return 1 }
		}))
	}
	return v
}

// all multiplies the indicators, and any further factors.
func (v indicators) all(factors ...compute.Vector) compute.Vector {
	return product(slices.Concat(v.vectors, factors))
}

// without leaves out a party, whose own values are zero wherever its indicator is.
func (v indicators) without(party string) indicators {
	i := slices.Index(v.parties, party)
	return indicators{slices.Delete(slices.Clone(v.parties), i, i+1), slices.Delete(slices.Clone(v.vectors), i, i+1)}
}

// masker returns a function that zeroes a party's values in the records that do
// not count at some other party.
func (v indicators) masker() func(party string, values compute.Vector) compute.Vector {
	others := map[string]compute.Vector{}
	return func(party string, values compute.Vector) compute.Vector {
		if len(v.parties) == 1 {
			return values
		}
		// Among many, leaving one out saves less than sharing the product does.
		if len(v.parties) > 5 || !slices.Contains(v.parties, party) {
			party = ""
		}
		if _, ok := others[party]; !ok && party == "" {
			others[party] = v.all()
		} else if !ok {
			others[party] = v.without(party).all()
		}
		return values.Mul(others[party])
	}
}

func product(factors []compute.Vector) compute.Vector {
	if len(factors) == 1 {
		return factors[0]
	}
	return product(factors[:len(factors)/2]).Mul(product(factors[len(factors)/2:]))
}

// slots is how many values a ciphertext is expected to hold. It only guides packing.
const slots = 1 << 14

// matrix declares an input with a row for each record, and lanes values in each
// row. For each lane, column returns an owner's values by row, or nil for zeros.
// Rows that do not count at the owner are zero.
func matrix[T any](j *Join, declare func(compute.Input, func(string) ([]T, error)) compute.Vector,
	in compute.Input, lanes int, column func(r *Records, lane int) func(row int) T,
) compute.Vector {
	in.Owners = distinct(j.withSides(in.Owners))
	return byOwner(j, declare, in, lanes, func(r *Records, _ string, lane int) func(int) T { return column(r, lane) })
}

// local returns the records of a party that is to give an input.
func (j *Join) local(party string) (*Records, error) {
	r, err := j.Local(party)
	if err == nil && len(r.Counts) > j.rows {
		return nil, &DataError{[]string{party}, party + " has more records than it declared"}
	}
	return r, err
}

// byOwner is matrix for just the owners that the input names, and not the rest of their sides.
func byOwner[T any](j *Join, declare func(compute.Input, func(string) ([]T, error)) compute.Vector,
	in compute.Input, lanes int, column func(r *Records, party string, lane int) func(row int) T,
) compute.Vector {
	in.Len = j.rows * lanes
	return declare(in, func(party string) ([]T, error) {
		r, err := j.local(party)
		if err != nil {
			return nil, err
		}
		values := make([]T, in.Len)
		for lane := range lanes {
			at := column(r, party, lane)
			for row, counts := range r.Counts {
				if counts && at != nil {
					values[row*lanes+lane] = at(row)
				}
			}
		}
		return values, nil
	})
}
