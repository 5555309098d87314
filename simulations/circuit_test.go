package simulations

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A circuit's job takes its inputs and decrypts twice, for the ids and for the bits.
// Once it decrypts at all, any three of the four must be able to finish.
func TestFaultsInACircuit(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"x.csv": "id,x\np,0x1\n", "y.csv": "id,y\np,0x1\n", "and.txt": "1 3\n2 1 1\n1 1\n2 1 0 1 2 AND\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got := outcomes(t, strings.ReplaceAll(`version: 1
parties: [{name: a}, {name: b, data: DIR/x.csv}, {name: c, data: DIR/y.csv}, {name: d}]
threshold: 3
combiner: a
jobs:
  - {name: j, analysis: circuit, file: DIR/and.txt, join: id, inputs: [x, y], recipients: [b]}
  - {name: k, analysis: circuit, file: DIR/and.txt, join: id, inputs: [x, y], recipients: [a, b]}
faults:
  - {party: c, job: j, at: decrypt, do: crash}
  - {party: c, job: k, at: input, do: restart, for: 10ms}
  - {party: d, job: k, at: input, do: crash}
  - {party: a, job: k, at: decrypt, do: restart, for: 10ms}`, "DIR", filepath.ToSlash(dir)))
	if want := `{"outputs":{"p":["0x1"]}}`; got != want+" "+want {
		t.Errorf("got %s", got)
	}
}
