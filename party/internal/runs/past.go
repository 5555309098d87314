package runs

// This file binds each hop and each parcel to the job's earlier ones. Its last part is their digest, the past.

import (
	"context"
	"errors"

	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/store/cache"
)

// errLostPart ends a job whose hops or parcels do not fit together. Going on would have an owner use
// its masks or exponents on two different values, or finish with other secrets than it began with.
var errLostPart = errors.New("a member has lost its part in this job, as after a restore from a backup; submit the job again")

// withPast adds the size of the last part.
func withPast(sizes []int) []int { return append(sizes, len(digest{})) }

// inputAfter is input for a hop or a parcel. It fails if the one that is stored follows another past.
func (c *collective) inputAfter(ctx context.Context, step int, past digest, sizes []int, create func() (*cache.Blob, error)) (*cache.Blob, error) {
	b, err := c.input(ctx, step, sizes, create)
	if err == nil && digest(b.Parts[len(sizes)-1]) != past {
		err = errLostPart
	}
	return b, err
}

// following describes another owner's hop or parcel. take gets all parts but the last, which must be the past.
func following(past digest, author string, sizes []int, take func(part int, data []byte) error) driver.Contribution {
	return driver.Contribution{Author: author, Sizes: sizes, Take: func(part int, data []byte) error {
		if part < len(sizes)-1 {
			return take(part, data)
		} else if digest(data) != past {
			return errLostPart
		}
		return nil
	}}
}

// extendPast adds what an author signed to the past. If that is this node, it must be what the node holds.
func (c *collective) extendPast(author string, signed digest, mine *cache.Blob) error {
	if author == c.r.Self && signed != mine.Digest && !safeguard.Removed("ending a chain whose masks are lost") {
		return errLostPart
	}
	c.past = wire.Hash("witan/runs/hops", c.past, signed)
	return nil
}
