package engine

import (
	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// keptDraws holds a part of the uniform halves of the keys of baby steps, by what they are drawn from. They are
// public, and can be drawn again. So they are kept only on a card with room to spare, and given up when memory runs short.
type keptDraws struct {
	entries map[string]kernels.Memory
	bytes   int64
}

// drawsShare is the part of the card's free memory that kept draws may take.
const drawsShare = 16

// dropDraws frees all kept draws.
func (b *Backend) dropDraws() {
	for _, m := range b.draws.entries {
		b.device.put(m)
	}
	b.draws = keptDraws{}
}

// keepDraws gives args its products, and marks some of them as kept if it can. The caller must launch the
// kernel, and then call done, with no allocation before that.
func (r *ring) keepDraws(args *kernels.BabyStepsArgs, products []kernels.BabyProduct, basis backend.Basis) (done func()) {
	b := r.b
	name, batches := asBytes([]uint64{r.id, uint64(basis), args.Special}), (len(products)-32)/4
	keep := batches * b.tuning.keptTenths / 10
	for i, p := range products {
		if p.Flags&kernels.Keyed != 0 && p.Second.Kind != kernels.Public {
			keep = 0
		}
		p.Key = kernels.View{}
		if name = append(name, asBytes([]kernels.BabyProduct{p})...); i%4 == 0 && (i/4+1)*keep/batches > i/4*keep/batches && i/4 < batches {
			products[i].Flags |= kernels.Kept
		}
	}
	bytes := int64(keep) * 4 * 8 * int64(r.n*basis.Len())
	_, known := b.draws.entries[string(name)]
	if keep > 0 && !known && (b.device.limit > 0 || b.draws.bytes+bytes > b.driver.Available()/drawsShare) {
		keep = 0
	}
	if keep == 0 {
		for i := range products {
			products[i].Flags &^= kernels.Kept
		}
	}
	if args.Products = words(r, products); keep == 0 {
		return func() {}
	}
	m, known := b.draws.entries[string(name)]
	if !known {
		m = b.device.take(bytes)
	}
	args.Kept, args.KeptBatches, args.Filled = m.Address, uint32(keep), uint64(flag(known))
	return func() {
		switch {
		case known:
		case b.err != nil:
			b.device.put(m)
		default:
			if b.draws.entries == nil {
				b.draws.entries = map[string]kernels.Memory{}
			}
			b.draws.entries[string(name)], b.draws.bytes = m, b.draws.bytes+bytes
		}
	}
}
