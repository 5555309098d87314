package schemes

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
)

const (
	keyFormat  = 1
	secretKind = 4  // beside rlwe's kinds
	weightBit  = 17 // above every Galois element
)

// Values of keyHeader.Seeded, which say where a key's second half is.
const (
	unseeded     = iota // stored after the first
	seeded              // drawn from the seed by ChaCha20
	seededPublic        // drawn by ChaCha8; see backend.Stream.Public
)

// keyHeader comes before a key's packed polynomials, little-endian.
type keyHeader struct {
	Version uint8
	Preset  [8]byte
	Kind    uint32 // and from weightBit up, the weight of a sparse secret
	Level   uint8
	Parties uint8 // for a secret, how many are needed
	Seeded  uint8
	First   uint32 // for a secret, its point
	Seed    [32]byte
}

var keyHeaderSize = binary.Size(keyHeader{})

func packKey(r *rlwe.Ring, h keyHeader, halves ...backend.Polys) ([]byte, error) {
	if halves[0].Buf == nil {
		return nil, rlwe.ErrFreed
	}
	h.Version, h.Preset = keyFormat, r.ID
	size := r.Ring.PackedSize(halves[0].Basis, halves[0].Count)
	data := make([]byte, keyHeaderSize+len(halves)*size)
	if _, err := binary.Encode(data, binary.LittleEndian, h); err != nil {
		return nil, err
	}
	for i, half := range halves {
		if err := r.Ops.Pack(data[keyHeaderSize+i*size:][:size], half); err != nil {
			return nil, err
		}
	}
	return data, nil
}

func marshalKey(k *rlwe.Key) ([]byte, error) {
	h := keyHeader{Kind: uint32(k.Kind) | uint32(k.Weight)<<weightBit, Level: uint8(k.Level), Parties: uint8(k.Parties)}
	if k.A.Buf != nil {
		return packKey(k.Ring, h, k.B.Polys, k.A.Polys)
	}
	h.Seeded, h.Seed, h.First = seeded, k.Common.Key, uint32(k.Common.First)
	if k.Common.Public {
		h.Seeded = seededPublic
	}
	return packKey(k.Ring, h, k.B.Polys)
}

// MarshalBinary encodes the key, with its common polynomial as a seed.
func (k *PublicKey) MarshalBinary() ([]byte, error) { return marshalKey(k.Inner()) }

// MarshalBinary encodes the key, with any common polynomials as a seed.
func (k *EvaluationKey) MarshalBinary() ([]byte, error) { return marshalKey(k.Inner()) }

// Export encodes the secret in clear. The caller encrypts the bytes and erases them.
func (k *SecretKey) Export() ([]byte, error) {
	s := k.Inner()
	return packKey(s.Ring, keyHeader{Kind: secretKind, Parties: uint8(s.Needed), First: uint32(s.Point)}, s.Poly)
}

var errKeyDamaged = errors.New("a key is damaged, or of another kind")

func (ev *Evaluator) readHeader(data []byte) (keyHeader, error) {
	var h keyHeader
	_, err := binary.Decode(data, binary.LittleEndian, &h)
	switch r := ev.Inner(); {
	case err != nil:
		return h, fmt.Errorf("a key has only %d bytes", len(data))
	case h.Version != keyFormat:
		return h, fmt.Errorf("a key has format %d, but this version reads format %d", h.Version, keyFormat)
	case h.Preset != r.ID:
		return h, fmt.Errorf("%w: a key is not of preset %s", ErrMismatch, r.Name)
	case int(h.Level) > r.Top() || h.Parties < 1 || h.Parties > MaxParties || h.Seeded > seededPublic || (h.Seeded == unseeded && h.Seed != [32]byte{}):
		return h, errKeyDamaged
	}
	return h, nil
}

// keyShape returns the primes and polynomials of half a key, or none if there is no such key.
// source is the header's Seeded: a key from a sparse secret that ChaCha20 drew has no rotations.
func keyShape(p *rlwe.Params, kind uint64, weight, level int, source uint8) (backend.Basis, int) {
	switch sparse := weight > 0 && len(p.P) > 0; {
	case sparse && kind == rlwe.ToSparseKey && level == 0:
		return p.SparseBasis(), 1
	case sparse && kind == rlwe.FromSparseKey && level == p.Top() && source == seededPublic:
		return p.Extended(level), len(p.SparseRotations())
	case sparse && kind == rlwe.FromSparseKey && level == p.Top(), weight == 0 && kind == rlwe.PublicKey:
		return p.Extended(level), 1
	case weight == 0 && len(p.P) > 0 && (kind == rlwe.RelinKey || (kind%2 == 1 && kind > 1 && int(kind) < 2*p.N)):
		return p.Extended(level), len(p.Digits(level))
	}
	return 0, 0
}

func (ev *Evaluator) unmarshalKey(k *rlwe.Key, data []byte, public bool) error {
	h, err := ev.readHeader(data)
	if err != nil {
		return err
	}
	r := ev.Inner()
	kind, weight, level := uint64(h.Kind%(1<<weightBit)), int(h.Kind>>weightBit), int(h.Level)
	basis, count := keyShape(r.Params, kind, weight, level, h.Seeded)
	if count == 0 || public != (kind == rlwe.PublicKey) || (h.Seeded == unseeded && h.First != 0) {
		return errKeyDamaged
	}
	size := r.Ring.PackedSize(basis, count)
	halves := make([]backend.Polys, 2-min(h.Seeded, seeded))
	if want := keyHeaderSize + len(halves)*size; len(data) != want {
		return fmt.Errorf("a key has %d bytes, but should have %d", len(data), want)
	}
	w := r.Begin()
	for i := range halves {
		halves[i] = w.Roomy(basis, count)
		w.Keep(halves[i])
		w.Do(func() error { return r.Ops.Unpack(halves[i], data[keyHeaderSize+i*size:][:size]) })
	}
	if err := w.End(); err != nil {
		return err
	}
	*k = rlwe.Key{
		Ring: r, Kind: kind, Level: level, Parties: int(h.Parties), Weight: weight,
		B: rlwe.Share(halves[0]), Common: backend.Stream{Key: h.Seed, First: uint64(h.First), Public: h.Seeded == seededPublic},
	}
	if h.Seeded == unseeded {
		k.A = rlwe.Share(halves[1])
	}
	return nil
}

// UnmarshalPublicKey decodes a key of the Evaluator's preset. It is safe on any bytes.
func (ev *Evaluator) UnmarshalPublicKey(data []byte) (*PublicKey, error) {
	k := new(PublicKey)
	if err := ev.unmarshalKey(k.Inner(), data, true); err != nil {
		return nil, err
	}
	return k, nil
}

// UnmarshalEvaluationKey decodes a key of the Evaluator's preset. It is safe on any bytes.
func (ev *Evaluator) UnmarshalEvaluationKey(data []byte) (*EvaluationKey, error) {
	k := new(EvaluationKey)
	if err := ev.unmarshalKey(k.Inner(), data, false); err != nil {
		return nil, err
	}
	return k, nil
}

// ImportSecretKey is the inverse of [SecretKey.Export]. It is safe on any bytes.
func (ev *Evaluator) ImportSecretKey(data []byte) (*SecretKey, error) {
	h, err := ev.readHeader(data)
	if err != nil {
		return nil, err
	}
	r := ev.Inner()
	if h.Kind != secretKind || h.Level != 0 || h.Seeded != unseeded || h.First > rlwe.MaxPoint || len(data) != keyHeaderSize+ev.setting.Preset.PublicKeySize() {
		return nil, errKeyDamaged
	}
	w := r.Begin()
	s := w.Secret(r.Extended(r.Top()), 1)
	w.Keep(s)
	w.Do(func() error { return r.Ops.Unpack(s, data[keyHeaderSize:]) })
	if err := w.End(); err != nil {
		return nil, err
	}
	k := new(SecretKey)
	*k.Inner() = rlwe.Secret{Ring: r, Poly: s, Point: int(h.First), Needed: int(h.Parties)}
	return k, nil
}
