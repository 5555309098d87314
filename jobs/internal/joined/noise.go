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
//
// That much hides a record from one equation. Among d equations, a typical record stands out √d times as far, and where the
// other columns leave few records in doubt, those could be read. So the noise for d equations is √d times as large.

const (
	// manyValues is how many different values make a column a measured one.
	manyValues = 16
	// solvable is how many records of a measured column one sum of products could determine: it has up to 60 bits, and a record at least 4.
	solvable = 16
)

// A blurring says how a holder adds noise to a term.
type blurring struct {
	// most is the number of values beyond which the term gets none.
	most int
	// summed bounds the records in the term's sums, and equations is the number of those sums.
	summed, equations int
	// short asks for noise of few digits, where that is as good. The holder knows those digits, so they count against its own sums.
	short bool
}

// perEquation returns the number of records among which the noise for one equation is spread. The equations
// are rounded up to a power of two, or else each further column in a job would give a new draw to average.
func perEquation(records, equations int) int {
	return max(records/ceilPow2(safeguard.Kept("noise that suits the number of equations", equations-1)+1), leastSummed)
}

// GuardSums has each holder blur the two-valued columns of a summary from here on, and each recipient withhold what would show it
// single records. It blocks until the holders know about how many records have each term. Nothing is released of the hidden terms.
func (j *Join) GuardSums(hidden func(term int) bool) error {
	sizes, err := j.sumSizes(len(j.Holders), func(r *Records, party string, term int) func(int) bool {
		if hidden(term) {
			return noRow
		} else if !j.holds(party, term) || safeguard.Removed("noise that suits a column's own records") {
			return everyRow
		}
		return func(row int) bool { return r.has(term, row) }
	}, 0)
	if err != nil {
		return err
	}
	j.guarded = true
	j.blur(func(_ *Records, party string, term int) blurring {
		return blurring{most: 2, summed: sizes.at(j, party, term), equations: 1, short: true}
	})
	return j.withhold(func(party string, r *Records) {
		j.judgeSums(party, r, func(term int) int { return sizes.own(party, term) })
	})
}

// GuardProducts is GuardSums for the sums of products, which give an equation for each other column.
// The noise covers every column with few values, and all columns if the records are few.
func (j *Join) GuardProducts() error {
	sizes, err := j.sumSizes(1, wholeCohort, 0)
	if err != nil {
		return err
	}
	j.guarded = true
	before := j.Local
	j.blur(func(_ *Records, party string, term int) blurring {
		b := blurring{most: manyValues - 1, summed: sizes.at(j, party, term), equations: len(j.Holders) - 1, short: true}
		if perEquation(b.summed, b.equations) <= solvable && !safeguard.Removed("noise on a few measurements") {
			b.most = MaxRecords
		}
		return b
	})
	return j.withhold(func(party string, r *Records) {
		clean, _ := before(party) // It has not failed, or there would be no r.
		j.judgeProducts(party, r, clean, sizes.own(party, 0))
	})
}

// addNoise sets the records that a model is taken from. To whoever knows all columns but one, a model gives exact equations in
// that one. They can be solved if its values lie on a grid, as counts and grades do, so every column gets noise to suit its own.
// A holder's measured predictors are no substitute for it, since the others may know them too, as they may an age.
func (f *fit) addNoise() (err error) {
	if f.clean = f.Local; !f.Exact && (f.L2 == 0 || !safeguard.Removed("noise under a penalty")) {
		var sizes sumSizes
		sizes, err = f.sumSizes(1, wholeCohort, int(f.n))
		f.blur(func(r *Records, party string, term int) blurring {
			b := blurring{most: MaxRecords, summed: sizes.at(f.Join, party, term), equations: 1}
			if term == outcomeTerm && (f.Family != Poisson || r.isTwoValued(term)) {
				b.equations = f.equations()
			}
			return b
		})
	}
	f.noisy = f.Local
	return err
}

// equations is the number of sums for which the outcome's noise is sized. That of a predictor is sized for one, or it would shrink the coefficient.
//
// A binomial model without a penalty needs no more either. If it leaves too few records in doubt, their weights are so
// small that the noise for one equation moves it by a standard error, and [newton.takeNoisy] refuses it.
func (f *fit) equations() int {
	if f.Family == Binomial && f.L2 == 0 {
		return 1
	}
	return max(len(f.Columns), 1)
}

// outcomeNoise bounds the root mean square, over the rows, of the noise on a binomial outcome.
func (f *fit) outcomeNoise() float64 {
	records := f.n
	if f.Family == Binomial && f.blurs() {
		records = float64(perEquation(int(f.n), f.equations()))
		if len(f.Side(f.outcome.holder)) > 1 {
			records = leastSummed // A holder may have few of the cohort's records, and many others.
		}
	}
	return cutOff / 2 / math.Sqrt(records)
}

// blur adds noise to each holder's terms from here on.
func (j *Join) blur(of func(r *Records, party string, term int) blurring) {
	if j.readerHoldsData() && !safeguard.Removed("noise on two-valued columns") {
		j.transform(func(party string, r *Records) *Records {
			return r.blurred(func(term int) blurring { return of(r, party, term) })
		})
	}
}

func (j *Join) readerHoldsData() bool { return slices.ContainsFunc(j.Parties, j.reads) }

func (j *Join) reads(p Party) bool { return slices.Contains(j.Recipients, p.Name) }

// A draw is cut off at cutOff deviations, and is sized for a sum of at least leastSummed records. A fit's bounds rest on both.
const cutOff, leastSummed = 8, 2

// blurred returns a copy with noise in the columns that are not constant.
//
// Two draws on one column could be averaged, so the noise follows from the seed, the ids, and the way in which the
// column splits the records: not from the job, nor from how that writes the column.
// Noise of another size is a new draw, or else the two could be made to cancel.
// Whatever bounds a column is taken from the copy, and so covers the noise.
func (r *Records) blurred(of func(term int) blurring) *Records {
	if r.unplaced != nil { // Each alignment has other rows.
		return r.unplaced.blurred(of).placed(r.rowOf, len(r.Counts))
	}
	noisy := *r
	noisy.Values, noisy.corrections, noisy.pairs = slices.Clone(r.Values), map[int]float64{}, map[int][2]float64{}
	for term, column := range r.Values {
		b := of(term)
		values, places := r.firstValues(term, b.most+1)
		if len(values) < 2 || len(values) > b.most {
			continue
		} else if len(values) == 2 {
			noisy.pairs[term] = [2]float64(values)
		}
		var split []byte
		for row, x := range column {
			if r.has(term, row) {
				split = binary.AppendUvarint(split, uint64(1+places[x]))
			} else {
				split = append(split, 0)
			}
		}
		rows := r.having(term)
		records := min(len(rows), b.summed)
		summed := perEquation(records, b.equations)
		// The gap has a sign, so that a condition and its negation get opposite noise, and tell the same.
		gap, deviation := math.Copysign(leastGap(values), values[0]-values[1]), 0.5/math.Sqrt(float64(summed))
		add := func(x, noise float64) float64 { return x + float64(gap*noise) }
		if b.short && len(values) == 2 && summed > solvable {
			deviation, add = shortNoise(deviation, values[0], values[1])
		}
		mac := hmac.New(sha256.New, r.Seed[:])
		mac.Write(binary.BigEndian.AppendUint64(binary.AppendVarint(nil, r.digest), math.Float64bits(deviation)))
		mac.Write(split)
		random := rand.New(rand.NewChaCha8([32]byte(mac.Sum(nil))))
		// The squares of n draws add up to n·σ², give or take √(2/n) of that. What is left
		// of four such deviations keeps the variance of a constant column above zero.
		certain := max(1-4*math.Sqrt(2/float64(records)), 0)
		noisy.Values[term], noisy.corrections[term] = slices.Clone(column), math.Abs(gap)*deviation*math.Sqrt(certain)
		for _, row := range rows {
			noisy.Values[term][row] = add(column[row], deviation*max(-cutOff, min(random.NormFloat64(), cutOff)))
		}
	}
	return &noisy
}

// shortNoise returns a deviation of at least the given one, and a function that adds such noise, times a − b, in steps of
// a fourth to an eighth of it. The distance from a to b is a whole number of those steps, so no remainder tells the two apart.
func shortNoise(least, a, b float64) (deviation float64, add func(x, noise float64) float64) {
	_, exponent := math.Frexp(least)
	step := math.Ldexp(1, exponent-3)
	// The sum of 0.1 and 0.6/64 has 17 digits unless it is rounded. Fourteen are kept, where that leaves the noise whole.
	units := math.Pow10(13 - int(math.Floor(math.Log10(max(math.Abs(a), math.Abs(b))))))
	return math.Ceil(least/step) * step, func(x, noise float64) float64 {
		x += float64((a - b) * math.Round(noise/step) * step)
		if units >= 1 && units <= 1e22 && math.Abs(a-b)*step*units > 1000 {
			return math.Round(x*units) / units
		}
		return x
	}
}

func (r *Records) isTwoValued(term int) bool {
	values, _ := r.firstValues(term, 3)
	return len(values) == 2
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
