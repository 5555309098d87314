package testgroup

import (
	"crypto/rand"
	"errors"
	"maps"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
)

type keyset struct {
	ev      *schemes.Evaluator
	secrets []*schemes.SecretKey
	keys    schemes.Keys
	masked  bool // the next run's shares
}

func (g *Group) keysetOf(m schemes.Meta) *keyset { return g.keysets[m.Setting().Preset] }

func newKeyset(setting schemes.Setting) (k *keyset, err error) {
	k = &keyset{secrets: make([]*schemes.SecretKey, setting.Parties)}
	if k.ev, err = schemes.NewEvaluator(nil, setting); err != nil {
		return nil, err
	}
	for i := range k.secrets {
		if k.secrets[i], err = protocol.NewSecret(k.ev, setting.Parties); err != nil {
			return nil, err
		}
	}
	outcome, err := k.run(func(a protocol.Attempt) (*protocol.Round, error) { return protocol.PublicKey(k.ev, a) })
	k.keys = schemes.Keys{Public: outcome.Keys.Public, Galois: map[uint64]*schemes.EvaluationKey{}}
	return k, err
}

// provide makes the keys that are missing, or too low.
func (g *Group) provide(needs compute.Needs) (_ *schemes.Keys, err error) {
	k := g.keysets[needs.Preset]
	if k == nil {
		if k, err = newKeyset(schemes.Setting{Preset: needs.Preset, Parties: len(g.Members)}); err != nil {
			return nil, err
		}
		g.keysets[needs.Preset] = k
	}
	if level := needs.Relinearization; level >= 0 && (k.keys.Relinearization == nil || k.keys.Relinearization.Level() < level) {
		outcome, err := k.run(func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Relinearization(k.ev, a, level) })
		if err != nil {
			return nil, err
		}
		k.keys.Relinearization = outcome.Keys.Relinearization
	}
	if needs.Sparse && k.keys.ToSparse == nil {
		k.masked = true
		outcome, err := k.run(func(a protocol.Attempt) (*protocol.Round, error) { return protocol.SparseKeys(k.ev, a) })
		if k.masked = false; err != nil {
			return nil, err
		}
		k.keys.ToSparse, k.keys.FromSparse = outcome.Keys.ToSparse, outcome.Keys.FromSparse
	}
	// A run gets only the keys that it asked for, so that it cannot lean on others.
	keys := &schemes.Keys{Public: k.keys.Public, Galois: map[uint64]*schemes.EvaluationKey{}}
	if needs.Relinearization >= 0 {
		keys.Relinearization = k.keys.Relinearization
	}
	if needs.Sparse {
		keys.ToSparse, keys.FromSparse = k.keys.ToSparse, k.keys.FromSparse
	}
	for element, level := range needs.Galois {
		if key := k.keys.Galois[element]; key == nil || key.Level() < level {
			outcome, err := k.run(func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Galois(k.ev, a, level, element) })
			if err != nil {
				return nil, err
			}
			maps.Copy(k.keys.Galois, outcome.Keys.Galois)
		}
		keys.Galois[element] = k.keys.Galois[element]
	}
	return keys, nil
}

func (k *keyset) maskKeys(party int) map[int][32]byte {
	if !k.masked {
		return nil
	}
	keys := map[int][32]byte{}
	for other := 1; other <= len(k.secrets); other++ {
		keys[other] = [32]byte{byte(min(party, other)), byte(max(party, other))}
	}
	return keys
}

func newAttempt(participants int) (a protocol.Attempt) {
	rand.Read(a.ID[:])
	for i := range participants {
		a.Participants = append(a.Participants, i+1)
	}
	return a
}

// run takes all members through a protocol's rounds. The outcome is never nil.
func (k *keyset) run(begin func(protocol.Attempt) (*protocol.Round, error)) (*protocol.Outcome, error) {
	round, share, end, err := k.join(begin)
	defer end()
	outcome := &protocol.Outcome{Next: round}
	for err == nil && outcome.Next != nil {
		outcome, err = outcome.Next.Finalize(aggregate(outcome.Next, len(k.secrets), share))
	}
	if err != nil {
		return new(protocol.Outcome), err
	}
	return outcome, nil
}

// maker returns one part of one participant's share.
type maker func(r *protocol.Round, from, part int) ([]byte, error)

func (k *keyset) join(begin func(protocol.Attempt) (*protocol.Round, error)) (round *protocol.Round, share maker, end func(), err error) {
	attempt := newAttempt(len(k.secrets))
	participants := make([]*protocol.Participant, len(k.secrets))
	round, err = begin(attempt)
	for i := 0; i < len(participants) && err == nil; i++ {
		participants[i], err = protocol.Join(attempt, i+1, k.secrets[i], k.maskKeys(i+1))
	}
	share = func(r *protocol.Round, from, part int) ([]byte, error) {
		packed := make([]byte, r.PartSize(part))
		return packed, participants[from].Make(r, part, packed)
	}
	return round, share, func() {
		for _, p := range participants {
			p.Close()
		}
	}, err
}

// aggregate returns the source of a round's summed parts.
func aggregate(r *protocol.Round, participants int, share maker) func(part int) ([]byte, error) {
	return func(part int) ([]byte, error) {
		sum := r.NewAggregate()
		defer sum.Free()
		for from := range participants {
			packed, err := share(r, from, part)
			if err == nil {
				err = sum.Add(from+1, part, packed)
			}
			if err != nil {
				return nil, err
			}
		}
		packed := make([]byte, r.PartSize(part))
		return packed, sum.Pack(part, packed)
	}
}

func (k *keyset) sum(metas []schemes.Meta, byOwner [][]*schemes.Ciphertext) ([]*schemes.Ciphertext, error) {
	round, err := protocol.Sum(k.ev, newAttempt(len(byOwner)), metas...)
	if err != nil {
		return nil, err
	}
	outcome, err := round.Finalize(aggregate(round, len(byOwner), func(_ *protocol.Round, from, part int) ([]byte, error) {
		if byOwner[from][part].Meta() != metas[part] {
			return nil, errors.New("an input is not as it was described")
		}
		return byOwner[from][part].Pack()
	}))
	if err != nil {
		return nil, err
	}
	return outcome.Ciphertexts, nil
}

func (k *keyset) refresh(cts []*schemes.Ciphertext) ([]*schemes.Ciphertext, error) {
	outcome, err := k.run(func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Refresh(k.ev, a, cts...) })
	return outcome.Ciphertexts, err
}

// decrypt gives each recipient its own copy of one decryption.
func (k *keyset) decrypt(cts []*schemes.Ciphertext, recipients []string) (map[string][]*schemes.Plaintext, error) {
	round, share, end, err := k.join(func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Decryption(k.ev, a, cts...) })
	defer end()
	if err != nil {
		return nil, err
	}
	parts := make([][]byte, round.Parts())
	for i := range parts {
		if parts[i], err = aggregate(round, len(k.secrets), share)(i); err != nil {
			return nil, err
		}
	}
	opened := map[string][]*schemes.Plaintext{}
	for _, recipient := range recipients {
		outcome, err := round.Finalize(func(i int) ([]byte, error) { return parts[i], nil })
		if err != nil {
			return nil, err
		}
		opened[recipient] = outcome.Plaintexts
	}
	return opened, nil
}
