package threshold

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
)

// Config describes a group, and one party in it. All must agree on the first three fields.
type Config struct {
	// Members are the parties' public identities. Party 1 is the first.
	Members []ed25519.PublicKey
	// Threshold is how many members can use the key, from 2 up.
	Threshold int
	// Preset is a name for [schemes.PresetByName]. It also decides the method of relinearization.
	Preset string

	// Identity is this party's. It signs its messages, and encrypts what it saves. A Key has its own copy.
	Identity ed25519.PrivateKey
	// Backend is nil for the CPU. Members may use different ones.
	Backend *schemes.Backend
	// Save stores the key for [LoadKey], in the place of what it stored before. It must do so
	// atomically and durably. It is called for a new key, and as the flooding count rises.
	// Give each key a place of its own: [NewKey] may save, and then fail.
	Save func(key []byte) error
}

// Key is one party's share of a collective key. It is safe for concurrent use until Close, and never prints.
type Key struct {
	// config and state hold secrets. They are pointers because package fmt prints a Key's
	// own fields when it finds one in a private field, where it cannot call Format.
	config *Config
	self   int
	// group is a hash of what the members' configurations have in common.
	group [32]byte
	// id is a hash of the group and its public key. It is zero before there is one, and after Close.
	id     [32]byte
	ev     *schemes.Evaluator
	secret *schemes.SecretKey
	public *schemes.PublicKey

	mu      sync.Mutex // guards flooded and state.Reserved
	flooded int
	state   *state
	// exposed is nil, but in the test that shows what the pointers are for.
	exposed any
}

// state is what a party stores.
type state struct {
	Share       []byte               `cbor:"1,keyasint"`
	Opening     protocol.Opening     `cbor:"2,keyasint"`
	MaskKeys    map[int][32]byte     `cbor:"3,keyasint"`
	Commitments protocol.Commitments `cbor:"4,keyasint"`
	Public      []byte               `cbor:"5,keyasint"`
	// Reserved is at least the number of flooded polynomials that the party has given.
	Reserved int `cbor:"6,keyasint"`
}

// blankKey checks a configuration, and returns a Key without secrets.
func blankKey(c Config) (*Key, error) {
	switch n := len(c.Members); {
	case c.Threshold < 2 || c.Threshold > n:
		return nil, fmt.Errorf("the threshold is %d, outside 2 to the %d members", c.Threshold, n)
	case len(c.Identity) != ed25519.PrivateKeySize:
		return nil, errors.New("the identity is not an Ed25519 private key")
	case c.Save == nil:
		return nil, errors.New("the configuration lacks Save, which keeps the key and its flooding count")
	}
	preset, err := schemes.PresetByName(c.Preset)
	if err != nil {
		return nil, err
	}
	// If the caller erased an identity that the key shared, the next save would be under a key that anyone can derive.
	if c.Members = slices.Clone(c.Members); !safeguard.Removed("a key's own copy of the identity") {
		c.Identity = slices.Clone(c.Identity)
	}
	k := &Key{config: &c, state: new(state), group: wire.Hash("witan/threshold/group", c.Members, c.Threshold, c.Preset)}
	if k.ev, err = schemes.NewEvaluator(c.Backend, schemes.Setting{Preset: preset, Parties: len(c.Members), Proved: true}); err != nil {
		return nil, err
	}
	for i, member := range c.Members {
		if len(member) != ed25519.PublicKeySize || slices.ContainsFunc(c.Members[:i], func(m ed25519.PublicKey) bool { return m.Equal(member) }) {
			return nil, fmt.Errorf("member %d is repeated, or not an Ed25519 public key", i+1)
		}
		if member.Equal(c.Identity.Public()) {
			k.self = i + 1
		}
	}
	if k.self == 0 {
		return nil, errors.New("the identity is not among the members")
	}
	return k, nil
}

// NewKey deals a new key in Shamir shares, with proofs, and makes its public key.
// It needs every member, and succeeds only once all have said that they have saved their shares.
func NewKey(ctx context.Context, c Config, t Transport) (*Key, error) {
	k, err := blankKey(c)
	if err != nil {
		return nil, err
	}
	s, err := k.Session(t)
	if err == nil {
		err = s.makeKey(ctx)
	}
	if err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

// LoadKey returns the key that [Config.Save] was given. Only Backend and Save may have changed since.
func LoadKey(c Config, saved []byte) (*Key, error) {
	k, err := blankKey(c)
	if err != nil {
		return nil, err
	}
	plain, err := k.open(saved, k.group, errors.New("it is damaged, or belongs to another identity, other members, threshold or preset"))
	if err != nil {
		return nil, fmt.Errorf("the saved key: %w", err)
	}
	defer clear(plain)
	if err = wire.Stored.Unmarshal(plain, len(plain), k.state); err == nil {
		k.secret, err = k.ev.ImportSecretKey(k.state.Share)
	}
	if err == nil {
		k.public, err = k.ev.UnmarshalPublicKey(k.state.Public)
	}
	if err != nil {
		k.Close()
		return nil, fmt.Errorf("the saved key: %w", err)
	}
	k.complete()
	k.flooded = safeguard.Kept("a count that outlasts a restart", k.state.Reserved)
	return k, nil
}

// complete names a key whose state is whole.
func (k *Key) complete() {
	k.id = wire.Hash("witan/threshold/key", k.group, k.state.Public)
	if safeguard.Removed("secrets that no verb prints") {
		k.exposed = *k.state
	}
}

// storageCipher is AES-256-GCM under a key that derives from the identity.
func (k *Key) storageCipher() cipher.AEAD {
	key := wire.Hash("witan/threshold/storage", safeguard.Kept("storage under the party's identity", k.config.Identity.Seed()))
	defer clear(key[:])
	block, _ := aes.NewCipher(key[:]) // Neither call can fail with a key of this length.
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// seal encrypts and authenticates bytes for this party's own store. They open only for the same purpose.
func (k *Key) seal(plain []byte, purpose [32]byte) []byte {
	return wire.Stored.MustMarshal(k.storageCipher().Seal(nil, nil, plain, purpose[:]))
}

// open is the inverse of seal. It returns refusal for bytes that have the format, but are not authentic.
func (k *Key) open(stored []byte, purpose [32]byte, refusal error) ([]byte, error) {
	var sealed []byte
	if err := wire.Stored.Unmarshal(stored, len(stored), &sealed); err != nil {
		return nil, err
	}
	plain, err := k.storageCipher().Open(nil, nil, sealed, purpose[:])
	if err != nil {
		return nil, refusal
	}
	return plain, nil
}

func (k *Key) save(s *state) error {
	plain := wire.Stored.MustMarshal(s)
	defer clear(plain)
	if err := k.config.Save(k.seal(plain, k.group)); err != nil {
		return fmt.Errorf("saving the key: %w", err)
	}
	return nil
}

// budget is how many flooded polynomials one party may give. Each adds 2^-40 to a statistical distance,
// which must stay below 2^-20 for the key. Some n−t+1 members are honest, and every session has
// one of those, so their counts add up to at least the key's without a word from the others.
func (k *Key) budget() int { return 1 << 20 / (len(k.config.Members) - k.config.Threshold + 1) }

// spend counts flooded polynomials before they are made. It saves a count that is somewhat ahead, to spare the disk.
func (k *Key) spend(count int) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	total := k.flooded + count
	if count > 0 && total > k.budget() && !safeguard.Removed("the flooding budget") {
		return ErrBudget
	}
	if total > k.state.Reserved {
		next := *k.state
		next.Reserved = total + 64
		if err := k.save(&next); err != nil && !safeguard.Removed("saving before flooding") {
			return err
		}
		k.state.Reserved = next.Reserved
	}
	k.flooded = total
	return nil
}

// Self is this party's number.
func (k *Key) Self() int { return k.self }

// Setting gives the preset, and the Meta of a plaintext.
func (k *Key) Setting() schemes.Setting { return k.ev.Setting() }

// Format prints a placeholder, whatever the verb.
func (*Key) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "(key)") }

// Close erases the secrets from memory. No call of a session may be running.
func (k *Key) Close() {
	k.secret.Free()
	k.public.Free()
	clear(k.id[:])
	clear(k.config.Identity)
	clear(k.state.Share)
	clear(k.state.Opening[:])
	clear(k.state.MaskKeys)
}
