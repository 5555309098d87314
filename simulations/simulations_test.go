package simulations

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/witan-fhe/witan/internal/testpreset"
)

func TestMain(m *testing.M) {
	testpreset.Install(8)
	testpreset.InstallTFHE(4)
	goleak.VerifyTestMain(m)
}

const header = `version: 1
parties:
  - {name: a, data: ages.csv}
  - {name: b, data: ages.csv, listen: true}
  - {name: c, data: ages.csv}
  - {name: d}
threshold: 3
combiner: a
`

// write puts a scenario beside synthetic data.
func write(t testing.TB, text string) string {
	dir := t.TempDir()
	for name, text := range map[string]string{"s.yaml": text, "ages.csv": "age\n40\n60\n70\n", "bad.csv": "age\nold\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "s.yaml")
}

// outcomes plays a scenario, and gives for each job its result, or its code and parties.
func outcomes(t *testing.T, text string) string {
	scenario, err := Load(write(t, text))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	t.Cleanup(func() {
		logs, _ := filepath.Glob(filepath.Join(dir, logsDir, "*"))
		for _, path := range logs {
			if text, _ := os.ReadFile(path); t.Failed() {
				t.Logf("%s:\n%s", filepath.Base(path), text)
			}
		}
	})
	report, err := Run(t.Context(), scenario, Options{Progress: t.Output(), Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, o := range report.Jobs {
		if o.Err != nil {
			all = append(all, fmt.Sprint(o.Err.Code, o.Err.Parties))
		} else {
			value, _ := json.Marshal(o.Result.Value)
			if len(o.Cheaters) > 0 {
				value = fmt.Append(value, o.Cheaters)
			}
			all = append(all, string(value))
		}
	}
	return strings.Join(all, " ")
}

func TestFaults(t *testing.T) {
	const good = `{"n":6}`
	for _, c := range []struct{ faults, job, want string }{
		{"{party: b, at: ceremony, do: restart, for: 10ms}, {party: c, at: ceremony, do: delay, for: 10ms}", "", good},
		{"{party: a, at: ceremony, do: partition, for: 100ms}", "", good},
		{"{party: a, job: j, at: approve, do: reject}", "", "rejected[a]"},
		{"{party: c, job: j, at: approve, do: reject}, {party: b, job: j, at: approve, do: reject}", "", "rejected[b c]"},
		{"{party: a, job: j, at: approve, do: restart, for: 10ms}, {party: d, job: j, at: approve, do: delay, for: 10ms}", "", good},
		{"{party: c, job: j, at: approve, do: crash}", "", "missing_input[c]"},
		{"{party: c, job: j, at: input, do: partition}", ", timeout: 8s", "missing_input[c]"},
		{"{party: c, job: j, at: input, do: partition, with: [d], for: 100ms}", "", good},
		{"{party: a, job: j, at: input, do: restart, for: 10ms}, {party: a, job: j, at: decrypt, do: restart, for: 10ms}", "", good},
		{"{party: a, job: j, at: decrypt, do: crash}", "", good},
		{"{party: a, job: j, at: decrypt, do: crash}, {party: b, job: j, at: input, do: delay, for: 50ms}, " +
			"{party: c, job: j, at: input, do: delay, for: 50ms}, {party: d, job: j, at: input, do: delay, for: 50ms}", ", timeout: 20s", good},
		{"{party: c, job: j, at: decrypt, do: partition}", "", good},
		{"{party: c, job: j, at: decrypt, do: crash}", ", recipients: [c]", good},
		{"{party: c, job: j, at: decrypt, do: crash}, {party: b, job: j, at: decrypt, do: crash}", ", timeout: 8s", "no_quorum[b c]"},
		{"", ", parties: [b, c], recipients: [d], trust_combiner: true", `{"n":4}`},
	} {
		t.Run(c.faults+c.job, func(t *testing.T) {
			t.Parallel()
			got := outcomes(t, header+"faults: ["+c.faults+"]\njobs:\n"+
				"  - {name: j, analysis: count, exact: true, where: [age >= 60]"+c.job+"}\n  - {name: next, analysis: count, exact: true, where: [age >= 60]}\n")
			if want := c.want + " " + good; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestCheats(t *testing.T) {
	const good = `{"n":6}`
	for _, c := range []struct{ threshold, faults, want string }{
		{"4", "{party: c, at: ceremony, do: cheat}", "cheating[c] cheating[c]"},
		{"3", "{party: c, at: ceremony, do: cheat}", "cheating[c] cheating[c]"},
		{"4", "{party: a, job: j, at: input, do: cheat}", "cheating[a] " + good},
		{"3", "{party: c, job: j, at: input, do: cheat}", "cheating[c] " + good},
		{"4", "{party: b, job: j, at: decrypt, do: cheat}, {party: d, job: j, at: decrypt, do: cheat}", "cheating[b d] " + good},
		{"3", "{party: a, job: j, at: decrypt, do: cheat}", good + "[a] " + good},
	} {
		t.Run(c.threshold+c.faults, func(t *testing.T) {
			t.Parallel()
			got := outcomes(t, strings.Replace(header, "threshold: 3", "threshold: "+c.threshold, 1)+"faults: ["+c.faults+"]\njobs:\n"+
				"  - {name: j, analysis: count, min_count: 2, where: [age >= 60]}\n  - {name: next, analysis: count, exact: true, where: [age >= 60]}\n")
			// The first conviction ends the attempt, and may come before the other cheater's test has ended.
			either := []string{c.want, strings.Replace(c.want, "[b d]", "[b]", 1), strings.Replace(c.want, "[b d]", "[d]", 1)}
			if !slices.Contains(either, got) {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

// Each party has one record, so the screen fails, and the owners are too many for a chain.
func TestALargeGroupTestsItsCountsWithProofs(t *testing.T) {
	t.Parallel()
	text := "version: 1\nthreshold: 2\njobs: [{name: j, analysis: count, where: [age > 60]}]\nparties:\n"
	for i := range 9 {
		text += fmt.Sprintf("  - {name: p%d, data: ages.csv}\n", i)
	}
	if got := outcomes(t, text); got != `{"n":9}` {
		t.Errorf("got %s", got)
	}
}

func TestReshares(t *testing.T) {
	got := outcomes(t, header+`jobs: [{name: j, analysis: count, min_count: 3}, {name: k, analysis: count, min_count: 3},
  {name: l, analysis: count, min_count: 3}, {name: m, analysis: count}]
reshares:
  - {before: k, add: [c], remove: [a], combiner: b, threshold: 2}
  - {before: l}
  - {before: l, rekey: true}
  - {before: m, add: [a], threshold: 4}`)
	if want := `{"n":6} {"n":6} {"n":6} {"n":9}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBadDataNamesAllItsOwners(t *testing.T) {
	const jobs = "jobs: [{name: j, analysis: summary, columns: [age]}, {name: k, analysis: count, exact: true}]"
	// After its restart, c finds that the owner of the bad data has rejected the job.
	const late = "faults: [{party: c, job: j, at: approve, do: restart, for: 200ms}]\n"
	for _, c := range []struct {
		owners []string
		faults string
	}{{[]string{"a", "c"}, ""}, {[]string{"b"}, ""}, {[]string{"b"}, late}, {[]string{"b", "c"}, late}} {
		text := header + c.faults
		for _, name := range c.owners {
			text = strings.Replace(text, name+", data: ages", name+", data: bad", 1)
		}
		if got, want := outcomes(t, text+jobs), fmt.Sprint("bad_data", c.owners)+fmt.Sprintf(` {"n":%d}`, 9-2*len(c.owners)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestMistakesAreNamedByLine(t *testing.T) {
	const valid = header + "jobs: [{name: j, analysis: count}]\n"
	for _, c := range []struct{ old, new, want string }{
		{"version: 1", "version: 2\nnews: 1", ":1: this witan reads scenario files of version 1"},
		{"name: b", "name: a", ":4: the party a is listed twice"},
		{"name: d", "name: ../d", ":6: "},
		{"c, data: ages", "c, data: gone", ":5: the data of c"},
		{"{name: d}", "{name: d, backend: cdua}", `:6: unknown backend "cdua"`},
		{"threshold: 3", "threshold: 5", ":7: the threshold is 5"},
		{"threshold: 3", "threshold: 0", ":7: the threshold is 0"},
		{"combiner: a", "combiner: e", `:8: unknown combiner "e"`},
		{"count}", "count}, {name: j, analysis: count}", ":9: two jobs are named j"},
		{"count}", "count, recipients: [e]}", ":9: job j"},
		{"", "faults: [{party: a, job: k, at: input, do: crash}]", `:10: unknown job "k"`},
		{"", "faults: [{party: a, job: j, at: decrpyt, do: crash}]", `"decrypt"`},
		{"", "faults: [{party: a, job: j, at: input, do: restart}]", "needs a time"},
		{"", "faults: [{party: a, job: j, at: input, do: crash, for: 1s}]", "takes no time"},
		{"", "faults: [{party: a, job: j, at: input, do: reject}]", "only at approve"},
		{"", "faults: [{party: a, at: ceremony, do: crash}]", "never end"},
		{"", "faults: [{party: a, at: input, do: crash}]", "needs the key job"},
		{"", "faults: [{party: a, job: j, at: approve, do: cheat}]", "cheat at ceremony, input or decrypt"},
		{"", "trust_members: true\nfaults: [{party: a, job: j, at: input, do: cheat}]", "nothing would catch a cheat"},
		{"", "reshares: [{before: j, remove: [a]}]", "a is the combiner"},
		{"", "reshares: [{before: j, remove: [c, d]}]", "the threshold is 3"},
		{"", "reshares: [{before: j, rekey: true, threshold: 2}]", "entry of its own"},
	} {
		text := valid + c.new
		if c.old != "" {
			text = strings.Replace(valid, c.old, c.new, 1)
		}
		if _, err := Load(write(t, text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.new, err, c.want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(header + "jobs: [{name: j, analysis: count}]\nfaults: [{party: a, job: j, at: input, do: partition, with: [b], for: 1s}]")
	f.Add(header + "jobs: [{name: j, analysis: count}]\nreshares: [{before: j, add: [d], remove: [a], combiner: b}]")
	path := write(f, "")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		s, err := Load(path)
		if err != nil {
			return
		}
		for _, step := range s.steps {
			if g := step.group; g.Threshold < 2 || g.Threshold > len(g.Members) || !s.party(g.Combiner).Listen {
				t.Errorf("a group that cannot work was accepted: %+v", g)
			}
		}
	})
}
