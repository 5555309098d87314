package driver

import (
	"context"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
)

// Attempt is this node's part in one attempt: as a participant, as its
// combiner, or only in checking it. Nothing in it is ever stored (rule 1).
// It also has the fields Spec, Task and Run, which are those of [Task.Do].
type Attempt struct {
	*participation
	ID           digest
	Participants []string

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	steps   []step
	// late marks an attempt that this node looks at only after the run has finished.
	late bool

	mu sync.Mutex // guards what follows, and the steps' fields that say so
	// Private is what Run.Join returned, until the attempt ends.
	Private  Participant
	releases []func()
	file     *file // of a proved run
}

// step is one round of an attempt.
type step struct {
	building sync.Mutex
	round    *protocol.Round

	// gathering is the lock on seen. It is held during transfers, so it is a channel: package
	// synctest stops its clock while a goroutine waits for a mutex.
	gathering chan struct{}
	seen      *sighting

	revealed chan struct{}

	// Guarded by the attempt's lock.
	share    *cache.Blob
	combiner string
	// answered is the claim of which this node has given a proof.
	answered *rounds.Claim
	// checked is the aggregate, once it has passed the check of that challenge.
	checked   *cache.Blob
	challenge digest
}

func (p *participation) newAttempt(ctx context.Context, id digest, participants []string) *Attempt {
	a := &Attempt{participation: p, ID: id, Participants: participants, steps: make([]step, p.Length())}
	a.ctx, a.cancel = context.WithCancel(ctx)
	for i := range a.steps {
		a.steps[i].gathering, a.steps[i].revealed = make(chan struct{}, 1), make(chan struct{})
	}
	return a
}

// close waits for the attempt's work to end, and erases its secrets.
func (a *Attempt) close() {
	a.cancel()
	a.workers.Wait()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.Private != nil && !safeguard.Removed("erasing an attempt's seed") {
		a.Private.Close()
	}
	a.Private, a.file = nil, nil
	a.hide()
	for i := range a.steps {
		a.steps[i].share, a.steps[i].seen = nil, nil
	}
}

// free follows close, once the outcome is no longer needed. It accepts nil.
func (a *Attempt) free() {
	for i := 0; a != nil && i < len(a.steps); i++ {
		a.steps[i].round.Free()
	}
}

func (a *Attempt) giveUp(e *rounds.Engine) {
	for round := range a.steps {
		e.Verified(rounds.Step{Label: a.Label, Attempt: a.ID, Round: round + 1}, rounds.Unavailable)
	}
}

// answer reports to the engine, unless the attempt has been dropped.
func (a *Attempt) answer(event func(*rounds.Engine)) {
	a.Task.session.do(func(e *rounds.Engine) {
		if a.ctx.Err() == nil {
			event(e)
		}
	})
}

// Context ends with the attempt.
func (a *Attempt) Context() context.Context { return a.ctx }

// Public is the attempt as package protocol knows it.
func (a *Attempt) Public() protocol.Attempt {
	return protocol.Attempt{ID: safeguard.Kept("the attempt's id", a.ID), Participants: lists.Map(a.Participants, a.Task.point)}
}

// Round returns the one value of a round.
func (a *Attempt) Round(number int) (round *protocol.Round, err error) {
	s := &a.steps[number-1]
	s.building.Lock()
	defer s.building.Unlock()
	if s.round == nil {
		s.round, err = a.Run.Round(a, number)
	}
	return s.round, err
}

// skips reports a round whose aggregate this node has no use for.
func (a *Attempt) skips(number int) bool {
	if !a.transient(number) {
		return false
	}
	round, err := a.Round(number)
	return err == nil && (a.Follows && round.Skippable() || round.Needless(a.Task.point(a.Task.d.Self)))
}

// Advance takes a chain from one round to the next, and lets go of the first one's
// share and aggregate. It returns that round's outcome, whose Next the attempt keeps.
func (a *Attempt) Advance(number int) (*protocol.Outcome, error) {
	outcome := new(protocol.Outcome)
	round, err := a.Round(number)
	if err == nil && a.skips(number) {
		outcome.Next, err = round.Skip()
	} else if err == nil {
		outcome, err = a.Finalize(number)
	}
	if err != nil {
		return nil, err
	}
	done, next := &a.steps[number-1], &a.steps[number]
	if outcome.Next != nil {
		next.building.Lock()
		next.round = outcome.Next
		next.building.Unlock()
	}
	done.gathering <- struct{}{}
	done.seen = nil
	<-done.gathering
	a.mu.Lock()
	defer a.mu.Unlock()
	done.share, done.checked = nil, nil
	return outcome, nil
}

// Finalize returns the outcome of a round, or ErrUnchecked unless this node has verified
// its aggregate. A share that answered a false one could give away the key (rule 7).
func (a *Attempt) Finalize(number int) (*protocol.Outcome, error) {
	a.mu.Lock()
	aggregate := a.steps[number-1].checked
	a.mu.Unlock()
	if aggregate == nil {
		return nil, ErrUnchecked
	}
	round, err := a.Round(number)
	if err != nil {
		return nil, err
	}
	return round.Finalize(func(i int) ([]byte, error) { return aggregate.Parts[i], nil })
}

// PartSizes lists the lengths of the parts of a share.
func PartSizes(round *protocol.Round) []int {
	sizes := make([]int, round.Parts())
	for i := range sizes {
		sizes[i] = round.PartSize(i)
	}
	return sizes
}

// makeShare has this node's share made, and commits to it.
func (a *Attempt) makeShare(e rounds.MakeShare) error {
	if e.Round == 1 {
		private, err := a.Run.Join(a)
		if err != nil {
			return err
		}
		a.mu.Lock()
		a.Private = private
		a.mu.Unlock()
	}
	share, err := a.Private.Share(e)
	var sealed digest
	if err == nil && a.proved() {
		sealed, err = a.Private.(Prover).Commit(e)
	}
	if err == nil {
		err = a.Task.d.Sharing(a)
	}
	if err == nil {
		a.commit(e, share, sealed)
	}
	return err
}

func (a *Attempt) commit(e rounds.MakeShare, share *cache.Blob, sealed digest) {
	share = a.alter(UnreducedShare, a.alter(FalseShare, share))
	a.mu.Lock()
	s := &a.steps[e.Round-1]
	s.share, s.combiner = share, e.Combiner
	a.mu.Unlock()
	a.answer(func(engine *rounds.Engine) { engine.Sealed(e.Step, share.Digest, sealed) })
}

func (a *Attempt) share(round int) *cache.Blob {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.steps[round-1].share
}

// Make returns a participant's share of a round, once Run.Spend has allowed it.
func (a *Attempt) Make(p *protocol.Participant, e rounds.MakeShare) (*cache.Blob, error) {
	round, err := a.Round(e.Round)
	if err == nil {
		err = a.Run.Spend(a, round, e.Combiner)
	}
	if err != nil {
		return nil, err
	}
	return cache.FillBlob(a.ctx, PartSizes(round), func(i int, part []byte) error {
		if a.Kind == rounds.Chain {
			defer a.progress(e.Step, a.Task.d.Self) // A chain's rounds take long.
		}
		return p.Make(round, i, part)
	})
}

// show lets every member fetch a blob for as long as the attempt lasts. It needs a.mu.
func (a *Attempt) show(b *cache.Blob) {
	a.releases = append(a.releases, a.Task.d.Cache.Hold(cache.ScopeOf(a.Label), b))
}

// hide ends what show began. It needs a.mu.
func (a *Attempt) hide() {
	for _, release := range a.releases {
		release()
	}
	a.releases = nil
}

func (a *Attempt) reveal(e rounds.Reveal) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.Kind == rounds.Chain {
		a.hide() // All have committed, so all are done with the round before.
	}
	s := &a.steps[e.Round-1]
	if a.Kind == rounds.Inputs && len(s.share.Parts) > 0 || e.Combiner == a.Task.d.Self && !a.proved() {
		a.show(s.share)
	}
	close(s.revealed)
}

// shareFor returns this node's share to the attempt's combiner, once every
// participant has committed to its own.
func (a *Attempt) shareFor(ctx context.Context, round int, asker string) (*cache.Blob, error) {
	s := &a.steps[round-1]
	a.mu.Lock()
	share, combiner := s.share, s.combiner
	a.mu.Unlock()
	switch {
	case share == nil:
		return nil, ErrAbsent
	case asker != combiner:
		return nil, ErrForbidden
	}
	select {
	case <-s.revealed:
		return share, nil
	case <-a.ctx.Done():
	case <-ctx.Done():
	}
	return nil, ErrAbsent
}

// Revealed is shareFor for a step of any open run.
func (s *Session) Revealed(ctx context.Context, step rounds.Step, asker string) (*cache.Blob, error) {
	if a := s.attemptAt(step); a != nil {
		return a.shareFor(ctx, step.Round, asker)
	}
	return nil, ErrAbsent
}

func (s *Session) attemptAt(step rounds.Step) *Attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.live(step); a != nil && step.Round <= len(a.steps) {
		return a
	}
	return nil
}

// hasChecked reports whether this node verified exactly the certified rounds.
func (a *Attempt) hasChecked(c *rounds.Certificate) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !slices.ContainsFunc(a.claims(c), func(claim rounds.Verify) bool {
		s := &a.steps[claim.Round-1]
		return s.checked == nil || s.challenge != claim.Challenge
	})
}
