package ckks_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/gpu"
	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	. "github.com/witan-fhe/witan/internal/testkit"
	"github.com/witan-fhe/witan/protocol"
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

func newBooted(parties, threshold int, o ckks.BootstrapOptions) *booted {
	return boot(New(Preset(schemes.BootstrapPreset), parties, threshold), o)
}

func boot(g *Group, o ckks.BootstrapOptions) *booted {
	o.Weight = max(o.Weight, protocol.SparseWeight(len(g.Participants)))
	plan := Must(ckks.NewBootstrapping(g.Setting(), o))
	Check(g.MakeBootstrappingKeys(plan))
	return &booted{g, Must(ckks.NewBootstrapper(g.Evaluator, plan)), o, plan}
}

// inputs returns plaintexts at the bound: with one large coefficient, where the
// sine bends most, and with random slots.
func (b *booted) inputs(bound float64) []*schemes.Plaintext {
	m := Must(b.Setting().CKKS(bound, b.plan.OutputLevel()))
	random := make([]complex128, m.Slots())
	for i := range random {
		if period := b.options.Slots; period > 0 && i >= period {
			random[i] = random[i-period]
		} else {
			sin, cos := math.Sincos(2 * math.Pi * b.Random.Float64())
			random[i] = complex(bound*cos, bound*sin)
		}
	}
	constant := Must(ckks.EncodeConstant(b.Evaluator, m, -bound))
	if b.options.Slim {
		reals := Each(make([]float64, len(random)), func(i int) float64 { return real(random[i]) })
		return []*schemes.Plaintext{constant, Must(ckks.Encode(b.Evaluator, m, reals))}
	}
	return []*schemes.Plaintext{constant, Must(ckks.EncodeComplex(b.Evaluator, m, random))}
}

// checkBound fails t if the noise after a bootstrapping exceeds its bound, or is more than slack bits below it.
func (b *booted) checkBound(t *testing.T, bound, slack float64) {
	t.Helper()
	worst, limit := 0.0, 0.0
	for _, pt := range b.inputs(bound) {
		ct := Must(b.Lower(Must(b.EncryptWithSeed(pt, b.Keys.Public, b.Seed())), b.plan.InputLevel()))
		out := Must(b.Bootstrap(ct, &b.Keys))
		if twin := Must(b.plan.Meta(ct.Meta())); out.Meta() != twin || twin.Level() != b.plan.OutputLevel() || twin.Bound() != ct.Meta().Bound() {
			t.Errorf("got %v, and its twin says %v", out.Meta(), twin)
		}
		noise := Must(b.Noise(out, Must(b.Trivial(pt))))
		worst, limit = max(worst, noise), out.Meta().Noise()
		t.Logf("values up to %g: %d passes leave 2^%.1f, bound 2^%.1f", bound, b.plan.Passes(ct.Meta()), math.Log2(noise), math.Log2(limit))
	}
	if !(worst <= limit) || math.Log2(limit/worst) > slack {
		t.Errorf("the noise is 2^%.1f, and its bound 2^%.1f", math.Log2(worst), math.Log2(limit))
	}
}

func TestBootstrappingStaysWithinItsBound(t *testing.T) {
	for _, c := range []struct {
		parties, threshold int
		options            ckks.BootstrapOptions
		bounds             []float64
	}{
		{1, 1, ckks.BootstrapOptions{Passes: 1}, []float64{1}},
		{4, 3, ckks.BootstrapOptions{Passes: 2}, []float64{1}},
		{4, 3, ckks.BootstrapOptions{}, []float64{1, 0x1p20, 0x1p-32, 0}},
		{4, 4, ckks.BootstrapOptions{Slots: 64}, []float64{3}},
		{2, 2, ckks.BootstrapOptions{Slots: 1}, []float64{1}},
		{2, 2, ckks.BootstrapOptions{Slots: 16, Passes: 1}, []float64{1}},
		{4, 3, ckks.BootstrapOptions{Slim: true, Passes: 1}, []float64{1}},
		{4, 3, ckks.BootstrapOptions{Slim: true}, []float64{0x1p20, 0x1p-32}},
		{3, 2, ckks.BootstrapOptions{Slim: true, Slots: 32}, []float64{1}},
		{8, 8, ckks.BootstrapOptions{Passes: 1}, []float64{1}},
		{2, 2, ckks.BootstrapOptions{Weight: 512, Passes: 2}, []float64{1}},
	} {
		t.Run(fmt.Sprintf("%d of %d %+v", c.threshold, c.parties, c.options), func(t *testing.T) {
			b := newBooted(c.parties, c.threshold, c.options)
			for _, bound := range c.bounds {
				b.checkBound(t, bound, 6)
			}
		})
	}
}

// On the smallest ring, the allowance for outliers would hide a bound that left out the sine's own noise.
func TestBootstrappingStaysWithinItsBoundOnALargerRing(t *testing.T) {
	literal := Preset(schemes.BootstrapPreset).Inner().Literal
	literal.LogN = 11
	preset := schemes.PresetOf(Must(rlwe.NewParams(literal)))
	boot(New(preset, 1, 1), ckks.BootstrapOptions{Weight: 128, Passes: 2}).checkBound(t, 1, 6)
}

// The long test takes about a quarter of an hour of one core. With the cuda tag it runs on the GPU.
func TestBootstrappingStaysWithinItsBoundAtFullSize(t *testing.T) {
	if os.Getenv("WITAN_LONG") == "" {
		t.Skip("set WITAN_LONG=1")
	}
	var device *schemes.Backend
	if gpu.Built() {
		device = Must(gpu.Open(gpu.Options{}))
		defer device.Close()
	}
	for name, o := range map[string]ckks.BootstrapOptions{"once": {Passes: 1}, "regular": {}, "slim": {Slim: true}, "sparse": {Slots: 256}} {
		t.Run(name, func(t *testing.T) {
			ev := Must(schemes.NewEvaluator(device, schemes.Setting{Preset: Full(schemes.BootstrapPreset), Parties: 4}))
			g := Must(NewOn(ev, 4, 1))
			defer g.Free()
			Check(g.Share(protocol.Sharing{Holders: g.Participants, Threshold: 3}))
			Check(g.MakePublicKey())
			b := boot(g, o)
			defer b.Bootstrapper.Free()
			b.checkBound(t, 1, 6)
		})
	}
}

func TestDeepProductsSurviveFlooding(t *testing.T) {
	b := newBooted(4, 3, ckks.BootstrapOptions{})
	want, ct := b.Reals(b.CKKS())
	factors, factor := b.Reals(b.CKKS())
	for range 3 {
		for ct.Meta().Depth() > 0 {
			ct = Must(b.Rescale(Must(b.Relinearize(Must(b.Mul(ct, factor)), &b.Keys))))
			want = Each(want, func(i int) float64 { return want[i] * factors[i] })
		}
		if ct = Must(b.Bootstrap(ct, &b.Keys)); ct.Meta().Depth() != 6 {
			t.Fatalf("a bootstrapping leaves depth %d", ct.Meta().Depth())
		}
	}
	released := Must(b.Release(ct))
	if Expect(t, "after 18 products", released, want); released.Meta().Tolerance() > 0x1p-30 {
		t.Errorf("flooding leaves errors up to %g", released.Meta().Tolerance())
	}
	once := Must(ckks.NewBootstrapping(b.Setting(), ckks.BootstrapOptions{Weight: 96, Passes: 1}))
	if _, err := Must(once.Meta(ct.Meta())).Release(); !errors.Is(err, schemes.ErrNoRoom) {
		t.Errorf("releasing one pass gave %v", err)
	}
}

// Nodes check one another's results, so neither the bits nor the bound may depend on the processor, or change.
func TestBootstrappingIsFrozenAndFreesItsMemory(t *testing.T) {
	HoldCollector(t)
	digest := sha256.New()
	for _, o := range []ckks.BootstrapOptions{{Passes: 2}, {Passes: 2, Slots: 32}, {Passes: 2, Slim: true}} {
		b := newBooted(2, 2, o)
		ct := Must(b.Seal(ckks.EncodeConstant(b.Evaluator, b.CKKS(), 0.75)))
		for _, key := range []**schemes.EvaluationKey{&b.Keys.ToSparse, &b.Keys.FromSparse} {
			stored := Must((*key).MarshalBinary())
			(*key).Free()
			*key = Must(b.UnmarshalEvaluationKey(stored))
		}
		out := Must(b.Bootstrap(ct, &b.Keys))
		digest.Write(Must(out.Pack()))
		digest.Write(Must(out.Meta().MarshalBinary()))
		for _, owner := range []interface{ Free() }{ct, out, b.Bootstrapper, b.Group} {
			owner.Free()
		}
		if live, _ := b.Backend.Memory(); live != 0 {
			t.Errorf("%+v: %d bytes are still live", o, live)
		}
	}
	if got := fmt.Sprintf("%.12x", digest.Sum(nil)); got != "aea63c7cbd91f720e2c1a492" {
		t.Errorf("the results have changed: their digest is %s", got)
	}
}

// In format 1, a key from the sparse secret may have only its first polynomial, with a second half from ChaCha20.
// The Galois keys that were made with it then take all baby steps.
func TestAStoredKeyWithoutRotationsBootstraps(t *testing.T) {
	b := newBooted(2, 2, ckks.BootstrapOptions{Passes: 2})
	from := b.Keys.FromSparse.Inner()
	w, common, s := from.Ring.Begin(), rlwe.Uniform([32]byte{7}, 1), backend.Of(b.Whole.Inner().Poly)
	first := w.Set(w.New(from.B.Basis, 1), backend.Term{X: backend.Of(from.B.At(0))}, backend.Term{X: s, Y: from.Second()}, backend.Term{X: s, Y: common, Negate: true})
	Check(w.End())
	rotations := from.Ring.SparseRotations()
	from.B, from.Common = rlwe.Share(first), *common.Uniform
	b.Keys.FromSparse = Must(b.UnmarshalEvaluationKey(Must(b.Keys.FromSparse.MarshalBinary())))
	ct := Must(b.Seal(ckks.EncodeConstant(b.Evaluator, b.CKKS(), 0.75)))
	if _, err := b.Bootstrap(ct, &b.Keys); !errors.Is(err, schemes.ErrMissingKey) {
		t.Errorf("without keys for the first baby steps: %v", err)
	}
	Check(b.MakeGaloisKeys(from.Level, rotations[1:]...))
	values := make([]float64, from.Ring.N/2)
	Check(ckks.Decode(Must(b.Decrypt(Must(b.Bootstrap(ct, &b.Keys)), b.Whole)), values))
	if worst := max(slices.Max(values)-0.75, 0.75-slices.Min(values)); worst > 1e-6 {
		t.Errorf("a slot is off by %g", worst)
	}
}

func TestBootstrappingRefusesWhatItsBoundsDoNotCover(t *testing.T) {
	b := newBooted(3, 3, ckks.BootstrapOptions{Passes: 1})
	plan := func(s schemes.Setting, o ckks.BootstrapOptions) error {
		_, err := ckks.NewBootstrapping(s, o)
		return err
	}
	_, ct := b.Reals(b.CKKS())
	run := func(ct *schemes.Ciphertext, change func(*schemes.Keys)) error {
		keys := b.Keys
		keys.Galois = maps.Clone(keys.Galois)
		change(&keys)
		_, err := b.Bootstrap(ct, &keys)
		return err
	}
	same := func(*schemes.Keys) {}
	claiming := func(weight, parties int) func(*schemes.Keys) {
		return func(k *schemes.Keys) {
			k.ToSparse = Must(b.UnmarshalEvaluationKey(Must(k.ToSparse.MarshalBinary())))
			k.ToSparse.Inner().Weight, k.ToSparse.Inner().Parties = weight, parties
		}
	}
	_, integers := b.Integers(b.BFV())
	_, huge := b.Reals(Must(b.Setting().CKKS(0x1p52, 2)))
	freed := Must(b.Lower(ct, 2))
	freed.Free()
	_, foreign := ckks.NewBootstrapper(New(Preset("n14"), 2, 2).Evaluator, b.plan)
	for words, c := range map[string]struct{ err, kind error }{
		"preset n15 cannot bootstrap":  {plan(schemes.Setting{Preset: Preset("n15"), Parties: 2}, ckks.BootstrapOptions{Weight: 64}), schemes.ErrNoRoom},
		"no preset":                    {plan(schemes.Setting{}, ckks.BootstrapOptions{Weight: 64}), schemes.ErrMismatch},
		"weight 0 is below":            {plan(b.Setting(), ckks.BootstrapOptions{}), nil},
		"weight 544 is above":          {plan(b.Setting(), ckks.BootstrapOptions{Weight: 544}), schemes.ErrNoRoom},
		"48 slots":                     {plan(b.Setting(), ckks.BootstrapOptions{Weight: 32, Slots: 48}), nil},
		"-1 passes":                    {plan(b.Setting(), ckks.BootstrapOptions{Weight: 32, Passes: -1}), nil},
		"is used with preset n14":      {foreign, schemes.ErrMismatch},
		"needs level 2":                {run(Must(b.Lower(ct, 1)), same), schemes.ErrNoRoom},
		"too large":                    {run(huge, same), schemes.ErrNoRoom},
		"not BFV":                      {run(integers, same), schemes.ErrMismatch},
		"degree 2":                     {run(Must(b.Mul(ct, ct)), same), schemes.ErrMismatch},
		"was freed":                    {run(freed, same), nil},
		"is missing":                   {run(nil, same), nil},
		"no key to the sparse secret":  {run(ct, func(k *schemes.Keys) { k.ToSparse = nil }), schemes.ErrMissingKey},
		"in the place of the key from": {run(ct, func(k *schemes.Keys) { k.FromSparse = k.ToSparse }), schemes.ErrMismatch},
		"no Galois key (element 5)":    {run(ct, func(k *schemes.Keys) { delete(k.Galois, 5) }), schemes.ErrMissingKey},
		"got a key of weight 128":      {run(ct, claiming(128, 3)), schemes.ErrMismatch},
		"3 parties got a key of 4":     {run(ct, claiming(96, 4)), schemes.ErrMismatch},
	} {
		if c.err == nil || (c.kind != nil && !errors.Is(c.err, c.kind)) || !strings.Contains(c.err.Error(), words) {
			t.Errorf("got %v, want %v with %q", c.err, c.kind, words)
		}
	}
}
