package jobs_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/packed"
)

// file returns a header and so many rows.
func file(header string, rows int, row func(i int) string) string {
	lines := []string{header}
	for i := range rows {
		lines = append(lines, row(i))
	}
	return strings.Join(lines, "\n") + "\n"
}

// patients returns the records of ordinary patients, whose ids start at first. None is 61.
func patients(first, n int) string {
	return file("id,age,weight,sex,ill", n, func(i int) string {
		return fmt.Sprintf("%d,%d,%d,%d,%d", first+i, 30+i*7%29, 55+i*11%47, i%2, i/2%2)
	})
}

// seen returns all that a recipient gets of a job: its result, or its failure.
func seen(t *testing.T, keys string, unattended bool, texts ...string) string {
	t.Helper()
	sources := csvs(texts...)
	sources[len(sources)-1].SkipUnsuitable = unattended
	s, err := newStudy(t, parse(t, keys), sources...)
	if err != nil {
		t.Fatal(jobs.Detail(err))
	}
	result, err := s.plain(t)
	if e, ok := err.(*jobs.Error); ok { //nolint:errorlint // A job's failure is never wrapped.
		return e.Code + ": " + e.Message
	} else if err != nil {
		t.Fatal(err)
	}
	return string(result.Value)
}

// byDefault is seen for a job that people approve.
func byDefault(t *testing.T, keys string, texts ...string) []byte {
	t.Helper()
	return []byte(seen(t, keys, false, texts...))
}

var everyAnalysis = []string{
	"analysis: summary, columns: [weight]",
	"analysis: histogram, column: weight, edges: [60, 80, 100]",
	"analysis: crosstab, rows: [sex == 0, sex == 1], columns: [ill == 0, ill == 1]",
	"analysis: describe, columns: [weight, ill == 1]",
	"analysis: quantiles, column: weight, probs: [0.5]",
	"analysis: correlation, columns: [weight, id]",
	"analysis: linear_regression, outcome: weight, predictors: [id]",
	"analysis: logistic_regression, outcome: ill, predictors: [weight]",
	"analysis: survival, time: weight, event: ill, step: 20, horizon: 120",
}

func TestOneRecordIsTooFew(t *testing.T) {
	texts := []string{patients(0, 40), patients(100, 40) + "999,61,83,1,1\n", patients(200, 40)}
	for _, keys := range everyAnalysis {
		one, none := seen(t, keys+", where: [age == 61]", false, texts...), seen(t, keys+", where: [age == 62]", false, texts...)
		if !strings.HasPrefix(one, jobs.CodeTooFew) || one != none {
			t.Errorf("%s shows of one record %s, and of none %s", keys, one, none)
		}
		if all := seen(t, keys, false, texts...); !json.Valid([]byte(all)) {
			t.Errorf("%s on all the records: %s", keys, all)
		}
	}
	for keys, want := range map[string]string{
		"where: [age == 61]": "null", "where: [age == 62]": "null", "where: [id < 5]": "null",
		"where: [id < 4], recipients: [b]": "null", "where: [id < 5], recipients: [b]": "5",
		"where: [id < 5], recipients: [b], min_count: 6": "null", "where: [id < 3], recipients: [b], min_count: 3": "3",
		"where: [age == 61], exact: true": "1", "where: [age == 62], exact: true, min_count: 5": "0",
	} {
		wantJSON(t, byDefault(t, "analysis: count, "+keys, texts...), `{"n": `+want+`}`, tolerance{})
	}
}

func TestASmallSiteCannotBeSubtracted(t *testing.T) {
	large, small := patients(0, 100), patients(100, 2)
	for _, keys := range everyAnalysis {
		if got := seen(t, keys+", recipients: [a]", false, large, small); !strings.HasPrefix(got, jobs.CodeTooFew) {
			t.Errorf("%s lets the large site subtract itself from %s", keys, got)
		}
	}
	wantJSON(t, byDefault(t, "analysis: count", large, small), `{"n": null}`, tolerance{})
	// The small site learns only of a hundred records.
	wantJSON(t, byDefault(t, "analysis: count, recipients: [b]", large, small), `{"n": 102}`, tolerance{})
}

// Each job selects the one patient of 61 from a large cohort. Its answer must not
// change with that patient's weight, but for figures that the patient is a small part of.
func TestNoJobReadsOneRecord(t *testing.T) {
	for _, keys := range []string{
		"analysis: histogram, column: weight, edges: [70, 80, 90, 100], where: [age == 61]",
		"analysis: histogram, column: id, edges: [0, 999, 1000], where: [weight > 90]",
		"analysis: crosstab, rows: [age == 61, age != 61], columns: [weight < 90, weight >= 90]",
		"analysis: crosstab, rows: [age == 61, age != 61], columns: [weight >= 90]",
		"analysis: summary, columns: [age == 61], where: [weight > 90]",
		"analysis: logistic_regression, outcome: weight > 90, predictors: [sex], where: [age == 61]",
		"analysis: logistic_regression, outcome: age == 61, predictors: [weight]",
		"analysis: logistic_regression, outcome: age == 61, predictors: [id], where: [weight > 90]",
		"analysis: logistic_regression, outcome: weight > 90, predictors: [age == 61]",
		"analysis: linear_regression, outcome: weight, predictors: [age == 61]",
		"analysis: linear_regression, outcome: weight, predictors: [id > 998, id > 999]",
		"analysis: correlation, columns: [weight, age != 61]",
		"analysis: survival, time: weight, event: age == 61, step: 1, horizon: 120",
		"analysis: survival, time: weight, event: ill, groups: [age == 61, age != 61], step: 1, horizon: 120",
	} {
		with := func(weight string) string {
			return seen(t, keys, false, patients(0, 60), patients(100, 60)+"999,61,"+weight+",1,1\n", patients(1000, 60))
		}
		if light, heavy := with("83"), with("97"); light != heavy {
			t.Errorf("%s reads a record: it gives %s, or %s", keys, light, heavy)
		}
	}
}

// These jobs draw on the first party's own records, or cross two large groups.
// A person could see that; an automatic answer must not depend on it.
func TestNoUnattendedJobReadsOneRecord(t *testing.T) {
	peers := func(first, age int) string {
		return file("", 24, func(i int) string { return fmt.Sprintf("%d,%d,%d,0,%d", first+i, age, 80+i%2*15, i/2%2) })[1:]
	}
	for keys, first := range map[string]string{
		"analysis: count, where: [age == 61, weight > 90]":                                    patients(0, 60) + peers(500, 61),
		"analysis: crosstab, rows: [age == 61, age != 61], columns: [weight > 90]":            patients(0, 60) + peers(500, 61),
		"analysis: correlation, columns: [age > 60, sex], where: [weight > 90], parties: [b]": "",
	} {
		with := func(weight string) string {
			return seen(t, keys, true, first, patients(100, 120)+peers(600, 70)+"999,61,"+weight+",1,1\n")
		}
		if light, heavy := with("83"), with("97"); light != heavy {
			t.Errorf("%s reads a record: it gives %s, or %s", keys, light, heavy)
		}
	}
}

func TestASummaryHidesOnlyWhatIsSmall(t *testing.T) {
	text := file("x,rare,mostly2,sparse,both", 20, func(i int) string {
		return fmt.Sprintf("%d,%d,%d,%s,%d", i, i/17, 2-i/18, map[bool]string{true: "7", false: "NA"}[i < 4], i%2)
	})
	const hidden = `{"n": null, "mean": null, "variance": null, "std_dev": null, "sum": null}`
	wantJSON(t, byDefault(t, "analysis: summary, columns: [x, rare, mostly2, sparse, both, x < 17]", text),
		fmt.Sprintf(`{"x": {"sum": 190}, "both": {"sum": 10}, "rare": %s, "mostly2": %[1]s, "sparse": %[1]s, "x < 17": %[1]s}`, hidden), tolerance{})
	wantJSON(t, byDefault(t, "analysis: summary, columns: [x], where: [x < 5]", text), `{"x": {"n": 5}}`, tolerance{})
	wantJSON(t, byDefault(t, "analysis: summary, columns: [both == 0, both == 1]", text), `{"both == 0": {"sum": 10}}`, tolerance{})
	for _, columns := range []string{"x > 9, x > 10", "x < 6, x > 13, x < 12", "both == 0, both == 1, x < 9, x > 9"} {
		if got := seen(t, "analysis: summary, columns: ["+columns+"]", false, text); !strings.HasPrefix(got, jobs.CodeTooFew) {
			t.Errorf("a small count follows from %s", got)
		}
	}
}

func TestARareThirdValueIsHidden(t *testing.T) {
	twoValues := file("x", 100, func(i int) string { return fmt.Sprint(i % 2) })
	wantJSON(t, byDefault(t, "analysis: summary, columns: [x]", twoValues, twoValues, "x\n0\n1\n2\n"), `{"x": {"sum": null}}`, tolerance{})

	// The first party's condition decides how many records with the second's commonest value count.
	left := file("id,u", 170, func(i int) string { return fmt.Sprintf("%d,%d", i, i) })
	right := file("id,stage", 170, func(i int) string { return fmt.Sprintf("%d,%d", i, i/100*(1+i%2)) })
	for from, want := range map[int]string{99: "too few records", 95: `{"n":75`} {
		keys := fmt.Sprintf("analysis: correlation, join: id, columns: [u, stage], where: [u >= %d]", from)
		if got := seen(t, keys, false, left, right); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", keys, got, want)
		}
	}
}

// The question whether a curve's own steps can stand lets zeros pass, which a strict test never does.
func TestAnAutomaticCurveKeepsNoEmptyStep(t *testing.T) {
	visits := file("t,e", 60, func(i int) string { return fmt.Sprintf("%d,%d", []int{3, 6, 7}[i%3], i%2) })
	got := seen(t, "analysis: survival, time: t, event: e, step: 1, horizon: 40", true, visits, visits)
	wantJSON(t, []byte(got), `{"widened": true}`, tolerance{})
}

func isSmall(n int) bool { return n > 0 && n < jobs.DefaultMinCount }

// The test plays a recipient who knows everything but one other party's part of
// one hidden cell, and tries every small value for it.
func TestNoHiddenCellCanBeWorkedOut(t *testing.T) {
	const cells = 6
	random, solved := rand.New(rand.NewPCG(1, 6)), 0
	for round := range 12 {
		var parts [3][cells]int
		for party := range parts {
			for cell := range cells {
				parts[party][cell] = []int{0, 0, 1, 2, 3, 7, 30}[random.IntN(7)]
			}
			parts[party][cells-1] += 5
		}
		keys := []string{"analysis: histogram, column: x, edges: [1, 2, 3, 4, 5]", "analysis: crosstab, rows: [x < 3, x >= 3], columns: [y == 0, y == 1, y == 2]"}[round%2]
		table := func() []byte {
			texts := make([]string, len(parts))
			for party, part := range parts {
				texts[party] = "x,y\n"
				for cell, n := range part {
					texts[party] += strings.Repeat(fmt.Sprintf("%d,%d\n", cell, cell%3), n)
				}
			}
			return byDefault(t, keys, texts...)
		}
		text := table()
		var shown []*int
		var histogram struct {
			Below, Above *int
			Counts       []*int
		}
		var crosstab struct{ Counts [][]*int }
		if json.Unmarshal(text, &histogram) == nil {
			shown = slices.Concat([]*int{histogram.Below}, histogram.Counts, []*int{histogram.Above})
		} else if json.Unmarshal(text, &crosstab) == nil {
			shown = slices.Concat(crosstab.Counts...)
		}
		for cell := range cells {
			total := parts[0][cell] + parts[1][cell] + parts[2][cell]
			small := total < jobs.DefaultMinCount || slices.ContainsFunc(parts[:], func(own [cells]int) bool { return total-own[cell] < jobs.DefaultMinCount })
			if small != (shown[cell] == nil) || !small && *shown[cell] != total {
				t.Fatalf("cell %d of %v is shown in %s", cell, parts, text)
			}
			if !small {
				continue
			}
			possible, truth := 0, parts[2][cell]
			for guess := max(truth-1, 0); guess <= truth+1; guess++ {
				if parts[2][cell] = guess; bytes.Equal(table(), text) {
					possible++
				}
			}
			// With four records at the other two, a fifth would show the cell. That bounds it, as any null does.
			if parts[2][cell], solved = truth, solved+1; possible < 2 && total-truth < jobs.DefaultMinCount-1 && total < jobs.DefaultMinCount {
				t.Errorf("cell %d of %v can be worked out from %s", cell, parts, text)
			}
		}
	}
	if solved < 12 {
		t.Errorf("only %d cells were hidden", solved)
	}
}

type curves struct {
	Widened bool
	Curves  map[string]struct{ Time, Events, Censored []int }
}

func TestNoCurveHoldsASmallCount(t *testing.T) {
	type record struct{ party, time, event, group int }
	random, steps := rand.New(rand.NewPCG(2, 6)), 0
	for range 12 {
		var records []record
		texts := slices.Repeat([]string{"t,e,g\n"}, 3)
		for range 300 + random.IntN(900) {
			r := record{random.IntN(5) % 3, min(int(random.ExpFloat64()*25), 100), min(random.IntN(4), 1), random.IntN(2)}
			records, texts[r.party] = append(records, r), texts[r.party]+fmt.Sprintf("%d,%d,%d\n", r.time, r.event, r.group)
		}
		var got curves
		text := byDefault(t, "analysis: survival, time: t, event: e, groups: [g == 0, g == 1], step: 1, horizon: 100", texts...)
		if err := json.Unmarshal(text, &got); err != nil || !got.Widened {
			t.Fatalf("a small count is shown, or nothing says that steps were widened: %v in %s", err, text)
		}
		// The numbers at risk are sums of these counts, so nothing else can be derived.
		for group := range 2 {
			c, from := got.Curves[fmt.Sprint("g == ", group)], -1
			for i, to := range c.Time {
				for event, shown := range []int{c.Censored[i], c.Events[i]} {
					var own [3]int
					for _, r := range records {
						if r.group == group && r.event == event && r.time > from && r.time <= to {
							own[r.party]++
						}
					}
					if shown != own[0]+own[1]+own[2] || slices.ContainsFunc([]int{0, own[0], own[1], own[2]}, func(n int) bool { return isSmall(shown - n) }) {
						t.Errorf("a small count is shown, or a wrong one: %d for %v up to time %d", shown, own, to)
					}
				}
				from, steps = to, steps+1
			}
		}
	}
	if steps < 12*2*4 {
		t.Errorf("the curves have only %d steps in all", steps)
	}
}

func TestStepsWidenNoMoreThanNeeded(t *testing.T) {
	const keys = "analysis: survival, time: t, event: e, step: 1, horizon: 40"
	even := file("t,e", 200, func(i int) string { return fmt.Sprintf("%d,1", 1+i/5) })
	if got, want := byDefault(t, keys, even), byDefault(t, keys+", exact: true", even); !bytes.Equal(got, want) {
		t.Errorf("steps of five records each became %s", got)
	}
	// Visits at fixed times leave most steps empty, and none small.
	visits := file("t,e", 15, func(i int) string { return fmt.Sprintf("%d,1", []int{3, 6, 7}[i%3]) })
	for _, parties := range []int{1, 3, 5} {
		texts := slices.Repeat([]string{visits}, parties)
		if got, want := byDefault(t, keys, texts...), byDefault(t, keys+", exact: true", texts...); !bytes.Equal(got, want) {
			t.Errorf("the visits of %d parties became %s", parties, got)
		}
		for i := range texts { // More and more of them have one record at another time.
			texts[i] += "20,1\n"
			wantJSON(t, byDefault(t, keys, texts...), `{"widened": true}`, tolerance{})
		}
	}
	wantJSON(t, byDefault(t, keys, slices.Repeat([]string{visits}, 6)...), `{"widened": true}`, tolerance{})
	wantJSON(t, byDefault(t, "analysis: survival, time: t, event: e, step: 50, horizon: 40", even), `{"curves": {"all": {"events": [200]}}}`, tolerance{})
	// No step may end at the last record's time because that is the last.
	with := func(last string) []byte { return byDefault(t, keys, "t,e\n1,1\n1,1\n1,1\n1,1\n"+last+",1\n") }
	if early, late := with("7"), with("23"); !bytes.Equal(early, late) {
		t.Errorf("the steps place a record: %s, or %s", early, late)
	}
}

func TestSmallJoinedCohorts(t *testing.T) {
	left := file("id,y,u,v", 60, func(i int) string { return fmt.Sprintf("%d,%d,%d,%d", i, i%2, i*7%13, i*i%17) })
	right := file("id,x,z", 60, func(i int) string { return fmt.Sprintf("%d,%d,%d", i, i, i*5%11) })
	const (
		count = "analysis: count, join: id, "
		both  = "analysis: correlation, join: id, columns: [u, v, z], "
		model = "analysis: logistic_regression, join: id, standardize: true, l2: 1, predictors: [z], "
		few   = "too few records"
	)
	for keys, want := range map[string]string{
		count + "where: [x < 5, y >= 0]":                         `{"n":5}`,
		count + "where: [x < 4, y >= 0]":                         `{"n":null}`,
		count + "where: [x < 0, y >= 0]":                         `{"n":null}`,
		count + "where: [x < 58, y >= 0]":                        `{"n":null}`,
		count + "where: [x < 58, y >= 0], recipients: [b]":       `{"n":58}`,
		count + "where: [x < 1, y >= 0], exact: true":            `{"n":1}`,
		both + "where: [x == 7]":                                 few,
		both + "where: [x == 77]":                                few,
		both + "where: [x < 55]":                                 few,
		both + "where: [x < 54]":                                 `{"n":54`,
		both + "where: [x < 55], recipients: [b]":                `{"n":55`,
		both + "where: [x < 59], exact: true":                    `{"n":59`,
		"analysis: correlation, join: id, columns: [u, x == 7]":  few,
		"analysis: correlation, join: id, columns: [u, x != 77]": few,
		model + "outcome: x < 4":                                 few,
		model + "outcome: x < 56":                                few,
		model + "outcome: y, where: [x < 8]":                     few,
		model + "outcome: y, where: [x < 58], recipients: [b]":   few,
	} {
		if got := seen(t, keys, false, left, right); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", keys, got, want)
		}
	}
}

func TestNoiseOnTwoValuedColumns(t *testing.T) {
	const records = 400
	sources := csvs(
		file("id,y", records, func(i int) string { return fmt.Sprintf("%d,%d", i, 3+i%2*10) }),
		file("id,x,z", records, func(i int) string { return fmt.Sprintf("%d,%d,%d", i, i*7%19, i%17) }), "")
	matrix := func(keys string, seed byte) [][]float64 {
		sources[0].Seed = [32]byte{seed}
		s, err := newStudy(t, parse(t, "analysis: correlation, join: id, columns: [y, x, z]"+keys), sources...)
		if err != nil {
			t.Fatal(err)
		}
		var got struct{ Matrix [][]float64 }
		if result, err := s.plain(t); err != nil || json.Unmarshal(result.Value, &got) != nil {
			t.Fatal(err)
		}
		return got.Matrix
	}
	const draws = 24
	exact, squares := matrix(", exact: true", 1), 0.0
	for seed := range byte(draws) {
		noisy := matrix("", seed)
		if squares += (noisy[0][1] - exact[0][1]) * (noisy[0][1] - exact[0][1]); noisy[1][2] != exact[1][2] {
			t.Fatal("a column of many values got noise")
		}
	}
	// Half a record moves a coefficient by 0.5/n over the column's deviation, which is 0.5. Two equations take twice the variance.
	if deviation := math.Sqrt(squares/draws/2) * records; deviation < 0.6 || deviation > 1.5 {
		t.Errorf("the noise has %.2g times its deviation", deviation)
	}
	if matrix("", 1)[0][1] != matrix("", 1)[0][1] {
		t.Error("one seed gave two draws, which could be averaged")
	}
	if matrix(", where: [x >= 0]", 1)[0][1] != matrix("", 1)[0][1] {
		t.Error("another job on the same records got another draw")
	}
	if matrix(", recipients: [c]", 1)[0][1] != exact[0][1] {
		t.Error("a recipient that holds no data got noise")
	}
}

// A recipient sees whole plaintexts. They must be the same whatever a hidden cell holds.
func TestWhatIsHiddenIsNotDecrypted(t *testing.T) {
	sums := func(keys string, extra int) (last string) {
		rare := strings.Repeat("999,61,83,1,1\n", extra)
		s, err := newStudy(t, parse(t, keys+", recipients: [a]"), csvs(patients(0, 20), patients(100, 20)+rare, "")...)
		if err != nil {
			t.Fatal(err)
		}
		s.inspect = func(_ *schemes.Ciphertext, pt *schemes.Plaintext, recipients []string) {
			if len(recipients) > 1 {
				return // a verdict
			}
			var layout *packed.Short
			if layout, err = packed.NewShort(pt.Meta().Setting(), 2, []packed.Vector{{Len: 3, Bits: 33}}); err == nil {
				var values [][]*big.Int
				values, err = layout.Decode([]*schemes.Plaintext{pt})
				last = fmt.Sprint(values)
			}
		}
		if s.atEachNode(t); err != nil {
			t.Fatal(err)
		}
		return last
	}
	const ages = "analysis: histogram, column: age, edges: [0, 60]"
	if one, three := sums(ages, 1), sums(ages, 3); one != "[[0 40 0]]" || three != one {
		t.Errorf("a hidden count was decrypted: %s and %s", one, three)
	}
	if got := sums(ages+", where: [age == 61]", 1); got != "" {
		t.Errorf("%s was decrypted of a cohort of one", got)
	}
}

func TestSignedJobsHaveOneMeaning(t *testing.T) {
	members := []string{"a", "b"}
	// This is a job as format 1 has it, with neither min_count nor exact.
	bare := wire.Signed.MustMarshal(map[string]any{"name": "n", "analysis": "count", "parties": members, "recipients": members, "timeout": 1})
	job, err := jobs.Unmarshal(bare)
	if err == nil {
		job, err = job.Resolve(members)
	}
	if err != nil || !job.Exact || job.MinCount != 0 || !bytes.Equal(job.Marshal(), bare) {
		t.Errorf("it became %+v, %v", job, err)
	}
	fresh, _ := parse(t, "analysis: count").Resolve(members)
	if job, err = jobs.Unmarshal(fresh.Marshal()); err != nil || job.Exact || job.MinCount != 5 {
		t.Errorf("a job with the defaults became %+v, %v", job, err)
	}
}
