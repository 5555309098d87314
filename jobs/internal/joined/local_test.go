package joined

import (
	"testing"

	"github.com/witan-fhe/witan/jobs/compute"
)

func TestAFitWithLocalBootstrappingStaysUnderItsArguedNoise(t *testing.T) {
	if long {
		t.Skip("at full size it takes an hour on one core")
	}
	w := world{n: 16, p: 2, signal: 1, l2: 2}
	s, args := w.sheet(2), w.args(false)
	c := gather(t, args, s.split(3)...)
	plan, err := compute.NewPlan(t.Context(), compute.Setting{Members: c.members, Threshold: 3, LocalBootstrap: true}, c.program)
	if err != nil || plan.Bootstrappings == 0 {
		t.Fatalf("the plan is %+v (%v)", plan, err)
	}
	g := measuring(t, c.members)
	g.LocalBootstrap = true
	a, err := c.encrypted(t, g)
	if checkFit(t, s, args, a, err); g.Refreshes != 0 {
		t.Errorf("the group refreshed %d ciphertexts", g.Refreshes)
	}
}
