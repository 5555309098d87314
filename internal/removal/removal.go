// Package removal shows that a safeguard has a test: it builds a package
// without the safeguard, and expects that test to fail.
package removal

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Check replaces old by changed in a file, and runs the tests of the current
// package that match "Test"+test. They must fail with a line that matches says.
// Unless WITAN_LONG is 1, it only makes sure that the file holds old once.
func Check(t *testing.T, file, old, changed, test, says string) {
	source, err := os.ReadFile(file)
	if err != nil || strings.Count(string(source), old) != 1 {
		t.Fatalf("%s no longer holds %q exactly once (%v)", file, old, err)
	}
	if os.Getenv("WITAN_LONG") != "1" {
		t.Skip("set WITAN_LONG=1 to build without it")
	}
	dir := t.TempDir()
	stand, overlay := filepath.Join(dir, filepath.Base(file)), filepath.Join(dir, "overlay.json")
	replace, _ := json.Marshal(map[string]any{"Replace": map[string]string{file: stand}})
	for path, data := range map[string][]byte{stand: []byte(strings.Replace(string(source), old, changed, 1)), overlay: replace} {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-count=1", "-failfast", "-timeout=1m", "-overlay", overlay, "-run", "^Test"+test+"$", ".")
	cmd.Env = append(os.Environ(), "WITAN_LONG=")
	out, err := cmd.CombinedOutput()
	found := regexp.MustCompile(".*(" + says + ").*").Find(out)
	if err == nil || found == nil {
		t.Fatalf("Test%s did not fail with %q:\n%.4000s", test, says, out)
	}
	t.Logf("%s", found)
}
