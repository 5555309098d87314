package threshold

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
)

// Relinearization makes the relinearization key for every level up to the given one, in two rounds.
// A preset with one special prime, such as "n14-i", uses method I, and the others method II.
func (s *Session) Relinearization(ctx context.Context, level int) (*EvaluationKeys, error) {
	return call(s, func() (*EvaluationKeys, error) {
		outcome, err := s.attempt(ctx, "the relinearization key", level, func(a protocol.Attempt) (*protocol.Round, error) {
			return protocol.Relinearization(s.key.ev, a, level)
		})
		if err != nil {
			return nil, err
		}
		return &EvaluationKeys{s.key.id, schemes.Keys{Relinearization: outcome.Keys.Relinearization}}, nil
	})
}

// Galois makes a key for each element, one after the other, for every level up to the
// given one. The elements come from [schemes.Preset.Rotation] and the like.
func (s *Session) Galois(ctx context.Context, level int, elements ...uint64) (*EvaluationKeys, error) {
	return call(s, func() (*EvaluationKeys, error) {
		keys := schemes.Keys{Galois: map[uint64]*schemes.EvaluationKey{}}
		for _, g := range slices.Compact(slices.Sorted(slices.Values(elements))) {
			outcome, err := s.attempt(ctx, "a Galois key", []any{level, g}, func(a protocol.Attempt) (*protocol.Round, error) {
				return protocol.Galois(s.key.ev, a, level, g)
			})
			if err != nil {
				keys.Free()
				return nil, err
			}
			keys.Galois[g] = outcome.Keys.Galois[g]
		}
		return &EvaluationKeys{s.key.id, keys}, nil
	})
}

// Encrypt has every participant encrypt a plaintext of the same Meta, and prove that its ciphertext
// is well formed. It returns all the ciphertexts, by party. A party without data gives zeros.
func (s *Session) Encrypt(ctx context.Context, pt *schemes.Plaintext) (map[int]*Ciphertext, error) {
	return call(s, func() (map[int]*Ciphertext, error) {
		if pt == nil {
			return nil, errors.New("the plaintext is nil")
		}
		k, witness := s.key, protocol.NewWitness()
		defer witness.Free()
		own, err := k.ev.EncryptWithSeed(pt, k.public, &witness.Seed)
		if err != nil {
			return nil, err
		}
		defer own.Free()
		meta, packed, err := k.describe(own)
		if err != nil {
			return nil, err
		}
		statement, err := protocol.NewInputs(k.ev, k.public, []protocol.Input{{Meta: own.Meta()}})
		if err != nil {
			return nil, err
		}
		a, err := s.begin(ctx, "the inputs", meta)
		if err != nil {
			return nil, err
		}
		proof, err := statement.Prove(inputContext(a, k.self), []*schemes.Ciphertext{own}, []*protocol.Witness{witness})
		if err != nil {
			return nil, err
		}
		given, err := s.reveal(ctx, "the inputs", len(packed)+statement.MaxProofSize(), slices.Concat(packed, proof))
		if err != nil {
			return nil, err
		}
		cts := map[int]*Ciphertext{}
		for _, party := range s.participants {
			if body := given[party]; len(body) < len(packed) {
				err = fmt.Errorf("%w: its input is cut short", protocol.ErrMalformed)
			} else if cts[party], err = k.wrap(k.ev.Unpack(own.Meta(), body[:len(packed)])); err == nil && party != k.self && !safeguard.Removed("verifying inputs") {
				err = statement.Verify(inputContext(a, party), []*schemes.Ciphertext{cts[party].inner}, body[len(packed):])
			}
			if err != nil {
				for _, ct := range cts {
					ct.Free()
				}
				return nil, blame(party, err)
			}
		}
		return cts, nil
	})
}

// inputContext ties a proof to its owner and its attempt, so that nobody can give a copy of an input.
func inputContext(a protocol.Attempt, owner int) [32]byte {
	return wire.Hash("witan/threshold/input", a.ID, owner)
}

// Refresh returns the same values at the top level, with fresh noise. Every participant must have computed the same ct.
func (s *Session) Refresh(ctx context.Context, ct *Ciphertext) (*Ciphertext, error) {
	return call(s, func() (*Ciphertext, error) {
		low, id, err := s.lower(ct, schemes.Meta.ForRefresh)
		if err != nil {
			return nil, err
		}
		defer low.Free()
		outcome, err := s.attempt(ctx, "a refresh", id, func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Refresh(s.key.ev, a, low) })
		if err != nil {
			return nil, err
		}
		return s.key.wrap(outcome.Ciphertexts[0], nil)
	})
}

// Release opens every slot of ct to the recipients, who must be participants. The others get a nil plaintext.
// Every participant must have computed the same ct, and agree that those recipients read it.
//
// The ciphertext is switched to a new key of each recipient, so no message shows the result.
func (s *Session) Release(ctx context.Context, ct *Ciphertext, recipients ...int) (*schemes.Plaintext, error) {
	return call(s, func() (*schemes.Plaintext, error) {
		recipients := slices.Compact(slices.Sorted(slices.Values(recipients)))
		if len(recipients) == 0 || len(lists.Without(recipients, s.participants...)) > 0 {
			return nil, fmt.Errorf("the recipients %v must be one or more of the participants %v", recipients, s.participants)
		}
		low, id, err := s.lower(ct, schemes.Meta.ForRelease)
		if err != nil {
			return nil, err
		}
		defer low.Free()
		// The nonces come first, so that no recipient's key from an earlier session can be replayed.
		if _, err := s.begin(ctx, "a release", id, recipients); err != nil {
			return nil, err
		}
		secret, keys, err := s.recipientKeys(ctx, recipients, low.Meta().Level())
		defer secret.Free()
		for _, key := range keys {
			defer key.Free()
		}
		if err != nil {
			return nil, err
		}
		outcome, err := s.attempt(ctx, "a key switch", nil, func(a protocol.Attempt) (*protocol.Round, error) {
			return protocol.KeySwitch(s.key.ev, a, keys, low)
		})
		defer outcome.Free()
		if err != nil || secret == nil {
			return nil, err
		}
		return s.key.ev.Decrypt(outcome.Ciphertexts[slices.Index(recipients, s.key.self)], secret)
	})
}

// recipientKeys has each recipient draw a key pair. It returns this party's secret key
// if it is one of them, and their public keys. The caller frees those, also after an error.
func (s *Session) recipientKeys(ctx context.Context, recipients []int, level int) (secret *schemes.SecretKey, keys []*schemes.PublicKey, err error) {
	ev := s.key.ev
	var own []byte
	if slices.Contains(recipients, s.key.self) {
		var seed [32]byte
		rand.Read(seed[:])
		var public *schemes.PublicKey
		secret, public, err = ev.NewKeyPair(&seed, level)
		if clear(seed[:]); err != nil {
			return nil, nil, err
		}
		defer public.Free()
		if own, err = public.MarshalBinary(); err != nil {
			return secret, nil, err
		}
	}
	got, err := s.exchange(ctx, "the recipients' keys", len(s.key.state.Public), own)
	for i := 0; i < len(recipients) && err == nil; i++ {
		key, bad := ev.UnmarshalPublicKey(got[recipients[i]])
		if keys = append(keys, key); bad == nil && key.Level() != level {
			bad = errors.New("it has another level than the ciphertext")
		}
		if bad != nil {
			err = fmt.Errorf("the key of recipient %d: %w", recipients[i], bad)
		}
	}
	return secret, keys, err
}

// describe returns the bytes of a ciphertext's Meta, and of its polynomials.
func (k *Key) describe(ct *schemes.Ciphertext) (meta, packed []byte, err error) {
	if ct.Meta().Setting() != k.Setting() {
		return nil, nil, fmt.Errorf("%w: %v was not made in the key's Setting", schemes.ErrMismatch, ct.Meta())
	}
	meta, err = ct.Meta().MarshalBinary()
	packed, packErr := ct.Pack()
	return meta, packed, cmp.Or(err, packErr)
}

// lower returns ct at the lowest level that serves, for the fewest bytes, and a hash of that and its noise bound.
func (s *Session) lower(ct *Ciphertext, lowest func(schemes.Meta) (schemes.Meta, error)) (low *schemes.Ciphertext, id [32]byte, err error) {
	inner, err := s.key.unwrap(ct)
	if err != nil {
		return nil, id, err
	}
	m, err := lowest(ct.Meta())
	if err != nil {
		return nil, id, err
	}
	if low, err = s.key.ev.Lower(inner, m.Level()); err != nil {
		return nil, id, err
	}
	meta, packed, err := s.key.describe(low)
	if err != nil {
		low.Free()
		return nil, id, err
	}
	return low, wire.Hash("witan/threshold/ciphertext", meta, packed), nil
}
