package ckks_test

import (
	"fmt"
	"math"
	"testing"

	. "github.com/witan-fhe/witan/internal/grouptest"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/ckks"
)

// booted is a group with the keys and matrices of one bootstrapping.
type booted struct {
	*Group
	*ckks.Bootstrapper
	options ckks.BootstrapOptions
	plan    *ckks.Bootstrapping
}

func newBooted(preset *schemes.Preset, parties, threshold int, o ckks.BootstrapOptions) *booted {
	g := New(preset, parties, threshold)
	o.Weight = max(o.Weight, threshold*rlwe.SparseWeight)
	plan := Must(ckks.NewBootstrapping(g.Setting(), o))
	Check(g.MakeBootstrappingKeys(plan))
	return &booted{g, Must(ckks.NewBootstrapper(g.Evaluator, plan)), o, plan}
}

// inputs returns plaintexts at the bound: with one large coefficient, where the
// sine bends most, and with random slots.
func (b *booted) inputs(bound float64) map[string]*schemes.Plaintext {
	m := Must(b.Setting().CKKS(bound, b.plan.OutputLevel()))
	random := make([]complex128, m.Slots())
	for i := range random {
		switch period := b.options.Slots; {
		case period > 0 && i >= period:
			random[i] = random[i-period]
		default:
			sin, cos := math.Sincos(2 * math.Pi * b.Random.Float64())
			random[i] = complex(bound*cos, bound*sin)
		}
	}
	inputs := map[string]*schemes.Plaintext{"constant": Must(ckks.EncodeConstant(b.Evaluator, m, -bound))}
	if b.options.Slim {
		inputs["random"] = Must(ckks.Encode(b.Evaluator, m, Each(make([]float64, len(random)), func(i int) float64 { return real(random[i]) })))
	} else {
		inputs["random"] = Must(ckks.EncodeComplex(b.Evaluator, m, random))
	}
	return inputs
}

// checkBound fails t if the noise after a bootstrapping exceeds its bound, or is more than slack bits below it.
func (b *booted) checkBound(t *testing.T, bound, slack float64) {
	t.Helper()
	worst, limit := 0.0, 0.0
	for name, pt := range b.inputs(bound) {
		ct := Must(b.Lower(Must(b.EncryptWithSeed(pt, b.Keys.Public, b.Seed())), b.plan.InputLevel()))
		out := Must(b.Bootstrap(ct, &b.Keys))
		if twin := Must(b.plan.Meta(ct.Meta())); out.Meta() != twin || twin.Level() != b.plan.OutputLevel() || twin.Bound() != bound {
			t.Errorf("got %v, and its twin says %v", out.Meta(), twin)
		}
		noise := Must(b.Noise(out, Must(b.Trivial(pt))))
		worst, limit = max(worst, noise), out.Meta().Noise()
		t.Logf("%s up to %g: %d passes leave 2^%.1f, bound 2^%.1f", name, bound, b.plan.Passes(ct.Meta()), math.Log2(noise), math.Log2(limit))
	}
	if !(worst <= limit) || math.Log2(limit/worst) > slack {
		t.Errorf("the noise is 2^%.1f, and its bound 2^%.1f", math.Log2(worst), math.Log2(limit))
	}
}

func TestBootstrappingStaysWithinItsBound(t *testing.T) {
	for _, c := range []struct {
		parties, threshold int
		options            ckks.BootstrapOptions
	}{
		{1, 1, ckks.BootstrapOptions{Passes: 1}},
		{4, 3, ckks.BootstrapOptions{Passes: 2}},
		{4, 3, ckks.BootstrapOptions{}},
		{4, 4, ckks.BootstrapOptions{Slots: 64}},
		{2, 2, ckks.BootstrapOptions{Slots: 1}},
		{2, 2, ckks.BootstrapOptions{Slots: 16, Passes: 1}},
		{4, 3, ckks.BootstrapOptions{Slim: true, Passes: 1}},
		{4, 3, ckks.BootstrapOptions{Slim: true}},
		{3, 2, ckks.BootstrapOptions{Slim: true, Slots: 32}},
		{2, 2, ckks.BootstrapOptions{Weight: 512}},
	} {
		t.Run(fmt.Sprintf("%d of %d %+v", c.threshold, c.parties, c.options), func(t *testing.T) {
			b := newBooted(Preset(schemes.BootstrapPreset), c.parties, c.threshold, c.options)
			for _, bound := range []float64{1, 0x1p20, 0x1p-32} {
				b.checkBound(t, bound, 6)
			}
		})
	}
}
