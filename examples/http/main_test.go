package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAddsAndResumes(t *testing.T) {
	dir := t.TempDir()
	// Each pass after the first finds some finished runs gone from the stores.
	for _, lost := range []string{"nothing", "basel/certificate-*", "*/certificate-release", "*/certificate-[rs]*"} {
		paths, _ := filepath.Glob(filepath.Join(dir, lost))
		for _, path := range paths {
			if err := os.Remove(path); err != nil {
				t.Fatal(err)
			}
		}
		var out strings.Builder
		if err := run(t.Context(), dir, &out); err != nil {
			t.Fatalf("without %q: %v", lost, err)
		}
		if want := "basel reads the totals: [45 83 18]\n"; out.String() != want {
			t.Fatalf("without %q: got %q, want %q", lost, &out, want)
		}
	}
}
