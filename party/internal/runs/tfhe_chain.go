package runs

// This file is a node's part in the one long attempt that makes TFHE keys. Its
// rounds are those of protocol.Ceremony, and then the public key of the release key.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/keyring"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/tfhe"
)

const ceremonyName = "the TFHE ceremony"

// chain is the driver.Run of a TFHE ceremony.
type chain struct {
	task *task
	// record is the keyset's, but for its id, which is that of the attempt.
	record keyring.Keyset
	// evaluators are those who fetch, check and store the evaluation keys.
	evaluators []string
	evaluates  bool
	// first is the keyset whose mask keys and recipient seed serve this one too.
	first keyring.Keyset

	ev      *tfhe.Evaluator
	release *schemes.Evaluator
}

func (t *task) newChain(slot keyring.Slot) *chain {
	c := &chain{task: t, evaluators: evaluatorsOf(t.group, slot.Name)}
	c.evaluates = slices.Contains(c.evaluators, t.r.Self)
	c.first, _ = t.r.ring.Keyset(firstOf(slot))
	c.record = keyring.Keyset{Slot: slot, Dealers: t.group.Names(), Parties: c.first.Parties}
	return c
}

func (c *chain) keyset(attempt digest) keyring.Keyset {
	k := c.record
	k.ID, k.Dealing = attempt, attempt
	return k
}

// runChain returns the attempt that finished, and the encoded public key of its release key.
func (t *task) runChain(ctx context.Context, c *chain, name string) (id digest, public []byte, err error) {
	if c.ev, c.release, err = t.r.tfheEvaluators(c.record.Slot.Name, c.record.Parties); err != nil {
		return id, nil, err
	}
	spec := t.Spec(rounds.Chain, name, ceremonyName, c.record.Slot, c.record.Parties)
	// Nobody can be spared, so a second combiner would only make the keys twice.
	spec.Rounds, spec.Combiners = len(protocol.CeremonySizes(c.ev.Setting().Preset))+1, []string{t.group.Combiner}
	spec.Protocol, spec.Wanted, spec.Durable, spec.Follows = "tfhe-keys", true, true, !c.evaluates
	res, err := t.Do(ctx, spec, c)
	if err != nil {
		return id, nil, err
	}
	defer res.Value.Free()
	t.BuildOn(res.Outcome())
	public, err = res.Value.Keys.Public.MarshalBinary()
	return res.Attempt(), public, err
}

// Round builds the two rounds that follow from no other.
func (c *chain) Round(a *driver.Attempt, number int) (*protocol.Round, error) {
	switch number {
	case 1:
		return protocol.CeremonyLedBy(c.ev, a.Public(), c.task.group.Point(c.task.group.Combiner))
	case a.Length():
		return protocol.PublicKey(c.release, a.Public())
	}
	return nil, driver.ErrUnchecked
}

// Spend counts nothing, since the secrets that the ceremony floods end with its attempt.
func (*chain) Spend(*driver.Attempt, *protocol.Round, string) error { return nil }

// chainParticipant is a node's secrets in one attempt at a chain. They live only in memory (rule 2).
type chainParticipant struct {
	*chain
	attempt  *driver.Attempt
	private  *protocol.Participant
	dealing  *dealing
	withdraw func()
	// parts are the finished parts of the keys. Only the goroutine that makes a share uses them.
	parts [][]byte

	// secret is this node's part of the release key, and seed that of its deals. Holders ask for them concurrently.
	mu     sync.Mutex
	secret *schemes.SecretKey
	seed   [32]byte
	closed bool
}

func (c *chain) Join(a *driver.Attempt) (_ driver.Participant, err error) {
	r, g := c.task.r, c.task.group
	if !r.ring.Holds(c.first.Slot, c.first.Dealing) {
		return nil, errors.New("this node has no share of the group's first keys, and so cannot help to make TFHE keys; ask the group to reshare")
	}
	m := &chainParticipant{chain: c, attempt: a, parts: make([][]byte, len(keyParts(c.ev)))}
	if m.secret, err = protocol.NewSecret(c.release, len(a.Participants)); err != nil {
		return nil, err
	}
	if m.private, err = protocol.Join(a.Public(), g.Point(r.Self), m.secret, nil); err != nil {
		m.secret.Free()
		return nil, err
	}
	rand.Read(safeguard.Kept("a random seed for those deals", m.seed[:]))
	m.dealing = r.newKeyDealing(g, c.keyset(a.ID), c.release)
	m.dealing.seed, m.dealing.keys[0].joint = m.dealerSeed, true
	m.withdraw = r.offer(m.dealing)
	return m, nil
}

func (m *chainParticipant) Close() {
	m.withdraw()
	m.private.Close()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	safeguard.Kept("erasing a part of the release key", m.secret).Free()
	clear(safeguard.Kept("erasing the seed of its deals", m.seed[:]))
}

func (m *chainParticipant) dealerSeed() (seed keyring.Seed, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return seed, keyring.ErrNoSecret
	}
	seed.Key = m.seed
	seed.Secret, err = m.secret.Export()
	return seed, err
}

func (m *chainParticipant) Share(e rounds.MakeShare) (*cache.Blob, error) {
	if e.Round > 1 {
		outcome, err := m.attempt.Advance(e.Round - 1)
		if err != nil {
			return nil, err
		}
		for _, part := range outcome.Parts {
			m.parts[part.Index] = part.Bodies
		}
	}
	if e.Round == m.attempt.Length() {
		// So no attempt can finish whose keys or shares a restart would lose.
		if err := m.store(m.attempt.Context()); err != nil {
			return nil, err
		}
	}
	return m.attempt.Make(m.private, e)
}

// recordPath is where a participant notes its own account of a keyset's public record.
func (r *Runner) recordPath(k keyring.Keyset) string {
	return r.Cache.Path(cache.LastingScope(k.Slot), fmt.Sprintf("made-%x", k.ID))
}

// store returns once the keys, and this node's share of the release key, are on disk.
func (m *chainParticipant) store(ctx context.Context) error {
	r, k := m.task.r, m.keyset(m.attempt.ID)
	record := tfhePublic{Seed: protocol.CeremonySeed(m.attempt.Public()), Encryption: m.parts[0]}
	if m.evaluates {
		keys, err := cache.MakeBlob(ctx, len(m.parts)-1, func(i int) ([]byte, error) { return m.parts[i+1], nil })
		if err == nil {
			err = r.Cache.Put(cache.LastingScope(k.Slot), keys, true)
		}
		if err != nil {
			return err
		}
		record.Evaluation = keys.Digest
	}
	m.parts = nil
	if err := r.Cache.WriteBlob(r.recordPath(k), cache.BlobOf(wire.Signed.MustMarshal(&record)), true); err != nil {
		return err
	}
	return safeguard.Kept("storing before the last share", m.task.receiveDeals(ctx, m.dealing))
}

// storedRecord returns what chainParticipant.store noted, which lacks only Release, or nil if that is lost.
func (r *Runner) storedRecord(ctx context.Context, k keyring.Keyset) *tfhePublic {
	b, err := cache.ReadBlob(ctx, r.recordPath(k))
	if err != nil || len(b.Parts) != 1 {
		return nil
	}
	made, _ := decodeTFHEPublic(b.Parts[0])
	return made
}
