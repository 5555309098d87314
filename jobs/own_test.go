package jobs_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/jobs/report"
)

// In these tests party a is the recipient. It knows its own columns, and must not learn which of its records party b lets count.

// stages is party b's file. Half of the people have stage 1.
func stages(people int) string {
	return file("id,hiv,stage,third", people, func(i int) string { return fmt.Sprintf("P%04d,%d,%d,%d", i, i%2, i/3%2, i%3) })
}

// shownCounts returns the columns of a summary that have an n.
func shownCounts(t *testing.T, keys, own string) (shown []string) {
	t.Helper()
	var got map[string]struct{ N *int }
	if result, err := seeded(t, "analysis: summary, join: id, "+keys, 1, own, stages(400)).plain(t); err != nil || json.Unmarshal(result.Value, &got) != nil {
		t.Fatal(jobs.Detail(err))
	}
	for name, column := range got {
		if column.N != nil {
			shown = append(shown, name)
		}
	}
	return slices.Sorted(slices.Values(shown))
}

// The recipient lacks the weight of a few people. Two counts would differ by as many of those as the other party lets count.
func TestAMissingCellShowsNothingOfItsRecord(t *testing.T) {
	for _, c := range []struct {
		keys    string
		missing int
		want    string
	}{
		{"columns: [age, weight, hiv], where: [stage == 1]", 1, "age hiv"},
		{"columns: [age, weight, hiv], where: [stage == 0]", 1, "age hiv"},
		{"columns: [age, weight, hiv], overlap: true", 4, "age hiv"},
		{"columns: [weight, hiv], where: [stage == 1]", 3, "hiv"},
		{"columns: [weight], where: [stage == 1]", 1, "weight"},
		{"columns: [age, weight, hiv], where: [stage == 1]", 0, "age hiv weight"},
		{"columns: [age, weight, hiv], where: [stage == 1]", 5, "age hiv weight"},
		{"columns: [age, weight, hiv], where: [age > 0]", 1, "age hiv weight"}, // No other party leaves anything out.
	} {
		own := file("id,age,weight", 400, func(i int) string {
			if i < c.missing {
				return fmt.Sprintf("P%04d,%d,", i, 20+i%61)
			}
			return fmt.Sprintf("P%04d,%d,%d", i, 20+i%61, 50+i%47)
		})
		if got := strings.Join(shownCounts(t, c.keys, own), " "); got != c.want {
			t.Errorf("%+v: of the columns, %s is shown", c, got)
		}
	}
}

// Everybody has a z, and an x or a y. One person has both, so the counts of x and y less that of z would say whether that one counts.
func TestThreeCountsTogetherShowNoRecord(t *testing.T) {
	for both, want := range map[int]string{1: "x y", 10: "x y z"} {
		own := file("id,x,y,z", 400, func(i int) string {
			cell := func(present bool) string { return map[bool]string{true: fmt.Sprint(20 + i%61)}[present] }
			return fmt.Sprintf("P%04d,%s,%s,%d", i, cell(i < 200+both), cell(i >= 200), i%47)
		})
		if got := strings.Join(shownCounts(t, "columns: [x, y, z], where: [stage == 1]", own), " "); got != want {
			t.Errorf("with %d in both, %s is shown", both, got)
		}
	}
}

// withheldOf lists what a summary or a correlation lacks, and checks that the result says so.
func withheldOf(t *testing.T, value []byte) string {
	t.Helper()
	var correlation struct {
		Matrix   [][]*float64
		Withheld []string
	}
	if json.Unmarshal(value, &correlation) == nil && correlation.Matrix != nil {
		if p, kept := len(correlation.Matrix), len(correlation.Matrix)-len(correlation.Withheld); strings.Count(string(value), "null") != p*p-kept*kept {
			t.Errorf("the nulls are not those of the withheld columns: %s", value)
		}
		return strings.Join(correlation.Withheld, ", ")
	}
	var summary map[string]struct {
		N, Mean, Variance *float64
		Withheld          bool
	}
	if err := json.Unmarshal(value, &summary); err != nil {
		t.Fatal(err)
	}
	var lacks []string
	for name, c := range summary {
		switch {
		case c.N == nil || c.Withheld != (c.Variance == nil):
			t.Errorf("%s is hidden, and not withheld: %s", name, value)
		case c.Mean == nil:
			lacks = append(lacks, name)
		case c.Variance == nil:
			lacks = append(lacks, "the variance of "+name)
		}
	}
	return strings.Join(slices.Sorted(slices.Values(lacks)), ", ")
}

func TestOwnSumsShowNoRecord(t *testing.T) {
	const summary, correlation, selected = "analysis: summary, columns: [x, y, hiv]", "analysis: correlation, columns: [x, y, hiv]", ", where: [stage == 1]"
	// A case changes the first record, or all of them, of whole numbers x and y that have a deviation of about 15.
	type change func(i int, x, y, uniform float64) (float64, float64)
	first := func(x0 float64) change {
		return func(i int, x, y, _ float64) (float64, float64) {
			return map[bool]float64{true: x0, false: x}[i == 0], y
		}
	}
	twins := func(i int, x, _, _ float64) (float64, float64) { return x, x + map[int]float64{0: 1}[i] }
	fives := func(i int, x, y, _ float64) (float64, float64) {
		return 5*math.Mod(x, 20) + map[int]float64{7: 2}[i], y
	}
	digits := func(_ int, x, y, uniform float64) (float64, float64) { return x + uniform, y }
	twenty := func(f func(x, uniform float64) (float64, float64)) change {
		return func(i int, x, y, uniform float64) (float64, float64) {
			some, most := f(x, uniform)
			return map[bool]float64{true: some, false: most}[i < 20], y
		}
	}
	imputed := twenty(func(x, uniform float64) (float64, float64) { return x + math.Round(uniform*1e6)/1e6, x })
	sparse := twenty(func(_, uniform float64) (float64, float64) { return 9000 + math.Round(uniform*1e5)/100, 7 })
	corrected := func(i int, x, _, uniform float64) (float64, float64) {
		return x, x + map[bool]float64{true: 20 + math.Round(10*uniform)}[i < 4]
	}
	years := func(i int, x, y, uniform float64) (float64, float64) {
		return 365*x + map[bool]float64{true: 1 + math.Round(300*uniform)}[i < 6], y
	}
	doses := func(i int, x, y, _ float64) (float64, float64) {
		return 5*math.Mod(x, 10) + map[int]float64{7: 2}[i], y
	}
	binary := func(_ int, x, y, _ float64) (float64, float64) { return math.Mod(x, 2), []float64{0.1, 0.7}[int(y)%2] }
	for name, c := range map[string]struct {
		keys   string
		people int
		change change
		want   string
	}{
		"ordinary values":                       {summary + selected, 400, first(40), ""},
		"ordinary values, correlated":           {correlation + selected, 400, first(40), ""},
		"an outlier in the squares":             {summary + selected, 400, first(160), "the variance of x"},
		"an outlier in the sum":                 {summary + selected, 400, first(1000), "x"},
		"an outlier, correlated":                {correlation + selected, 400, first(160), "x"},
		"an outlier in a difference":            {summary + selected, 400, twins, "y"},
		"an outlier where all count":            {summary + ", where: [stage >= 0]", 400, first(1000), ""},
		"an outlier where nobody selects":       {summary, 400, first(1000), ""},
		"a mild outlier where all count":        {correlation, 400, first(160), ""},
		"an outlier that weights another's sum": {correlation, 400, first(1000), "x"},
		"one value off the fives":               {summary + selected, 400, fives, "x"},
		"one value off the fives, correlated":   {correlation + selected, 400, fives, "x"},
		"one value that weights another's sum":  {correlation, 400, fives, "x"},
		"few records with more digits":          {summary + selected, 1000, imputed, "x"},
		"few records with amounts":              {summary + selected, 1000, sparse, "x"},
		"few records with amounts, correlated":  {correlation + selected, 1000, sparse, "x"},
		"few records with a correction":         {summary + selected, 1000, corrected, "y"},
		"few records off whole years":           {summary + selected, 1000, years, "x"},
		"one value among few, with noise":       {correlation + selected, 400, doses, "x"},
		"two values and their noise":            {correlation + selected, 200, binary, ""},
		"an outlier where most count":           {summary + ", where: [third > 0]", 400, first(1000), "x"},
		"many digits in a long file":            {summary + selected, 400, digits, ""},
		"many digits in a short file":           {summary + selected, 120, digits, "the variance of x"},
		"many digits, correlated":               {correlation + selected, 120, digits, "x"},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			own := file("id,x,y", c.people, func(i int) string {
				x, y := c.change(i, float64(20+random.IntN(53)), float64(50+random.IntN(47)), float64(random.IntN(1e9))/1e9)
				return fmt.Sprintf("P%04d,%.9f,%g", i, x, y)
			})
			result, err := seeded(t, c.keys+", join: id", 1, own, stages(c.people)).plain(t)
			if err != nil {
				t.Fatal(jobs.Detail(err))
			} else if got := withheldOf(t, result.Value); got != c.want {
				t.Errorf("got withheld %q, want withheld %q", got, c.want)
			}
		})
	}
}

// A step of 1 is so small beside a deviation of 15 that the figures can stay. Their last digits must not depend on the first record.
func TestARareDigitIsRoundedAway(t *testing.T) {
	for _, keys := range []string{"summary, where: [stage == 0]", "correlation"} {
		results := map[string]bool{}
		for _, first := range []string{"40", "40.25", "39.999999999999"} {
			own := strings.Replace(file("id,x", 400, func(i int) string { return fmt.Sprintf("P%04d,%d", i, 20+i*7%53) }), "P0000,20", "P0000,"+first, 1)
			result, err := seeded(t, "join: id, columns: [x, hiv], analysis: "+keys, 1, own, stages(400)).plain(t)
			if err != nil {
				t.Fatal(jobs.Detail(err))
			} else if results[string(result.Value)] = true; withheldOf(t, result.Value) != "" {
				t.Errorf("%s is withheld for a value of %s", keys, first)
			}
		}
		if len(results) > 1 {
			t.Errorf("%s shows the rare digit: %v", keys, results)
		}
	}
}

// The two sums would differ by 1 if the fourth record counts, and else agree.
func TestTwoStepsDoNotSplitTwinColumns(t *testing.T) {
	own := file("id,x,y,z", 400, func(i int) string {
		return fmt.Sprintf("P%04d,%d,%d,%d", i, 20+i*7%53, 20+i*7%53+map[int]int{3: 1}[i], 50+i*11%47)
	})
	for _, join := range []string{", join: id", linked} {
		const steps = "where: [stage == 1], steps: [{name: A, analysis: summary, columns: [x]}, " +
			"{name: B, analysis: summary, columns: [x, z]}, {name: C, analysis: summary, columns: [y]}, {name: D, analysis: correlation, columns: [y, hiv]}]"
		result, err := seeded(t, steps+join, 1, own, stages(400)).encrypted(t)
		var got map[string]json.RawMessage
		if err != nil || json.Unmarshal(result.Value, &got) != nil {
			t.Fatal(jobs.Detail(err))
		}
		for step, want := range map[string]string{"A": "", "B": "", "C": "y", "D": "y"} {
			if withheld := withheldOf(t, got[step]); withheld != want {
				t.Errorf("step %s: got withheld %q, want withheld %q", step, withheld, want)
			}
		}
	}
}

func TestWhatTwoStepsMaySplit(t *testing.T) {
	for name, c := range map[string]struct {
		x, y func(i int) any
		want string
	}{
		"grades":            {func(i int) any { return i * 7 % 5 }, func(i int) any { return i*7%5 + map[int]int{3: 1}[i] }, "y"},
		"an age and a year": {func(i int) any { return 20 + i*7%53 }, func(i int) any { return 2000 - i*7%53 + map[int]int{3: 1}[i] }, "y"},
		"one rare digit":    {rareDigit, rareDigit, ""},
	} {
		own := file("id,x,y", 400, func(i int) string { return fmt.Sprintf("P%04d,%v,%v", i, c.x(i), c.y(i)) })
		const steps = "join: id, where: [stage == 1], steps: [{name: A, analysis: summary, columns: [x]}, {name: B, analysis: summary, columns: [y]}]"
		var got map[string]json.RawMessage
		if result, err := seeded(t, steps, 1, own, stages(400)).plain(t); err != nil || json.Unmarshal(result.Value, &got) != nil {
			t.Fatal(jobs.Detail(err))
		} else if withheld := withheldOf(t, got["B"]); withheld != c.want {
			t.Errorf("%s: got withheld %q, want withheld %q", name, withheld, c.want)
		}
	}
}

func rareDigit(i int) any { return float64(20+i*7%53) + map[int]float64{3: 0.3}[i] }

func TestAHospitalWithoutRecords(t *testing.T) {
	for _, analysis := range []string{"summary", "correlation"} {
		result, err := seeded(t, "analysis: "+analysis+", columns: [age, weeks]"+linked, 1, extract("id,weeks", 0, 200), extract("id,age", 0, 200), "id,age\n").plain(t)
		if err != nil || !strings.Contains(string(result.Value), `"n":200`) {
			t.Errorf("the %s gives %v and %v", analysis, result, err)
		}
	}
}

// The second hospital has no outlier and is no recipient. If it gave its part, that would pass for the whole.
func TestASideWithholdsTogether(t *testing.T) {
	costs := func(from, to int) string {
		return file("id,cost", to-from, func(i int) string {
			return fmt.Sprintf("P%04d,%d", from+i, map[bool]int{true: 9000, false: 20 + i*7%53}[from+i == 0])
		})
	}
	for _, analysis := range []string{"summary", "correlation"} {
		s := seeded(t, "analysis: "+analysis+", columns: [cost, hiv], where: [stage == 1]"+linked, 1, costs(0, 100), costs(100, 200), stages(200))
		result, err := s.encrypted(t)
		if err != nil {
			t.Fatal(jobs.Detail(err))
		} else if got := withheldOf(t, result.Value); got != "cost" {
			t.Errorf("the %s withholds %q", analysis, got)
		}
		var text strings.Builder
		if err := report.Text(&text, s.job, result); err != nil || !strings.Contains(text.String(), "Figures of cost were hidden") {
			t.Errorf("the report does not say why: %v\n%s", err, &text)
		}
	}
}
