package engine

import (
	"errors"
	"runtime"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// buffer is device memory, or pinned host memory that kernels read across the bus.
type buffer struct {
	b       *Backend
	n, rows int
	memory  kernels.Memory // zero once freed; guarded by b.mu
	cleanup runtime.Cleanup
}

func (buf *buffer) Rows() int { return buf.rows }

func (buf *buffer) Free() {
	b := buf.b
	b.mu.Lock()
	defer b.mu.Unlock()
	if buf.memory.Size > 0 {
		buf.cleanup.Stop()
		b.recycle(buf.memory)
		buf.memory = kernels.Memory{}
	}
}

func (b *Backend) recycle(m kernels.Memory) {
	switch {
	case b.closed:
	case m.Host != nil:
		b.host.put(m)
	default:
		b.live -= m.Size
		b.device.put(m)
	}
}

// maxFresh bounds the buffers that the garbage collector cannot reclaim yet.
const maxFresh = 16

// watchFresh hands the new buffers to the garbage collector. That takes as long as
// allocating them, so it waits until the host is idle, and most scratch is gone.
func (b *Backend) watchFresh() {
	for _, buf := range b.fresh {
		if buf.memory.Size > 0 {
			buf.cleanup = runtime.AddCleanup(buf, b.lose, buf.memory)
		}
	}
	clear(b.fresh)
	b.fresh = b.fresh[:0]
}

func (b *Backend) lose(m kernels.Memory) {
	b.lostMu.Lock()
	defer b.lostMu.Unlock()
	b.lost = append(b.lost, m)
	b.anyLost.Store(true)
}

// collect recycles the buffers that became unreachable without being freed.
func (b *Backend) collect() {
	if !b.anyLost.Load() {
		return
	}
	b.lostMu.Lock()
	defer b.lostMu.Unlock()
	b.anyLost.Store(false)
	for _, m := range b.lost {
		b.recycle(m)
	}
	b.lost = b.lost[:0]
}

func (r *ring) Alloc(basis backend.Basis, count int, place backend.Place) (backend.Polys, error) {
	b, buf := r.b, &buffer{b: r.b, n: r.n, rows: count * basis.Len()}
	err := b.do(r.p.CheckAlloc(basis, count), func() {
		bytes := 8 * int64(r.n) * int64(buf.rows)
		if place == backend.OnHost {
			buf.memory = b.host.take(bytes)
		} else {
			buf.memory = b.device.take(bytes)
			b.live += buf.memory.Size
		}
		if b.err != nil {
			b.recycle(buf.memory)
		} else if b.fresh = append(b.fresh, buf); len(b.fresh) == maxFresh {
			b.watchFresh()
		}
	})
	if err != nil {
		return backend.Polys{}, err
	}
	return backend.Whole(buf, basis), nil
}

// polys is a view, resolved to an address.
type polys struct {
	kernels.View
	basis  backend.Basis
	onHost bool
}

// resolve takes a checked view, or an absent one, and keeps its buffer alive until
// the operation ends.
func (r *ring) resolve(v backend.Polys) polys {
	if v.Buf == nil {
		return polys{}
	}
	p := polys{View: kernels.View{Stored: uint64(v.Stored), Stride: uint32(v.Stride), Count: uint32(v.Count)}, basis: v.Basis}
	switch buf, ok := v.Buf.(*buffer); {
	case !ok || buf.b != r.b || buf.n != r.n:
		r.b.fail(errors.New("cuda: a buffer belongs to another backend or ring degree"))
	case buf.memory.Size == 0:
		r.b.fail(errors.New("cuda: a buffer is used after it was freed"))
	default:
		r.b.using = append(r.b.using, buf)
		p.Base, p.onHost = buf.memory.Address+r.rowBytes(v.Offset), buf.memory.Host != nil
	}
	return p
}

// borrow returns polynomials that last until the operation ends.
func (r *ring) borrow(basis backend.Basis, count int) polys {
	base := r.b.borrow(8 * r.n * basis.Len() * count)
	return polys{View: kernels.View{Base: base, Stored: uint64(basis), Stride: uint32(basis.Len()), Count: uint32(count)}, basis: basis}
}

// workspace returns where to keep what is on its way to dst: in dst, unless that
// would cross the bus.
func (r *ring) workspace(dst polys) polys {
	if dst.onHost {
		return r.borrow(dst.basis, dst.count())
	}
	return dst
}

func (r *ring) rowBytes(rows int) kernels.Address {
	return kernels.Address(8*r.n) * kernels.Address(rows)
}

// slice views count polynomials from the first on. An absent view stays absent.
func (r *ring) slice(p polys, first, count int) polys {
	if p.Base != 0 {
		p.Base += r.rowBytes(first * int(p.Stride))
	}
	p.Count = uint32(count)
	return p
}

// every views polynomials first, first+step, and so on.
func (r *ring) every(p polys, first, step int) polys {
	p = r.slice(p, first, ceilDiv(p.count()-first, step))
	p.Stride *= uint32(step)
	return p
}

func (p polys) count() int { return int(p.Count) }

func (p polys) over(basis backend.Basis) polys {
	p.basis = basis
	return p
}
