package main

// The mathematics behind the effects. Shares are small here, so each travels
// whole; a driver for evaluation keys would stream them part by part.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
)

// task is a run of one round.
type task struct {
	spec  rounds.Spec
	round func(protocol.Attempt) (*protocol.Round, error)
	// A share is made from secret, unless it is this party's input to a sum.
	secret *schemes.SecretKey
	input  []byte

	done chan *rounds.Certificate
}

// point is the number by which package protocol knows a party.
func point(name string) int { return slices.Index(names, name) + 1 }

func attempt(id rounds.Digest, participants []string) protocol.Attempt {
	a := protocol.Attempt{ID: id}
	for _, name := range participants {
		a.Participants = append(a.Participants, point(name))
	}
	return a
}

func size(r *protocol.Round) (total int) {
	for i := range r.Parts() {
		total += r.PartSize(i)
	}
	return total
}

// eachPart cuts a whole share, of size(r) bytes, into its parts.
func eachPart(r *protocol.Round, whole []byte, do func(i int, part []byte) error) error {
	for i := range r.Parts() {
		if err := do(i, whole[:r.PartSize(i)]); err != nil {
			return err
		}
		whole = whole[r.PartSize(i):]
	}
	return nil
}

func (p *party) makeShare(t *task, f rounds.MakeShare) ([]byte, error) {
	if t.input != nil {
		return t.input, nil
	}
	a := attempt(f.Attempt, f.Participants)
	r, err := t.round(a)
	if err != nil {
		return nil, err
	}
	// A long-lived key must also count r.Flooded() here, durably.
	self, err := protocol.Join(a, point(p.name), t.secret, nil)
	if err != nil {
		return nil, err
	}
	defer self.Close()
	share := make([]byte, size(r))
	return share, eachPart(r, share, func(i int, part []byte) error { return self.Make(r, i, part) })
}

func (p *party) collect(t *task, f rounds.Collect) error {
	r, err := t.round(attempt(f.Attempt, f.Participants))
	if err != nil {
		return err
	}
	sum := r.NewAggregate()
	defer sum.Free()
	for i, name := range f.Participants {
		share, err := p.fetch(name, f.Shares[i], size(r))
		if err != nil || eachPart(r, share, func(i int, part []byte) error { return sum.Add(point(name), i, part) }) != nil {
			p.event(func(e *rounds.Engine) { e.Abort(f.Step, name) })
			return nil //nolint:nilerr // the engine tries again
		}
		p.event(func(e *rounds.Engine) { e.Progress(f.Step, name, true) })
	}
	aggregate := make([]byte, size(r))
	if err := eachPart(r, aggregate, sum.Pack); err != nil {
		return err
	}
	digest, err := p.publish(aggregate)
	if err == nil {
		p.event(func(e *rounds.Engine) { e.Collected(f.Step, digest) })
	}
	return err
}

// prove returns the inner products of a share, or of an aggregate, with the challenge.
func (t *task) prove(c rounds.Claim, whole []byte) ([]byte, error) {
	r, err := t.round(attempt(c.Attempt, c.Participants))
	if err != nil {
		return nil, err
	}
	fingerprint := r.NewFingerprint(c.Challenge)
	if err := eachPart(r, whole, fingerprint.Add); err != nil {
		return nil, err
	}
	return fingerprint.Bytes()
}

func (p *party) verify(t *task, v rounds.Verify) (rounds.Verdict, error) {
	r, err := t.round(attempt(v.Attempt, v.Participants))
	if err != nil {
		return rounds.Unavailable, err
	}
	// The combiner's word for its own inner products would let it hide any change
	// to the sum, so they are computed here from its share.
	combiner := slices.Index(v.Participants, v.Combiner)
	aggregate, err1 := p.fetch(v.Combiner, v.Aggregate, size(r))
	share, err2 := p.fetch(v.Combiner, v.Shares[combiner], size(r))
	if errors.Join(err1, err2) != nil {
		return rounds.Unavailable, nil //nolint:nilerr // the engine tries again
	}
	proofs := slices.Clone(v.Proofs)
	total, err1 := t.prove(v.Claim, aggregate)
	proofs[combiner], err2 = t.prove(v.Claim, share)
	if errors.Join(err1, err2) != nil || r.Check(total, proofs...) != nil {
		return rounds.False, nil //nolint:nilerr // that is the verdict
	}
	return rounds.Valid, p.store.put(blobName(v.Aggregate), aggregate)
}

// finalize turns a certified aggregate, which verify stored, into its outcome.
func (p *party) finalize(t *task, c *rounds.Certificate) (*protocol.Outcome, error) {
	r, err := t.round(attempt(c.Attempt(), c.Participants()))
	if err != nil {
		return nil, err
	}
	aggregate, err := p.store.get(blobName(c.Claims()[0].Aggregate))
	if err != nil || len(aggregate) != size(r) {
		return nil, errors.Join(fmt.Errorf("%s: the stored aggregate of %s is damaged", p.name, t.spec.Label), err)
	}
	var parts [][]byte
	_ = eachPart(r, aggregate, func(_ int, part []byte) error { parts = append(parts, part); return nil })
	return r.Finalize(func(i int) ([]byte, error) { return parts[i], nil })
}
