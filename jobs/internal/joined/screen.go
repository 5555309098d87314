package joined

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/compute"
)

// TooFewError reports, at every member, that a figure would rest on too few
// records. It does not say which figure, nor on how many.
type TooFewError struct {
	MinCount int
	// Joined says that the cause may also be records that some party leaves out.
	Joined bool
	// Overlap says that it may also be ids that do not match.
	Overlap bool
	// Reason, if set, says which count is small and what to do.
	Reason string
}

func (e *TooFewError) Error() string {
	if e.Reason != "" {
		return "too few records: " + e.Reason
	}
	cause := "in all or besides one party's own"
	if e.Joined {
		cause = "or the other parties leave out so few of one party's records that it could tell which"
	}
	text := fmt.Sprintf("too few records: the cohort, or an outcome, group or value within it, has fewer than %d, %s; "+
		"widen the conditions, drop what is rare, or agree on \"exact: true\"", e.MinCount, cause)
	if e.Overlap {
		text += ". " + FormsHint
	}
	return text
}

// Screening says which counts of joined records may not be small.
type Screening struct {
	MinCount int
	// Readers are the members who will learn the cohort's size.
	Readers []string
	// Cells lists combinations of the terms' values. Of each, the cohort needs no record or MinCount.
	Cells []map[int]float64
	// Splits lists cells of which each needs MinCount of the cohort's records.
	Splits []Split
	// Moments says that the readers will also get the sums of the columns and of
	// their products. Each such sum of a reader's own columns is an equation for
	// the records that count, so there must be enough of those, and of those that others left out.
	Moments bool
}

// maxExcluded is the largest count that a release can test for.
const maxExcluded = 1000

// MaxCells bounds the counts of a table or a screening, each of which takes a value for every record.
const MaxCells = 512

// perExactColumn is how many records must stand behind the sums of each of a reader's own columns, and how many must be left out
// if any are. The reader judges those sums by a normal approximation, which needs about that many. This is a heuristic.
const perExactColumn = 20

// A keeper says which of a party's rows count towards count i.
type keeper func(r *Records, party string, i int) func(row int) bool

// without returns a keeper that keeps none of one party's rows.
func (keep keeper) without(gone string) keeper {
	return func(r *Records, party string, i int) func(int) bool {
		if party == gone {
			return noRow
		}
		return keep(r, party, i)
	}
}

// A cellTest has counts of which the small ones are hidden, and do not fail the job. Each group of them shares a verdict.
type cellTest struct {
	count, group int
	keeper       keeper
	spans        []compute.Span
}

// Screen compares the ids and tests the counts, before anything else is decrypted.
// Those include, for every term, the records that differ from its common values.
// It returns ErrMismatch or a *TooFewError at every member.
func (j *Join) Screen(s Screening) error {
	_, err := j.screen(s, nil)
	return err
}

// ScreenColumns is Screen for a partial query, where a term that has few values or a rare one is hidden.
func (j *Join) ScreenColumns(s Screening) (compute.Verdict, error) {
	cells := &cellTest{count: (ranks + 1) * len(j.Holders), group: ranks + 1, keeper: func(r *Records, party string, i int) func(int) bool {
		return j.uncommon(r, party, i/(ranks+1), i%(ranks+1))
	}}
	for _, p := range j.Parties {
		if s.Moments && j.ownSums(s, p.Name) > 0 {
			terms := len(j.Holders)
			own := j.selection([]string{p.Name}, ceilPow2(terms), j.ownParts(s.MinCount))
			all, linked := own.Fold(ceilPow2(terms)), j.linked(p.Name, own, ceilPow2(terms))
			for _, counts := range []compute.Vector{linked, all.Sub(linked)} {
				cells.spans = append(cells.spans, compute.Span{Counts: counts, Least: max(s.MinCount, perExactColumn), ByCell: true})
			}
		}
	}
	return j.screen(s, cells)
}

// ownParts keeps, for each term of one reader, the rows that have it. A term of [Join.tellingCounts]
// keeps a single row, so it is hidden whatever the others hold.
func (j *Join) ownParts(minCount int) keeper {
	var once sync.Once
	var telling []int
	return func(r *Records, party string, lane int) func(row int) bool {
		once.Do(func() { telling = j.tellingCounts(r, party, minCount) })
		switch term := lane % len(j.Holders); {
		case !j.holds(party, term):
			return noRow
		case slices.Contains(telling, term):
			rows := r.having(term)
			return func(row int) bool { return len(rows) > 0 && row == rows[0] }
		default:
			return func(row int) bool { return r.has(term, row) }
		}
	}
}

// othersSelect reports whether another side's ids or conditions can leave out records of a party.
func (j *Join) othersSelect(party string) bool {
	return j.overlap || slices.ContainsFunc(j.Parties, func(p Party) bool {
		return !slices.Contains(j.Side(party), p.Name) && slices.ContainsFunc(j.q.Where, p.Holds)
	})
}

// screen tests the terms' common values with the cohort, unless there are cells.
func (j *Join) screen(s Screening, cells *cellTest) (v compute.Verdict, err error) {
	if s.MinCount < 2 || safeguard.Removed("a small joined cohort fails") {
		return v, nil
	}
	test := compute.CountTest{Name: "the counts on which the result rests", MinCount: s.MinCount, Recipients: s.Readers, ZeroIsSmall: true}
	if test.Cohort, test.Spans, err = j.cohortCounts(s); err != nil {
		return v, err
	}
	if len(s.Cells) > MaxCells || cells != nil && cells.count > MaxCells {
		return v, fmt.Errorf("%w: a join tests at most %d counts; take fewer columns or conditions, or agree on \"exact: true\"", compute.ErrNoRoom, MaxCells)
	}
	// counted also tests what a reader is left with if it subtracts its own part, where it shares its columns with others.
	counted := func(counts int, keep keeper, byCell bool) compute.Vector {
		for _, reader := range s.Readers {
			if len(j.Side(reader)) > 1 && !safeguard.Removed("remainders within a side") {
				rest := j.countRows(counts, keep.without(reader))
				test.Spans = append(test.Spans, compute.Span{Counts: rest, Least: s.MinCount, ZeroIsSmall: byCell, ByCell: byCell})
			}
		}
		return j.countRows(counts, keep)
	}
	if cells != nil {
		test.Cells, test.Group = counted(cells.count, cells.keeper, true), cells.group
		test.Spans = append(test.Spans, cells.spans...)
	}
	if len(s.Splits) > MaxSplits {
		return v, fmt.Errorf("%w: a joined model tests at most %d cells; take fewer terms or levels, or agree on \"exact: true\"", compute.ErrNoRoom, MaxSplits)
	}
	uncommon, splits := ranks*len(j.Holders), safeguard.Kept("the cells of a joined model", s.Splits)
	if cells != nil {
		uncommon = 0
	}
	for _, part := range inPowersOfTwo(uncommon + len(splits)) {
		test.Cohorts = append(test.Cohorts, counted(part.count, func(r *Records, party string, i int) func(int) bool {
			if i += part.first; i >= uncommon {
				return j.inSplit(r, party, splits[i-uncommon])
			}
			return j.uncommon(r, party, i/ranks, i%ranks)
		}, false))
	}
	if len(s.Cells) > 0 {
		keep := func(r *Records, party string, i int) func(int) bool { return j.having(r, party, s.Cells[i]) }
		test.Rests = []compute.Vector{counted(len(s.Cells), keep, false)}
	}
	if err := j.CheckIDs(); err != nil {
		return v, err
	}
	j.checked = true
	if v, err = j.m.TestCounts(test); err == nil && v.TooFew {
		err = &TooFewError{MinCount: s.MinCount, Joined: true, Overlap: j.overlap}
	}
	return v, err
}

// A stretch is consecutive counts of a list.
type stretch struct{ first, count int }

// widestStretch bounds the lanes of one vector of counts, which has that many values for each record.
const widestStretch = 128

// inPowersOfTwo cuts a list of counts into vectors. A vector's lanes are rounded up to a power of two, so all but the last have one.
func inPowersOfTwo(counts int) (parts []stretch) {
	for first := 0; first < counts; first += parts[len(parts)-1].count {
		left := counts - first
		if left > widestStretch || ceilPow2(left)-left > max(counts/16, 1) {
			left = min(ceilPow2(left)/2, widestStretch)
		}
		parts = append(parts, stretch{first, left})
	}
	return parts
}

// cohortCounts returns the cohort's size, and what must hold of it beside each reader's own usable records.
// The others must leave out none of those or many, and the reader's own sums must not single out the few that count.
func (j *Join) cohortCounts(s Screening) (size compute.Vector, spans []compute.Span, err error) {
	size = j.Counts().Sum()
	for _, p := range j.Parties {
		side := j.Side(p.Name)
		alone := len(side) == 1 && slices.Equal(j.selectors, side)
		if !slices.Contains(s.Readers, p.Name) || j.overlap && !slices.Contains(j.selectors, side[0]) || alone {
			continue
		}
		least := s.MinCount
		if s.Moments {
			least = max(least, safeguard.Kept("as many exclusions as sums", j.ownSums(s, p.Name)))
		}
		if least > maxExcluded {
			return size, nil, fmt.Errorf("%w: %s holds so many of the columns that their sums could show which records count; "+
				"take fewer, leave it out of the recipients, or agree on \"exact: true\"", compute.ErrNoRoom, p.Name)
		}
		own, part := j.selection([]string{p.Name}, 1, wholeCohort), size
		if len(side) > 1 {
			part = j.linked(p.Name, own, 1)
			spans = append(spans, compute.Span{Counts: size.Sub(part), Least: s.MinCount})
		}
		if len(side) > 1 || least > s.MinCount {
			spans = append(spans, compute.Span{Counts: part, Least: least, ZeroIsSmall: true})
		}
		spans = append(spans, compute.Span{Counts: own.Sum().Sub(part), Least: least})
	}
	return size, spans, nil
}

// ownSums returns how many records it takes to hide which ones stand behind a party's sums of its
// own columns. It is zero if the party reads none of those, or if no other party selects records.
func (j *Join) ownSums(s Screening, party string) int {
	side, own := j.Side(party)[0], len(j.termsOf(party))
	switch {
	case own == 0 || !slices.Contains(s.Readers, party) || slices.Equal(j.selectors, []string{side}):
		return 0
	case j.q.Partial:
		return perExactColumn * own
	case j.overlap:
		return max((own+1)*(own+2)/2, perExactColumn*own)
	}
	return (own + 1) * (own + 2) / 2
}

// linked counts, for each lane of a party's selection, the rows that also count at every other side.
func (j *Join) linked(party string, own compute.Vector, lanes int) compute.Vector {
	return j.indicators(lanes).without(j.Side(party)[0]).all(own).Fold(lanes)
}

func everyRow(int) bool { return true }
func noRow(int) bool    { return false }

// having tests whether a row has the given values, in those of the terms that the party holds.
func (j *Join) having(r *Records, party string, values map[int]float64) func(row int) bool {
	terms := lists.Filter(slices.Collect(maps.Keys(values)), func(term int) bool { return j.holds(party, term) })
	return func(row int) bool {
		return !slices.ContainsFunc(terms, func(term int) bool { return r.Values[term][row] != values[term] })
	}
}

// selection declares the owners' input that is 1 in each lane of the rows that count there and that the lane keeps.
func (j *Join) selection(owners []string, lanes int, keep keeper) compute.Vector {
	in := compute.Input{Name: "which records count", Owners: owners, Max: 1}
	return byOwner(j, j.m.Ints, in, lanes, func(r *Records, party string, lane int) func(int) int64 {
		keeps := keep(r, party, lane)
		return func(row int) int64 {
			if keeps(row) {
				return 1
			}
			return 0
		}
	})
}

// countRows returns so many counts of the cohort's records, each of those
// that every party keeps for it. They repeat up to a power of two.
func (j *Join) countRows(counts int, keep keeper) compute.Vector {
	lanes := ceilPow2(counts)
	return product(lists.Map(j.selectors, func(first string) compute.Vector {
		return j.selection(j.Side(first), lanes, func(r *Records, party string, lane int) func(int) bool { return keep(r, party, lane%counts) })
	})).Fold(lanes)
}

// ranks is how many counts are tested for each term.
const ranks = 3

// uncommon returns a party's test of whether a row has a term, and differs from its commonest value, for rank 0, or from the
// next, for rank 1. The sums give away the counts of three values, so of those each rank takes one instead.
// That includes the commonest, which another party's conditions can make rare. Higher ranks take every value.
func (j *Join) uncommon(r *Records, party string, term, rank int) func(row int) bool {
	if !j.holds(party, term) {
		return everyRow
	}
	present := func(row int) bool { return r.has(term, row) }
	type run struct {
		value  float64
		length int
	}
	column, sorted := r.Values[term], make([]float64, 0, r.Used)
	for row, x := range column {
		if present(row) {
			sorted = append(sorted, x)
		}
	}
	slices.Sort(sorted)
	var top []run // the four commonest values
	for start, end := 0, 0; start < len(sorted); start = end {
		for end++; end < len(sorted) && sorted[end] == sorted[start]; {
			end++
		}
		at := len(top)
		for at > 0 && top[at-1].length < end-start {
			at--
		}
		top = slices.Insert(top, at, run{sorted[start], end - start})
		top = top[:min(len(top), 4)]
	}
	switch {
	case rank >= min(len(top), ranks) || len(top) > 2 && top[0].length == 1: // Values of which none repeats are measurements.
		return present
	case len(top) == 3:
		return func(row int) bool { return column[row] == top[rank].value }
	case rank == 2:
		return present
	}
	return func(row int) bool { return present(row) && column[row] != top[rank].value }
}
