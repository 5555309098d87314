package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
)

// Release decrypts in the open only what is meant for every member. Anything
// else is switched to its recipients' own keys, so that not even the combiner
// can read it (rule 6).
func (c *collective) Release(ctx context.Context, step int, batch compute.Batch, recipients []string) ([]*schemes.Plaintext, error) {
	members := c.group.names()
	if strangers := without(recipients, members...); len(strangers) > 0 {
		return nil, fmt.Errorf("the recipient %s is not a member", strangers[0])
	}
	if len(recipients) == 0 {
		return nil, errors.New("a release has no recipients")
	}
	s, err := c.subjectOf(ctx, step, PhaseDecrypt, batch)
	if err != nil {
		return nil, err
	}
	defer s.free()

	k, open := s.keys, len(without(members, recipients...)) == 0
	name, round := "decrypt", func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Decryption(k.ev, a, s.cts...) }
	keys, ids := make([]*schemes.PublicKey, len(recipients)), make([]digest, len(recipients))
	if !open {
		defer func() {
			for _, key := range keys {
				key.Free()
			}
		}()
		if err := each(ctx, len(recipients), collectWidth, func(ctx context.Context, i int) (err error) {
			keys[i], ids[i], err = c.recipientKey(ctx, k, recipients[i])
			return err
		}); err != nil {
			return nil, err
		}
		name, round = "key-switch", func(a protocol.Attempt) (*protocol.Round, error) { return protocol.KeySwitch(k.ev, a, keys, s.cts...) }
	}
	p, err := k.share(c.task, c.spec(rounds.OneRound, c.label("%d", step), append(s.input, recipients, ids)...), round)
	if err != nil {
		return nil, err
	}
	position := slices.Index(recipients, c.d.cfg.Self)
	p.what, p.protocol, p.recipients = "the decryption", name, recipients
	p.wanted, p.spare = position >= 0, c.group.tolerant()
	res, err := c.run(ctx, p)
	if err != nil {
		return nil, err
	}
	// Two attempts at an exact release give the same values, so only an
	// approximate one can make members go separate ways.
	if slices.ContainsFunc(batch.Metas, func(m schemes.Meta) bool { return m.Scheme() == schemes.CKKS }) {
		c.buildOn(res.Outcome())
	}
	if hook := c.d.cfg.Hooks.Released; hook != nil {
		hook(p.event(name, res.Attempt(), res.Participants()))
	}
	switch {
	case position < 0:
		return nil, nil
	case open:
		return res.value.Plaintexts, nil
	}
	defer res.value.Free()
	return k.read(res.value.Ciphertexts[position*len(s.cts):][:len(s.cts)])
}

// read decrypts what was switched to this node's recipient key.
func (k *keyset) read(cts []*schemes.Ciphertext) ([]*schemes.Plaintext, error) {
	secret, public, err := k.recipientPair()
	if err != nil {
		return nil, err
	}
	public.Free()
	defer secret.Free()
	read := &protocol.Outcome{Plaintexts: make([]*schemes.Plaintext, len(cts))}
	for i, ct := range cts {
		if read.Plaintexts[i], err = k.ev.Decrypt(ct, secret); err != nil {
			read.Free()
			return nil, err
		}
	}
	return read.Plaintexts, nil
}
