package engine

import (
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"slices"
	"time"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// pool keeps freed memory by size, because the driver takes a hundred microseconds
// to allocate and stalls the stream to free. It starts empty.
type pool struct {
	b      *Backend
	pinned bool
	limit  int64

	all              map[kernels.Address]kernels.Memory
	idle             map[int64][]kernels.Memory
	held, used, peak int64
}

// poolSlack is how far a pool may exceed twice its peak use before it gives its
// idle memory back. Other processes may share the card.
const poolSlack = 256 << 20

// sizeClass rounds up by at most a sixteenth, so that near sizes share blocks.
func sizeClass(bytes int64) int64 {
	step := int64(1) << max(bits.Len64(uint64(bytes))-5, 8)
	return (max(bytes, 1) + step - 1) / step * step
}

// take returns at least so many bytes, or fails the operation. It may return an idle
// block of a quarter more.
func (p *pool) take(bytes int64) kernels.Memory { return p.takeUpTo(bytes, bytes+bytes/4) }

// takeUpTo prefers an idle block of up to most bytes to a new one. A long computation
// needs other sizes at each level, and would else leave idle blocks of them all.
func (p *pool) takeUpTo(bytes, most int64) kernels.Memory {
	if p.limit > 0 { // near the cap, what this wastes may be needed next
		most = min(most, (p.limit-p.used)/4)
	}
	size := sizeClass(bytes)
	larger := size
	for len(p.idle[larger]) == 0 && bytes >= p.b.tuning.looseBytes && sizeClass(larger+1) <= most {
		larger = sizeClass(larger + 1)
	}
	var m kernels.Memory
	if idle := p.idle[larger]; len(idle) > 0 {
		m, p.idle[larger] = idle[len(idle)-1], idle[:len(idle)-1]
	} else if p.b.err == nil {
		m = p.grow(size)
	}
	p.used += m.Size
	p.peak = max(p.peak, p.used)
	if p.b.junk && p != &p.b.staging {
		p.b.fill(m.Address, int(m.Size/8), junkWord)
	}
	return m
}

func (p *pool) put(m kernels.Memory) {
	if m.Size > 0 {
		p.used -= m.Size
		p.idle[m.Size] = append(p.idle[m.Size], m)
	}
}

// putAll gives blocks back so that the next requests get them in the same order.
func (p *pool) putAll(blocks []kernels.Memory) {
	for _, m := range slices.Backward(blocks) {
		p.put(m)
	}
}

func (p *pool) grow(size int64) kernels.Memory {
	if p.held > 2*p.peak+poolSlack {
		p.trim()
	}
	m, err := p.alloc(size)
	if errors.Is(err, kernels.ErrNoMemory) {
		p.trim()
		m, err = p.alloc(size)
	}
	if errors.Is(err, kernels.ErrNoMemory) {
		awaitCleanups()
		p.b.collect()
		p.b.dropDraws()
		p.trim()
		m, err = p.alloc(size)
	}
	switch {
	case err == nil:
	case p.pinned:
		p.b.fail(fmt.Errorf("cuda: cannot pin %d bytes of host memory: %w", size, err))
	case errors.Is(err, kernels.ErrNoMemory):
		free := p.b.driver.Available()
		if p.limit > 0 {
			free = min(free, p.limit-p.held)
		}
		p.b.fail(&backend.MemoryError{Needed: size, Free: free})
	default:
		p.b.fail(fmt.Errorf("cuda: %w", err))
	}
	return m
}

func (p *pool) alloc(size int64) (kernels.Memory, error) {
	if p.limit > 0 && p.held+size > p.limit {
		return kernels.Memory{}, kernels.ErrNoMemory
	}
	m, err := p.b.driver.Alloc(size, p.pinned)
	if err != nil {
		return kernels.Memory{}, err
	}
	if p.all == nil {
		p.all, p.idle = map[kernels.Address]kernels.Memory{}, map[int64][]kernels.Memory{}
	}
	p.all[m.Address] = m
	p.held += size
	return m, nil
}

// trim erases the idle memory and gives it back to the driver.
func (p *pool) trim() {
	for _, idle := range p.idle {
		for _, m := range idle {
			p.b.fill(m.Address, int(m.Size/8), 0)
		}
	}
	p.b.wait()
	for _, idle := range p.idle {
		for _, m := range idle {
			p.release(m)
		}
	}
	clear(p.idle)
}

func (p *pool) release(m kernels.Memory) {
	delete(p.all, m.Address)
	p.held -= m.Size
	if err := p.b.driver.Free(m); err != nil {
		p.b.fail(fmt.Errorf("cuda: %w", err))
	}
}

// awaitCleanups gives the garbage collector the chance to report lost buffers.
// Cleanups run in no fixed order, so it waits for one from a later cycle too.
func awaitCleanups() {
	for range 2 {
		ran := make(chan struct{})
		runtime.AddCleanup(new([64]byte), func(ran chan struct{}) { close(ran) }, ran)
		runtime.GC()
		select {
		case <-ran:
		case <-time.After(time.Second): // another cleanup is blocking the queue
		}
	}
}

// borrow returns device memory until the operation ends. It passes over small blocks that would tie the operation to an earlier one.
func (b *Backend) borrow(bytes int) kernels.Address {
	m := b.device.takeUpTo(int64(bytes), 4*int64(bytes))
	for b.mayRunAside() && b.device.limit == 0 && m.Size <= b.tuning.looseBytes && b.recent.touches(m.Address) && b.err == nil {
		b.passed, m = append(b.passed, m), b.device.take(int64(bytes))
	}
	b.scratch = append(b.scratch, m)
	return m.Address
}

// freeScratch gives back all but the first keep loans.
func (b *Backend) freeScratch(keep int) {
	b.device.putAll(b.scratch[keep:])
	b.scratch = b.scratch[:keep]
}
