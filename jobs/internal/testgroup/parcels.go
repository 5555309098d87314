package testgroup

import (
	"context"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/jobs/compute"
)

// Deliver hands each parcel to those whom it is for.
func (m *member) Deliver(ctx context.Context, step int, d compute.Delivery, own func() ([]byte, error)) ([][]byte, error) {
	c, self := call{agenda: fmt.Sprint("parcels", step, d)}, m.Members[m.index]
	if i := slices.IndexFunc(d.Parcels, func(p compute.Parcel) bool { return p.From == self }); i >= 0 {
		content, err := own()
		if err != nil {
			return nil, err
		}
		if c.packed = [][]byte{content}; m.InspectParcel != nil {
			m.InspectParcel(d.Parcels[i], content)
		}
	}
	calls, err := meet(ctx, m, c, func(calls []call) ([]call, error) { return calls, nil })
	contents := make([][]byte, len(d.Parcels))
	for i, p := range d.Parcels {
		if err == nil && slices.Contains(p.To, self) {
			contents[i] = calls[slices.Index(m.Members, p.From)].packed[0]
		}
	}
	return contents, err
}
