package driver

import (
	"context"
	"sync"

	"github.com/witan-fhe/witan/party/internal/store/cache"
)

// early has the transfers that a task has begun before it needs their blobs, by digest.
type early struct{ transfers sync.Map }

type earlyTransfer struct {
	ended chan struct{}
	blob  *cache.Blob // nil if the transfer failed
}

// anticipate begins to fetch a blob. Until ctx ends, the next [Task.Fetch] of it takes what this one gets.
func (t *Task) anticipate(ctx context.Context, o Order) {
	e := &earlyTransfer{ended: make(chan struct{})}
	if _, begun := t.early.transfers.LoadOrStore(o.Digest, e); begun {
		return
	}
	context.AfterFunc(ctx, func() { t.early.transfers.CompareAndDelete(o.Digest, e) })
	if !t.d.Background(func(context.Context) {
		defer close(e.ended)
		e.blob, _ = t.fetch(ctx, o) // Whoever needs the blob tries again.
	}) {
		close(e.ended)
	}
}

// take waits for the early transfer of a blob. It returns nil if there was none, or it failed.
func (all *early) take(ctx context.Context, id digest) *cache.Blob {
	value, _ := all.transfers.LoadAndDelete(id)
	if e, begun := value.(*earlyTransfer); begun {
		select {
		case <-e.ended:
			return e.blob
		case <-ctx.Done():
		}
	}
	return nil
}
