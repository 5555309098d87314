package main

import (
	"context"
	"crypto/sha256"

	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/bfv"
)

// addCounts is one party's whole job. It returns the totals under the
// recipient's key. Runs that finished before a restart come back from the store.
func addCounts(ctx context.Context, p *party, ev *schemes.Evaluator, values []uint64) (*schemes.Ciphertext, error) {
	// The secret is on disk before anything is derived from it.
	exported, err := p.store.once("secret", func() ([]byte, error) {
		secret, err := protocol.NewSecret(ev, len(names))
		if err != nil {
			return nil, err
		}
		defer secret.Free()
		return secret.Export()
	})
	if err != nil {
		return nil, err
	}
	secret, err := ev.ImportSecretKey(exported)
	clear(exported)
	if err != nil {
		return nil, err
	}
	defer secret.Free()

	key, keyset, err := p.run(ctx, &task{
		spec:   rounds.Spec{Label: "public-key", Kind: rounds.OneRound},
		secret: secret,
		round:  func(a protocol.Attempt) (*protocol.Round, error) { return protocol.PublicKey(ev, a) },
	})
	if err != nil {
		return nil, err
	}

	preset := ev.Setting().Preset
	plain, err := ev.Setting().BFV(preset.PlainPrimes()[0], preset.TopLevel())
	if err != nil {
		return nil, err
	}
	encrypted, err := plain.Encrypt()
	if err != nil {
		return nil, err
	}
	// Every attempt must get the same input, so it too is stored first.
	input, err := p.store.once("input", func() ([]byte, error) { return encrypt(ev, plain, values, key.Keys.Public) })
	if err != nil {
		return nil, err
	}
	sum, summed, err := p.run(ctx, &task{
		spec:  rounds.Spec{Label: "sum", Kind: rounds.Sum, Keyset: keyset},
		input: input,
		round: func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Sum(ev, a, encrypted) },
	})
	if err != nil {
		return nil, err
	}

	// A party helps to decrypt only the sum that it has checked itself, and only
	// for the agreed recipient. The spec binds both.
	recipient, err := p.directory.recipient.MarshalBinary()
	if err != nil {
		return nil, err
	}
	release, _, err := p.run(ctx, &task{
		spec:   rounds.Spec{Label: "release", Kind: rounds.OneRound, Keyset: keyset, Basis: summed, Input: sha256.Sum256(recipient)},
		secret: secret,
		round: func(a protocol.Attempt) (*protocol.Round, error) {
			return protocol.KeySwitch(ev, a, []*schemes.PublicKey{p.directory.recipient}, sum.Ciphertexts...)
		},
	})
	if err != nil {
		return nil, err
	}
	return release.Ciphertexts[0], nil
}

func encrypt(ev *schemes.Evaluator, m schemes.Meta, values []uint64, key *schemes.PublicKey) ([]byte, error) {
	pt, err := bfv.Encode(ev, m, values)
	if err != nil {
		return nil, err
	}
	ct, err := ev.Encrypt(pt, key)
	if err != nil {
		return nil, err
	}
	return ct.Pack()
}

func read(ev *schemes.Evaluator, ct *schemes.Ciphertext, key *schemes.SecretKey, count int) ([]uint64, error) {
	pt, err := ev.Decrypt(ct, key)
	if err != nil {
		return nil, err
	}
	values := make([]uint64, count)
	return values, bfv.Decode(pt, values)
}
