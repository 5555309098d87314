package joined

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/witan-fhe/witan/internal/safeguard"
)

// If a recipient holds data, it gets one equation in another party's column for each column of its own, and exact
// equations can be solved for a column of few values. So each holder adds noise to its records, enough to give the
// column's sum a deviation of half the least distance between two values. This is a heuristic, with no proof.

// manyValues is how many different values make a column a measured one.
const manyValues = 16

// AddNoise has each holder blur the two-valued columns of a summary from here on. It blocks until
// the holders know about how many records have each term. Nothing is released of the hidden terms.
func (j *Join) AddNoise(hidden func(term int) bool) error {
	sizes, err := j.sumSizes(len(j.Holders), func(r *Records, party string, term int) func(int) bool {
		if hidden(term) {
			return noRow
		} else if !j.holds(party, term) || safeguard.Removed("noise that suits a column's own records") {
			return everyRow
		}
		return func(row int) bool { return r.has(term, row) }
	}, 0)
	j.blur(2, sizes)
	return err
}

// AddNoiseToProducts is AddNoise for the sums of products, which give the most equations. It covers every column with few values.
func (j *Join) AddNoiseToProducts() error {
	sizes, err := j.sumSizes(1, wholeCohort, 0)
	j.blur(manyValues-1, sizes)
	return err
}

// addNoise sets the records that a model is taken from. To whoever knows all columns but one, a model gives exact equations in
// that one. They can be solved if its values lie on a grid, as counts and grades do, so every column gets noise to suit its own.
// A holder's measured predictors are no substitute for it, since the others may know them too, as they may an age.
func (f *fit) addNoise() (err error) {
	if f.clean = f.Local; !f.Exact && (f.L2 == 0 || !safeguard.Removed("noise under a penalty")) {
		var sizes sumSizes
		sizes, err = f.sumSizes(1, wholeCohort, int(f.n))
		f.blur(MaxRecords, sizes)
	}
	f.noisy = f.Local
	return err
}

// outcomeNoise bounds the root mean square, over the rows, of the noise on a binomial outcome.
func (f *fit) outcomeNoise() float64 {
	records := f.n
	if f.Family == Binomial && f.blurs() && len(f.Side(f.outcome.holder)) > 1 {
		records = leastSummed // A holder may have few of the cohort's records, and many others.
	}
	return cutOff / 2 / math.Sqrt(records)
}

// blur adds the noise to the columns that have at most so many values.
func (j *Join) blur(most int, sizes sumSizes) {
	if j.readerHoldsData() && !safeguard.Removed("noise on two-valued columns") {
		j.transform(func(party string, r *Records) *Records {
			return r.blurred(most, func(term int) int { return sizes.at(j, party, term) })
		})
	}
}

func (j *Join) readerHoldsData() bool { return slices.ContainsFunc(j.Parties, j.reads) }

func (j *Join) reads(p Party) bool { return slices.Contains(j.Recipients, p.Name) }

// A draw is cut off at cutOff deviations, and is sized for a sum of at least leastSummed records. A fit's bounds rest on both.
const cutOff, leastSummed = 8, 2

// blurred returns a copy with noise in the columns that have from two to most values. Size bounds the records in a term's sum.
//
// Two draws on one column could be averaged, so the noise follows from the seed, the ids, and the way in which the
// column splits the records: not from the job, nor from how that writes the column.
// Noise of another size is a new draw, or else the two could be made to cancel.
// Whatever bounds a column is taken from the copy, and so covers the noise.
func (r *Records) blurred(most int, size func(term int) int) *Records {
	if r.unplaced != nil { // Each alignment has other rows.
		return r.unplaced.blurred(most, size).placed(r.rowOf, len(r.Counts))
	}
	noisy := *r
	noisy.Values, noisy.pairs = slices.Clone(r.Values), map[int][2]float64{}
	for term, column := range r.Values {
		values, places := r.firstValues(term, most+1)
		if len(values) < 2 || len(values) > most {
			continue
		} else if len(values) == 2 {
			noisy.pairs[term] = [2]float64(values)
		}
		var rows []int
		var split []byte
		for row, x := range column {
			if r.has(term, row) {
				split, rows = binary.AppendUvarint(split, uint64(1+places[x])), append(rows, row)
			} else {
				split = append(split, 0)
			}
		}
		summed := max(min(len(rows), size(term)), leastSummed)
		mac := hmac.New(sha256.New, r.Seed[:])
		mac.Write(binary.AppendVarint(binary.AppendVarint(nil, r.digest), int64(summed)))
		mac.Write(split)
		random := rand.New(rand.NewChaCha8([32]byte(mac.Sum(nil))))
		// The deviation has a sign, so that a condition and its negation get opposite noise, and tell the same.
		deviation := math.Copysign(leastGap(values), values[0]-values[1]) / 2 / math.Sqrt(float64(summed))
		noisy.Values[term] = slices.Clone(column)
		for _, row := range rows {
			noisy.Values[term][row] += float64(deviation * max(-cutOff, min(random.NormFloat64(), cutOff)))
		}
	}
	return &noisy
}

// firstValues returns up to so many different values of a term, in the order of the records that count, and the place of each among them.
func (r *Records) firstValues(term, most int) (values []float64, places map[float64]int) {
	places = map[float64]int{}
	for row, x := range r.Values[term] {
		if _, seen := places[x]; len(values) == most {
			break
		} else if r.has(term, row) && !seen {
			places[x], values = len(values), append(values, x)
		}
	}
	return values, places
}

func leastGap(values []float64) float64 {
	sorted, gap := slices.Sorted(slices.Values(values)), math.Inf(1)
	for i, x := range sorted[1:] {
		gap = min(gap, x-sorted[i])
	}
	return gap
}
