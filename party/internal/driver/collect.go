package driver

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/witan-fhe/witan/party/internal/parallel"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
)

const (
	// collectWidth is how many shares a combiner receives at once for one run. It
	// holds one part of each, and the sum, whatever the number of parties.
	collectWidth = 8
	// collectTurns is how many runs of one task collect at once. With one, the links
	// would be idle while its requests travel and its last parts are added.
	collectTurns = 2
)

// collect adds the participants' shares as their parts arrive.
func (a *Attempt) collect(e rounds.Collect) error {
	d := a.Task.d
	round, err := a.Round(e.Round)
	if err != nil {
		return err
	}
	if !slices.Contains(e.Participants, d.Self) {
		if err := a.Run.Spend(a, round, d.Self); err != nil {
			return err
		}
	}
	sum, sizes := round.NewAggregate(), PartSizes(round)
	defer sum.Free()
	buffers := make(chan []byte, collectWidth)
	for range collectWidth {
		buffers <- nil
	}
	if err := a.awaitTurn(e.Step); err != nil {
		return err
	}
	err = parallel.Each(a.ctx, len(e.Participants), collectWidth, func(ctx context.Context, i int) error {
		name, buffer := e.Participants[i], <-buffers
		defer func() { buffers <- buffer }()
		point := a.Task.point(name)
		c := Contribution{Author: name, Digest: e.Shares[i], Sizes: sizes}
		c.Take = func(part int, packed []byte) error {
			err := sum.Add(point, part, packed)
			if a.proved() && errors.Is(err, protocol.ErrMalformed) {
				// The round goes on without these bytes, so that its check fails, and their author is convicted.
				err = sum.Add(point, part, make([]byte, len(packed)))
			}
			return err
		}
		if err := d.check("share", c, a.shareSource(ctx, e.Step, c, &buffer)); err != nil {
			return err
		}
		a.answer(func(engine *rounds.Engine) { engine.Progress(e.Step, name, true) })
		return nil
	})
	<-a.Task.collecting
	if bad, ok := errors.AsType[*ContributionError](err); ok {
		a.answer(func(engine *rounds.Engine) { engine.Abort(e.Step, bad.Culprit) })
		return nil
	}
	if err != nil {
		return err
	}
	aggregate, err := cache.FillBlob(a.ctx, sizes, func(i int, part []byte) error {
		defer sum.FreePart(i)
		return sum.Pack(i, part)
	})
	if err != nil {
		return err
	}
	if d.Tamper != nil {
		aggregate = d.Tamper(a, e, aggregate)
	}
	aggregate = a.alter(FalseAggregate, aggregate)
	a.mu.Lock()
	a.show(aggregate)
	a.mu.Unlock()
	a.answer(func(engine *rounds.Engine) { engine.Collected(e.Step, aggregate.Digest) })
	return nil
}

// awaitTurn lets a task's runs collect in turn. All side by side they
// would all go up and then all come down, and half of each link would be idle.
func (a *Attempt) awaitTurn(step rounds.Step) error {
	// The wait is not the participants' fault, and the run ahead has its own deadlines.
	excuse := time.NewTicker(time.Second)
	defer excuse.Stop()
	for {
		select {
		case a.Task.collecting <- struct{}{}:
			return nil
		case <-excuse.C:
			a.answer(func(e *rounds.Engine) { e.Progress(step, a.Task.d.Self, false) })
		case <-a.ctx.Done():
			return context.Cause(a.ctx)
		}
	}
}

// progress puts off the deadlines of the run and its task.
func (a *Attempt) progress(step rounds.Step, member string) {
	a.Task.Move()
	a.answer(func(e *rounds.Engine) { e.Progress(step, member, false) })
}
