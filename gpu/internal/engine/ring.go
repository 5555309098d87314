package engine

import (
	"math"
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
	twoWords backend.Scalars // 2^128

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
			r.twoWords = append(r.twoWords, backend.PowMod(2, 128, q))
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
		r.primes = permanent(r.b, make([]kernels.PrimeTables, len(r.p.Primes)))
	}
	for i := range (basis &^ r.ready).All() {
		prime := r.newPrime(i)
		r.b.upload(r.primes+kernels.Address(i*int(unsafe.Sizeof(prime))), asBytes([]kernels.PrimeTables{prime}))
		if r.b.err != nil {
			return
		}
		r.ready |= 1 << i
	}
}

// narrow reports whether the kernels compute modulo q in FP64. Either way gives the same bits.
func (r *ring) narrow(q uint64) bool { return q < 1<<50 && !r.b.limits.SlowDoubles }

func (r *ring) newPrime(i int) kernels.PrimeTables {
	q := r.p.Primes[i]
	width := bits.Len64(q)
	t := kernels.PrimeTables{Prime: kernels.Prime{Q: q, Word: factor(-q%q, q), ShoupOne: factor(1, q).Shoup, Inverse: 1 / float64(q), Bits: uint32(width)}}
	t.Barrett, _ = bits.Div64(1<<(width-2), 0, q)
	t.Narrow = uint16(flag(r.narrow(q)))
	switch { // see modular.cuh for these limits
	case width > 60:
		t.Tidying = kernels.EachStage
	case width > 58, width > 47 && r.narrow(q):
		t.Tidying = kernels.EachRound
	}

	var roots [2][]uint64
	roots[0], roots[1] = r.p.Twiddles(i)
	stored := func(w uint64) kernels.Factor { return factor(w, q) }
	signed := func(w uint64) int64 { return int64((w+q/2)%q - q/2) }
	raw := func(w uint64) uint64 { return uint64(signed(w)) }
	if !r.narrow(q) {
		t.RowRoots = permanent(r.b, rowRoots(roots, stored))
	} else {
		centred := func(w uint64) float64 { return float64(signed(w)) }
		raw = func(w uint64) uint64 { return math.Float64bits(centred(w)) }
		stored = func(w uint64) kernels.Factor { return kernels.Factor{Value: raw(w)} }
		t.RowRoots = permanent(r.b, rowRoots(roots, centred))
	}
	for direction := range roots {
		for j, w := range roots[direction][:r.n/256] {
			t.ColumnRoots[direction][j] = stored(w)
		}
	}
	w, products := roots[0], t.SmallProducts[:0]
	for _, root := range []uint64{w[1], w[2], backend.MulMod(w[2], w[1], q), w[3], q - backend.MulMod(w[3], w[1], q)} {
		for small := q - kernels.MaxSmall; small <= q+kernels.MaxSmall; small++ {
			products = append(products, raw(backend.MulMod(root, small%q, q)))
		}
	}
	return t
}

// rowRoots arranges the roots of the last eight stages as RowRoots in rows.cuh reads them.
func rowRoots[T any](roots [2][]uint64, convert func(uint64) T) []T {
	n := len(roots[0])
	table := make([]T, 2*n)
	for chunk := range n / 256 {
		for blocks := 1; blocks < 256; blocks *= 2 {
			perLane := max(blocks/32, 1)
			for b := range blocks {
				from, to := (n/256+chunk)*blocks+b, chunk*256+blocks+b%perLane*32+b/perLane
				table[to], table[n+to] = convert(roots[0][from]), convert(roots[1][from])
			}
		}
	}
	return table
}

// chunks counts the runs of 256 entries.
func (r *ring) chunks(p polys) int { return p.count() * p.basis.Len() * r.n / 256 }

// rowLaunch gives a warp to each chunk of p.
func (r *ring) rowLaunch(kernel kernels.Kernel, p polys) kernels.Launch {
	const warps = 4
	return kernels.Launch{Kernel: kernel, X: ceilDiv(p.count()*r.n/256, warps), Y: p.basis.Len(), Threads: 32 * warps, SharedWords: warps * kernels.SlabWords}
}

// isSmall reports whether a row pass over p leaves the card so idle that a group of threads should share each chunk.
func (r *ring) isSmall(p polys) bool {
	return r.chunks(p) <= r.b.tuning.fineChunks*r.b.limits.Processors
}

// fineLaunch gives a block to each chunk of p: a group, and so many further warps.
func (r *ring) fineLaunch(kernel kernels.Kernel, p polys, warps int) kernels.Launch {
	return kernels.Launch{Kernel: kernel, X: p.count() * r.n / 256, Y: p.basis.Len(), Threads: 128 + 32*warps, SharedWords: (4 + warps) * kernels.SlabWords}
}

// columnLaunch gives a block to each tile of p.
func (r *ring) columnLaunch(kernel kernels.Kernel, p polys) kernels.Launch {
	threads := min(256, r.n/8)
	// Half a tile has too few threads to fetch the roots of the largest degree.
	if r.logN < backend.MaxLogN && p.count()*p.basis.Len()*r.n/2048 <= r.b.tuning.fewTiles*r.b.limits.Processors {
		threads = min(threads, 128)
	}
	return kernels.Launch{Kernel: kernel, X: p.count() * (r.n / 8 / threads), Y: p.basis.Len(), Threads: threads, SharedWords: kernels.TileWords}
}

// pairLaunch gives a thread to every two entries of p.
func (r *ring) pairLaunch(kernel kernels.Kernel, p polys) kernels.Launch {
	threads := min(256, r.n/2)
	return kernels.Launch{Kernel: kernel, X: p.count() * (r.n / 2 / threads), Y: p.basis.Len(), Threads: threads}
}
