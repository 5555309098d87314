package driver

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/rounds"
)

// Task is one pass through a sequence of runs, such as a job's program or a ceremony.
// It keeps its runs open until it ends, so that members can converge on them.
type Task struct {
	// Scope is the task's folder in the cache, and Job is the id of its job, or zero.
	Scope string
	Job   digest
	Epoch uint64
	// Members hold the shares. A member's point is its place in the list, from 1.
	Members []string
	// Tolerant says that runs can go on without some of them.
	Tolerant bool
	// Wary says that members may cheat, also in the runs that have no proofs.
	Wary bool
	// Timeout is the longest wait, without progress, for a needed member. Zero means no limit.
	Timeout time.Duration
	// Cancel ends the pass. With ErrRedo, the caller is to begin it again.
	Cancel context.CancelCauseFunc

	d        *Driver
	session  *Session
	partials partials
	early    early
	// collecting has a token for each run whose shares are coming in.
	collecting chan struct{}
	// storing has the writes that [Task.Deliver] has begun.
	storing errgroup.Group

	mu       sync.Mutex
	basis    digest
	finished int
	moved    time.Time
	waits    map[*Wait]bool
}

// Begin prepares a task for its runs in a session. declared hashes whatever else than
// its scope they depend on. The returned context is the one that Cancel ends.
func (s *Session) Begin(ctx context.Context, t *Task, declared digest) context.Context {
	t.d, t.session, t.waits, t.collecting = s.d, s, map[*Wait]bool{}, make(chan struct{}, collectTurns)
	t.basis = wire.Hash("witan/runs/basis", t.Scope, declared)
	ctx, t.Cancel = context.WithCancelCause(ctx)
	return ctx
}

// End closes the task's runs. If it succeeded, their outcomes take precedence over rivals.
func (t *Task) End(succeeded bool) {
	_ = t.storing.Wait() // The task has no more use for a parcel, and its sender can make it again.
	for _, label := range t.session.leave(t) {
		if succeeded {
			t.d.Cache.Settle(label)
		}
	}
}

func (t *Task) point(name string) int { return slices.Index(t.Members, name) + 1 }

// Verify checks the signature of a member of the task's session.
func (t *Task) Verify(member string, message, signature []byte) bool {
	return t.session.group.Verify(member, message, signature)
}

// Spec begins the description of a run that follows from the earlier ones. Its name
// is unique in the task, and input is what members must agree on to take part together.
func (t *Task) Spec(kind rounds.Kind, name, what string, input ...any) Spec {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Spec{What: what, Spec: rounds.Spec{
		Label: t.Scope + "/" + name, Kind: kind, Basis: t.basis,
		Epoch: safeguard.Kept("binding to the epoch", t.Epoch), Input: wire.Hash("witan/runs/input", input...),
	}}
}

// BuildOn notes that all later runs depend on these outcomes.
func (t *Task) BuildOn(outcomes ...digest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.basis = wire.Hash("witan/runs/basis", t.basis, outcomes)
}

// Move puts off the timeout, because something has progressed.
func (t *Task) Move() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.moved = time.Now()
}

// Wait is something that a task is blocked on.
type Wait struct {
	// What completes "too few parties took part in".
	What string
	// Owners are those whose absence is a missing input.
	Owners []string
	// Status returns who is awaited, and when they last made progress.
	Status func() (awaited []string, moved time.Time)
}

func (w *Wait) timeout(awaited []string) error {
	awaited = SortedSet(awaited)
	if missing := lists.Without(awaited, lists.Without(awaited, w.Owners...)...); len(missing) > 0 {
		return &MissingInputError{missing}
	}
	return &NoQuorumError{awaited, w.What}
}

// Watch lists a wait in the task's progress until stop is called. The context
// ends with the timeout's error once nothing has moved for the task's timeout.
func (t *Task) Watch(ctx context.Context, w *Wait) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	ended := t.d.tracer.wait(w)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waits[w] = true
	var timer *time.Timer
	if t.Timeout > 0 {
		timer = time.AfterFunc(t.Timeout, func() {
			awaited, moved := w.Status()
			t.mu.Lock()
			defer t.mu.Unlock()
			if left := t.Timeout - min(time.Since(moved), time.Since(t.moved)); left <= 0 {
				cancel(w.timeout(awaited))
			} else if t.waits[w] {
				timer.Reset(left)
			}
		})
	}
	return ctx, func() {
		ended()
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.waits, w)
		if timer != nil {
			timer.Stop()
		}
		cancel(nil)
	}
}

// Status sums up all of the task's waits.
func (t *Task) Status() (awaited []string, moved time.Time) {
	t.mu.Lock()
	waits, moved := slices.Collect(maps.Keys(t.waits)), t.moved
	t.mu.Unlock()
	for _, w := range waits {
		names, at := w.Status()
		if awaited = append(awaited, names...); at.After(moved) {
			moved = at
		}
	}
	return awaited, moved
}

// Finished counts the runs that have ended well.
func (t *Task) Finished() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.finished
}

// SortedSet returns the names in order, each once.
func SortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
