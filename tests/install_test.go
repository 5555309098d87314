package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// toolSite is a site that can also use this machine's Go and its caches.
func toolSite(t *testing.T, tools ...string) *site {
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("it needs %s", tool)
		}
	}
	s := newSite(t, "newcomer")
	s.env, s.patience = os.Environ(), 5*patience
	return s
}

// mainJob requires the demo's answers of a witan command, and returns its progress lines.
func mainJob(s *site, witan string) string {
	o := s.expect(0, witan+" demo --json --backend cpu")
	got := decode[simulated](s.t, o.stdout)
	want := expected{Results: decode[simulated](s.t, s.run(witan+" demo --json --plain --exact")).Results}
	want.Tolerance.Abs = 0.09 // Each run draws its own noise for the model, whose intercept then has a deviation of 0.013.
	want.compare(s.t, "demo", got.Results, want.Results)
	return o.stderr
}

// It tests the package that goreleaser left in dist.
func TestTheDebianPackage(t *testing.T) {
	long(t)
	packages := must(filepath.Glob("../dist/witan_*_" + runtime.GOARCH + ".deb"))
	if len(packages) == 0 {
		t.Skip("run 'goreleaser release --snapshot --clean' first")
	}
	s := toolSite(t, "dpkg-deb")
	s.run("dpkg-deb --extract " + must(filepath.Abs(packages[0])) + " root")
	contains(t, s.run("find root -type f"), "witan.service", "man1/witan-serve.1.gz", "bash-completion/completions/witan",
		"_witan", "witan.fish", "doc/witan/operating.md", "etc/witan/environment")
	if version := s.run("root/usr/bin/witan version"); strings.Contains(version, "unknown") || strings.Contains(version, "devel") {
		t.Errorf("the package does not know its version:\n%s", version)
	}
	mainJob(s, "root/usr/bin/witan")
}

func TestACloneAndAModuleThatImportsIt(t *testing.T) {
	long(t)
	s := toolSite(t, "git", "go")
	s.run("git clone --quiet file://" + must(filepath.Abs("..")) + " clone")
	mainJob(s, "go run -C clone ./cmd/witan")

	s.run("mkdir own")
	s.write("own/main.go", s.read("clone/examples/party/main.go"))
	s.importWitan("own", s.path("clone"))
	if got, want := s.run("go run -C own ."), s.run("go run -C clone ./examples/party"); got != want || got == "" {
		t.Errorf("the example printed %q in a module of its own, and %q in the clone", got, want)
	}
}

// A group this large keeps its connections to the combiner, and opens the others only to deal shares.
func TestThirtyTwoProcesses(t *testing.T) {
	long(t)
	s := newSite(t, "analyst")
	scenario := "version: 1\nthreshold: 22\njobs: [{name: ages, analysis: summary, columns: [age]}]\nparties:\n"
	for _, name := range "abcdefghijklmnopqrstuvwxyz012345" {
		scenario += "  - {name: p" + string(name) + ", data: patients.csv}\n"
	}
	s.write("scenario.yaml", scenario)
	// With fewer records each, the full test of counts would take about 1 GB at each of these nodes.
	s.write("patients.csv", "age\n30\n40\n50\n60\n70\n80\n45\n65\n")
	got := decode[simulated](t, s.run("witan simulate scenario.yaml --json --backend cpu"))
	expected{}.compare(t, "ages", got.Results["ages"], map[string]any{"age": map[string]any{"n": 256.0, "mean": 55.0}})
	t.Log(got.Timings, got.Bytes)
}

// released is the commit whose examples must build, unchanged, against every later witan.
const released = "84979b2"

func TestTheReleasedExamplesBuildOutsideTheModule(t *testing.T) {
	s, root := toolSite(t, "git", "go", "tar"), must(filepath.Abs(".."))
	if s.try("git -C '"+root+"' archive --output '"+s.path("examples.tar")+"' "+released+" examples").status != 0 {
		t.Skip("this copy lacks the commit " + released)
	}
	s.run("tar xf examples.tar")
	s.importWitan(".", root)
	for _, example := range []string{"http", "lattigo", "libp2p", "party"} {
		if os.Getenv("WITAN_LONG") == "1" {
			t.Log(s.run("go run ./examples/" + example))
		} else {
			s.run("go vet ./examples/" + example) // This checks every type, and spares the linking.
		}
	}
}

// importWitan makes a folder a module of its own, which requires the witan at root.
func (s *site) importWitan(dir, root string) {
	const module = "github.com/witan-fhe/witan"
	read := func(name string) string { return string(must(os.ReadFile(filepath.Join(root, name)))) }
	s.write(dir+"/go.sum", read("go.sum"))
	s.write(dir+"/go.mod", strings.Replace(read("go.mod"), "module "+module, "module example.org/own", 1)+
		"\nrequire "+module+" v0.0.0\n\nreplace "+module+" => "+strconv.Quote(root)+"\n")
}
