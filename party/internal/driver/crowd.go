package driver

import (
	"context"
	"slices"

	"github.com/witan-fhe/witan/party/internal/mesh"
	"github.com/witan-fhe/witan/party/internal/parallel"
)

// At some steps every member fetches from every other, and one of them may relay it all. These are the most
// transfers that the whole group then has open, and the most bytes under way, whatever its size.
const (
	crowdTransfers = 256
	crowdBytes     = 16 << 20
)

// FromEach calls fetch for each of so many sources, at most width at once, at a step at which the other members do the same.
func (t *Task) FromEach(ctx context.Context, sources, width int, fetch func(ctx context.Context, source int) error) error {
	members := t.session.group.Members
	n, first := len(members), slices.Index(members, t.d.Self)
	width = max(min(width, sources, crowdTransfers/n), 1)
	// Transfers to and from the relay itself do not count.
	relayed := max((n-1)*min(width, n-2), 1)
	// Each member starts with another source, so that none is asked by all at once.
	return parallel.Each(mesh.WithWindow(ctx, crowdBytes/relayed), sources, width, func(ctx context.Context, i int) error {
		return fetch(ctx, (first+i)%sources)
	})
}
