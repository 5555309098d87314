package jobs_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/bfv"
)

// A noisyResult has the figures of a summary of the column died, of a correlation, or of a model.
type noisyResult struct {
	Died         struct{ N, Sum, Variance float64 }
	N            float64
	Matrix       [][]float64
	Coefficients map[string]float64
}

// seeded returns a job that party a reads, with a seed for the noise of party b. The other seeds never change.
func seeded(t *testing.T, keys string, seed byte, texts ...string) *study {
	t.Helper()
	sources := csvs(texts...)
	for i := range sources {
		sources[i].Seed = [32]byte{1, byte(i)}
	}
	sources[1].Seed[2] = seed
	s, err := newStudy(t, parse(t, keys+", recipients: [a]"), sources...)
	if err != nil {
		t.Fatal(jobs.Detail(err))
	}
	return s
}

// twoHospitals has a registry, last, that links all of the first hospital's people and 12 of the second's.
func twoHospitals() []string {
	return []string{extract("id,died", 0, 300), extract("id,died", 300, 600), extract("id,weeks", 0, 312)}
}

// Each figure is scaled to a sum of party b's column died, whose noise must have a deviation near 0.5.
func TestNoiseSuitsTheRecordsInASum(t *testing.T) {
	const summary, people, weeksDeviation = "analysis: summary, columns: [died], join: id", 800, 13.6
	ages, places := extract("id,age", 0, people), file("id,place", people, func(i int) string { return fmt.Sprintf("P%04d,%d", i, i) })
	diedAmong := func(first int, others string) string {
		return file("id,died", people, func(i int) string {
			if i < first {
				return fmt.Sprintf("P%04d,%d", i, i%2)
			}
			return fmt.Sprintf("P%04d,%s", i, others)
		})
	}
	sum := func(r noisyResult) float64 { return r.Died.Sum }
	// The outcome's weight is 1/4 in each record, and the penalty adds to that. Two predictors take twice the variance.
	penalized := func(r noisyResult) float64 { return r.Coefficients["weeks"] * r.N * (0.25 + 0.1) / math.Sqrt2 }
	const logistic = "analysis: logistic_regression, join: id, outcome: died, predictors: [weeks, age], standardize: true, l2: 0.1"
	for name, c := range map[string]struct {
		keys   string
		texts  []string
		figure func(noisyResult) float64
	}{
		"a short file":       {summary + ", overlap: true, where: [age > 0]", []string{extract("id,age", 0, 30), extract("id,died", 0, people)}, sum},
		"a narrow condition": {summary + ", where: [age < 32]", []string{ages, extract("id,died", 0, people)}, sum},
		"missing values":     {summary + ", where: [place >= 370]", []string{places, diedAmong(400, "")}, sum},
		"a lone holder":      {summary, []string{ages, diedAmong(30, "")}, sum},
		"the squares of a rare value": {summary, []string{ages, diedAmong(12, "0")}, func(r noisyResult) float64 {
			return r.Died.Variance*(r.Died.N-1) + r.Died.Sum*r.Died.Sum/r.Died.N
		}},
		"the rest of a side": {summary + ", overlap: true, where: [weeks >= 0]", twoHospitals(), sum},
		"the rest of a side, correlated": {"analysis: correlation, columns: [died, weeks]" + linked, twoHospitals(), func(r noisyResult) float64 {
			return r.Matrix[0][1] * r.N / 2
		}},
		"the rest of a side, in a model": {glm("binomial", "died ~ weeks") + linked, twoHospitals(), func(r noisyResult) float64 {
			return r.Coefficients["weeks"] * r.N * weeksDeviation / 4
		}},
		"a small penalty": {logistic, []string{extract("id,weeks", 0, 128), extract("id,age,died", 0, 128)}, penalized},
	} {
		t.Run(name, func(t *testing.T) {
			var figures []float64
			for seed := range byte(24) {
				var got noisyResult
				if result, err := seeded(t, c.keys, seed, c.texts...).plain(t); err != nil || json.Unmarshal(result.Value, &got) != nil {
					t.Fatal(jobs.Detail(err))
				}
				figures = append(figures, c.figure(got))
			}
			if deviation := stat.StdDev(figures, nil); !(deviation > 0.3 && deviation < 0.7) {
				t.Errorf("the noise has a deviation of %.2f, want about 0.5", deviation)
			}
		})
	}
}

// The registry has a load for one of the recipient's people, and for 77 of the other hospital's. The two counts together would show that one.
func TestARecipientReadsNoRestOfAnotherSidesColumn(t *testing.T) {
	loads := file("id,load", 200, func(i int) string {
		if i == 3 || i >= 200-77 {
			return fmt.Sprintf("P%04d,%d", i, i)
		}
		return fmt.Sprintf("P%04d,", i)
	})
	s := seeded(t, "analysis: summary, columns: [died, load]"+linked, 1, extract("id,died", 0, 90), extract("id,died", 90, 200), loads)
	read := map[uint64]bool{}
	s.inspect = func(_ *schemes.Ciphertext, pt *schemes.Plaintext, recipients []string) {
		means := make([]uint64, pt.Meta().Slots())
		if len(recipients) > 1 || recipients[0] != "a" || bfv.Decode(pt, means) != nil {
			return
		}
		for _, mean := range means { // A chain opens a count as its mean over a power of two of rows.
			for rows := uint64(1); rows <= uint64(len(means)); rows *= 2 {
				read[mean*rows%pt.Meta().Prime()] = true
			}
		}
	}
	if _, err := s.encrypted(t); err != nil {
		t.Fatal(jobs.Detail(err))
	}
	if !read[78] || !read[110] {
		t.Fatal("the count of the loads, or the rest of the recipient's own column, was not seen")
	} else if read[77] {
		t.Error("the recipient can tell that one of its own people has a load")
	}
}

// The recipient could solve exact sums of products for so few records, however many values they have.
func TestAFewMeasurementsGetNoise(t *testing.T) {
	for people, noisy := range map[int]bool{16: true, 200: false} {
		results := map[string]bool{}
		for seed := range byte(2) {
			result, err := seeded(t, "analysis: correlation, columns: [age, weeks], join: id", seed, extract("id,age", 0, people), extract("id,weeks", 0, people)).plain(t)
			if err != nil {
				t.Fatal(jobs.Detail(err))
			}
			results[string(result.Value)] = true
		}
		if len(results) == 1 && noisy {
			t.Errorf("%d records get no noise", people)
		} else if len(results) > 1 && !noisy {
			t.Errorf("%d records get noise", people)
		}
	}
}

// The noise for seven equations has a third of the variance of a value as rare as this one.
func TestNoiseDoesNotShrinkACorrelation(t *testing.T) {
	const people, cases = 600, 6
	for others, c := range map[int]struct {
		seeds     byte
		tolerance float64
	}{7: {12, 0.06}, 33: {3, 0.3}} { // More than 32 columns are packed.
		names := make([]string, others)
		for k := range names {
			names[k] = fmt.Sprint("x", k)
		}
		rare := file("id,rare,"+strings.Join(names, ","), people, func(i int) string {
			line := fmt.Sprintf("%d,%d", i, 1-min(i/cases, 1))
			for k := range others {
				line += fmt.Sprint(",", (i*(k+3)+i*i)%101+200*(1-min(i/cases, 1)))
			}
			return line
		})
		keys := "analysis: correlation, join: id, columns: [rare, " + strings.Join(names, ", ") + "]"
		coefficient := func(result *jobs.Result, err error) float64 {
			var got noisyResult
			if err != nil || json.Unmarshal(result.Value, &got) != nil {
				t.Fatal(jobs.Detail(err))
			}
			return got.Matrix[0][1]
		}
		ids := file("id", people, func(i int) string { return fmt.Sprint(i) })
		var noisy []float64
		for seed := range c.seeds {
			noisy = append(noisy, coefficient(seeded(t, keys, seed, ids, rare).plain(t)))
		}
		if got, want := stat.Mean(noisy, nil), coefficient(try(t, keys, ids, rare)); math.Abs(got/want-1) > c.tolerance {
			t.Errorf("among %d columns the coefficient is %.3f on average, want %.3f", others+1, got, want)
		}
	}
}

// A side's columns are not centred, and a grid only at the middle of its holder's range, which may lie far from the cohort.
func TestNoiseOnAColumnFarFromZero(t *testing.T) {
	years := func(from, to int, last string) string {
		return file("id,year", to-from, func(i int) string { return fmt.Sprintf("P%04d,%d", from+i, 2019+(from+i)%3) }) + last
	}
	weeks := file("id,weeks", 400, func(i int) string { return fmt.Sprintf("P%04d,%d", i, 20*(i%3)+i*7%41) })
	for _, texts := range [][]string{{weeks, years(0, 200, ""), years(200, 400, "")}, {weeks, years(0, 400, "P9999,999\n")}} {
		const keys = "analysis: correlation, columns: [year, weeks]" + linked
		want, err := try(t, keys, texts...)
		if err != nil {
			t.Fatal(jobs.Detail(err))
		}
		got, err := seeded(t, keys, 1, texts...).plain(t)
		if err != nil {
			t.Fatal(jobs.Detail(err))
		}
		wantJSON(t, got.Value, string(want.Value), tolerance{Abs: 0.01})
	}
}

func TestNoiseIsNotCutOffAtADeclaredRange(t *testing.T) {
	const people = 4000
	doses := file("id,died", people, func(i int) string { return fmt.Sprintf("P%04d,%d", i, i%2*999) })
	var got noisyResult
	result, err := seeded(t, "analysis: summary, columns: [died], ranges: {died: [0, 999]}, join: id", 1, extract("id,age", 0, people), doses).plain(t)
	if err != nil || json.Unmarshal(result.Value, &got) != nil {
		t.Fatal(jobs.Detail(err))
	} else if off := got.Died.Sum - 999*people/2; math.Abs(off) > 2500 {
		t.Errorf("the sum is off by %g", off)
	}
}

// The recipient's condition leaves a third value of the other's column, which then varies by its noise alone.
func TestNoiseAloneGivesNoLargeCorrelation(t *testing.T) {
	own := file("id,y,eighth", 800, func(i int) string { return fmt.Sprintf("P%04d,%d,%d", i, i*7%53, i%8) })
	other := file("id,x", 800, func(i int) string { return fmt.Sprintf("P%04d,%d", i, []int{3, 0, 1, 0, 1, 0, 1, 2}[i%8]) })
	for seed := range byte(8) {
		var got noisyResult
		result, err := seeded(t, "analysis: correlation, columns: [x, y], where: [eighth == 0], join: id", seed, own, other).plain(t)
		if err != nil || json.Unmarshal(result.Value, &got) != nil || got.Matrix[0][0] != 1 || math.Abs(got.Matrix[0][1]) > 0.45 {
			t.Errorf("got %v and %v", got.Matrix, err)
		}
	}
}

// A plain run knows every count. A node knows only those that it is told, and must still add the same noise.
func TestEachNodeIsToldTheSizeOfItsNoise(t *testing.T) {
	for _, keys := range []string{
		"analysis: summary, columns: [died, stage == 0]", "analysis: correlation, columns: [died, stage == 0]", "analysis: glm, family: binomial, formula: died ~ weeks",
	} {
		s := seeded(t, keys+linked, 1, extract("id,died", 0, 50), extract("id,died", 50, 150), extract("id,stage,weeks", -100, 68))
		want, err := s.plain(t)
		if err != nil {
			t.Fatal(jobs.Detail(err))
		}
		got, err := s.encrypted(t)
		if err != nil {
			t.Fatal(jobs.Detail(err))
		}
		wantJSON(t, got.Value, string(want.Value), tolerance{Abs: 1e-5, Rel: 1e-5})
	}
}
