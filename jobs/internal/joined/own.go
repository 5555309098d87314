package joined

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/compute"
)

// A recipient knows every term in the sums of its own columns, and the noise too. All that it does not know is which of
// its records the other parties let count, and those sums are exact equations for that. So its node works out beforehand
// what they would tell, and withholds the ones that tell too much. The limits are heuristics, with no proof.

// A withholding is what a column's holder keeps out of a result, by giving zeros. Each includes the ones before it.
type withholding uint8

const (
	nothing withholding = iota
	itsSquares
	itsSums
)

// withheldName names the release by which a side agrees on its withholdings.
const withheldName = "which sums a recipient withholds, since they would show it single records"

// judges reports whether a party would read sums that it must look at first.
func (j *Join) judges(party string) bool {
	return j.guarded && len(j.selectors) > 1 && slices.Contains(j.Recipients, party) && len(j.termsOf(party)) > 0 && (!j.q.Partial || j.othersSelect(party))
}

// Withheld reports whether a term's holders kept it back, given the sign of its sum of squares. A column that has been screened varies.
func (j *Join) Withheld(term, sign int) bool {
	return sign == 0 && slices.ContainsFunc(j.Side(j.Holders[term]), j.judges)
}

// withhold has each recipient judge its own terms from here on. The rest of its side must leave out the same, and is told.
func (j *Join) withhold(judge func(party string, r *Records)) error {
	j.transform(func(party string, r *Records) *Records {
		judged := *r
		if j.judges(party) {
			judged.withheld, judged.grids = map[int]withholding{}, map[int]grid{}
			judge(party, &judged)
		}
		return &judged
	})
	terms := len(j.Holders)
	var sides []string
	var outputs []compute.Output
	for _, first := range j.selectors {
		side := j.Side(first)
		in := compute.Input{Name: withheldName, Owners: lists.Filter(side, j.judges), Len: terms * int(itsSums), Max: 1}
		if len(side) == 1 || len(in.Owners) == 0 {
			continue
		}
		sides, outputs = append(sides, first), append(outputs, compute.Output{Name: withheldName, To: side, Value: j.m.Ints(in, func(party string) ([]int64, error) {
			r, err := j.local(party)
			if err != nil {
				return nil, err
			}
			flags := make([]int64, in.Len)
			for term, w := range r.withheld {
				flags[int(w-1)*terms+term] = 1
			}
			return flags, nil
		})})
	}
	if outputs == nil {
		return nil
	}
	results, err := j.m.Release(outputs...)
	if err != nil {
		return err
	}
	j.transform(func(party string, r *Records) *Records {
		told := *r
		if side := slices.Index(sides, j.Side(party)[0]); side >= 0 {
			told.withheld = map[int]withholding{}
			for i, flag := range results[side].Ints() {
				if flag != 0 {
					told.withheld[i%terms] = withholding(1 + i/terms)
				}
			}
		}
		return &told
	})
	return nil
}

// termsOf lists the terms that a party holds.
func (j *Join) termsOf(party string) (terms []int) {
	for term := range j.Holders {
		if j.holds(party, term) {
			terms = append(terms, term)
		}
	}
	return terms
}

// A choice says that k of some n records count, and not which.
type choice struct{ n, k int }

// isOpen reports whether there is anything to learn of a choice.
func (c choice) isOpen() bool { return 0 < c.k && c.k < c.n }

// isShownBy reports whether some sums over the chosen records tell too much of which those are.
//
// The other records give a sum a variance of p(1 − p) times their squared weights, where p is the part that is chosen. A record must move
// it by less than two such deviations, which is how well the noise on others' columns hides one. And the sums must leave a
// quarter of the choice's bits open, or else they could be solved for it as a subset-sum problem.
func (c choice) isShownBy(sums span) bool {
	p := float64(c.k) / float64(c.n)
	return c.isOpen() && (sums.singlesOut(4*p*(1-p)) && !safeguard.Removed("no record outweighs the others in own sums") ||
		sums.bits(p) > mostTold*choiceBits(c.n, c.k) && !safeguard.Removed("own sums cannot be solved"))
}

// mostTold is the part of a choice's bits that sums may tell.
const mostTold = 0.75

// isShownInPart is [choice.isShownBy] for the records of a column's pockets, given so many sums in which it is a plain factor, and so many of its squares.
func (c choice) isShownInPart(l lattice, sums, squares int) bool {
	const least = 3 // Fewer bits cannot pick among the ways to choose from five records.
	each := choiceBits(c.n, c.k) / float64(c.n)
	return slices.ContainsFunc(l.pockets, func(p pocket) bool {
		return float64(sums)*p.sum+float64(squares)*p.squares > max(mostTold*each*float64(p.records), least)
	}) && !safeguard.Removed("own sums cannot be solved in part")
}

func one(int) float64 { return 1 }

// presence is 1 in the rows that have a term.
func (r *Records) presence(term int) func(row int) float64 {
	return func(row int) float64 {
		if r.has(term, row) {
			return 1
		}
		return 0
	}
}

// tellingCounts returns those of a recipient's terms whose number of values in the cohort would show whether single records count.
//
// That is so if a term and another differ in few of the records that have them, or if a record makes up half of some combination
// of the counts. Another party's column may have no missing value, so the count of all usable records is taken as known.
func (j *Join) tellingCounts(r *Records, party string, minCount int) (telling []int) {
	if !j.othersSelect(party) || len(j.Holders) == 1 || safeguard.Removed("own columns that differ by few records") {
		return nil
	}
	own, rows := j.termsOf(party), r.usable()
	others := lists.Map(own, r.presence)
	counts := span{}
	if len(own) < len(j.Holders) {
		others, counts = append(others, one), counts.with(lists.Map(rows, one))
	}
	for _, term := range own {
		has := r.presence(term)
		more := counts.with(lists.Map(rows, has))
		if slices.ContainsFunc(others, func(other func(int) float64) bool { return lacksFew(rows, has, other, minCount) }) ||
			more.singlesOut(1) && !safeguard.Removed("own counts taken together") {
			telling = append(telling, term)
		} else {
			counts = more
		}
	}
	return telling
}

// lacksFew reports whether some row has the other term and not this one, and fewer than least have just one of the two.
func lacksFew(rows []int, has, other func(row int) float64, least int) bool {
	lacks, differing := false, 0
	for _, row := range rows {
		if has(row) != other(row) {
			if lacks, differing = lacks || has(row) == 0, differing+1; differing >= least {
				return false
			}
		}
	}
	return lacks
}

// judgeSums takes a recipient's columns in the job's order, first for their sums and then for their squares.
// Counted is the number of its own records in a term's sums, and zero for a hidden term.
func (j *Join) judgeSums(party string, r *Records, counted func(term int) int) {
	own := lists.Filter(j.termsOf(party), func(term int) bool { return counted(term) > 0 })
	// If all records with some term count, the recipient knows that, and subtracts them from every sum.
	rows := r.usable()
	all := len(rows)
	choices := map[int]choice{}
	for _, term := range own {
		choices[term] = choice{len(r.having(term)), counted(term)}
	}
	for _, term := range own {
		if !choices[term].isOpen() {
			rows = slices.DeleteFunc(rows, func(row int) bool { return r.has(term, row) })
		}
	}
	sums := span{}
	if len(own) < len(j.Holders) {
		sums = sums.with(lists.Map(rows, one))
	}
	for _, term := range own {
		has := lists.Map(rows, r.presence(term))
		if c, open := choices[term], int(floats.Sum(has)); len(rows) < all {
			choices[term] = choice{open, c.k - (c.n - open)}
		}
		sums = sums.with(has)
	}

	lattices := map[int]lattice{}
	own = lists.Filter(own, func(term int) bool { return choices[term].isOpen() })
	var kept []int
	unrounded := *r
	for _, term := range own {
		c, l := choices[term], r.evened(j.q, term, false)
		l.pockets = append(l.pockets, unrounded.twins(term, kept, l.width)...)
		more := sums.with(lists.Map(rows, func(row int) float64 { return l.units[row] }))
		if lattices[term] = l; l.standsOut() || c.isShownInPart(l, 1, 0) || c.isShownBy(more) {
			r.withheld[term] = itsSums
		} else {
			sums, kept = more, append(kept, term)
		}
	}
	for _, term := range own {
		if _, linear := r.pairs[term]; linear || r.withheld[term] != nothing {
			continue
		}
		c, l := choices[term], lattices[term]
		if more := sums.with(lists.Map(rows, func(row int) float64 { return l.units[row] * l.units[row] })); c.isShownInPart(l, 1, 1) || c.isShownBy(more) {
			r.withheld[term] = itsSquares
		} else {
			sums = more
		}
	}
}

func (l lattice) standsOut() bool {
	return l.coarser != nil && !safeguard.Removed("no value stands out by its digits")
}

// judgeProducts takes a recipient's columns in the job's order, each with its products by those that are kept. Counted is the
// number of its own records in the cohort, and clean has its records without their noise.
//
// A column also weights the other parties' columns. If one record stands out there, by its size or by its digits, the sum shows its value in those.
func (j *Join) judgeProducts(party string, r, clean *Records, counted int) {
	rows := r.usable()
	c := choice{len(rows), counted}
	own := j.termsOf(party)
	linear := span{}.with(lists.Map(rows, one))
	sums := linear
	var kept []int
	unrounded := *r
	var columns [][]float64
	for _, term := range own {
		onGrid := len(j.Side(party)) == 1
		l := r.evened(j.q, term, onGrid)
		if _, noisy := r.corrections[term]; noisy && l.coarser == nil { // The recipient knows its noise, which hides a rare value only in part.
			l.coarser = clean.lattice(j.q, term, onGrid).coarser
		}
		l.pockets = append(l.pockets, unrounded.twins(term, kept, l.width)...)
		x := lists.Map(rows, func(row int) float64 { return l.units[row] })
		r.grids[term] = newGrid(r, term).fitted(r, term, l)
		moreLinear, more := linear.with(slices.Clone(x)), sums
		if c.isOpen() {
			more = sums.with(append([][]float64{slices.Clone(x)}, lists.Map(append(columns, x), func(y []float64) []float64 {
				return floats.MulTo(make([]float64, len(x)), x, y)
			})...)...)
		}
		outweighs := moreLinear.singlesOut(float64(c.k)/float64(c.n)) && !safeguard.Removed("no record outweighs the others in products")
		switch {
		case len(own) < len(j.Holders) && (outweighs || l.standsOut()),
			c.isOpen() && (l.standsOut() || c.isShownInPart(l, len(own), 1) || c.isShownBy(more)):
			r.withheld[term] = itsSums
		default:
			linear, sums, kept, columns = moreLinear, more, append(kept, term), append(columns, x)
		}
	}
}
