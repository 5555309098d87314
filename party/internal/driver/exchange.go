package driver

import (
	"context"
	"errors"

	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/rounds"
)

// Exchange takes this node through a run of the kind Exchange, or catches up on it. In each
// round every participant shows one blob to all others. join draws this node's secrets for an attempt.
func (t *Task) Exchange(ctx context.Context, spec Spec, join func(*Attempt) (Participant, error)) (Result, error) {
	return t.execute(ctx, &participation{Spec: spec, Task: t, join: join})
}

// speak has this node's blob of a round made, shows it while the attempt lasts, and signs its digest.
func (a *Attempt) speak(e rounds.MakeShare) error {
	if e.Round == 1 {
		private, err := a.join(a)
		if err != nil {
			return err
		}
		a.mu.Lock()
		a.Private = private
		a.mu.Unlock()
	}
	b, err := a.Private.Share(e)
	if err != nil {
		return err
	}
	a.mu.Lock()
	a.show(b)
	a.mu.Unlock()
	a.answer(func(engine *rounds.Engine) { engine.Shared(e.Step, b.Digest) })
	return nil
}

// Hear passes take each participant's blob of the round before e, which is one part of at most limit
// bytes. It keeps asking for as long as the attempt lasts. take is called concurrently, and its errors are those of [Contribution].
func (a *Attempt) Hear(e rounds.MakeShare, limit int, take func(participant int, b *cache.Blob) error) error {
	d := a.Task.d
	return a.Task.FromEach(a.ctx, len(e.Heard), collectWidth, func(ctx context.Context, i int) error {
		author := e.Participants[i]
		o := Order{Label: e.Label, Digest: e.Heard[i], Limit: limit, Sources: []string{author}, step: e.Step}
		o.moved = func() { a.progress(e.Step, author) }
		b, err := a.Task.Fetch(ctx, o)
		for errors.Is(err, errUnavailable) {
			d.Pause(ctx, author)
			b, err = a.Task.Fetch(ctx, o)
		}
		if err != nil {
			return err
		}
		defer o.moved()
		return d.check("message", Contribution{Author: author, Digest: b.Digest, Take: func(int, []byte) error { return take(i, b) }}, whole(b))
	})
}

// Progress puts off the deadlines of the run and its task, since something of member's has arrived.
func (a *Attempt) Progress(step rounds.Step, member string) { a.progress(step, member) }
