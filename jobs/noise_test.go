package jobs_test

import (
	"encoding/json"
	"fmt"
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
	// The outcome's weight is 1/4 in each record, and the penalty adds to that.
	penalized := func(r noisyResult) float64 { return r.Coefficients["weeks"] * r.N * (0.25 + 0.1) }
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

// The recipient lacks the weight of a few people. Its two counts would differ by as many of those as the other party lets count.
func TestAMissingCellShowsNothingOfItsRecord(t *testing.T) {
	const summary = "analysis: summary, columns: [age, weight, hiv], join: id"
	for _, c := range []struct {
		keys    string
		missing int
		hidden  bool
	}{
		{", where: [stage == 1]", 1, true},
		{", where: [stage == 0]", 1, true},
		{", overlap: true", 4, true},
		{", where: [stage == 1]", 0, false},
		{", where: [stage == 1]", 5, false},
		{", where: [age > 0]", 1, false}, // No other party leaves anything out.
	} {
		own := file("id,age,weight", 400, func(i int) string {
			if i < c.missing {
				return fmt.Sprintf("P%04d,%d,", i, 20+i%61)
			}
			return fmt.Sprintf("P%04d,%d,%d", i, 20+i%61, 50+i%47)
		})
		other := file("id,hiv,stage", 400, func(i int) string { return fmt.Sprintf("P%04d,%d,%d", i, i%2, i/3%2) })
		var got struct{ Age, Weight, HIV struct{ N *int } }
		if result, err := seeded(t, summary+c.keys, 1, own, other).plain(t); err != nil || json.Unmarshal(result.Value, &got) != nil {
			t.Fatal(jobs.Detail(err))
		}
		if got.Age.N == nil || got.HIV.N == nil || got.Weight.N == nil && !c.hidden {
			t.Errorf("%+v: too much is hidden", c)
		} else if got.Weight.N != nil && c.hidden {
			t.Errorf("%+v: the weight is shown", c)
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
