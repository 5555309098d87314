package joined

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strings"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/data"
)

// MaxRecords bounds a party's records, all of which it keeps in memory.
const MaxRecords = 1 << 24

// Query says what to read from a party's table. Terms and conditions on columns
// that the table lacks are passed over, as another party may hold them.
type Query struct {
	Join  string // the column of ids; without one, records keep the file's order
	Where []data.Term
	Terms []data.Term
	// Convert returns what to keep of a term's value, or why it will not do.
	Convert func(term int, value data.Number) (kept float64, fault string)
	// Unsigned lists the terms that are kept as Records.Integers instead.
	Unsigned map[int]Unsigned
	// Unpadded makes the number of records public, and keeps their ids.
	Unpadded bool
	// Overlap lets the parties' ids differ, and NormalizeIDs compares them in their normal form.
	Overlap, NormalizeIDs bool
	// Scales has one for each term, if their exact sums may be needed.
	Scales []Scale
	// Partial lets a record count although some terms are missing, which are then NaN. It needs Scales.
	Partial bool
}

// Records is one party's side of a join, in the order of the ids' hashes. All
// but Columns and Padded is private to it.
type Records struct {
	// Columns lists the query's columns that the party holds.
	Columns []string
	// Padded is the number of records, rounded up so as not to reveal it.
	Padded int
	// Used is the number of records that count, as far as this party knows.
	Used   int64
	Shapes IDShapes

	// Counts says of each record whether it has all its values and meets all
	// conditions. Values has a column for each term, nil if it is not held, with
	// zero for a record that does not count.
	Counts []bool
	Values [][]float64
	// Integers has the values of the unsigned terms, whose Values are zero.
	Integers [][]*big.Int
	// IDs is set if the query is unpadded.
	IDs []string
	// Seed is the secret from which the noise of [Join.GuardSums] follows.
	Seed [32]byte

	// Earlier has the party's columns whose sums the earlier steps of a study release, in the order of its ids' hashes.
	Earlier [][]float64

	// pairs has the two values of each term that had no more before it got noise.
	pairs map[int][2]float64
	// corrections has, for each noisy term, the root of what is taken off its squares for the noise.
	corrections map[int]float64
	// withheld has the terms for which the party gives zeros.
	withheld map[int]withholding
	// grids has those that fit a recipient's own columns.
	grids  map[int]grid
	digest int64
	// hashes is kept for an alignment. It is zero where an id is missing or repeats.
	hashes []compute.ID
	// Records that stand on aligned rows know where they came from.
	unplaced *Records
	rowOf    []int32
}

// has reports whether a record counts, and has a value of a term.
func (r *Records) has(term, row int) bool { return r.Counts[row] && !math.IsNaN(r.Values[term][row]) }

// usable lists the rows that count here.
func (r *Records) usable() (rows []int) {
	for row, counts := range r.Counts {
		if counts {
			rows = append(rows, row)
		}
	}
	return rows
}

// having lists the rows that count here and have a term.
func (r *Records) having(term int) []int {
	return lists.Filter(r.usable(), func(row int) bool { return r.has(term, row) })
}

// digestBits is wider than a plaintext prime, modulo which digests are compared.
const digestBits = 50

// Pad rounds a number of records up.
func Pad(records int) int {
	const block = 4096
	if records > block {
		return (records + block - 1) / block * block
	}
	return 1 << bits.Len(uint(max(records, 16)-1))
}

type place struct {
	hash      [16]byte
	row, line int
	missing   bool
}

// Read checks every record of a table and keeps what the query needs. Faults in
// the data are of type *data.Error.
func (q *Query) Read(ctx context.Context, t *data.Table) (*Records, error) {
	r := &Records{Counts: []bool{}, Values: make([][]float64, len(q.Terms)), Integers: make([][]*big.Int, len(q.Terms))}
	fields, err := r.bind(t, slices.Concat(q.Terms, q.Where))
	if err != nil {
		return nil, err
	}
	var id *data.Field
	if q.Join != "" {
		if id, err = t.TextField(q.Join); err != nil {
			return nil, err
		}
	}
	for i := range q.Terms {
		if fields[i] != nil {
			r.Values[i] = []float64{}
		}
	}
	var places []place
	values := make([]data.Number, len(fields))
	err = t.Scan(ctx, func(record *data.Record) error {
		if len(r.Counts) == MaxRecords {
			return &data.Error{File: t.Name(), Line: record.Line(), Message: fmt.Sprintf("this job takes at most %d records", MaxRecords)}
		}
		if id != nil {
			text, ok, err := id.Text(record)
			if !ok && err == nil {
				err = t.Unsuitable(id.Errorf(record, "the id is missing"))
			}
			if err != nil {
				return err
			}
			if ok {
				r.Shapes.note(text)
			}
			hash := sha256.Sum256([]byte(text))
			if q.NormalizeIDs {
				hash = sha256.Sum256([]byte(normalID(text)))
			}
			places = append(places, place{[16]byte(hash[:]), len(places), record.Line(), !ok})
			if q.Unpadded {
				r.IDs = append(r.IDs, strings.Clone(text))
			}
		}
		return r.add(q, t, fields, values, record)
	})
	if err != nil {
		return nil, err
	}
	if r.Padded = Pad(len(r.Counts)); q.Unpadded {
		r.Padded = len(r.Counts)
	}
	if id != nil {
		if err := r.sort(t, q, places); err != nil {
			return nil, err
		}
	}
	for term := 0; q.Partial && term < len(q.Terms); term++ {
		if column := q.Terms[term].Column; !r.scales(q, term) {
			return nil, &data.Error{File: t.Name(), Column: column, Message: "the largest value " + fmt.Sprintf(unscalableReason, column)}
		}
	}
	return r, nil
}

// bind returns a field for each term, nil where the table lacks its column.
func (r *Records) bind(t *data.Table, terms []data.Term) (fields []*data.Field, err error) {
	fields = make([]*data.Field, len(terms))
	for i, term := range terms {
		if !t.Has(term.Names()...) {
			continue
		}
		if fields[i], err = t.Field(term); err != nil {
			return nil, err
		}
		for _, name := range term.Names() {
			if !holds(r.Columns, name) {
				r.Columns = append(r.Columns, name)
			}
		}
	}
	return fields, nil
}

func holds(columns []string, column string) bool {
	return slices.ContainsFunc(columns, func(c string) bool { return data.Fold(c) == data.Fold(column) })
}

func (r *Records) add(q *Query, t *data.Table, fields []*data.Field, values []data.Number, record *data.Record) error {
	counts := true
	var absent []int
	for i, field := range fields {
		if field == nil {
			continue
		}
		if u, ok := q.Unsigned[i]; ok {
			x, err := u.read(field, record)
			if err = t.Unsuitable(err); err != nil {
				return err
			}
			r.Integers[i], counts = append(r.Integers[i], x), counts && x != nil
			continue
		}
		value, present, err := field.Value(record)
		if err != nil {
			return err
		}
		if values[i] = value; !present && q.Partial && i < len(q.Terms) {
			absent = append(absent, i)
			continue
		}
		counts = counts && present && (i < len(q.Terms) || value.Sign() != 0)
	}
	for i, field := range fields[:len(q.Terms)] {
		if field == nil {
			continue
		}
		kept, err := 0.0, error(nil)
		if u, ok := q.Unsigned[i]; ok && counts {
			err = u.check(r.Integers[i][len(r.Counts)], field, record)
		} else if slices.Contains(absent, i) {
			kept = math.NaN()
		} else if counts {
			var fault string
			if kept, fault = q.Convert(i, values[i]); fault != "" {
				err = field.Errorf(record, "%s %s", values[i], fault)
			}
		}
		if t.Unsuitable(err) != nil {
			return err
		}
		r.Values[i], counts = append(r.Values[i], kept), counts && err == nil
	}
	r.Counts, r.Used = append(r.Counts, true), r.Used+1
	if !counts {
		r.drop(len(r.Counts) - 1)
	}
	return nil
}

// drop makes a record not count.
func (r *Records) drop(row int) {
	if r.Counts[row] {
		r.Counts[row], r.Used = false, r.Used-1
	}
	for _, column := range r.Values {
		if column != nil {
			column[row] = 0
		}
	}
}

// sort puts the records in the order that all parties share, and takes the
// digest of the ids.
func (r *Records) sort(t *data.Table, q *Query, places []place) error {
	if r.Shapes.sort(); q.Overlap {
		r.hashes = make([]compute.ID, len(places))
	}
	slices.SortFunc(places, func(a, b place) int {
		return cmp.Or(bytes.Compare(a.hash[:], b.hash[:]), a.row-b.row)
	})
	digest := sha256.New()
	for i, p := range places {
		if i > 0 && p.hash == places[i-1].hash {
			fault := &data.Error{File: t.Name(), Line: p.line, Column: q.Join, Message: fmt.Sprintf("the id repeats that of line %d", places[i-1].line)}
			if q.NormalizeIDs {
				fault.Message += ", at least in the normal form that normalize_ids asks for"
			}
			if r.Shapes.Rounded != "" {
				fault.Message += fmt.Sprintf("; ids such as %.40q look rounded by a spreadsheet, so export them again, as text", r.Shapes.Rounded)
			}
			if err := t.Unsuitable(fault); err != nil {
				return err
			}
			r.drop(places[i-1].row)
			r.drop(p.row)
		} else if p.missing {
			r.drop(p.row)
		} else if q.Overlap {
			r.hashes[i] = p.hash
		}
		digest.Write(p.hash[:])
	}
	r.digest = int64(binary.BigEndian.Uint64(digest.Sum(nil)) >> (64 - digestBits))
	r.Counts, r.IDs = reorder(r.Counts, places), reorder(r.IDs, places)
	for i := range r.Values {
		r.Values[i], r.Integers[i] = reorder(r.Values[i], places), reorder(r.Integers[i], places)
	}
	return nil
}

func reorder[T any](column []T, places []place) []T {
	if column == nil {
		return nil
	}
	sorted := make([]T, len(column))
	for i, p := range places {
		sorted[i] = column[p.row]
	}
	return sorted
}
