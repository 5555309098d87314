package tfhe

import (
	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/cggi"
	"github.com/witan-fhe/witan/internal/opaque"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/schemes"
)

type (
	ringBox    = opaque.Box[cggi.Ring]
	keysBox    = opaque.Box[cggi.Keys]
	samplesBox = opaque.Box[backend.Samples]
)

// Evaluator computes in one Setting on one backend. It holds no key and no
// memory, is cheap to make, and is safe for concurrent use.
type Evaluator struct {
	ringBox
	setting Setting
	release *schemes.Evaluator
}

// NewEvaluator returns an Evaluator on b, or on the CPU if b is nil.
func NewEvaluator(b *schemes.Backend, s Setting) (*Evaluator, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	release, err := schemes.NewEvaluator(b, schemes.Setting{Preset: ReleasePreset(), Parties: s.Parties})
	if err != nil {
		return nil, err
	}
	ring, err := cggi.NewRing(opaque.Of(release).Backend, s.Preset.params(), s.Parties)
	if err != nil {
		return nil, err
	}
	ev := &Evaluator{setting: s, release: release}
	*ev.ring() = *ring
	return ev, nil
}

// Setting is the preset and the number of parties.
func (ev *Evaluator) Setting() Setting { return ev.setting }

// Release is the Evaluator of [ReleasePreset], for the same backend and parties.
func (ev *Evaluator) Release() *schemes.Evaluator { return ev.release }

func (ev *Evaluator) ring() *cggi.Ring { return opaque.Of(ev) }

// Keys is the public key and the evaluation keys, in a backend's memory. They
// hold no secret, and are safe for concurrent use.
type Keys struct{ keysBox }

// NewKeys returns empty Keys, for [Keys.Load] to fill.
func (ev *Evaluator) NewKeys() *Keys {
	k := new(Keys)
	k.inner().Ring = ev.ring()
	return k
}

// Load takes one part of the keys that a ceremony made, with that ceremony's public
// seed. It is safe on any bytes, and leaves a part that it already has as it is.
func (k *Keys) Load(seed [32]byte, index int, bodies []byte) error {
	return k.inner().Load(index, &seed, bodies)
}

func (k *Keys) inner() *cggi.Keys {
	if k == nil {
		return new(cggi.Keys)
	}
	return opaque.Of(k)
}

// Free returns the memory, once the calls that use the keys have ended. A second call, or one on nil, does nothing.
func (k *Keys) Free() { k.inner().Free() }

// Ciphertexts is a list of encrypted values in a backend's memory, at 6 or 8 KiB each.
type Ciphertexts struct {
	samplesBox
	meta  Meta
	ring  *cggi.Ring
	owner *Ciphertexts // itself, unless it is a slice
}

// newCiphertexts allocates values, which the caller frees if w fails.
func (ev *Evaluator) newCiphertexts(w *cggi.Work, m Meta, count int) *Ciphertexts {
	ct := &Ciphertexts{meta: m, ring: ev.ring()}
	*opaque.Of(ct), ct.owner = w.NewSamples(count), ct
	return ct
}

// finish ends the sequence that filled ct.
func (ct *Ciphertexts) finish(w *cggi.Work) (*Ciphertexts, error) {
	if err := w.End(); err != nil {
		ct.Free()
		return nil, err
	}
	return ct, nil
}

func (ct *Ciphertexts) samples() backend.Samples {
	if ct == nil {
		return backend.Samples{}
	}
	return *opaque.Of(ct)
}

func (ev *Evaluator) holds(ct *Ciphertexts) error {
	if ct == nil || ct.owner.samples().Buf == nil {
		return rlwe.ErrFreed
	}
	return ev.ring().Matches(ct.ring)
}

func (ct *Ciphertexts) overlaps(other *Ciphertexts) bool {
	a, b := ct.samples(), other.samples()
	return a.Buf == b.Buf && a.Offset < b.Offset+b.Count && b.Offset < a.Offset+a.Count
}

// Len is the number of values.
func (ct *Ciphertexts) Len() int { return ct.samples().Count }

// Meta describes the values, also after Free.
func (ct *Ciphertexts) Meta() Meta {
	if ct == nil {
		return Meta{}
	}
	return ct.meta
}

// Slice views values from, …, to-1, for as long as ct lives. It is nil unless there are such values.
func (ct *Ciphertexts) Slice(from, to int) *Ciphertexts {
	if from < 0 || from >= to || to > ct.Len() {
		return nil
	}
	part := &Ciphertexts{meta: ct.meta, ring: ct.ring, owner: ct.owner}
	*opaque.Of(part) = ct.samples().Slice(from, to)
	return part
}

// Free returns the memory. A second call, or one on a slice or on nil, does nothing.
func (ct *Ciphertexts) Free() {
	if ct != nil && ct.owner == ct {
		ct.samples().Free()
		opaque.Of(ct).Buf = nil
	}
}
