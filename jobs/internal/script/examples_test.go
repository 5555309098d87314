package script_test

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/witan-fhe/witan/internal/yamlfile"
	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/testgroup"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Every script in the manual is a shipped example, and gives the result beside it.
func TestTheManualsExamples(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/scripts.md")
	check(t, err)
	results := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```python\n(.*?)```\n(?:```json\n(.*?)\n```)?").FindAllSubmatch(manual, -1) {
		results[string(block[1])] = string(block[2])
	}
	scenarios, err := filepath.Glob("../../../examples/scripts/*/scenario.yaml")
	if err != nil || len(scenarios) != len(results) {
		t.Fatalf("there are %d examples, and %d scripts in the manual (%v)", len(scenarios), len(results), err)
	}
	for _, path := range scenarios {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			job, group, data := loadScenario(t, path)
			want := numbersIn(t, results[job.ScriptText])
			plain, err := jobs.RunPlain(t.Context(), job, group, data)
			check(t, err)
			for _, got := range []map[string][]float64{numbersIn(t, string(plain.Value)), runEncrypted(t, job, group, data)} {
				if !maps.EqualFunc(got, want, func(a, b []float64) bool {
					return slices.EqualFunc(a, b, func(x, y float64) bool { return math.Abs(x-y) < 1e-4 })
				}) {
					t.Errorf("got %v, and the manual has %v", got, want)
				}
			}
		})
	}
}

func loadScenario(t *testing.T, path string) (*jobs.Job, jobs.Group, map[string]*jobs.Data) {
	var scenario struct {
		Version int `yaml:"version"`
		Parties []struct {
			Name string `yaml:"name"`
			Data string `yaml:"data"`
		} `yaml:"parties"`
		Combiner string     `yaml:"combiner"`
		Jobs     []jobs.Job `yaml:"jobs"`
	}
	file, err := yamlfile.Read(path)
	check(t, err)
	check(t, file.Decode(&scenario))
	group := jobs.Group{Threshold: len(scenario.Parties), Combiner: scenario.Combiner}
	for _, party := range scenario.Parties {
		group.Members = append(group.Members, party.Name)
	}
	job, err := scenario.Jobs[0].Resolve(group.Members)
	check(t, err)
	data := map[string]*jobs.Data{}
	for _, party := range scenario.Parties {
		if party.Data != "" {
			data[party.Name], err = jobs.Open(t.Context(), job, jobs.Source{Path: filepath.Join(filepath.Dir(path), party.Data)})
			check(t, err)
		}
	}
	return job, group, data
}

// runEncrypted returns what all parties see together.
func runEncrypted(t *testing.T, job *jobs.Job, group jobs.Group, data map[string]*jobs.Data) map[string][]float64 {
	facts := map[string]jobs.Facts{}
	for _, name := range group.Members {
		if facts[name] = (jobs.Facts{}); data[name] != nil {
			facts[name] = data[name].Facts
		}
	}
	var mu sync.Mutex
	seen := map[string]any{}
	check(t, testgroup.New(group.Members...).Each(t.Context(), false, func(ctx context.Context, node compute.Node) error {
		result, err := jobs.Run(ctx, job, group, facts, jobs.Node{Self: node.Self, Data: data[node.Self], Collective: node.Collective})
		if err != nil || result.Value == nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		return json.Unmarshal(result.Value, &seen)
	}))
	return numbersIn(t, text(t, seen))
}
