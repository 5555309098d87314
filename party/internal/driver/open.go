package driver

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
)

// openRun is a run that some task has open. Two jobs that need the same key share one. The session's
// lock guards it.
type openRun struct {
	tasks map[*Task]bool
	// participation is that of the first caller, and nil once none waits any more: it
	// borrows the caller's ciphertexts.
	participation *participation
	callers       int
	attempts      map[digest]*Attempt
	dropping      *sync.WaitGroup

	reused      bool
	stored      cache.Certified
	over        chan struct{}
	end         func() // closes over
	certificate *rounds.Certificate
	// winner is the attempt that finished, until a caller takes it.
	winner *Attempt
	err    error
}

// drop needs the session's lock.
func (r *openRun) drop(id digest) {
	a := r.attempts[id]
	if a == nil {
		return
	}
	delete(r.attempts, id)
	a.cancel()
	keep := a == r.winner
	r.dropping.Go(func() {
		if a.close(); !keep {
			a.free()
		}
	})
}

// finish needs s.mu.
func (s *Session) finish(e rounds.Done) {
	r := s.runs[e.Label]
	if r == nil || r.err != nil {
		return
	}
	if !bytes.Equal(r.stored.Certificate, e.Certificate.Bytes()) {
		a := r.attempts[e.Certificate.Attempt()]
		r.stored = certifiedOf(e.Certificate, a != nil && a.hasChecked(e.Certificate), r.reused)
		if err := s.d.Cache.PutCertified(e.Label, r.stored, r.participation != nil && r.participation.Durable); err != nil {
			s.fail(e.Label, err)
			return
		}
		if r.stored.Checked && !e.Replaces {
			r.winner = a
		}
	}
	r.certificate = e.Certificate
	r.end()
	if e.Replaces {
		if r.reused {
			s.adopted[e.Label] = r.stored
		}
		for t := range r.tasks {
			t.Cancel(ErrRedo)
		}
	}
}

// open starts a run, or joins it if another task has.
func (s *Session) open(p *participation) (r *openRun, err error) {
	spec := p.Spec.Spec
	spec.Wary = p.Task.Wary
	if p.takesInputs() {
		if spec.Pin, err = s.d.Store.Record(pinKey(spec.Label)); err != nil {
			return nil, err
		}
	}
	s.do(func(e *rounds.Engine) {
		if r = s.runs[spec.Label]; r == nil || r.err != nil {
			r = &openRun{tasks: map[*Task]bool{}, attempts: map[digest]*Attempt{}, dropping: new(sync.WaitGroup), over: make(chan struct{})}
			r.end = sync.OnceFunc(func() { close(r.over) })
			r.reused = p.Reused
			r.stored, _ = s.d.Cache.Certified(spec.Label)
			if adopted, ok := s.adopted[spec.Label]; ok {
				r.stored = adopted
				delete(s.adopted, spec.Label)
			}
			spec.Certificate = r.stored.Certificate
			if err = e.Start(spec); err != nil && spec.Certificate != nil {
				spec.Certificate = nil // It is damaged, and another member will supply it.
				err = e.Start(spec)
			}
			if err != nil {
				return
			}
			s.runs[spec.Label] = r
			for _, c := range s.convictions[spec.Label] {
				e.Convict(spec.Label, c.party, c.evidence)
			}
		}
		if r.participation == nil {
			r.participation = p
		}
		r.tasks[p.Task] = true
		r.callers++
	})
	return r, err
}

// release ends a caller's wait. When it returns, nothing uses the caller's
// ciphertexts any more.
func (s *Session) release(label string, r *openRun) (winner *Attempt) {
	dropping := new(sync.WaitGroup)
	s.do(func(e *rounds.Engine) {
		if r.callers--; r.callers > 0 {
			return
		}
		if r.certificate == nil && s.runs[label] == r {
			e.Forget(label)
			delete(s.runs, label)
		}
		for id, a := range r.attempts {
			if r.drop(id); r.certificate != nil {
				// Let the engine ask again about a rival that was being checked.
				a.giveUp(e)
			}
		}
		winner, dropping = r.winner, r.dropping
		r.participation, r.winner, r.dropping = nil, nil, new(sync.WaitGroup)
	})
	dropping.Wait()
	return winner
}

// leave closes the runs of a task that has ended, and lists those that finished.
func (s *Session) leave(t *Task) (finished []string) {
	s.do(func(e *rounds.Engine) {
		for label, r := range s.runs {
			if !r.tasks[t] {
				continue
			}
			if r.certificate != nil {
				finished = append(finished, label)
			}
			if delete(r.tasks, t); len(r.tasks) == 0 {
				e.Forget(label)
				delete(s.runs, label)
			}
		}
	})
	return finished
}

// execute takes this node through a run, or catches up on it.
func (t *Task) execute(ctx context.Context, p *participation) (_ Result, err error) {
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	ended := t.d.tracer.run(&p.Spec)
	defer func() { ended(err) }()
	s, label := t.session, p.Label
	r, err := s.open(p)
	if err != nil {
		return Result{}, err
	}
	w := &Wait{What: p.What, Status: func() ([]string, time.Time) { return s.status(label) }}
	if p.takesInputs() {
		w.Owners = p.Members
	}
	waiting, stop := t.Watch(ctx, w)
	select {
	case <-r.over:
	case <-waiting.Done():
		err = context.Cause(waiting)
	}
	stop()

	winner := s.release(label, r)
	defer winner.free()
	s.mu.Lock()
	res, checked := Result{Certificate: r.certificate}, r.stored.Checked
	if r.err != nil {
		err = r.err
	}
	s.mu.Unlock()
	if cheat, ok := errors.AsType[*rounds.CheatError](err); ok {
		err = s.cheatError(ctx, cheat)
	}
	if err == nil && (p.Wanted || p.input != nil && p.proved() && !checked) {
		res.Value, err = p.finalize(ctx, res.Certificate, winner, checked)
	}
	if lie := new(LieError); errors.As(err, &lie) {
		t.d.Misbehaved(lie.Party, err)
	}
	if err != nil {
		return Result{}, err
	}
	t.d.Finished.Add(1)
	t.mu.Lock()
	t.finished++
	t.moved = time.Now()
	t.mu.Unlock()
	return res, nil
}

func (s *Session) status(label string) (awaited []string, moved time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status, waiting := s.engine.Status(label)
	if !waiting {
		return nil, time.Now()
	}
	if len(status.Awaited) == 0 {
		return []string{status.Combiner}, status.Moved
	}
	return status.Awaited, status.Moved
}

// finalize turns a certificate into its outcome. Unless a has the verified
// aggregates at hand, it loads or fetches them, and checks them if this node
// never has (rule 7).
func (p *participation) finalize(ctx context.Context, c *rounds.Certificate, a *Attempt, checked bool) (*protocol.Outcome, error) {
	if a == nil || a.ID != c.Attempt() {
		t := p.Task
		ctx, stop := t.Watch(ctx, &Wait{What: p.What, Status: func() ([]string, time.Time) { return []string{c.Combiner()}, time.Time{} }})
		defer stop()
		a = p.newAttempt(ctx, c.Attempt(), c.Participants())
		a.late = true
		defer a.free()
		defer a.close()
		for _, claim := range p.claims(c) {
			if err := a.catchUp(claim, checked); err != nil {
				cheated := errors.As(err, new(*CheatError))
				if cheated || errors.As(err, new(*NoQuorumError)) || errors.As(err, new(*LieError)) {
					// Whoever needs this outcome next should make it anew.
					t.d.Cache.DropCertified(p.Label)
				}
				if cheated {
					t.Cancel(ErrRedo) // The next pass goes on without the cheater, if it can.
				}
				return nil, err
			}
		}
		if !checked {
			if err := t.d.Cache.PutCertified(p.Label, certifiedOf(c, true, p.Reused), false); err != nil {
				return nil, err
			}
		}
	}
	if !p.aggregates() {
		return nil, nil
	}
	return a.Finalize(p.Length())
}

func certifiedOf(c *rounds.Certificate, checked, reused bool) cache.Certified {
	r := cache.Certified{Certificate: c.Bytes(), Checked: checked}
	if !reused {
		return r
	}
	for _, claim := range c.Claims() {
		r.Blobs = append(r.Blobs, claim.Aggregate)
		if i := slices.Index(claim.Participants, claim.Combiner); i >= 0 && claim.ProofDigests == nil {
			r.Blobs = append(r.Blobs, claim.Shares[i])
		}
		if !claim.Witnessed {
			r.Blobs = append(r.Blobs, claim.ProofDigests...)
		}
	}
	return r
}
