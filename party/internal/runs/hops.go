package runs

import (
	"context"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
)

// This file has the steps of a chain, in which one owner after another multiplies
// ciphertexts by its own values. Each hop is a run of inputs in which one owner has ciphertexts.

// Hop signs an owner's ciphertexts, followed by the digest of the job's earlier hops, which include their source.
// The owner makes them once, with fresh randomness that is never stored, and every attempt gets those bytes.
func (c *collective) Hop(ctx context.Context, step int, hop compute.Hop, own compute.Own) ([]*schemes.Ciphertext, error) {
	metas := hop.Metas()
	k, described, err := c.describe(ctx, metas)
	if err != nil {
		return nil, err
	}
	c.enterPhase(PhaseInput)
	c.uncopied = true
	source := safeguard.Kept("binding a hop to its source", c.past)
	spec := c.Spec(rounds.Inputs, fmt.Sprint(step), hopping, "hop", k.Public, hop.Owner, hop.Reader, described, source)
	spec.Protocol, spec.Keyset, spec.Members = "input", k.ID, c.signers(hop)
	var (
		signed map[string]digest
		mine   *cache.Blob
	)
	if k.proved() {
		s := &inputsStatement{Of: map[string][]protocol.Input{hop.Owner: hop.Inputs}, Hop: true}
		if slices.ContainsFunc(hop.Inputs, func(in protocol.Input) bool { return len(in.Products) > 0 }) {
			s.Source = c.lastHop
		}
		signed, mine, err = c.commitProved(ctx, step, spec, k, s, own, source[:])
	} else if mine, err = c.ownHop(ctx, step, hop, own, source); err == nil {
		signed, err = c.commit(ctx, spec, mine)
	}
	if err != nil {
		return nil, err
	}
	if err := c.extendPast(hop.Owner, signed[hop.Owner], mine); err != nil {
		return nil, err
	}
	c.lastHop = &batch{Metas: metas, Digest: signed[hop.Owner], Owner: hop.Owner}
	var cts []*schemes.Ciphertext
	if hop.Reader == c.r.Self || hop.Reader == "" && c.Evaluates() {
		cts = make([]*schemes.Ciphertext, len(metas))
		given := following(source, hop.Owner, hopSizes(metas), func(i int, part []byte) (err error) {
			cts[i], err = k.ev.Unpack(metas[i], part)
			return err
		})
		given.Digest = signed[hop.Owner]
		err = c.TakeInput(ctx, spec, given)
	}
	if err != nil {
		freeAll(cts)
		return nil, err
	}
	return cts, nil
}

const hopping = "multiplying in turn"

func hopSizes(metas []schemes.Meta) []int { return withPast(metaSizes(metas)) }

// ownHop returns what this node signs in a hop without proofs.
func (c *collective) ownHop(ctx context.Context, step int, hop compute.Hop, own compute.Own, source digest) (*cache.Blob, error) {
	if hop.Owner != c.r.Self {
		return &cache.Blob{Digest: wire.Hash("witan/runs/ready for a hop")}, nil
	}
	metas := hop.Metas()
	return c.inputAfter(ctx, step, source, hopSizes(metas), func() (*cache.Blob, error) { return packOwn(ctx, metas, own, nil, source[:]) })
}

// signers returns those who sign a hop, and who thereby hold its owner to it in every later attempt.
//
// The reader signs to say that it is ready. Otherwise the others could get so far ahead of a slow last
// owner that they time out. All of a chain's owners sign its end. Otherwise a last owner who has been restored
// from a backup could give a second end with other factors, and the two sums would differ by single records.
func (c *collective) signers(hop compute.Hop) []string {
	signers := []string{hop.Owner, hop.Reader}
	if c.hopOwners = append(c.hopOwners, hop.Owner); hop.Reader == "" {
		signers, c.hopOwners = append(signers, safeguard.Kept("every owner's signature on a chain's end", c.hopOwners)...), nil
	}
	return lists.Filter(c.Members, func(name string) bool { return slices.Contains(signers, name) })
}

// Secret derives from the node's identity key and a random salt. The salt is stored like an input that is
// never shown, and is deleted with the job's other files. So the cache, which is not encrypted, holds no secret.
func (c *collective) Secret(ctx context.Context, step int) (*[32]byte, error) {
	var salt [32]byte
	b, err := c.input(ctx, step, []int{len(salt)}, func() (*cache.Blob, error) {
		rand.Read(safeguard.Kept("a random secret for a chain's masks", salt[:]))
		return cache.BlobOf(salt[:]), nil
	})
	if err != nil {
		return nil, err
	}
	secret, err := hkdf.Key(sha256.New, c.r.cfg.Key.Seed(), b.Parts[0], "witan/runs/chain-masks", len(salt))
	if err != nil {
		return nil, err
	}
	return (*[32]byte)(secret), nil
}
