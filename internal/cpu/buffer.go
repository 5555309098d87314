package cpu

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/witan-fhe/witan/internal/backend"
)

// slab is pooled memory. Clearing a fresh allocation costs as much as a sum.
type slab struct{ words []uint64 }

var slabPools sync.Map // length to *sync.Pool

func poolOf(words int) *sync.Pool {
	pool, ok := slabPools.Load(words)
	if !ok {
		pool, _ = slabPools.LoadOrStore(words, &sync.Pool{New: func() any { return &slab{make([]uint64, words)} }})
	}
	return pool.(*sync.Pool)
}

func (b *Backend) take(words int) *slab {
	s := poolOf(words).Get().(*slab)
	if b.junk {
		for j := range s.words {
			s.words[j] = ^uint64(j) * 0x9e3779b97f4a7c15
		}
	}
	return s
}

func (s *slab) release() { poolOf(len(s.words)).Put(s) }

// erase releases a slab that held a secret.
func (s *slab) erase() {
	clear(s.words)
	s.release()
}

// row returns the i-th run of n words.
func (s *slab) row(i, n int) []uint64 { return s.words[i*n : (i+1)*n] }

type buffer struct {
	owner   *Backend
	n, rows int
	slab    atomic.Pointer[slab] // nil once freed
	cleanup runtime.Cleanup
}

func (b *buffer) Rows() int { return b.rows }

func (b *buffer) Free() {
	if s := b.slab.Swap(nil); s != nil {
		b.cleanup.Stop()
		b.owner.live.Add(-8 * int64(len(s.words)))
		s.release()
	}
}

func (r *ring) Alloc(basis backend.Basis, count int, _ backend.Place) (backend.Polys, error) {
	if err := r.p.CheckAlloc(basis, count); err != nil {
		return backend.Polys{}, err
	}
	return r.alloc(basis, count), nil
}

func (r *ring) alloc(basis backend.Basis, count int) backend.Polys {
	return backend.Whole(r.b.newBuffer(count*basis.Len(), r.n), basis)
}

func (b *Backend) newBuffer(rows, n int) *buffer {
	buf := &buffer{owner: b, n: n, rows: rows}
	buf.slab.Store(b.take(rows * n))
	live, bytes := &b.live, 8*int64(rows*n)
	live.Add(bytes)
	buf.cleanup = runtime.AddCleanup(buf, func(bytes int64) { live.Add(-bytes) }, bytes)
	return buf
}

// row returns polynomial k of a checked view, modulo prime i.
func (r *ring) row(v backend.Polys, k, i int) []uint64 {
	return v.Buf.(*buffer).slab.Load().row(v.Row(k, i), r.n)
}

var errFreed = errors.New("cpu: a buffer is used after it was freed")

// usable checks that each view that is present is live memory of this ring.
func (r *ring) usable(views ...backend.Polys) error {
	for _, v := range views {
		if v.Buf == nil {
			continue
		}
		buf, ok := v.Buf.(*buffer)
		if !ok || buf.n != r.n {
			return errors.New("cpu: a buffer belongs to another backend or ring degree")
		}
		if buf.slab.Load() == nil {
			return errFreed
		}
	}
	return nil
}
