package schemes

import (
	"cmp"
	"crypto/rand"
	"fmt"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
)

// Evaluator computes in one Setting on one backend. It holds no key and no
// memory, is cheap to make, and is safe for concurrent use.
type Evaluator struct {
	inner   rlwe.Ring
	setting Setting
}

// NewEvaluator returns an Evaluator on b, or on the CPU if b is nil.
func NewEvaluator(b *Backend, s Setting) (*Evaluator, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	ops, err := b.Inner().Ring(s.Preset.Inner().Ring)
	if err != nil {
		return nil, err
	}
	ev := &Evaluator{setting: s}
	*ev.Inner() = rlwe.Ring{Params: s.Preset.Inner(), Backend: b.Inner(), Ops: ops}
	return ev, nil
}

// Setting is the preset and the number of parties.
func (ev *Evaluator) Setting() Setting { return ev.setting }

// Inner serves witan's own packages.
func (ev *Evaluator) Inner() *rlwe.Ring { return &ev.inner }

// Ciphertext is an encrypted plaintext of any scheme, in a backend's memory.
type Ciphertext struct{ inner rlwe.Value[Meta] }

// Plaintext is encoded values in a backend's memory.
type Plaintext struct{ inner rlwe.Value[Meta] }

// Inner serves witan's own packages.
func (ct *Ciphertext) Inner() *rlwe.Value[Meta] {
	if ct == nil {
		return new(rlwe.Value[Meta])
	}
	return &ct.inner
}

// Inner serves witan's own packages.
func (pt *Plaintext) Inner() *rlwe.Value[Meta] {
	if pt == nil {
		return new(rlwe.Value[Meta])
	}
	return &pt.inner
}

// Meta describes the ciphertext, also after Free.
func (ct *Ciphertext) Meta() Meta { return ct.Inner().Meta }

// Meta describes the plaintext; for a decrypted one, the ciphertext that it came from.
func (pt *Plaintext) Meta() Meta { return pt.Inner().Meta }

// Free returns the memory. A second call, or one on nil, does nothing.
func (ct *Ciphertext) Free() { ct.Inner().Free() }

// Free returns the memory. A second call, or one on nil, does nothing.
func (pt *Plaintext) Free() { pt.Inner().Free() }

// Pack returns the ciphertext's Meta.Size bytes, without its Meta. Equal
// ciphertexts give equal bytes on every backend.
func (ct *Ciphertext) Pack() ([]byte, error) {
	v := ct.Inner()
	if v.Polys.Buf == nil {
		return nil, rlwe.ErrFreed
	}
	w, packed := v.Ring.Begin(), make([]byte, v.Meta.Size())
	w.Pack(packed, v.Polys, v.Meta.inner.Kept)
	return packed, w.End()
}

// Unpack is the inverse of Pack, for a Meta that the caller derived. It is safe on any bytes.
func (ev *Evaluator) Unpack(m Meta, packed []byte) (*Ciphertext, error) {
	if m.degree == 0 || m.params() != ev.Inner().Params {
		return nil, fmt.Errorf("%w: %v is not a ciphertext of preset %s", ErrMismatch, m, ev.Inner().Name)
	}
	if len(packed) != m.Size() {
		return nil, fmt.Errorf("a ciphertext has %d bytes, but should have %d", len(packed), m.Size())
	}
	return ev.compute(m, nil, func(w *rlwe.Work) backend.Polys {
		dst := w.New(m.basis(), m.degree+1)
		w.Unpack(dst, packed, m.inner.Kept)
		return dst
	})
}

// compute returns the ciphertext that body makes, if the twin gave no error and the operands are ours.
func (ev *Evaluator) compute(m Meta, err error, body func(*rlwe.Work) backend.Polys, operands ...*rlwe.Value[Meta]) (*Ciphertext, error) {
	for _, v := range operands {
		err = cmp.Or(ev.inner.Holds(v.Ring, v.Polys), err)
	}
	if err != nil {
		return nil, err
	}
	w := ev.Inner().Begin()
	polys := body(w)
	if err := w.End(); err != nil {
		return nil, err
	}
	return &Ciphertext{rlwe.Value[Meta]{Meta: m, Ring: ev.Inner(), Polys: polys}}, nil
}

// Encrypt encrypts a plaintext at its level, with fresh randomness.
func (ev *Evaluator) Encrypt(pt *Plaintext, key *PublicKey) (*Ciphertext, error) {
	var seed [32]byte
	rand.Read(seed[:])
	defer clear(seed[:])
	return ev.EncryptWithSeed(pt, key, &seed)
}

// EncryptWithSeed is Encrypt with its randomness taken from seed. Whoever knows
// the seed can read the plaintext, and a seed must serve one plaintext only. It
// suits public values that every node must encrypt to the same bits.
func (ev *Evaluator) EncryptWithSeed(pt *Plaintext, key *PublicKey, seed *[32]byte) (*Ciphertext, error) {
	m, err := pt.Meta().WithParties(key.Inner().Parties).Encrypt()
	if err == nil {
		err = ev.Inner().Suits(key.Inner(), rlwe.PublicKey, m.level)
	}
	return ev.compute(m, err, func(w *rlwe.Work) backend.Polys {
		return w.Encrypt(key.Inner(), m.basis(), pt.Inner().Polys, seed)
	}, pt.Inner())
}

// Decrypt decrypts under a whole secret key, such as a recipient's after a key
// switch. It adds no flooding: a CKKS result must not go to anyone else.
func (ev *Evaluator) Decrypt(ct *Ciphertext, key *SecretKey) (*Plaintext, error) {
	v, s, m := ct.Inner(), key.Inner(), ct.Meta()
	if err := cmp.Or(ev.inner.Holds(v.Ring, v.Polys), ev.inner.Holds(s.Ring, s.Poly)); err != nil {
		return nil, err
	}
	if s.Needed != 1 {
		return nil, fmt.Errorf("%w: this is one share of a key, and decryption needs %d", ErrMismatch, s.Needed)
	}
	if m.degree != 1 {
		return nil, m.usable("decryption", 1, 1)
	}
	w := ev.Inner().Begin()
	polys := w.Open(append(w.Terms(v.Polys.At(0)), rlwe.Times(v.Polys.At(1), s.Poly)), m.basis(), w.Space(m.level, m.prime, m.Inner()), m.inner.Kept)
	if err := w.End(); err != nil {
		return nil, err
	}
	return &Plaintext{rlwe.Value[Meta]{Meta: m, Ring: ev.Inner(), Polys: polys}}, nil
}
