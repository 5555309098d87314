package circuit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/jobs/compute/internal/graph"
	"github.com/witan-fhe/witan/schemes"
)

// IncludeIn adds needs to a list that has one entry for each preset. It returns
// that entry, and whether it changed.
func IncludeIn(list *[]*Needs, needs Needs) (entry *Needs, raised bool) {
	i := slices.IndexFunc(*list, func(n *Needs) bool { return n.Preset == needs.Preset })
	if raised = i < 0; raised {
		i, *list = len(*list), append(*list, noNeeds(needs.Preset))
	}
	return (*list)[i], (*list)[i].include(needs) || raised
}

// Needs lists evaluation keys of one preset, and the highest level that each serves.
type Needs struct {
	Preset *schemes.Preset
	// Relinearization is the level of that key, or -1 if it is not needed.
	Relinearization int
	// Galois maps each Galois element to its key's level.
	Galois map[uint64]int
	// Sparse asks for the keys to and from a sparse secret, which bootstrapping needs.
	Sparse bool
}

func noNeeds(preset *schemes.Preset) *Needs {
	return &Needs{Preset: preset, Relinearization: -1, Galois: map[uint64]int{}}
}

// include raises n to cover other, and reports whether that changed it.
func (n *Needs) include(other Needs) (raised bool) {
	if other.Relinearization > n.Relinearization {
		n.Relinearization, raised = other.Relinearization, true
	}
	if other.Sparse && !n.Sparse {
		n.Sparse, raised = true, true
	}
	for element, level := range other.Galois {
		if have, ok := n.Galois[element]; !ok || have < level {
			n.Galois[element], raised = level, true
		}
	}
	return raised
}

// Size is what each party sends to make all the keys.
func (n Needs) Size() int64 {
	bytes := n.Preset.PublicKeySize()
	if n.Relinearization >= 0 {
		bytes += 3 * n.Preset.GaloisKeySize(n.Relinearization)
	}
	if n.Sparse { // a polynomial like the public key's for each rotation, and one of two primes
		bytes += len(n.Preset.Inner().SparseRotations())*n.Preset.PublicKeySize() + 2*n.Preset.PolynomialSize(0)
	}
	for _, level := range n.Galois {
		bytes += n.Preset.GaloisKeySize(level)
	}
	return int64(bytes)
}

// Memory is about what the keys take. Each has two polynomials of 64-bit words for one of 50-bit
// residues in a share, and the runs that make them hold a few shares and sums besides.
func (n Needs) Memory() int64 {
	largest := n.Preset.GaloisKeySize(max(n.Relinearization, 0))
	for _, level := range n.Galois {
		largest = max(largest, n.Preset.GaloisKeySize(level))
	}
	return n.Size()*5/2 + 16*int64(largest)
}

// Check refuses keys that no group can make.
func (n Needs) Check() error {
	if bootstraps, _ := schemes.PresetByName(schemes.BootstrapPreset); !slices.Contains(append(schemes.Presets(), bootstraps), n.Preset) {
		return errors.New("keys need a preset from schemes.PresetByName")
	}
	top := n.Preset.KeyLevel()
	if !n.Preset.HasEvaluationKeys() && (n.Sparse || n.Relinearization >= 0 || len(n.Galois) > 0) {
		return fmt.Errorf("%w: preset %s has no evaluation keys; a Relinearization of -1 asks for none", graph.ErrNoRoom, n.Preset.Name())
	}
	for element, level := range n.Galois {
		if element%2 == 0 || element == 1 || element > n.Preset.Conjugation() || level < 0 || level > top {
			return fmt.Errorf("preset %s has no Galois key for element %d at level %d", n.Preset.Name(), element, level)
		}
	}
	if n.Relinearization > top {
		return fmt.Errorf("preset %s has no relinearization key at level %d", n.Preset.Name(), n.Relinearization)
	}
	return nil
}
