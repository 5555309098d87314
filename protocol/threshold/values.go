package threshold

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/schemes"
)

// Whoever chooses the polynomials of a ciphertext that is refreshed or released can read the key from the shares, and
// so can whoever chooses an evaluation key that went into it. The two types below therefore have no constructor
// but a session's verified calls, the Evaluator, and the loading of bytes that this party has authenticated.

// Ciphertext is a result of [Session.Encrypt] or [Session.Refresh], or is computed from those by an [Evaluator].
type Ciphertext struct {
	origin [32]byte
	inner  *schemes.Ciphertext
}

// Meta describes the ciphertext.
func (ct *Ciphertext) Meta() schemes.Meta { return ct.orZero().inner.Meta() }

// Free returns the memory. A second call, or one on nil, does nothing.
func (ct *Ciphertext) Free() { ct.orZero().inner.Free() }

func (ct *Ciphertext) orZero() *Ciphertext { return cmp.Or(ct, new(Ciphertext)) }

// EvaluationKeys are the result of one call of [Session.Relinearization] or [Session.Galois].
type EvaluationKeys struct {
	origin [32]byte
	inner  schemes.Keys
}

// Free returns the memory. A second call, or one on nil, does nothing.
func (keys *EvaluationKeys) Free() {
	if keys != nil {
		keys.inner.Free()
	}
}

// owns checks that a value was made under this collective key.
func (k *Key) owns(what string, origin [32]byte) error {
	if (origin != k.id || origin == [32]byte{}) && !safeguard.Removed("values of this key only") {
		return fmt.Errorf("%s: %w", what, ErrForeign)
	}
	return nil
}

func (k *Key) wrap(ct *schemes.Ciphertext, err error) (*Ciphertext, error) {
	if err != nil {
		return nil, err
	}
	return &Ciphertext{k.id, ct}, nil
}

func (k *Key) unwrap(ct *Ciphertext) (*schemes.Ciphertext, error) {
	if ct == nil {
		return nil, errors.New("the ciphertext is nil")
	}
	return ct.inner, k.owns("the ciphertext", ct.origin)
}

func (k *Key) unwrapKeys(keys *EvaluationKeys) (*schemes.Keys, error) {
	if keys == nil {
		return nil, errors.New("the evaluation keys are nil")
	}
	return &keys.inner, k.owns("the evaluation keys", keys.origin)
}

// These name the kinds of stored value.
const storedCiphertext, storedKeys = "the stored ciphertext", "the stored evaluation keys"

// store encrypts and authenticates the parts of a value, for this party and this key.
func (k *Key) store(what string, parts [][]byte) []byte {
	return k.seal(wire.Stored.MustMarshal(parts), wire.Hash("witan/threshold/value", what, k.id))
}

// load is the inverse of store.
func (k *Key) load(what string, stored []byte) (parts [][]byte, err error) {
	plain, err := k.open(stored, wire.Hash("witan/threshold/value", what, k.id), ErrForeign)
	if err == nil {
		err = wire.Stored.Unmarshal(plain, len(plain), &parts)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", what, err)
	}
	return parts, nil
}

// StoreCiphertext returns bytes that only this party's [Key.LoadCiphertext] accepts, also after a restart.
func (k *Key) StoreCiphertext(ct *Ciphertext) ([]byte, error) {
	inner, err := k.unwrap(ct)
	if err != nil {
		return nil, err
	}
	meta, packed, err := k.describe(inner)
	if err != nil {
		return nil, err
	}
	return k.store(storedCiphertext, [][]byte{meta, packed}), nil
}

// LoadCiphertext is the inverse of [Key.StoreCiphertext]. It is safe on any bytes.
func (k *Key) LoadCiphertext(stored []byte) (*Ciphertext, error) {
	parts, err := k.load(storedCiphertext, stored)
	if err != nil {
		return nil, err
	}
	var meta schemes.Meta
	if err := meta.UnmarshalBinary(parts[0]); err != nil {
		return nil, err
	}
	return k.wrap(k.ev.Unpack(meta, parts[1]))
}

// StoreEvaluationKeys returns bytes that only this party's [Key.LoadEvaluationKeys] accepts, also after a restart.
func (k *Key) StoreEvaluationKeys(keys *EvaluationKeys) ([]byte, error) {
	inner, err := k.unwrapKeys(keys)
	if err != nil {
		return nil, err
	}
	all := slices.Collect(maps.Values(inner.Galois))
	if inner.Relinearization != nil {
		all = append(all, inner.Relinearization)
	}
	parts := make([][]byte, len(all))
	for i, key := range all {
		if parts[i], err = key.MarshalBinary(); err != nil {
			return nil, err
		}
	}
	return k.store(storedKeys, parts), nil
}

// LoadEvaluationKeys is the inverse of [Key.StoreEvaluationKeys]. It is safe on any bytes.
func (k *Key) LoadEvaluationKeys(stored []byte) (*EvaluationKeys, error) {
	parts, err := k.load(storedKeys, stored)
	if err != nil {
		return nil, err
	}
	keys := &EvaluationKeys{k.id, schemes.Keys{Galois: map[uint64]*schemes.EvaluationKey{}}}
	for _, part := range parts {
		switch key, err := k.ev.UnmarshalEvaluationKey(part); {
		case err != nil:
			keys.Free()
			return nil, err
		case key.Element() == 0:
			keys.inner.Relinearization = key
		default:
			keys.inner.Galois[key.Element()] = key
		}
	}
	return keys, nil
}
