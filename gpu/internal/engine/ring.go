package engine

import (
	"math/bits"
	"unsafe"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// ring uploads each constant when an operation first needs it.
type ring struct {
	b        *Backend
	p        *backend.Params
	id       uint64
	n, logN  int
	inverseN backend.Scalars

	primes    kernels.Address
	ready     backend.Basis // the primes whose constants and roots are uploaded
	slotIndex kernels.Address
	fftIndex  kernels.Address
	fftRoots  kernels.Address
}

// Ring implements backend.Backend.
func (b *Backend) Ring(p *backend.Params) (backend.Ring, error) {
	var r *ring
	err := b.do(nil, func() {
		if r = b.rings[p]; r != nil {
			return
		}
		r = &ring{b: b, p: p, id: uint64(len(b.rings)), n: p.N, logN: p.LogN}
		for _, q := range p.Primes {
			r.inverseN = append(r.inverseN, q-(q-1)/uint64(p.N))
		}
		b.rings[p] = r
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *ring) Params() *backend.Params { return r.p }

// batch describes a launch over p.
func (r *ring) batch(p polys) kernels.Batch {
	r.prepare(p.basis)
	batch := kernels.Batch{Primes: r.primes, LogN: uint32(r.logN), Count: p.Count}
	for limb, rest := 0, uint64(p.basis); rest != 0; limb, rest = limb+1, rest&(rest-1) {
		batch.Limbs[limb] = uint8(bits.TrailingZeros64(rest))
	}
	return batch
}

func (r *ring) prepare(basis backend.Basis) {
	if r.ready.Covers(basis) {
		return
	}
	if r.primes == 0 {
		r.primes = permanent(r.b, make([]kernels.Prime, len(r.p.Primes)))
	}
	for i := range (basis &^ r.ready).All() {
		prime := r.newPrime(i)
		r.b.upload(r.primes+kernels.Address(i*int(unsafe.Sizeof(prime))), asBytes([]kernels.Prime{prime}))
		if r.b.err != nil {
			return
		}
		r.ready |= 1 << i
	}
}

func (r *ring) newPrime(i int) kernels.Prime {
	q := r.p.Primes[i]
	width := bits.Len64(q)
	p := kernels.Prime{Q: q, Word: factor(-q%q, q), ShoupOne: factor(1, q).Shoup, Inverse: 1 / float64(q), Bits: uint32(width)}
	p.Barrett, _ = bits.Div64(1<<(width-2), 0, q)

	forward, inverse := r.p.Twiddles(i)
	rootBytes := 8
	if width > 50 {
		rootBytes = 16
		p.Roots = permanent(r.b, arrange(forward, inverse, func(w uint64) kernels.Factor { return factor(w, q) }))
	} else {
		p.Arithmetic = kernels.Narrow
		if width <= 47 {
			p.Arithmetic = kernels.Roomy
		}
		p.Roots = permanent(r.b, arrange(forward, inverse, func(w uint64) float64 {
			if w > q/2 {
				return -float64(q - w)
			}
			return float64(w)
		}))
	}
	p.InverseRoots = p.Roots + kernels.Address(rootBytes*r.n)
	return p
}

// arrange joins the two tables of roots, with the last two stages lane by lane
// within each chunk; see row_roots.
func arrange[T any](forward, inverse []uint64, convert func(uint64) T) []T {
	n := len(forward)
	roots := make([]T, 2*n)
	for j := range n {
		at := j
		if j >= n/4 {
			perLane := 2 + 2*(j/(n/2))
			within := j % (32 * perLane)
			at = j - within + within%perLane*32 + within/perLane
		}
		roots[at], roots[n+at] = convert(forward[j]), convert(inverse[j])
	}
	return roots
}

// rowLaunch gives a warp to each chunk of p.
func (r *ring) rowLaunch(kernel kernels.Kernel, p polys) kernels.Launch {
	const warps = 4
	return kernels.Launch{Kernel: kernel, X: ceilDiv(p.count()*r.n/256, warps), Y: p.basis.Len(), Threads: 32 * warps, SharedWords: warps * kernels.WarpWords}
}

// columnLaunch gives a block to each tile of p, and returns the log of a tile's width.
func (r *ring) columnLaunch(kernel kernels.Kernel, p polys) (kernels.Launch, uint32) {
	groups := max(r.n>>11, 1) // threads per column
	// Sixteen columns fill a cache line, and a block has at most 256 threads.
	threads := min(max(r.b.tuning.tileThreads, 16*groups), 256, r.n/8)
	l := kernels.Launch{Kernel: kernel, X: p.count() * (r.n / 8 / threads), Y: p.basis.Len(), Threads: threads, SharedWords: 8 * threads}
	return l, uint32(bits.TrailingZeros(uint(threads / groups)))
}

// pairLaunch gives a thread to every two entries of p.
func (r *ring) pairLaunch(kernel kernels.Kernel, p polys) kernels.Launch {
	threads := min(256, r.n/2)
	return kernels.Launch{Kernel: kernel, X: p.count() * (r.n / 2 / threads), Y: p.basis.Len(), Threads: threads}
}
