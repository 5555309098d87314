package testgroup

import (
	"errors"
	"math"
	"testing"

	"github.com/witan-fhe/witan/internal/opaque"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/ckks"
)

// Size returns the root mean square of a CKKS ciphertext's slots, decrypted under
// the whole key and without flooding. Call it from Inspect.
func (g *Group) Size(ct *schemes.Ciphertext) (float64, error) {
	k := g.keysetOf(ct.Meta())
	whole, first := new(schemes.SecretKey), opaque.Of(k.secrets[0])
	w, terms := first.Ring.Begin(), rlwe.Terms(first.Poly)
	for _, secret := range k.secrets[1:] {
		terms = append(terms, rlwe.Terms(opaque.Of(secret).Poly)...)
	}
	*opaque.Of(whole) = rlwe.Secret{Ring: first.Ring, Poly: w.Set(w.New(first.Poly.Basis, 1), terms...), Needed: 1}
	if err := w.End(); err != nil {
		return 0, err
	}
	defer whole.Free()
	pt, err := k.ev.Decrypt(ct, whole)
	if err != nil {
		return 0, err
	}
	slots, squares := make([]complex128, ct.Meta().Slots()), 0.0
	err = ckks.DecodeComplex(pt, slots)
	for _, z := range slots {
		squares += real(z)*real(z) + imag(z)*imag(z)
	}
	return math.Sqrt(squares / float64(len(slots))), err
}

// noise measures what Meta.Noise bounds, for a CKKS ciphertext of real values.
// Their imaginary parts hold half of the noise and nothing else, so it takes the
// difference from the conjugate. That adds the noise of one rotation, which the
// bound that it returns allows for. Call it from Inspect.
func (g *Group) noise(ct *schemes.Ciphertext) (noise, bound float64, err error) {
	ev, preset := g.keysetOf(ct.Meta()).ev, ct.Meta().Setting().Preset
	keys, err := g.provide(compute.Needs{Preset: preset, Relinearization: -1, Galois: map[uint64]int{preset.Conjugation(): ct.Meta().Level()}})
	if err != nil {
		return 0, 0, err
	}
	// Each of these calls refuses the nil that an earlier failure leaves.
	ct, err1 := ev.Assume(ct, 0, ct.Meta().Noise()+0x1p-200) // the values cancel
	conjugate, err2 := ev.Conjugate(ct, keys)
	difference, err3 := ev.Sub(ct, conjugate)
	if err := errors.Join(err1, err2, err3); err != nil {
		return 0, 0, err
	}
	size, err := g.Size(difference)
	return size / math.Sqrt2, conjugate.Meta().Noise(), err
}

// CheckNoise returns an Inspect function that fails a test if the noise of a CKKS
// ciphertext is over its bound.
func (g *Group) CheckNoise(t testing.TB) func(*schemes.Ciphertext, *schemes.Plaintext, []string) {
	return func(ct *schemes.Ciphertext, _ *schemes.Plaintext, _ []string) {
		if ct.Meta().Scheme() != schemes.CKKS {
			return
		}
		noise, bound, err := g.noise(ct)
		if t.Logf("noise 2^%.1f, bound 2^%.1f", math.Log2(noise), math.Log2(bound)); err != nil || noise > bound {
			t.Errorf("noise is %g, over its bound %g (%v)", noise, bound, err)
		}
	}
}
