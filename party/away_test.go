package party_test

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/party"
)

const bootstrapExample = "../examples/bootstrap/"

func TestADeepJobRunsWhileThreeOfFourNodesAreStopped(t *testing.T) {
	names := []string{"east", "north", "south", "west"}
	c, combiner, others := newCluster(t, 4, names...), names[0], names[1:]
	script, err := os.ReadFile(bootstrapExample + "contagion.star")
	c.must(err)
	for _, name := range names {
		data, err := os.ReadFile(bootstrapExample + name + ".csv")
		c.must(err)
		c.must(os.WriteFile(c.data(name).Path, data, 0o600))
	}
	c.startAll()
	held := c.crashAt(combiner, "compute")
	id := c.run(&jobs.Job{Name: "contagion", Script: "contagion.star", ScriptText: string(script), Bootstrap: "local", TrustCombiner: true})
	review, err := c.nodes[combiner].Show(c.ctx, id)
	c.must(err)
	if plan := review.Plan; plan.Bootstrappings < 3 || plan.Refreshes != 0 || !plan.Unattended {
		t.Fatalf("the plan is %+v", plan)
	}
	for _, name := range others {
		c.await(name, id, func(job *party.JobStatus) bool { return job.Phase == "compute" })
		c.stop(name)
	}
	// The combiner has computed nothing yet, and must now do it all from its disk.
	held()
	c.start(combiner)
	c.await(combiner, id, func(job *party.JobStatus) bool {
		return job.Phase == "decrypt" && slices.Equal(job.Awaited, others) || job.State == "failed"
	})
	c.start(others...)
	for _, name := range names {
		result, err := c.result(name, id)
		c.must(err)
		var got struct{ Distress []float64 }
		c.must(json.Unmarshal(result.Value, &got))
		if want := []float64{0.5083693, 0.2679390, 0.3863960, 0.2137428}; !slices.EqualFunc(got.Distress, want, func(a, b float64) bool { return math.Abs(a-b) < 2e-5 }) {
			t.Errorf("%s got %v, want %v", name, got.Distress, want)
		}
	}
}
