package threshold

// This file makes a key. docs/keys.md describes the steps, under "The check of a dealing".

import (
	"context"
	"crypto/hpke"
	"errors"
	"fmt"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/protocol"
)

// makeKey fills in the session's blank key, and saves it.
func (s *Session) makeKey(ctx context.Context) error {
	k := s.key
	if err := s.deal(ctx); err != nil {
		return err
	}
	outcome, err := s.attempt(ctx, "the public key", nil, func(a protocol.Attempt) (*protocol.Round, error) { return protocol.PublicKey(k.ev, a) })
	if err != nil {
		return err
	}
	k.public = outcome.Keys.Public
	if k.state.Public, err = k.public.MarshalBinary(); err != nil {
		return err
	}
	k.complete()
	if err := k.save(k.state); err != nil {
		return err
	}
	_, err = s.exchange(ctx, "the word that the key is saved", 0, nil)
	return err
}

// deal takes this party through a checked dealing, in which party i is member i−1. Every member verifies every proof.
func (s *Session) deal(ctx context.Context) error {
	k := s.key
	a, err := s.begin(ctx, "the dealing")
	if err != nil {
		return err
	}
	members := lists.Map(s.participants, func(party int) protocol.DealingMember { return protocol.DealingMember{Dealer: party, Holder: party} })
	plan := protocol.DealingPlan{ID: a.ID, Reference: a.ID, Members: members, Threshold: k.config.Threshold}
	d, err := protocol.NewCheckedDealing(k.ev, plan)
	if err != nil {
		return err
	}
	self, err := d.Join(k.self-1, protocol.Holding{})
	if err != nil {
		return err
	}
	defer self.Close()

	var committing [][]byte
	for step := d.Step(); step != protocol.StoreShares; step = d.Step() {
		messages, err := s.dealingStep(ctx, d, self, plan.MaxMessage(k.ev.Setting().Preset, step))
		if err == nil && step == protocol.CommitParts {
			err = s.exchangeDeals(ctx, d, self)
		}
		if err != nil {
			return err
		}
		if step == plan.CommittingStep() {
			committing = messages
		}
	}
	commitments, err := plan.Commitments(committing)
	if err != nil {
		return err
	}
	h, err := self.Holding()
	if err != nil {
		return err
	}
	k.state = &state{Opening: *h.Opening, MaskKeys: h.MaskKeys, Commitments: *commitments}
	if k.state.Share, err = h.Secret.Export(); err == nil {
		k.secret, err = k.ev.ImportSecretKey(k.state.Share)
	}
	return err
}

// dealingStep exchanges and checks the messages of one step, and returns them.
func (s *Session) dealingStep(ctx context.Context, d *protocol.CheckedDealing, self *protocol.DealingParty, limit int) ([][]byte, error) {
	own, err := self.Message()
	if bad, ok := errors.AsType[*protocol.FalseDealError](err); ok {
		return nil, blame(bad.From+1, bad.Cause) // The error itself holds the deal.
	} else if err != nil {
		return nil, err
	}
	got, err := s.exchange(ctx, fmt.Sprintf("the messages of step %d of the dealing", d.Step()+1), limit, own)
	if err != nil {
		return nil, err
	}
	for _, party := range s.participants {
		if err := d.Take(party-1, got[party]); err != nil {
			return nil, blame(party, err)
		}
	}
	return lists.Map(s.participants, func(party int) []byte { return got[party] }), d.Next()
}

// A deal is sealed by HPKE (RFC 9180), under a hybrid post-quantum key that its holder draws for this dealing.
var kem, kdf, aead = hpke.MLKEM768X25519(), hpke.HKDFSHA256(), hpke.AES256GCM()

// sealBytes bounds such a public key, and what sealing adds to a deal.
const sealBytes = 2048

func (s *Session) exchangeDeals(ctx context.Context, d *protocol.CheckedDealing, self *protocol.DealingParty) error {
	private, err := kem.GenerateKey()
	if err != nil {
		return err
	}
	keys, err := s.exchange(ctx, "the keys for deals", sealBytes, private.PublicKey().Bytes())
	if err != nil {
		return err
	}
	// The info names the dealer, so that nobody can pass another's deal off as its own.
	info := func(from int) []byte { return fmt.Appendf(nil, "witan/threshold/deal %x %d", s.view, from) }
	me, sealed, limit := s.key.self, map[int][]byte{}, 0
	for _, party := range s.participants {
		deal, err := self.Deal(party - 1)
		if err != nil {
			return err
		}
		key, err := kem.NewPublicKey(keys[party])
		if err == nil {
			sealed[party], err = hpke.Seal(key, kdf, aead, info(me), deal)
		}
		if clear(deal); err != nil {
			return &CheatError{party, fmt.Errorf("its key for deals: %w", err)}
		}
		limit = max(limit, d.DealSize(party-1, me-1)+sealBytes)
	}
	got, err := s.talk(ctx, "the deals", limit, func(peer int) []byte { return sealed[peer] })
	if err != nil {
		return err
	}
	got[me] = sealed[me]
	for _, party := range s.participants {
		deal, err := hpke.Open(private, kdf, aead, info(party), got[party])
		if err != nil {
			return &CheatError{party, fmt.Errorf("its deal: %w", err)}
		}
		err = self.Receive(party-1, deal)
		if clear(deal); err != nil {
			return blame(party, err)
		}
	}
	return nil
}
