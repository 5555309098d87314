package joined

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/compute"
)

// Only the records in a sum add their noise to it, so each needs more if those are few. A holder cannot tell how many they
// are, since that depends on the others' ids and conditions. A recipient reads the number, and tells the holders its next power of two.

// These name the releases from which the holders size their noise.
const (
	restName       = "the number of records that count, without the recipient's own"
	cohortSizeName = "the number of records that count, as the next power of two"
	restSizeName   = restName + ", as the next power of two"
)

// A sumSize is the number of records in some sums, as one recipient sees them.
type sumSize struct {
	teller string
	// rest says that the teller shares a side, and that its own records are left out, since it could subtract them and their noise.
	rest bool
	// counts has one for each term, or one for all. It is nil at a node that is not told.
	counts []int
	// own is how many of the teller's own records each count of the cohort has, unrounded. Only a recipient knows it.
	own []int
}

type sumSizes []*sumSize

// at returns a power of two that bounds the records in the smallest sum which a holder's noise on a term must cover.
func (sizes sumSizes) at(j *Join, holder string, term int) int {
	least := MaxRecords
	for _, s := range sizes {
		if s.counts != nil && (!s.rest || s.teller != holder && j.holds(s.teller, term)) && !safeguard.Removed("noise that suits the cohort") {
			least = min(least, ceilPow2(max(s.counts[term%len(s.counts)], 1)))
		}
	}
	return least
}

// own returns how many of a recipient's own records are in a term's sums.
func (sizes sumSizes) own(recipient string, term int) int {
	counts := sizes[len(sizes)-1].own
	if i := slices.IndexFunc(sizes, func(s *sumSize) bool { return s.rest && s.teller == recipient }); i >= 0 {
		counts = sizes[i].own
	}
	return counts[term%len(counts)]
}

func wholeCohort(*Records, string, int) func(int) bool { return everyRow }

// sumSizes tells the holders about how many of the cohort's records are kept for each of so many counts. Those must have
// been screened. Public is the one count if every member knows it, and otherwise zero.
func (j *Join) sumSizes(counts int, keep keeper, public int) (sumSizes, error) {
	readers := lists.Filter(j.Parties, j.reads)
	if len(readers) == 0 || len(j.selectors) == 1 { // Within one side, all of a holder's usable records count.
		return nil, nil
	}
	total := &sumSize{teller: readers[0].Name}
	var asked sumSizes
	var outputs []compute.Output
	if public == 0 {
		asked, outputs = sumSizes{total}, []compute.Output{{Name: CountName, Value: j.countRows(counts, keep), To: j.Recipients}}
	} else {
		total.counts = []int{public}
	}
	for _, p := range readers {
		if side := j.Side(p.Name); len(side) > 1 && slices.Contains(j.Holders, side[0]) && !safeguard.Removed("noise that suits the rest of a side") {
			asked = append(asked, &sumSize{teller: p.Name, rest: true})
			outputs = append(outputs, compute.Output{Name: restName, Value: j.countRest(p.Name, counts, keep), To: []string{p.Name}})
		}
	}
	if asked == nil {
		return sumSizes{total}, nil
	}
	results, err := j.Release(outputs...)
	if err != nil {
		return nil, err
	}
	for i, s := range asked {
		for k := 0; k < counts && results[i].Known(); k++ {
			s.counts = append(s.counts, int(results[i].Ints()[k]))
			if s.own = append(s.own, total.counts[k]); s.rest {
				s.own[k] -= s.counts[k]
			}
			// A rest of zero needs no noise, and would tell the others that none of their records count.
			s.counts[k] = cmp.Or(s.counts[k], total.counts[k])
		}
	}
	return append(asked, total), j.tellSizes(asked, counts)
}

// countRest counts the cohort without a recipient's own records. Where each term has a count, that of a term which the recipient does not hold
// is zero. It could not subtract that term's noise, and would learn how many of its own records have the term, which nothing has tested.
func (j *Join) countRest(recipient string, counts int, keep keeper) compute.Vector {
	return j.countRows(counts, func(r *Records, party string, term int) func(int) bool {
		if counts > 1 && !j.holds(recipient, term) && !safeguard.Removed("no rest of another side's column") {
			return noRow
		}
		return keep.without(recipient)(r, party, term)
	})
}

// tellSizes passes the counts, rounded up to powers of two, to the owners who need them and have not read them.
func (j *Join) tellSizes(sizes sumSizes, counts int) error {
	const maxPower = 30
	var told sumSizes
	var outputs []compute.Output
	for _, s := range sizes {
		name, to := cohortSizeName, lists.Without(j.owners(), j.Recipients...)
		if s.rest {
			name, to = restSizeName, lists.Without(j.Side(s.teller), s.teller)
		}
		if len(to) == 0 {
			continue
		}
		powers := lists.Map(s.counts, func(count int) int64 { return int64(bits.Len(uint(max(count, 1) - 1))) })
		in := compute.Input{Name: name, Owners: []string{s.teller}, Len: counts, Max: maxPower}
		told, outputs = append(told, s), append(outputs, compute.Output{Name: name, To: to, Value: j.m.Ints(in, func(string) ([]int64, error) { return powers, nil })})
	}
	if told == nil {
		return nil
	}
	results, err := j.m.Release(outputs...)
	for i, result := range results {
		if result.Known() {
			told[i].counts = lists.Map(result.Ints(), func(power int64) int { return 1 << min(max(power, 0), maxPower) })
		}
	}
	return err
}
