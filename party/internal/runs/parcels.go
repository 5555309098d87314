package runs

import (
	"context"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/rounds"
)

// This file has the steps at which owners hand bytes to one another, to align their ids or to multiply shares.

// parcelPart is the size of the parts into which a parcel is cut. The sender hashes them in parallel, and a receiver as they arrive.
const parcelPart = 256 << 10

// parcelSizes lists the lengths of a parcel's parts, the last of which is the digest of the earlier parcels.
func parcelSizes(p compute.Parcel) (sizes []int) {
	for left := p.Size; left > 0; left -= parcelPart {
		sizes = append(sizes, min(left, parcelPart))
	}
	return withPast(sizes)
}

// Deliver is a run of inputs. As with a hop, a sender signs its bytes together with the digest of the job's earlier ones.
func (c *collective) Deliver(ctx context.Context, step int, d compute.Delivery, own func() ([]byte, error)) (_ [][]byte, err error) {
	phase, what, protocol := PhaseAlign, "aligning the ids", "align"
	if d.Shares {
		phase, what, protocol = PhaseInput, "multiplying shares", "input"
	}
	c.advance(phase, d.Percent)
	spec := c.Spec(rounds.Inputs, fmt.Sprint(step), what, "parcels", d.Parcels, c.past)
	spec.Protocol, spec.Members, spec.Repeats = protocol, d.Owners, c.sentParcel
	mine, contents := &cache.Blob{Digest: wire.Hash("witan/runs/ready for parcels")}, make([][]byte, len(d.Parcels))
	var wanted []driver.Contribution
	for i, p := range d.Parcels {
		if p.From == c.r.Self {
			if mine, err = c.ownParcel(ctx, step, p, own); err != nil {
				return nil, err
			}
			c.sentParcel = true
		}
		if slices.Contains(p.To, c.r.Self) {
			contents[i] = make([]byte, 0, p.Size)
			wanted = append(wanted, following(c.past, p.From, parcelSizes(p), func(_ int, data []byte) error {
				contents[i] = append(contents[i], data...)
				return nil
			}))
		}
	}
	res, err := c.Task.Deliver(ctx, spec, mine, wanted)
	if err != nil {
		return nil, err
	}
	c.BuildOn(res.Outcome())
	signed := res.Signed()
	for _, p := range d.Parcels {
		if err := c.extendPast(p.From, signed[p.From], mine); err != nil {
			return nil, err
		}
	}
	return contents, nil
}

// ownParcel returns this node's parcel. It is on disk first, unless every pass derives the same bytes. If that
// promise were broken, the digests that the node stored before it showed the parcel would end the job before it showed another.
func (c *collective) ownParcel(ctx context.Context, step int, p compute.Parcel, own func() ([]byte, error)) (*cache.Blob, error) {
	past := c.past
	create := func() (*cache.Blob, error) {
		content, err := own()
		if err != nil {
			return nil, err
		} else if len(content) != p.Size {
			return nil, fmt.Errorf("a parcel has %d bytes, but was described with %d", len(content), p.Size)
		}
		parts := append(slices.Collect(slices.Chunk(content, parcelPart)), past[:])
		// The blob is served and stored after the caller has its bytes back, so it takes a copy.
		return cache.MakeBlob(ctx, len(parts), func(i int) ([]byte, error) { return slices.Clone(parts[i]), nil })
	}
	if p.Derived {
		return create()
	}
	return c.inputAfter(ctx, step, past, parcelSizes(p), create)
}
