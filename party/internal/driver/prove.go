package driver

// This file is a participant's side of a proved run.

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/rounds"
)

// Proves makes the run a proved one. The statement holds all its public values that do not depend on the attempt,
// and [Court.Verifier] builds the verifier from that alone. It names large values by their digests; those
// that this node has at hand are the exhibits.
func (s *Spec) Proves(statement []byte, exhibits ...*cache.Blob) {
	s.Statement, s.statement, s.exhibits = StatementDigest(statement), statement, exhibits
}

// StatementDigest is what Proves makes the Statement of the engine's spec.
func StatementDigest(statement []byte) digest { return wire.Hash("witan/runs/statement", statement) }

func (s *Spec) proved() bool { return s.statement != nil }

// Prover is the Participant of a proved run that has an aggregate. In each round the driver calls
// Share, Commit, Project and Prove once, in that order.
type Prover interface {
	Participant
	// Commit fixes the secrets of the proof, before any share is revealed.
	Commit(e rounds.MakeShare) (digest, error)
	// Project fixes the projections of the noise that c.Projection seeds.
	Project(c rounds.Claim) (digest, error)
	// Prove answers c.Challenge. It must fail rather than give a proof that does not hold, which would convict this node.
	Prove(c rounds.Claim) ([]byte, error)
	// Reply answers [Case.Ask], after Prove. The case has the claim that this node signed, but no proofs.
	// The combiner who asks may be a cheater, and may ask anything, many times.
	Reply(c *Case, question []byte) ([]byte, error)
}

// Give is Agree for a proved run of the kind Inputs. An owner gives its input and the proof, which must both be
// on disk, and which the members can fetch once all have committed. One who only signs has an input without parts.
func (t *Task) Give(ctx context.Context, spec Spec, input, proof *cache.Blob) (Result, error) {
	return t.execute(ctx, &participation{Spec: spec, Task: t, input: input, proof: proof})
}

// Cheat is a way for this node to deviate in a proved run. It serves to rehearse that the others notice.
// A cheat that combines vouches for whatever it is given.
type Cheat uint8

const (
	// Honest follows the protocol.
	Honest Cheat = iota
	// FalseShare alters the node's share or input, and proves the true one.
	FalseShare
	// FalseProof alters its proof.
	FalseProof
	// WithheldProof shows its proof to nobody. That leaves no evidence.
	WithheldProof
	// FalseAggregate alters each sum that the node combines.
	FalseAggregate
	// FalseFingerprint alters the fingerprint of its input to a sum, which no proof covers.
	FalseFingerprint
	// UnreducedShare gives bytes that are no share at all.
	UnreducedShare
)

// alter returns b, unless the node cheats in the given way.
func (s *Spec) alter(how Cheat, b *cache.Blob) *cache.Blob {
	if s.Cheat != how || !s.proved() || b == nil || len(b.Parts) == 0 {
		return b
	}
	parts := slices.Clone(b.Parts)
	parts[0] = slices.Clone(parts[0])
	end := parts[0][max(len(parts[0])-64, 0):]
	// Clearing bits leaves packed coefficients reduced.
	if clear(end); how == UnreducedShare {
		copy(end, bytes.Repeat([]byte{0xff}, len(end)))
	}
	return cache.BlobOf(parts...)
}

// giveInput commits to the input of a call of Give or Deliver.
func (a *Attempt) giveInput(e rounds.MakeShare) error {
	if len(a.input.Parts) > 0 {
		if err := a.Task.d.Sharing(a); err != nil {
			return err
		}
	}
	a.commit(e, a.input, digest{})
	return nil
}

func (a *Attempt) project(e rounds.Project) error {
	root, err := a.Private.(Prover).Project(e.Claim)
	var own []byte
	if err == nil && a.Kind == rounds.Sum {
		own, err = a.fingerprint(e.Round, e.Projection, a.alter(FalseFingerprint, a.share(e.Round)))
	}
	if err == nil {
		a.answer(func(engine *rounds.Engine) { err = engine.Projected(e.Step, root, own) })
	}
	return err
}

// prove shows this node's proof to the members, and signs its digest.
func (a *Attempt) prove(e rounds.Prove) (err error) {
	proof, adds := a.proof, false
	if a.Kind != rounds.Inputs {
		data, err := a.Private.(Prover).Prove(e.Claim)
		if err != nil {
			return err
		}
		proof = cache.BlobOf(data)
	}
	if a.Kind == rounds.Sum {
		if adds, err = a.adds(e.Claim); err != nil {
			return err
		}
	}
	var id digest
	a.mu.Lock()
	a.steps[e.Round-1].answered = &e.Claim
	if proof = a.alter(FalseProof, proof); proof != nil {
		if id = proof.Digest; a.Cheat != WithheldProof {
			a.show(proof)
		}
	}
	a.mu.Unlock()
	a.answer(func(engine *rounds.Engine) { engine.Answered(e.Step, id, adds) })
	return nil
}

// adds reports whether the owners' fingerprints add up to the aggregate's, so that this one must sign no other.
func (a *Attempt) adds(claim rounds.Claim) (bool, error) {
	round, err := a.Round(claim.Round)
	if err != nil {
		return false, err
	}
	c := a.newCase(rounds.Verify{Claim: claim, From: claim.Combiner})
	for {
		err := c.Adds(round)
		switch {
		case errors.As(err, new(Fault)):
			return false, nil
		case !errors.Is(err, errUnavailable):
			return err == nil, err
		}
		a.Task.d.Pause(a.ctx, claim.Combiner)
	}
}

// maxQuestion bounds a question of [Case.Ask], and a reply.
const maxQuestion = 1 << 20

// reply answers the combiner's question about this node's part in a round. The question travels as a blob.
func (a *Attempt) reply(ctx context.Context, q Request, asker string) (*cache.Blob, error) {
	a.mu.Lock()
	claim := a.steps[q.Round-1].answered
	prover, proves := a.Private.(Prover)
	a.mu.Unlock()
	switch {
	case claim == nil || !proves:
		return nil, ErrAbsent
	case asker != claim.Combiner:
		return nil, ErrForbidden
	}
	question, err := a.Task.Fetch(ctx, Order{Label: a.Label, Digest: q.Digest, Limit: maxQuestion, Sources: []string{asker}})
	if err != nil {
		return nil, ErrAbsent
	}
	// As one of the attempt's workers, it holds off the erasure of the secrets.
	replied := make(chan []byte, 1)
	c := a.newCase(rounds.Verify{Claim: *claim, From: asker})
	a.answer(func(*rounds.Engine) {
		a.workers.Go(func() {
			defer close(replied)
			if body, err := prover.Reply(c, question.Parts[0]); err == nil {
				replied <- wire.Message.MustMarshal(Reply{body, a.Task.d.Sign(c.toSign(question.Parts[0], body))})
			}
		})
	})
	select {
	case data, ok := <-replied:
		if ok {
			return &cache.Blob{Parts: [][]byte{data}}, nil
		}
	case <-a.ctx.Done():
	}
	return nil, ErrAbsent
}
