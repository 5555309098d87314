package driver

// This file is the driver's half of rule 7: answering a challenge with the fingerprint
// of a share, and checking an aggregate against the participants' fingerprints.

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/party/internal/parallel"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
)

// sighting is what a node sees for itself of one claim.
type sighting struct {
	challenge digest
	aggregate *cache.Blob
	// sum and shown are the fingerprints of the aggregate, and of the combiner's
	// own share if it has one. They are nil for bytes that are no share at all.
	sum, shown []byte
}

func fingerprint(ctx context.Context, round *protocol.Round, challenge digest, b *cache.Blob) ([]byte, error) {
	f := round.NewFingerprint(challenge)
	err := parallel.Each(ctx, len(b.Parts), runtime.GOMAXPROCS(0), func(_ context.Context, i int) error { return f.Add(i, b.Parts[i]) })
	if err != nil {
		return nil, err
	}
	return f.Bytes()
}

func (a *Attempt) fingerprint(number int, challenge digest, b *cache.Blob) ([]byte, error) {
	round, err := a.Round(number)
	if err != nil {
		return nil, err
	}
	return fingerprint(a.ctx, round, challenge, b)
}

func (a *Attempt) order(c rounds.Claim, round *protocol.Round, id digest, sources []string) Order {
	moved := func() { a.progress(c.Step, c.Combiner) }
	return Order{Label: c.Label, Digest: id, Sizes: PartSizes(round), Sources: sources, step: c.Step, moved: moved}
}

// needs reports whether a participant takes a round's aggregate.
func (a *Attempt) needs(c rounds.Claim) bool {
	return a.downloads(c) || c.Round < a.Length() && !a.skips(c.Round)
}

// lookAhead begins to fetch what has been revealed, if this node will need it. The combiner's share
// thus comes down while the others go up, when the link would otherwise be idle in that direction.
func (a *Attempt) lookAhead(e rounds.Reveal) {
	if a.committed != nil {
		a.committed(e)
	}
	i, c := slices.Index(e.Participants, e.Combiner), rounds.Claim{Step: e.Step, Combiner: e.Combiner, Participants: e.Participants}
	if i < 0 || e.Combiner == a.Task.d.Self || !a.aggregates() || a.proved() || !a.needs(c) {
		return
	}
	// The session is locked, but this is quick: making the share has built the round, unless that is a mere sum.
	if round, err := a.Round(e.Round); err == nil {
		a.Task.anticipate(a.ctx, a.order(c, round, e.Shares[i], []string{e.Combiner}))
	}
}

// gather fetches, stores and fingerprints a claim's aggregate and its
// combiner's share, or returns them if it has done so before.
func (a *Attempt) gather(c rounds.Claim, sources []string) (*sighting, error) {
	s := &a.steps[c.Round-1]
	s.gathering <- struct{}{}
	defer func() { <-s.gathering }()
	if s.seen != nil && s.seen.challenge == c.Challenge {
		return s.seen, nil
	}
	round, err := a.Round(c.Round)
	if err != nil {
		return nil, err
	}
	d, seen := a.Task.d, &sighting{challenge: c.Challenge}
	g, ctx := errgroup.WithContext(a.ctx)
	examine := func(id digest, into *[]byte) (*cache.Blob, error) {
		b, err := a.Task.Fetch(ctx, a.order(c, round, id, sources))
		if err != nil {
			return nil, err
		}
		if a.keeps(c) && !a.transient(c.Round) {
			g.Go(func() error { return d.Cache.Put(cache.ScopeOf(c.Label), b, a.Durable) })
		}
		if *into, err = fingerprint(ctx, round, c.Challenge, b); errors.Is(err, protocol.ErrMalformed) {
			err = nil
		}
		return b, err
	}
	g.Go(func() (err error) {
		seen.aggregate, err = examine(c.Aggregate, &seen.sum)
		return err
	})
	if i := slices.Index(c.Participants, c.Combiner); i >= 0 {
		g.Go(func() error {
			_, err := examine(c.Shares[i], &seen.shown)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	s.seen = seen
	return seen, nil
}

// answerChallenge gives the fingerprint of this node's share. A node that needs the aggregate fetches it
// meanwhile, and answers once it has it, so that the outcome survives a combiner who is lost as the run ends.
func (a *Attempt) answerChallenge(e rounds.Prove) error {
	round, err := a.Round(e.Round)
	if err != nil {
		return err
	}
	var (
		g   errgroup.Group
		own []byte
	)
	combines := e.Combiner == a.Task.d.Self
	if combines || a.needs(e.Claim) {
		g.Go(func() error {
			seen, err := a.gather(e.Claim, []string{e.Combiner})
			if err == nil && combines {
				own = seen.shown
			}
			if errors.Is(err, errUnavailable) && !combines {
				return nil // Verify will look again, and further.
			}
			return err
		})
	}
	if !combines {
		own, err = fingerprint(a.ctx, round, e.Challenge, a.share(e.Round))
	}
	if combines || !a.answersAtOnce(e.Round, round) {
		err = errors.Join(err, g.Wait())
	}
	if err == nil {
		a.answer(func(engine *rounds.Engine) { err = engine.Proved(e.Step, own) })
	}
	return errors.Join(err, g.Wait())
}

// answersAtOnce reports whether a participant gives its fingerprint while it still fetches the aggregate, which
// saves a round trip. It does where no run can go on without the combiner anyway, if the aggregate is small enough
// to arrive about as soon as the certificate. The aggregate is checked before its use all the same.
func (a *Attempt) answersAtOnce(number int, round *protocol.Round) bool {
	size := 0
	for _, part := range PartSizes(round) {
		size += part
	}
	return !a.Task.Tolerant && !a.transient(number) && size <= chunkSize
}

func (a *Attempt) verify(v rounds.Verify) (rounds.Verdict, error) {
	if a.proved() {
		return a.verifyProved(v)
	}
	if a.skips(v.Round) {
		return rounds.Valid, nil
	}
	sources := slices.Concat([]string{v.From, v.Combiner}, v.Participants)
	seen, err := a.gather(v.Claim, sources)
	for a.transient(v.Round) && errors.Is(err, errUnavailable) {
		// To give up would cost every earlier round. If the combiner has lost the attempt, it says so.
		a.Task.d.Pause(a.ctx, v.Combiner)
		seen, err = a.gather(v.Claim, []string{v.Combiner})
	}
	if errors.Is(err, errUnavailable) || errors.Is(err, ErrUnchecked) {
		return rounds.Unavailable, nil
	}
	if err != nil {
		return rounds.Unavailable, err
	}
	round, err := a.Round(v.Round)
	if err != nil {
		return rounds.Unavailable, err
	}
	// The combiner knows the challenge before it signs, so its word counts for nothing.
	fingerprints := slices.Clone(v.Proofs)
	if i := slices.Index(v.Participants, v.Combiner); i >= 0 {
		fingerprints[i] = seen.shown
	}
	liar := a.Task.d.Tamper != nil && v.Combiner == a.Task.d.Self
	if valid := round.Check(seen.sum, fingerprints...) == nil; !valid && !liar && !safeguard.Removed("the check of each step") {
		return rounds.False, nil
	}
	a.accept(v.Claim, seen.aggregate)
	return rounds.Valid, nil
}

func (a *Attempt) accept(c rounds.Claim, aggregate *cache.Blob) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := &a.steps[c.Round-1]
	s.checked, s.challenge = aggregate, c.Challenge
}

// catchUp gets a certified round's aggregate from whoever has it, and verifies
// it unless this node has checked those very bytes before.
func (a *Attempt) catchUp(v rounds.Verify, checked bool) error {
	t := a.Task
	for a.proved() {
		v.Witnessed, v.Final = v.Witnessed || checked, true // This node is its own witness.
		if verdict, err := a.verifyProved(v); verdict == rounds.Valid {
			return nil
		} else if verdict == rounds.False {
			return cmp.Or(err, ErrUnchecked)
		}
		t.d.Pause(a.ctx, t.session.group.Members...)
	}
	round, err := a.Round(v.Round)
	if err != nil {
		return err
	}
	sources := slices.Concat([]string{v.Combiner}, v.Participants, t.session.group.Members)
	for {
		if checked {
			aggregate, err := t.Fetch(a.ctx, a.order(v.Claim, round, v.Aggregate, sources))
			if err == nil {
				a.accept(v.Claim, aggregate)
				return t.d.Cache.Put(cache.ScopeOf(v.Label), aggregate, a.Durable)
			}
			if !errors.Is(err, errUnavailable) {
				return err
			}
		} else if _, err := a.gather(v.Claim, sources); !errors.Is(err, errUnavailable) {
			verdict := rounds.Unavailable
			if err == nil {
				verdict, err = a.verify(v)
			}
			if err == nil && verdict != rounds.Valid {
				err = &LieError{Party: v.Combiner, Reason: "it " + falseSum}
			}
			return err
		}
		t.d.Pause(a.ctx, sources...)
	}
}
