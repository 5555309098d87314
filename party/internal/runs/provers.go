package runs

// This file implements driver.Prover, and keeps what an owner needs in order to prove its inputs.

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"slices"

	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
)

// prover adds proofs to a participant.
type prover struct {
	driver.Participant
	attempt *driver.Attempt
	begin   func(*protocol.Round) (*protocol.Prover, error)
	// rounds has a prover for each round that has begun. None of its runs has more than two.
	rounds [2]*protocol.Prover
}

func (p *prover) Commit(e rounds.MakeShare) (digest, error) {
	round, err := p.attempt.Round(e.Round)
	if err == nil {
		p.rounds[e.Round-1], err = p.begin(round)
	}
	if err != nil {
		return digest{}, err
	}
	return p.rounds[e.Round-1].Commit()
}

func (p *prover) Project(c rounds.Claim) (digest, error) {
	return p.rounds[c.Round-1].Project(c.Projection)
}

func (p *prover) Prove(c rounds.Claim) ([]byte, error) { return p.rounds[c.Round-1].Prove(c.Challenge) }

func (p *prover) Close() {
	for _, round := range p.rounds {
		if round != nil {
			round.Close()
		}
	}
	p.Participant.Close()
}

// proving returns h with proofs that its shares come from what it has committed to.
func (h holder) proving(k *keyset) *prover {
	return &prover{Participant: h, attempt: h.attempt, begin: func(round *protocol.Round) (*protocol.Prover, error) {
		s, err := round.Statement(k.commitments)
		if err != nil {
			return nil, err
		}
		return s.NewProver(h.Participant, k.opening)
	}}
}

// provedSum is an inputSum whose owners prove their inputs in each attempt.
type provedSum struct {
	*inputSum
	key       *schemes.PublicKey
	inputs    []protocol.Input
	self      int
	witnesses []*protocol.Witness
}

func (s *provedSum) Join(a *driver.Attempt) (driver.Participant, error) {
	return &prover{Participant: s.inputSum, attempt: a, begin: func(round *protocol.Round) (*protocol.Prover, error) {
		proved, err := sumStatement(s.ev, s.key, s.inputs, round)
		if err != nil {
			return nil, err
		}
		return proved.NewOwner(s.self, s.own.Parts, s.witnesses)
	}}, nil
}

func freeWitnesses(witnesses []*protocol.Witness) {
	for _, w := range witnesses {
		w.Free()
	}
}

// summand returns this owner's input to a proved sum, and its witnesses, which the caller frees. Those
// are the seeds of its encryption. They are stored after the ciphertexts, under a key that the cache does not hold.
func (c *collective) summand(ctx context.Context, step int, metas []schemes.Meta, own compute.Own) (*cache.Blob, []*protocol.Witness, error) {
	const size = len(digest{})
	// pad adds a one-time pad to a seed, or takes it away.
	pad := func(dst, seed []byte, salt []byte, i int) {
		key := wire.Hash("witan/runs/witness", c.r.cfg.Key.Seed(), salt, i)
		subtle.XORBytes(dst, seed, key[:])
		clear(key[:])
	}
	stored, err := c.input(ctx, step, append(metaSizes(metas), size, size*len(metas)), func() (*cache.Blob, error) {
		salt, sealed := make([]byte, size), make([]byte, size*len(metas))
		rand.Read(salt)
		b, err := packOwn(ctx, metas, own, func(_ []*schemes.Ciphertext, witnesses []*protocol.Witness) error {
			for i, w := range witnesses {
				pad(sealed[size*i:], w.Seed[:], salt, i)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		return cache.BlobOf(append(b.Parts, salt, sealed)...), nil
	})
	if err != nil {
		return nil, nil, err
	}
	witnesses, salt, sealed := make([]*protocol.Witness, len(metas)), stored.Parts[len(metas)], stored.Parts[len(metas)+1]
	for i := range witnesses {
		witnesses[i] = new(protocol.Witness)
		pad(witnesses[i].Seed[:], sealed[size*i:][:size], salt, i)
	}
	return cache.BlobOf(stored.Parts[:len(metas)]...), witnesses, nil
}

// provedInput returns this owner's input or hop, and its proof. It makes both once, and stores no witness.
// tail is the parts that follow the ciphertexts.
func (c *collective) provedInput(ctx context.Context, step int, spec *driver.Spec, k *keyset, s *inputsStatement, own compute.Own, tail ...[]byte) (input, proof *cache.Blob, err error) {
	inputs, bound := s.Of[c.r.Self], inputContext(spec.Label, c.r.Self, spec.Statement)
	stored, err := c.r.Cache.Input(ctx, c.Scope, step, func() (*cache.Blob, error) {
		sources, err := c.sources(ctx, k, s.Source)
		if err != nil {
			return nil, err
		}
		defer freeAll(sources)
		described, err := protocol.NewInputs(k.ev, k.public, inputs, sources...)
		if err != nil {
			return nil, err
		}
		var proof []byte
		b, err := packOwn(ctx, metasOf(inputs), own, func(cts []*schemes.Ciphertext, witnesses []*protocol.Witness) (err error) {
			proof, err = described.Prove(bound, cts, witnesses)
			return err
		})
		if err != nil {
			return nil, err
		}
		return cache.BlobOf(slices.Concat(b.Parts, tail, [][]byte{proof, bound[:]})...), nil
	})
	if err != nil {
		return nil, nil, err
	}
	// To sign the proof of another statement would convict this node.
	n := len(inputs) + len(tail)
	if len(stored.Parts) != n+2 || !bytes.Equal(stored.Parts[n+1], bound[:]) {
		if s.Hop {
			return nil, nil, errLostPart
		}
		return nil, nil, errStaleInput
	}
	return cache.BlobOf(stored.Parts[:n]...), cache.BlobOf(stored.Parts[n]), nil
}

// sources returns the ciphertexts of a hop that this node has read. It accepts nil.
func (c *collective) sources(ctx context.Context, k *keyset, hop *batch) ([]*schemes.Ciphertext, error) {
	if hop == nil {
		return nil, nil
	}
	o := driver.Order{Label: c.Scope, Digest: hop.Digest, Sizes: hopSizes(hop.Metas), Sources: []string{hop.Owner}}
	b, err := c.Obtain(ctx, o, driver.Wait{What: hopping, Owners: o.Sources})
	if err != nil {
		return nil, err
	}
	return unpack(k.ev, hop.Metas, b)
}
