package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/rounds"
)

// PinPrefix, a scope and a slash begin the keys of the stored commitments to inputs.
const PinPrefix = "runs/pin/"

func pinKey(label string) string {
	id := wire.Hash("witan/runs/label", label)
	return fmt.Sprintf("%s%s/%x", PinPrefix, cache.ScopeOf(label), id[:16])
}

// Session is one round engine, and the runs that are open in it. Effects that
// take time run on goroutines of their attempt, which answer through do.
type Session struct {
	d      *Driver
	id     digest
	roster Roster
	group  rounds.Group
	// convicting orders convictions. It comes before mu.
	convicting sync.Mutex

	mu     sync.Mutex // guards the engine, the runs and their attempts
	engine *rounds.Engine
	runs   map[string]*openRun
	// adopted holds, by label, a key's certificate that has replaced a rival. It is
	// for the tasks that begin again, which have yet to fetch that key.
	adopted map[string]cache.Certified
	// convictions lists the cheaters by run, and accusers has those who wait to be heard, by the member whom they accuse.
	convictions map[string][]conviction
	accusers    map[string][]string
	turns       map[string]chan struct{} // by accuser
	timer       *time.Timer
	due         time.Time
	closed      bool
}

// Session returns the open session of the roster with that id, or nil.
func (d *Driver) Session(id digest) *Session {
	d.net.Lock()
	defer d.net.Unlock()
	return d.sessions[id]
}

// OpenSession starts an engine for a roster, unless it has one.
func (d *Driver) OpenSession(r *Roster) error {
	d.net.Lock()
	defer d.net.Unlock()
	if d.sessions[r.ID] != nil {
		return nil
	}
	s := &Session{
		d: d, id: r.ID, roster: *r, group: r.engineGroup(), runs: map[string]*openRun{}, adopted: map[string]cache.Certified{},
		convictions: map[string][]conviction{}, accusers: map[string][]string{}, turns: map[string]chan struct{}{},
	}
	var err error
	s.engine, err = rounds.New(rounds.Config{Group: s.group, Self: d.Self, Sign: d.Sign, Now: time.Now, Failover: d.Failover})
	if err != nil {
		return err
	}
	s.timer = time.AfterFunc(time.Hour, func() { s.do((*rounds.Engine).Tick) })
	s.timer.Stop()
	for name, up := range d.up {
		s.peer(name, up)
	}
	d.sessions[r.ID] = s
	return nil
}

// CloseSessions stops the engines of all rosters but those with the given ids.
func (d *Driver) CloseSessions(kept ...digest) {
	d.net.Lock()
	defer d.net.Unlock()
	for id, s := range d.sessions {
		if !slices.Contains(kept, id) {
			s.mu.Lock()
			s.closed = true
			s.timer.Stop()
			s.mu.Unlock()
			delete(d.sessions, id)
		}
	}
}

// do reports an event to the engine, and carries out what follows from it.
func (s *Session) do(event func(*rounds.Engine)) {
	defer s.d.Changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	event(s.engine)
	for effects := s.engine.Effects(); len(effects) > 0; effects = s.engine.Effects() {
		for _, effect := range effects {
			if err := s.apply(effect); err != nil {
				// What follows a write that failed must not leave the node.
				s.abandon(effects)
				break
			}
		}
	}
	if due, waiting := s.engine.Deadline(); waiting && !s.closed && (due != s.due || time.Until(due) <= 0) {
		s.due = due
		s.timer.Reset(time.Until(due))
	}
}

// abandon carries out only those effects that end something.
func (s *Session) abandon(effects []rounds.Effect) {
	for _, effect := range effects {
		if drop, ok := effect.(rounds.Drop); ok {
			_ = s.apply(drop) // Only a pin can fail.
		}
	}
}

func (s *Session) peer(name string, up bool) {
	s.do(func(e *rounds.Engine) {
		if !up {
			e.PeerDown(name)
			return
		}
		e.PeerUp(name)
		for label := range s.convictions {
			if s.d.MayRead(name, cache.ScopeOf(label)) {
				s.remind(name, label)
			}
		}
	})
}

// apply needs s.mu. There is nothing to do for Keep: whatever a digest stands
// for is on disk before its run starts, or follows from what is.
func (s *Session) apply(effect rounds.Effect) error {
	switch e := effect.(type) {
	case rounds.Send:
		s.d.send(e.To, message{Roster: &s.id, Body: e.Message})
	case rounds.Wanted:
		if !s.d.MayRead(e.By, cache.ScopeOf(e.Label)) {
			break
		}
		s.remind(e.By, e.Label)
		if r, settled := s.d.Cache.Certified(e.Label); r.Certificate != nil {
			s.engine.Serve(e, r.Certificate, settled)
		}
	case rounds.Pin:
		if err := s.d.Store.PutRecords(map[string][]byte{pinKey(e.Label): e.Record}); err != nil {
			s.fail(e.Label, err)
			return err
		}
	case rounds.MakeShare:
		s.makeShare(e)
	case rounds.Reveal:
		if a := s.live(e.Step); a != nil {
			a.reveal(e)
			a.lookAhead(e)
		}
	case rounds.Collect:
		s.work(e.Step, e.Participants, func(a *Attempt) error { return a.collect(e) })
	case rounds.Prove:
		s.work(e.Step, e.Participants, func(a *Attempt) error {
			if a.proved() {
				return a.prove(e)
			}
			return a.answerChallenge(e)
		})
	case rounds.Project:
		s.work(e.Step, e.Participants, func(a *Attempt) error { return a.project(e) })
	case rounds.Caught:
		s.d.Background(func(context.Context) {
			_ = s.convict(e.Label, wire.Signed.MustMarshal(&evidence{Roster: s.roster, Signed: e.Evidence})) // The engine acts on it.
		})
	case rounds.Judge:
		s.hear(e)
	case rounds.Verify:
		s.verify(e)
	case rounds.Drop:
		if r := s.runs[e.Label]; r != nil {
			r.drop(e.Attempt)
		}
	case rounds.Done:
		s.finish(e)
	case rounds.Failed:
		s.fail(e.Label, e.Err)
	}
	return nil
}

// live returns an attempt that has not been dropped. It needs s.mu.
func (s *Session) live(step rounds.Step) *Attempt {
	if r := s.runs[step.Label]; r != nil {
		return r.attempts[step.Attempt]
	}
	return nil
}

// work does f on a goroutine of the step's attempt. An error of the node's own,
// such as a full disk, fails the run. It needs s.mu.
func (s *Session) work(step rounds.Step, participants []string, f func(*Attempt) error) {
	r := s.runs[step.Label]
	if r == nil || r.participation == nil || r.err != nil {
		return
	}
	a := r.attempts[step.Attempt]
	if a == nil {
		a = r.participation.newAttempt(s.d.ctx, step.Attempt, participants)
		r.attempts[step.Attempt] = a
	}
	ended := s.d.tracer.work(s, step.Label)
	a.workers.Go(func() {
		defer ended()
		// After a conviction, the engine decides whether the run can go on.
		if err := f(a); err != nil && !errors.As(err, new(*CheatError)) {
			s.do(func(*rounds.Engine) {
				if a.ctx.Err() == nil && r.certificate == nil {
					s.fail(step.Label, err)
				}
			})
		}
	})
}

func (s *Session) makeShare(e rounds.MakeShare) {
	r := s.runs[e.Label]
	switch {
	case r == nil || r.participation == nil:
	case r.participation.Kind == rounds.Exchange:
		s.work(e.Step, e.Participants, func(a *Attempt) error { return a.speak(e) })
	case r.participation.input != nil:
		s.work(e.Step, e.Participants, func(a *Attempt) error { return a.giveInput(e) })
	case !r.participation.aggregates():
		s.engine.Shared(e.Step, r.participation.signs)
	default:
		s.work(e.Step, e.Participants, func(a *Attempt) error { return a.makeShare(e) })
	}
}

func (s *Session) verify(e rounds.Verify) {
	// What is passed unseen here is checked before any use, in participation.finalize.
	if r := s.runs[e.Label]; r == nil || r.participation == nil || e.Final && !r.participation.verifies(e) {
		s.engine.Verified(e.Step, rounds.Valid)
		return
	}
	s.work(e.Step, e.Participants, func(a *Attempt) error {
		verdict, err := a.verify(e)
		if errors.As(err, new(*CheatError)) {
			verdict, err = rounds.Unavailable, nil // If the attempt outlasts the conviction, this ends it.
		}
		if err == nil {
			a.answer(func(engine *rounds.Engine) { engine.Verified(e.Step, verdict) })
		}
		return err
	})
}

// fail ends a run for all who wait for it. It needs s.mu.
func (s *Session) fail(label string, err error) {
	r := s.runs[label]
	if r == nil || r.err != nil {
		return
	}
	if lie := new(rounds.LieError); errors.As(err, &lie) {
		err = &LieError{Party: lie.Combiner, Reason: "it " + lie.Reason}
	}
	if changed := new(rounds.ChangedInputError); errors.As(err, &changed) {
		err = fmt.Errorf("%w that matches its first commitment; submit the job again", &MissingInputError{changed.Owners})
	}
	if errors.Is(err, rounds.ErrTwoOutcomes) {
		err = fmt.Errorf("%w, so a member has given two; submit the job again", err)
	}
	r.err = err
	s.engine.Forget(label)
	r.end()
}
