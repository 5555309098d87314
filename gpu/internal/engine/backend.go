// Package engine implements the backend interface by launching kernels. It is pure
// Go: a kernels.Driver runs them, on a card or, in tests, on the host.
//
// All work takes effect in order, and is queued under one lock. So memory can return
// to the pool as soon as the last kernel that uses it is queued.
package engine

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// Options configure a Backend.
type Options struct {
	// Limit caps the device memory held, in bytes; 0 means no cap.
	Limit int64
	// Junk fills all memory from the pool with garbage, to expose reads before writes.
	Junk bool
}

// tuning holds the thresholds between ways to compute the same bits.
type tuning struct {
	// stripWork is the most entries, of sources and targets, that a lift takes in one launch.
	stripWork int
	// redrawWork is the most random coefficients that a lift may draw again to save a launch.
	redrawWork int
	// spreadWork is the most entries for which a lift from several primes gives each a thread.
	spreadWork int
	// keptTenths is how much of the uniform halves of a matrix's keys stays on a card that has room.
	keptTenths int
	// shareWarps is the fewest warps for each multiprocessor that a share keeps when it gives each several polynomials.
	shareWarps int
	// denseBlocks is the most blocks for each multiprocessor at which a form takes fewer registers to run in one wave.
	denseBlocks int
	// keptBytes is how much of a result the L2 cache can keep while larger operands pass through it.
	keptBytes int
	// manyBlocks is the fewest blocks for each multiprocessor that a lift from several primes keeps when it gives each more targets.
	manyBlocks int
	// fineChunks is the most chunks for each multiprocessor at which a row pass gives each to a group of threads.
	fineChunks int
	// fewTiles is the most tiles for each multiprocessor at which a column pass halves them.
	fewTiles int
	// smallBlocks is the fewest blocks for each multiprocessor that a lift of small noise keeps when it gives each several primes.
	smallBlocks int
	// busyBlocks is the fewest blocks for each multiprocessor at which a key switch of few digits takes small ones.
	busyBlocks int
	// busyWarps is the fewest chunks for each multiprocessor at which a key switch gives each to one warp.
	busyWarps int
	// scratchBytes bounds the scratch memory of a batch of key switches.
	scratchBytes int
	// bounceBytes is the pinned memory that other host memory is copied through.
	bounceBytes int
	// looseBytes is the least request that the pool serves with a larger block.
	looseBytes int64
	// tableBytes bounds the cache of tables. It holds those of a bootstrapping.
	tableBytes int64
}

var defaultTuning = tuning{
	stripWork: 1_000_000, redrawWork: 400_000, spreadWork: 32 * 2048, keptTenths: 8, shareWarps: 32, denseBlocks: 7, keptBytes: 20 << 20,
	manyBlocks: 2, fineChunks: 4, busyWarps: 40,
	fewTiles: 3, smallBlocks: 16, busyBlocks: 3, scratchBytes: 256 << 20, bounceBytes: 8 << 20, looseBytes: 4 << 20, tableBytes: 32 << 20,
}

const junkWord = 0xfeedfacecafebeef

var errClosed = errors.New("cuda: the backend is closed")

// Backend is the CUDA backend.
type Backend struct {
	driver kernels.Driver
	limits kernels.Limits
	junk   bool
	tuning tuning

	// The garbage collector reports lost buffers under a lock of its own, because
	// an operation that is short of memory waits for it.
	lostMu  sync.Mutex
	lost    []kernels.Memory
	anyLost atomic.Bool

	mu      sync.Mutex
	closed  bool
	rings   map[*backend.Params]*ring
	device  pool // device memory
	host    pool // pinned memory for OnHost buffers
	staging pool // pinned memory that the host touches
	live    int64
	fresh   []*buffer
	staged  []kernels.Memory
	bounce  bounce
	tables  tableCache
	draws   keptDraws
	recent  recent
	busy    bool // kernels were launched since the last wait
	waiting bool // the last operation's kernels wait for the next one's
	fence   bool // the last kernel wrote a table
	args    *[kernels.MaxArgs / 8]uint64

	// The state of the operation that holds mu. After its first error it launches
	// nothing more, so its steps need not check.
	err     error
	scratch []kernels.Memory
	using   []*buffer
	// passed is scratch memory that it left to earlier operations, and outputs are the buffers that it writes, if it is a form.
	passed  []kernels.Memory
	outputs []*buffer
	// launched says that it has queued kernels, and followed that they may wait for those of the next one.
	launched, followed bool
}

// New returns a backend that owns the driver.
func New(driver kernels.Driver, o Options) *Backend {
	b := &Backend{driver: driver, limits: driver.Limits(), junk: o.Junk, tuning: defaultTuning, rings: map[*backend.Params]*ring{}, args: new([kernels.MaxArgs / 8]uint64)}
	b.device = pool{b: b, limit: o.Limit}
	b.host = pool{b: b, pinned: true}
	b.staging = pool{b: b, pinned: true}
	return b
}

// Name implements backend.Backend.
func (*Backend) Name() string { return "cuda" }

// Device implements backend.Backend.
func (b *Backend) Device() string { return b.driver.Device() }

// Sync implements backend.Backend.
func (b *Backend) Sync() error { return b.do(nil, b.wait) }

// Memory implements backend.Backend. It counts device memory only.
func (b *Backend) Memory() (live, held int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.collect()
	return b.live, b.device.held
}

// Close erases and releases all memory, except staging memory that is not freed yet.
func (b *Backend) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil
	}
	b.err = nil
	for _, m := range b.staged {
		delete(b.staging.all, m.Address)
	}
	pools := []*pool{&b.device, &b.host, &b.staging}
	for _, p := range pools {
		for _, m := range p.all {
			b.fill(m.Address, int(m.Size/8), 0)
		}
	}
	b.wait()
	for _, p := range pools {
		for _, m := range p.all {
			p.release(m)
		}
	}
	b.closed, b.live = true, 0
	return cmp.Or(b.err, b.driver.Close())
}

// do runs one operation, unless its arguments were found invalid.
func (b *Backend) do(invalid error, operation func()) error {
	if invalid != nil {
		return invalid
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return errClosed
	}
	b.err = nil
	b.collect()
	b.trimTables()
	operation()
	b.flush()
	b.freeScratch(0)
	b.device.putAll(b.passed)
	clear(b.using)
	clear(b.outputs)
	b.using, b.passed, b.outputs, b.followed = b.using[:0], b.passed[:0], b.outputs[:0], false
	return b.err
}

func (b *Backend) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// flush starts the operation's kernels, even after an error, unless they are to go with the next one's.
func (b *Backend) flush() {
	if !b.launched {
		return
	}
	aside := b.runsAside() && !b.waiting
	if b.launched, b.waiting = false, b.followed && b.err == nil; b.waiting {
		return
	}
	if err := b.driver.Flush(aside); err != nil {
		b.fail(fmt.Errorf("cuda: %w", err))
	}
}

// wait returns once the device is idle, even after an error: kernels may still be
// using the caller's memory.
func (b *Backend) wait() {
	b.watchFresh()
	if b.busy {
		if err := b.driver.Sync(); err != nil {
			b.fail(fmt.Errorf("cuda: %w", err))
			return
		}
	}
	b.busy, b.launched, b.waiting, b.bounce.used = false, false, false, 0
	b.recent.forget()
}

// launch queues a kernel. T is the kernel's argument struct.
func launch[T any](b *Backend, l kernels.Launch, args *T) {
	if b.err != nil {
		return
	}
	bytes := asBytes(b.args[:])[:unsafe.Sizeof(*args)]
	copy(bytes, unsafe.Slice((*byte)(unsafe.Pointer(args)), len(bytes)))
	l.Fence, b.fence, b.busy, b.launched = b.fence, false, true, true
	b.recent.unknown = b.recent.unknown || l.Fence // A table is on its way.
	if err := b.driver.Launch(l, bytes); err != nil {
		b.err = fmt.Errorf("cuda: %w", err)
	}
	clear(bytes) // they may hold a stream's key
}

func (b *Backend) fill(dst kernels.Address, words int, pattern uint64) {
	launch(b, fillLaunch(words), &kernels.FillArgs{Dst: dst, Words: uint64(words), Pattern: pattern})
}

func fillLaunch(words int) kernels.Launch {
	return kernels.Launch{Kernel: kernels.Fill, X: ceilDiv(words, 256), Y: 1, Threads: 256}
}

// asBytes views a slice of plain values.
func asBytes[T any](values []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func flag(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}
