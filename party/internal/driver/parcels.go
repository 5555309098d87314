package driver

import (
	"context"
	"slices"

	"github.com/witan-fhe/witan/party/internal/parallel"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/rounds"
)

// Deliver takes this node through a run of the kind Inputs whose inputs are parcels: bytes that owners
// hand to one another. A parcel travels once all have committed, while the run ends.
//
// own is this node's, or has no parts if it only signs. It need not be on disk if the node would make the same
// again. wanted has those that are for this node, but for their digests. Their Take must leave the parts unchanged.
func (t *Task) Deliver(ctx context.Context, spec Spec, own *cache.Blob, wanted []Contribution) (Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	spec.Early = true
	res, err := t.execute(ctx, &participation{Spec: spec, Task: t, input: own, committed: func(e rounds.Reveal) {
		for _, c := range wanted {
			c.Digest = e.Shares[slices.Index(e.Participants, c.Author)]
			o := c.order(spec)
			o.moved = t.Move
			t.anticipate(ctx, o)
		}
	}})
	if err == nil {
		err = t.storing.Wait() // At most one step's parcels wait in memory to be written.
	}
	if err != nil {
		return Result{}, err
	}
	signed := res.Signed()
	if len(own.Parts) > 0 {
		if signed[t.d.Self] != own.Digest {
			return res, nil // The caller ends the job.
		}
		t.keep(own)
	}
	return res, parallel.Each(ctx, len(wanted), collectWidth, func(ctx context.Context, i int) error {
		c := wanted[i]
		c.Digest = signed[c.Author]
		b, err := t.await(ctx, c.order(spec), Wait{What: spec.What, Owners: spec.Members})
		if err != nil {
			return err
		}
		t.keep(b)
		return t.d.check("input", c, whole(b))
	})
}

// keep shows a parcel at once, and stores it while the task goes on. A node that stops
// before then makes or fetches it again.
func (t *Task) keep(b *cache.Blob) {
	release := t.d.Cache.Hold(t.Scope, b)
	t.storing.Go(func() error {
		defer release()
		return t.d.Cache.Put(t.Scope, b, false)
	})
}
