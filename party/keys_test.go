package party_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/party"
)

func (c *cluster) keyset(name string) party.Keyset {
	c.Helper()
	return c.watch(name, func(s *party.Status) bool { return len(s.Keysets) > 0 }).Keysets[0]
}

func TestReshareAddsAndRemovesMembers(t *testing.T) {
	t.Parallel()
	c := started(t, 2, "a", "b", "c")
	before, pending := c.keyset("a"), c.submit("a", countJob())
	id, next, err := c.nodes["b"].Reshare(c.ctx, party.Resharing{Add: []*party.Card{c.init("d"), c.init("e")}, Remove: []string{"c"}, Threshold: 3})
	c.must(err)
	c.must(c.nodes["a"].AwaitJob(c.ctx, id))
	review, err := c.nodes["a"].Show(c.ctx, id)
	c.must(err)
	if ch := review.Change; ch.Group != next.ID() || !slices.Equal(ch.Added, []string{"d", "e"}) || !slices.Equal(ch.Removed, []string{"c"}) ||
		!slices.Equal(review.Awaited, []string{"a", "d", "e"}) {
		t.Fatalf("review %+v of %+v", review, ch)
	}
	if _, err := c.nodes["b"].Rekey(c.ctx); !errors.Is(err, party.ErrConflict) {
		t.Errorf("a second change at once gave %v", err)
	}
	c.approve(id, "a")

	path, old := filepath.Join(c.dir, "next.yaml"), c.group
	c.must(next.Save(path))
	c.group, err = party.ReadGroup(path)
	c.must(err)
	crash := c.crashAt("e", "reshare")
	c.start("d", "e")
	crash()
	c.start("e")
	c.wantDone(id, "a", "b", "c", "d", "e")
	c.wantFailure("b", pending, party.CodeSuperseded)
	if after := c.keyset("d"); after.ID != before.ID || after.Epoch != 1 || !after.Holder {
		t.Errorf("keyset %+v became %+v", before, after)
	}
	if status := c.watch("c", func(*party.Status) bool { return true }); status.State != "removed" || len(status.Keysets) > 0 {
		t.Errorf("c left, and reports %+v", status)
	}
	if secrets, err := os.ReadDir(filepath.Join(c.home("c"), "secrets")); err != nil || len(secrets) > 0 {
		t.Errorf("c left, and keeps %v, %v", secrets, err)
	}

	// An old member that is started with the old file uses the new group.
	c.stop("b")
	c.group, c.names = old, next.Members()
	c.start("b")
	c.wantCount(c.run(countJob()), 8, c.names...)
}

func TestReshareRemovesALostCombiner(t *testing.T) {
	t.Parallel()
	c := started(t, 2, "a", "b", "c")
	c.stop("a")
	id, _, err := c.nodes["b"].Reshare(c.ctx, party.Resharing{Remove: []string{"a"}, Combiner: "c"})
	c.must(err)
	c.approve(id, "c")
	c.names = []string{"b", "c"}
	c.wantDone(id, c.names...)
	c.wantCount(c.run(countJob()), 4, c.names...)
}

func TestReshareNeedsAThresholdOfTheOldGroup(t *testing.T) {
	t.Parallel()
	c := started(t, 3, "a", "b", "c")
	id, _, err := c.nodes["a"].Reshare(c.ctx, party.Resharing{Remove: []string{"c"}, Threshold: 2})
	c.must(err)
	c.approve(id, "b")
	if status := c.await("c", id, func(s *party.JobStatus) bool { return len(s.Approved) == 2 }); !slices.Equal(status.Awaited, []string{"c"}) {
		t.Fatalf("without c's approval the resharing is %+v", status)
	}
	c.must(c.nodes["c"].Reject(c.ctx, id, "we stay"))
	c.wantFailure("a", id, party.CodeRejected, "c")
	c.wantCount(c.run(countJob()), 6, c.names...)

	for want, change := range map[string]party.Resharing{
		"not a member":         {Remove: []string{"z"}},
		"needs a new one":      {Remove: []string{"a"}, Threshold: 2},
		"keep the threshold":   {Remove: []string{"b"}},
		"threshold must be":    {Threshold: 4},
		"a new name and new k": {Remove: []string{"b"}, Add: []*party.Card{newCluster(t, 0, "b", "x").card("b")}},
	} {
		if _, _, err := c.nodes["a"].Reshare(c.ctx, change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func (c *cluster) card(name string) *party.Card {
	card, err := party.OwnCard(c.home(name))
	c.must(err)
	return card
}

func TestReshareResumesAfterARestart(t *testing.T) {
	t.Parallel()
	c := started(t, 2, "a", "b", "c")
	for _, name := range []string{"b", "a"} {
		crash := c.crashAt(name, "reshare")
		id, _, err := c.nodes["a"].Reshare(c.ctx, party.Resharing{})
		c.must(err)
		c.approve(id, "b", "c")
		crash()
		c.start(name)
		c.wantDone(id, c.names...)
	}
	c.wantCount(c.run(countJob()), 6, c.names...)
}

func TestRestoreFromBeforeAChange(t *testing.T) {
	for _, kind := range []string{"reshare", "rekey"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c := started(t, 2, "a", "b", "c")
			var backup bytes.Buffer
			c.must(c.nodes["c"].Backup(c.ctx, &backup))
			id := c.beginKeyChange(kind)
			c.wantDone(id, c.names...)
			c.stop("c")
			c.must(errors.Join(os.RemoveAll(c.home("c")), party.Restore(c.home("c"), c.key, &backup)))
			c.start("c")
			c.wantDone(id, "c")
			if k := c.keyset("c"); k.ID != c.keyset("a").ID || k.Holder || slices.Contains(c.events("c", id), "share") {
				t.Fatalf("the restored node has %+v, and logged %v", k, c.events("c", id))
			}
			id, _, err := c.nodes["a"].Reshare(c.ctx, party.Resharing{Threshold: 3})
			c.must(err)
			c.approve(id, "b", "c")
			c.wantDone(id, c.names...)
			c.wantCount(c.run(countJob()), 6, c.names...)
		})
	}
}

func TestRekey(t *testing.T) {
	t.Parallel()
	c := started(t, 2, "a", "b", "c")
	before, pending := c.keyset("b"), c.submit("a", countJob())
	id, err := c.nodes["c"].Rekey(c.ctx)
	c.must(err)
	c.approve(id, "a", "b")
	c.wantDone(id, c.names...)
	c.wantFailure("a", pending, party.CodeSuperseded)
	if after := c.keyset("b"); after.ID == before.ID || after.Generation != 1 {
		t.Errorf("keyset %+v became %+v", before, after)
	}
	c.wantCount(c.run(countJob()), 6, c.names...)
}

func TestEvaluationKeysOutliveTheCombinersCache(t *testing.T) {
	t.Parallel()
	c := started(t, 0, "a", "b")
	c.must(os.WriteFile(c.data("a").Path, []byte("id,x\np,1\nq,1\nr,0\n"), 0o600))
	c.must(os.WriteFile(c.data("b").Path, []byte("id,y\np,1\nq,0\nr,1\n"), 0o600))
	// The square of a sum needs evaluation keys, which are what the cache holds.
	const square = "both = sum(column(\"x == 1\") * column(\"y == 1\"))\nrelease(\"n\", both * both)"
	joined := func(trust bool) string {
		return c.run(&jobs.Job{Name: "both", Script: "both.star", ScriptText: square, Join: "id", TrustCombiner: trust})
	}
	counts := func() {
		c.wantCount(joined(true), 1, c.names...)
		c.wantCount(joined(false), 1, c.names...)
	}
	restore := func(backup *bytes.Buffer) {
		c.stop("a")
		c.must(errors.Join(os.RemoveAll(c.home("a")), party.Restore(c.home("a"), c.key, backup)))
		c.start("a")
	}
	var early, late bytes.Buffer
	c.must(c.nodes["a"].Backup(c.ctx, &early))
	counts()
	c.must(c.nodes["a"].Backup(c.ctx, &late))
	restore(&late)
	counts()

	files, err := filepath.Glob(filepath.Join(c.home("a"), "cache", "keys-*", strings.Repeat("?", 64)))
	c.must(err)
	for _, path := range files {
		data, err := os.ReadFile(path)
		c.must(err)
		data[len(data)-1] ^= 1
		c.must(os.WriteFile(path, data, 0o600))
	}
	for _, whole := range []bool{false, true} {
		checks, err := c.nodes["a"].Doctor(c.ctx)
		c.must(err)
		if !slices.ContainsFunc(checks, func(check party.Check) bool { return check.Name == "cache" && check.OK == whole }) {
			t.Errorf("doctor finds %+v", checks)
		}
	}
	counts()

	// A share that is in no backup is gone, and the job says so at once.
	restore(&early)
	if message := c.wantFailure("a", joined(true), party.CodeInternal, "a"); !strings.Contains(message, "witan group rekey") {
		t.Errorf("the job failed with %q", message)
	}
}

func TestAStalledChangeCanBeRejectedInSpiteOfAClaimToHaveFinished(t *testing.T) {
	for kind, phase := range map[string]string{"reshare": "reshare", "rekey": "ceremony"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c := started(t, 2, "a", "b", "c")
			crash := c.crashAt("c", phase)
			id := c.beginKeyChange(kind)
			c.must(c.nodes["c"].ClaimDone(id))
			for _, name := range []string{"a", "b"} {
				c.await(name, id, func(j *party.JobStatus) bool { return j.State == "running" && c.nodes[name].DoneBy("c", id) != nil })
			}
			crash()
			c.must(c.nodes["b"].Reject(c.ctx, id, "c stalls"))
			c.wantFailure("a", id, party.CodeRejected, "b")

			stalled := id
			id, _, err := c.nodes["a"].Reshare(c.ctx, party.Resharing{Remove: []string{"c"}})
			c.must(err)
			c.approve(id, "b")
			c.wantDone(id, "a", "b")
			if len(c.nodes["a"].DoneBy("a", id).Certificate) == 0 {
				t.Error("a finished without showing a certificate")
			}
			// The second claim makes a threshold, but comes too late.
			c.must(c.nodes["b"].ClaimDone(stalled))
			c.names = c.names[:2]
			c.wantCount(c.run(countJob()), 4, c.names...)
			if events := c.events("b", stalled); slices.Index(events, "fail") != len(events)-1 {
				t.Errorf("b took the change up again: %v", events)
			}
		})
	}
}

// beginKeyChange has a propose a rekeying, or else a resharing, and b and c approve it.
func (c *cluster) beginKeyChange(kind string) (id string) {
	var err error
	if kind == "rekey" {
		id, err = c.nodes["a"].Rekey(c.ctx)
	} else {
		id, _, err = c.nodes["a"].Reshare(c.ctx, party.Resharing{})
	}
	c.must(err)
	c.approve(id, "b", "c")
	return id
}
