package ckks

import (
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/internal/bootstrap"
)

// BootstrapOptions choose a bootstrapping. Only Weight is needed.
type BootstrapOptions struct {
	// Weight is that of the sparse secret, from 32 to 512: 32 for each party that
	// took part in making its keys. A larger number is safe, and costs time and precision.
	Weight int
	// Slots is a power of two with which the values repeat through all slots; 0
	// means all slots. Fewer need fewer passes. Values that do not repeat come out wrong.
	Slots int
	// Slim takes slots to coefficients first. It is faster and starts from a higher
	// level, and the values must be real.
	Slim bool
	// Passes is how many passes refine the result. With 0 they go on until they add
	// less than a quarter to the input's Noise, or one more would gain less than a bit.
	// One pass leaves too few bits for a release.
	Passes int
}

// Bootstrapping describes how ciphertexts return to a high level with public keys
// alone. It is public, holds no backend memory, and is the same on every node.
type Bootstrapping struct{ plan *bootstrap.Plan }

// NewBootstrapping plans one in a setting of [schemes.BootstrapPreset].
func NewBootstrapping(s schemes.Setting, o BootstrapOptions) (*Bootstrapping, error) {
	plan, err := bootstrap.NewPlan(s, bootstrap.Options(o))
	if err != nil {
		return nil, err
	}
	return &Bootstrapping{plan}, nil
}

// Galois maps each Galois element that it needs to the level of that key. The caller owns the map.
func (b *Bootstrapping) Galois() map[uint64]int { return b.plan.Galois() }

// RelinearizationLevel is the level of the relinearization key that it needs.
// It also needs the keys to and from the sparse secret.
func (b *Bootstrapping) RelinearizationLevel() int { return b.plan.RelinearizationLevel() }

// InputLevel is the lowest level that it takes.
func (b *Bootstrapping) InputLevel() int { return b.plan.InputLevel }

// OutputLevel is the level of its results.
func (b *Bootstrapping) OutputLevel() int { return b.plan.OutputLevel }

// KeySwitches is the work of one pass, in key switches at levels up to the preset's KeyLevel.
func (b *Bootstrapping) KeySwitches() int { return b.plan.KeySwitches() }

// Meta is the twin of [Bootstrapper.Bootstrap]. Bound and Scale stay, and Noise
// grows by all that the passes miss, their approximations included.
func (b *Bootstrapping) Meta(m schemes.Meta) (schemes.Meta, error) {
	out, _, err := b.plan.Twin(m)
	return out, err
}

// Passes is how many a ciphertext like m takes, or 0 if Meta refuses it.
func (b *Bootstrapping) Passes(m schemes.Meta) int {
	if _, shifts, err := b.plan.Twin(m); err == nil {
		return len(shifts)
	}
	return 0
}

// Bootstrapper runs a Bootstrapping. It holds that one's matrices in a backend's
// memory, up to about 1.1 GB, and is safe for concurrent use until Free.
type Bootstrapper struct{ circuit *bootstrap.Circuit }

// NewBootstrapper encodes the matrices on the Evaluator's backend.
func NewBootstrapper(ev *schemes.Evaluator, b *Bootstrapping) (*Bootstrapper, error) {
	circuit, err := bootstrap.NewCircuit(ev, b.plan)
	if err != nil {
		return nil, err
	}
	return &Bootstrapper{circuit}, nil
}

// Bootstrap returns the values of ct at OutputLevel, with the same bits on every backend.
func (b *Bootstrapper) Bootstrap(ct *schemes.Ciphertext, keys *schemes.Keys) (*schemes.Ciphertext, error) {
	return b.circuit.Bootstrap(ct, keys)
}

// Free returns the memory. A second call, or one on nil, does nothing.
func (b *Bootstrapper) Free() {
	if b != nil {
		b.circuit.Free()
	}
}
