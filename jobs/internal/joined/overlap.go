package joined

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/data"
)

// This file has what a join needs if the parties' ids only partly overlap. The rows are then the union
// of the ids, and a party's vectors are zero in the rows that it lacks. Parties that hold the same of the
// job's columns are one side: they have different people, so their vectors add up to one column.

// Alignment keeps the rows of one interpretation of a job, so that all its joins share them.
type Alignment struct{ rows *compute.Rows }

// Align lines up the parties' ids, unless that is done. Any of a party's Records will serve, since they all have the same ids.
func (r Roles) Align(m *compute.Machine) error {
	if r.Alignment.rows != nil || len(r.Parties) < 2 {
		return nil
	}
	declared := map[string]int{}
	for _, p := range r.Parties {
		if declared[p.Name] = p.Records; p.Pending {
			declared[p.Name] = r.Rows()
		}
	}
	rows, err := m.Align(declared, func(party string) ([]compute.ID, error) {
		own, err := r.Local(party)
		if err != nil {
			return nil, err
		}
		return own.hashes, nil
	})
	if err == nil {
		r.Alignment.rows = &rows
	}
	return err
}

// align moves the join onto the common rows.
func (j *Join) align() error {
	if err := j.Align(j.m); err != nil || j.Alignment.rows == nil {
		return err
	}
	rows := j.Alignment.rows
	j.rows, j.mostRows = rows.Len, rows.Most
	j.transform(func(party string, r *Records) *Records { return r.placed(rows.Of[party], rows.Len) })
	return nil
}

// transform has Local pass each party's records through f, once.
func (j *Join) transform(f func(party string, r *Records) *Records) {
	before, after := j.Local, map[string]*Records{}
	var lock sync.Mutex
	j.Local = func(party string) (*Records, error) {
		lock.Lock()
		defer lock.Unlock()
		r, err := before(party)
		if err == nil && after[party] == nil {
			after[party] = f(party, r)
		}
		return after[party], err
	}
}

// placed returns a copy in which record i stands in row rowOf[i].
func (r *Records) placed(rowOf []int32, rows int) *Records {
	moved := *r
	moved.unplaced, moved.rowOf, moved.Counts = r, rowOf, spread(r.Counts, rowOf, rows)
	moved.Values = lists.Map(r.Values, func(column []float64) []float64 { return spread(column, rowOf, rows) })
	return &moved
}

func spread[T any](column []T, rowOf []int32, rows int) []T {
	if column == nil {
		return nil
	}
	placed := make([]T, rows)
	for i, row := range rowOf {
		if row >= 0 {
			placed[row] = column[i]
		}
	}
	return placed
}

// sidesOf groups the parties that hold the same of some terms, and at least one. It maps each party to its side, in the parties' order.
func sidesOf(parties []Party, terms []data.Term) map[string][]string {
	held := lists.Map(parties, func(p Party) []bool { return lists.Map(terms, p.Holds) })
	sides := map[string][]string{}
	for i, p := range parties {
		for k, other := range parties {
			if slices.Contains(held[i], true) && slices.Equal(held[i], held[k]) {
				sides[p.Name] = append(sides[p.Name], other.Name)
			}
		}
	}
	return sides
}

// Side returns the parties that hold the same columns as the given one, for different people. It is among them.
func (j *Join) Side(party string) []string {
	if side := j.sides[party]; side != nil {
		return side
	}
	return []string{party}
}

// withSides replaces each party by all of its side.
func (j *Join) withSides(parties []string) []string {
	return slices.Concat(lists.Map(parties, j.Side)...)
}

// owners lists all parties whose data decides which records count.
func (j *Join) owners() []string { return j.withSides(j.selectors) }

// holds reports whether a party is one of a term's holders.
func (j *Join) holds(party string, term int) bool { return j.Side(party)[0] == j.Holders[term] }

// checkSides fails, at every member, if two parties of one side have the same id. It looks at all
// their ids, since a test of those that count would tell whether one chosen person is in both files.
func (j *Join) checkSides() error {
	var outputs []compute.Output
	shared := lists.Filter(j.selectors, func(party string) bool { return len(j.Side(party)) > 1 })
	for _, first := range shared {
		var present, pairs compute.Vector
		for i, party := range j.Side(first) {
			has := j.m.Ints(compute.Input{Name: "which rows have a record", Owners: []string{party}, Len: j.rows, Max: 1}, func(string) ([]int64, error) {
				r, err := j.Local(party)
				if err != nil {
					return nil, err
				}
				return spread(slices.Repeat([]int64{1}, len(r.rowOf)), r.rowOf, j.rows), nil
			})
			switch i {
			case 0:
				present = has
				continue
			case 1:
				pairs = present.Mul(has)
			default:
				pairs = pairs.Add(present.Mul(has))
			}
			present = present.Add(has)
		}
		outputs = append(outputs, compute.Output{Name: SideCheck, Value: pairs.Sum(), OnlyZeros: true})
	}
	if outputs == nil || safeguard.Removed("nobody is counted twice") {
		return nil
	}
	doubles, err := j.m.Release(outputs...)
	for i, result := range doubles {
		if side := j.Side(shared[i]); result.Hidden(0) {
			return &DataError{side, fmt.Sprintf("%s hold the same of the job's columns, so they must have different people, but some id is in two of their files",
				strings.Join(side, " and "))}
		}
	}
	return err
}

// SideCheck names the release that tells every member whether a side has a person twice.
const SideCheck = "whether parties with the same columns have different people"

// FewLinked reports whether a cohort of n is so small a part of the shortest file that the ids' forms may differ.
func (j *Join) FewLinked(n int64) bool {
	return j.overlap && !slices.ContainsFunc(j.Parties, func(p Party) bool { return int64(p.Records) <= 100*n })
}

// FormsHint is the advice for a cohort that is near zero under overlap.
const FormsHint = "If the conditions do not explain so few linked records, the parties may write their ids in different forms: " +
	"compare the shapes that submit and approve print, or set \"normalize_ids: true\""
