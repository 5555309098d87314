package jobs_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/jobs"
)

// The people of these tests have every column. Each file has some columns of some people.
var person = map[string]func(i int) any{
	"id":    func(i int) any { return fmt.Sprintf("P%04d", i) },
	"age":   func(i int) any { return 30 + i*7%53 },
	"drug":  func(i int) any { return i % 2 },
	"level": func(i int) any { return map[bool]any{true: "", false: float64(i*37%101) / 4}[i%19 == 0] },
	"stage": func(i int) any { return i / 2 % 3 },
	"weeks": func(i int) any { return i * 11 % 47 },
	"died":  func(i int) any { return i / 6 % 2 },
}

func extract(columns string, from, to int) string {
	return file(columns, to-from, func(i int) string {
		var cells []string
		for column := range strings.SplitSeq(columns, ",") {
			cells = append(cells, fmt.Sprint(person[column](to-1-i)))
		}
		return strings.Join(cells, ",")
	})
}

const linked = ", join: id, overlap: true"

var overlapping = []string{
	"analysis: count, where: [age > 40, level > 3, died == 1]",
	"analysis: summary, columns: [age, level], where: [died == 0]",
	"analysis: crosstab, rows: [drug == 0, level > 10], columns: [died == 0, died == 1]",
	"analysis: correlation, columns: [age, level, weeks]",
}

// People 60 to 259 are in the hospitals', the laboratory's and the registry's files.
func linkedFiles(hospitals int) []string {
	files := []string{extract("id,level", 60, 330), extract("id,stage,weeks,died", 20, 260), extract("id,age,drug", 0, 300)}
	if hospitals == 2 {
		files = append(files[:2], extract("id,age,drug", 0, 150), extract("id,age,drug", 150, 300))
	}
	return files
}

func TestOverlapEqualsTheMergedFile(t *testing.T) {
	for _, keys := range overlapping {
		want := string(answer(t, keys, extract("id,age,drug,level,weeks,died", 60, 260)))
		for hospitals := 1; hospitals <= 2; hospitals++ {
			wantJSON(t, answer(t, keys+linked, linkedFiles(hospitals)...), want, tolerance{Abs: 1e-6})
			wantJSON(t, byDefault(t, keys+linked, linkedFiles(hospitals)...), want, tolerance{Abs: 1e-6})
		}
	}
	wantJSON(t, answer(t, "analysis: count"+linked, linkedFiles(1)...), `{"n": 200}`, tolerance{})
}

func TestOverlapEncrypted(t *testing.T) {
	for i, keys := range overlapping {
		files := linkedFiles(1 + i%2)
		if i == 1 {
			files = append(linkedFiles(1), "") // a member without data
		}
		s, err := newStudy(t, parse(t, keys+linked), csvs(files...)...)
		if err != nil {
			t.Fatal(err)
		}
		got, err := s.encrypted(t)
		if err != nil {
			t.Fatal(err)
		}
		wantJSON(t, got.Value, string(byDefault(t, keys+linked, files...)), tolerance{})
	}
}

func TestAPersonAtTwoHospitalsFailsTheJob(t *testing.T) {
	// Person 149 is in both files, and fails the condition in both.
	_, err := try(t, "analysis: count, where: [drug == 0, died == 1]"+linked, extract("id,drug", 0, 150), extract("id,drug", 149, 300), extract("id,died", 0, 300))
	if err == nil {
		t.Fatal("the job counts files that share a person")
	}
	wantError(t, err, jobs.CodeBadData, "a and b hold the same", "some id is in two")
	_, err = try(t, "analysis: summary, columns: [age], where: [drug == 1]"+linked, extract("id,age,drug", 0, 20), extract("id,age", 20, 40))
	wantError(t, err, jobs.CodeBadData, "only if they hold the same of the job's columns")
}

func TestIDsInOtherForms(t *testing.T) {
	a := "id,x\n007,1\nAB-012,1\n12.0,1\nc 5,1\n10,1\n"
	b := "id,y\n7,1\nab12,1\n12,1\nC05,1\n100,1\n"
	wantJSON(t, answer(t, "analysis: count"+linked, a, b), `{"n": 0, "few_linked": true}`, tolerance{})
	wantJSON(t, answer(t, "analysis: count, normalize_ids: true"+linked, a, b), `{"n": 4}`, tolerance{})
	if got := seen(t, "analysis: correlation, columns: [x, y]"+linked, false, a, b); !strings.Contains(got, "too_few") || !strings.Contains(got, "normalize_ids") {
		t.Errorf("an empty overlap gives %s", got)
	}
	_, err := try(t, "analysis: count, normalize_ids: true"+linked, "id\n7\n007\n", b)
	wantError(t, err, jobs.CodeBadData, "line 3", "normal form")
	ids := openText(t, "analysis: count"+linked, "id\nP007\nP123\np9\n", false).Summary.IDs
	if got := fmt.Sprint(ids.Shapes, ids.LeadingZeros); got != "[{A999 2} {a9 1}] 1" {
		t.Errorf("the ids' shapes are %s", got)
	}
	if _, err := jobs.Parse("job", []byte("{version: 1, name: j, analysis: count, overlap: true}")); err == nil || !strings.Contains(err.Error(), "needs join") {
		t.Errorf("overlap without join gives %v", err)
	}
}

// The exact sums of a recipient's own column would tell it which few of its records were linked, or were not.
func TestOwnSumsDoNotShowWhoIsLinked(t *testing.T) {
	for _, shared := range []int{8, 92} {
		got := seen(t, "analysis: summary, columns: [age], where: [died >= 0], recipients: [a]"+linked, false, extract("id,age", 0, 100), extract("id,died", 0, shared))
		if !strings.HasPrefix(got, "too_few") {
			t.Errorf("with %d of 100 linked, want too few, got %s", shared, got)
		}
	}
	// The cohort is large, but of the records that have the column, only two are not linked.
	sparse := file("id,x", 200, func(i int) string {
		return fmt.Sprint(person["id"](i), ",", map[bool]any{true: i * i, false: ""}[i < 102])
	})
	got := byDefault(t, "analysis: summary, columns: [x, stage], recipients: [a]"+linked, sparse, extract("id,stage", 0, 100))
	wantJSON(t, got, `{"x": {"n": null, "sum": null}, "stage": {"n": 100}}`, tolerance{})
}

func TestASmallJoinedCellIsNotGivenAwayByAMargin(t *testing.T) {
	// Only two of those without the drug are at stage 0.
	stages := file("id,stage", 90, func(i int) string {
		return fmt.Sprint(person["id"](i), ",", map[bool]int{true: i / 2 % 3, false: 1 + i/2%2}[i%2 == 1 || i < 8])
	})
	const keys = "analysis: crosstab, rows: [drug == 0, drug == 1], columns: [stage == 0, stage == 1, stage == 2], join: id"
	if got := string(byDefault(t, keys, extract("id,drug", 0, 90), stages)); !strings.Contains(got, "[[null,null,null],[null,15,15]]") {
		t.Errorf("a holder can subtract from its margins: %s", got)
	}
	wantJSON(t, byDefault(t, keys+", parties: [a, b], recipients: [c]", extract("id,drug", 0, 90), stages, ""), `{"counts": [[null, 22, 21], [15, 15, 15]]}`, tolerance{})
}

func TestAHospitalCannotSubtractItsPartOfALinkedCell(t *testing.T) {
	// The registry has everybody, so hospital a knows its own part. Hospital b has one person at stage 2.
	other := file("id,stage", 40, func(i int) string { return fmt.Sprint(person["id"](100+i), ",", map[bool]int{true: 2}[i == 0]) })
	got := string(byDefault(t, "analysis: crosstab, rows: [died >= 0], columns: [stage == 0, stage == 2], recipients: [a]"+linked,
		extract("id,stage", 0, 100), other, extract("id,died", 0, 200)))
	if !strings.Contains(got, "[[null,null]]") {
		t.Errorf("a hospital reads the other's one record: %s", got)
	}
}
