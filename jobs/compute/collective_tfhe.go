package compute

import (
	"context"

	"github.com/witan-fhe/witan/schemes/tfhe"
)

// TFHECollective is what a [Collective] must also be for bitwise integers. The
// rules are the same, and the steps of both are numbered together. The setting is
// always the preset with KeyHolders parties.
type TFHECollective interface {
	// TFHEKeys returns the preset's keys, and makes them if they are missing, for
	// which every member must be there. They stay the Collective's, and must last
	// until the job ends. A node that does not evaluate needs only the public key.
	TFHEKeys(ctx context.Context, preset *tfhe.Preset) (*tfhe.Keys, error)
	// TFHEInputs returns every owner's packed encryptions, in the order of parts, or
	// nothing at a node that does not evaluate. All owners commit to theirs before any
	// is revealed. It calls own as it would an [Own].
	TFHEInputs(ctx context.Context, step int, preset *tfhe.Preset, parts []TFHEPart, own func() ([][]byte, error)) ([][][]byte, error)
	// TFHERelease decrypts count bits for the recipients, who are in group order. It
	// returns nil at every other node. At a node that does not evaluate, bits is nil,
	// to be taken from the combiner.
	TFHERelease(ctx context.Context, step int, preset *tfhe.Preset, count int, bits *tfhe.Squashed, recipients []string) ([]uint8, error)
}

// TFHEPart gives the length of each packed encryption that one owner gives.
type TFHEPart struct {
	Owner string
	Sizes []int
}
