package localgroup

import (
	"maps"
	"slices"

	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes/ckks"
)

// MakeSparseKeys sets Keys.ToSparse and FromSparse, whose secret has the
// [protocol.SparseWeight] of the Participants.
func (g *Group) MakeSparseKeys() error {
	defer func(masked bool) { g.masked = masked }(g.masked)
	g.masked = true
	return g.makeKeys(func(a protocol.Attempt) (*protocol.Round, error) { return protocol.SparseKeys(g.Evaluator, a) })
}

// MakeBootstrappingKeys makes every evaluation key that b needs, one at a time.
func (g *Group) MakeBootstrappingKeys(b *ckks.Bootstrapping) error {
	levels := b.Galois()
	for _, element := range slices.Sorted(maps.Keys(levels)) {
		if err := g.MakeGaloisKeys(levels[element], element); err != nil {
			return err
		}
	}
	if err := g.MakeRelinearizationKey(b.RelinearizationLevel()); err != nil {
		return err
	}
	return g.MakeSparseKeys()
}
