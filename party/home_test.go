package party_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/party"
)

// files returns the content of a home's files, apart from its cache.
func (c *cluster) files(name string) map[string]string {
	files := make(map[string]string)
	c.must(filepath.WalkDir(c.home(name), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err != nil || runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			c.Errorf("%s is not its owner's alone: %v", path, err)
		}
		if entry.Name() == "cache" {
			return fs.SkipDir
		} else if entry.IsDir() {
			return nil
		}
		content, err := os.ReadFile(path)
		files[path] = string(content)
		return err
	}))
	return files
}

func TestDamageIsNamedAndNothingIsOverwritten(t *testing.T) {
	c := started(t, 2, "a", "b", "c")
	c.wantCount(c.run(countJob()), 6, c.names...)
	c.stop("b")
	whole := c.files("b")
	if len(whole) < 6 {
		t.Fatalf("the home has only %v", slices.Collect(maps.Keys(whole)))
	}
	for path, content := range whole {
		for how, damage := range map[string]func() error{
			"deleted":     func() error { return os.Remove(path) },
			"emptied":     func() error { return os.Truncate(path, 0) },
			"truncated":   func() error { return os.Truncate(path, int64(min(len(content)/2, 12<<10))) },
			"overwritten": func() error { return os.WriteFile(path, overwrite(content), 0o600) },
		} {
			c.must(damage())
			before := c.files("b")
			node, err := party.Start(c.config("b"))
			if err == nil {
				c.must(node.Close())
				t.Fatalf("the node started with %s %s", path, how)
			}
			if text := err.Error(); !strings.Contains(text, path) || !strings.Contains(text, "Put ") {
				t.Errorf("with %s %s, the error lacks the file or the remedy: %v", path, how, err)
			}
			if !maps.Equal(before, c.files("b")) {
				t.Errorf("with %s %s, the start changed the home", path, how)
			}
			if filepath.Base(path) != "identity.age" && !slices.ContainsFunc(party.Examine(c.ctx, c.home("b")), func(check party.Check) bool {
				return !check.OK && strings.Contains(check.Detail, path)
			}) {
				t.Errorf("Examine missed that %s was %s", path, how)
			}
			if _, err := party.Init(c.home("b"), party.Setup{Name: "b", Passphrase: c.key}); !errors.Is(err, party.ErrExists) {
				t.Fatalf("Init over a damaged home gave %v", err)
			}
			c.must(errors.Join(os.RemoveAll(path), os.WriteFile(path, []byte(content), 0o600)))
		}
	}
	c.start("b")
	c.wantCount(c.run(countJob()), 6, c.names...)
}

// overwrite spoils the second half of a small file, and all of a database but its headers.
func overwrite(content string) []byte {
	keep := min(len(content)/2, 2*os.Getpagesize())
	return append([]byte(content[:keep]), bytes.Repeat([]byte{'x'}, len(content)-keep)...)
}

func TestStartRefuses(t *testing.T) {
	c := started(t, 0, "a", "b")
	other := newCluster(t, 0, "a", "b")
	try := func(change func(*party.Config)) error {
		config := other.config("a")
		config.Home, config.Passphrase, config.Group = c.home("a"), c.key, c.group
		change(&config)
		node, err := party.Start(config)
		if err == nil {
			c.must(node.Close())
			t.Fatal("the node started")
		}
		return err
	}
	if err := try(func(*party.Config) {}); !errors.Is(err, party.ErrInUse) {
		t.Errorf("a second node in one home: %v", err)
	}
	c.stop("a")
	if err := try(func(config *party.Config) { config.Passphrase = party.NewKey() }); !errors.Is(err, party.ErrPassphrase) {
		t.Errorf("another key: %v", err)
	}
	if err := try(func(config *party.Config) { config.Home = t.TempDir() }); !errors.Is(err, party.ErrNoHome) {
		t.Errorf("an empty folder: %v", err)
	}
	for want, change := range map[string]func(*party.Config){
		"serves no other": func(config *party.Config) { config.Group = other.group },
		"another card":    func(config *party.Config) { config.Home, config.Passphrase = other.home("a"), other.key },
		"has no group yet": func(config *party.Config) {
			config.Home, config.Passphrase, config.Group = other.home("a"), other.key, nil
		},
		"not a member": func(config *party.Config) { config.Addresses = map[string]string{"z": "localhost:1"} },
		"listens":      func(config *party.Config) { config.Transport = nil },
	} {
		if err := try(change); !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPassphrase(t *testing.T) {
	home := t.TempDir()
	if _, err := party.Init(home, party.Setup{Name: "a"}); err == nil {
		t.Fatal("a home was made with no passphrase")
	}
	if _, err := party.Init(home, party.Setup{Name: "a", Passphrase: "correct horse"}); err != nil {
		t.Fatal(err)
	}
	if err := party.Backup(home, "wrong horse", new(bytes.Buffer)); !errors.Is(err, party.ErrPassphrase) {
		t.Errorf("got %v", err)
	}
	if err := party.Backup(home, "correct horse", new(bytes.Buffer)); err != nil {
		t.Error(err)
	}
}

func TestPassphraseNeverPrints(t *testing.T) {
	var out bytes.Buffer
	for _, v := range []any{party.Setup{Passphrase: "horse"}, party.Config{Passphrase: "horse"}, &party.Config{Passphrase: "horse"}} {
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("given", "value", v)
	}
	if strings.Contains(out.String(), "horse") {
		t.Error(out.String())
	}
}

func TestRestore(t *testing.T) {
	c := started(t, 0, "a", "b")
	first := c.run(countJob())
	c.wantCount(first, 4, "a", "b")
	var backup bytes.Buffer
	policy := filepath.Join(c.home("b"), "policy.yaml")
	c.must(os.WriteFile(policy, []byte("version: 1\n"), 0o600))
	c.must(c.nodes["b"].Backup(c.ctx, &backup))
	if bytes.Contains(backup.Bytes(), []byte("older")) {
		t.Error("the backup is readable")
	}
	second := c.run(countJob())
	c.wantCount(second, 4, "a", "b")
	third := c.submit("b", countJob())
	c.must(c.nodes["a"].AwaitJob(c.ctx, third))
	c.stop("b")

	if err := party.Restore(c.home("b"), c.key, bytes.NewReader(backup.Bytes())); !errors.Is(err, party.ErrExists) {
		t.Fatalf("restoring over a home gave %v", err)
	}
	c.must(os.RemoveAll(c.home("b")))
	if err := party.Restore(c.home("b"), party.NewKey(), bytes.NewReader(backup.Bytes())); !errors.Is(err, party.ErrPassphrase) {
		t.Errorf("another key gave %v", err)
	}
	for _, size := range []int{0, 100, backup.Len() / 2, backup.Len() - 1} {
		if err := party.Restore(c.home("b"), c.key, bytes.NewReader(backup.Bytes()[:size])); err == nil || len(c.files("b")) > 0 {
			t.Fatalf("%d bytes of the backup gave %v", size, err)
		}
	}
	c.must(party.Restore(c.home("b"), c.key, &backup))

	if c.files("b")[policy] == "" {
		t.Error("the policy was lost")
	}

	// The node hears again all that it once said, and acts on none of it.
	c.start("b")
	c.wantCount(first, 4, "b")
	c.wantFailure("b", second, party.CodeMissed, "b")
	c.approve(third, "a")
	c.await("b", third, func(s *party.JobStatus) bool { return len(s.Approved) == 2 && slices.Equal(s.Awaited, []string{"b"}) })
	for _, id := range []string{second, third} {
		if events := c.events("b", id); slices.Contains(events, "run") || slices.Contains(events, "share") {
			t.Errorf("the restored node logged %v", events)
		}
	}
	c.approve(third, "b")
	c.wantCount(third, 4, "a", "b")
	c.wantCount(c.submitAndApprove("b", "a"), 4, "a", "b")
}

func TestVectorsHaveFilesOfTheirOwn(t *testing.T) {
	c := newCluster(t, 0, "a", "b")
	vector := func(values ...float64) *jobs.Source {
		return &jobs.Source{Vector: func(context.Context, int, []float64) ([]float64, error) { return values, nil }}
	}
	c.configure = func(_ string, config *party.Config) {
		config.Approve = func(context.Context, *party.Review) (*jobs.Source, error) { return vector(0.5, 0), nil }
	}
	c.startAll()
	job := &jobs.Job{Name: "mean", Analysis: "vector_mean", Shape: []int{2}, Range: []float64{-1, 1}, Rounds: 2}
	approval, err := c.nodes["a"].Submit(c.ctx, job, vector(0, -1))
	c.must(err)
	want, err := c.result("b", approval.ID)
	c.must(err)
	c.wantDone(approval.ID, "a")

	var backup bytes.Buffer
	c.stop("a")
	c.must(party.Backup(c.home("a"), c.key, &backup))
	c.must(errors.Join(os.RemoveAll(c.home("a")), party.Restore(c.home("a"), c.key, &backup)))
	c.start("a")
	if got, err := c.result("a", approval.ID); err != nil || !bytes.HasPrefix(got.Vector, []byte("\x93NUMPY")) || !bytes.Equal(got.Vector, want.Vector) {
		t.Fatalf("got %+v, %v", got, err)
	}
	file := filepath.Join(c.home("a"), "large-results", approval.ID+".age")
	c.must(os.Remove(file))
	if _, err := c.result("a", approval.ID); err == nil || !strings.Contains(err.Error(), file) {
		t.Errorf("with its file gone, the result gave %v", err)
	}
}

func (c *cluster) submitAndApprove(submitter string, others ...string) string {
	id := c.submit(submitter, countJob())
	c.approve(id, others...)
	return id
}

func TestDoctor(t *testing.T) {
	c := started(t, 0, "a", "b")
	failed := func() (names []string) {
		checks, err := c.nodes["a"].Doctor(c.ctx)
		c.must(err)
		for _, check := range checks {
			if !check.OK && check.Name != "disk" && check.Advice != "" {
				names = append(names, check.Name)
			}
		}
		return names
	}
	if names := failed(); names != nil {
		t.Errorf("a sound node fails %v", names)
	}
	c.stop("b")
	c.watch("a", func(s *party.Status) bool { return !s.Parties[1].Online })
	if names := failed(); !slices.Equal(names, []string{"group", "member b"}) {
		t.Errorf("a node alone fails %v", names)
	}
}
