package engine

import (
	"math/bits"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// maxGridRows is CUDA's limit on a grid's second dimension.
const maxGridRows = 65535

type direction bool

const (
	toDevice direction = false
	toHost   direction = true
)

func (r *ring) Write(dst backend.Polys, words []uint64) error {
	return r.moveWords(dst, words, toDevice, false)
}

func (r *ring) Read(words []uint64, src backend.Polys) error {
	return r.moveWords(src, words, toHost, false)
}

func (r *ring) WriteSlots(dst backend.Polys, words []uint64) error {
	return r.moveWords(dst, words, toDevice, true)
}

func (r *ring) ReadSlots(words []uint64, src backend.Polys) error {
	return r.moveWords(src, words, toHost, true)
}

func (r *ring) moveWords(v backend.Polys, words []uint64, d direction, slots bool) error {
	return r.b.do(r.p.CheckWords(v, words), func() {
		var args kernels.TransferArgs
		if slots {
			if r.slotIndex == 0 {
				r.slotIndex = permanent(r.b, r.p.SlotIndex())
			}
			args.Index = r.slotIndex
		}
		if slots && d == toDevice {
			args.Fault = r.b.fault()
			defer r.b.check(backend.ErrUnreduced)
		}
		if r.copyRows(args, r.resolve(v), asBytes(words), d) {
			r.b.wait()
		}
	})
}

func (r *ring) Pack(out []byte, src backend.Polys) error {
	return r.b.do(r.p.CheckPacked(src, out), func() {
		r.packRows(r.resolve(src), out, toHost)
		r.b.wait()
	})
}

func (r *ring) Unpack(dst backend.Polys, in []byte) error {
	return r.b.do(r.p.CheckPacked(dst, in), func() {
		r.packRows(r.resolve(dst), in, toDevice)
		r.b.check(backend.ErrUnreduced)
	})
}

// copyRows moves whole words, permuted and checked as args says. See transfer.
func (r *ring) copyRows(args kernels.TransferArgs, p polys, data []byte, d direction) (pending bool) {
	args.Batch, args.Polys, args.ToHost = r.batch(p), p.View, uint64(flag(d == toHost))
	return r.transfer(&args, p, data, d, func(row int) int { return 8 * r.n * row }, func(rows int) {
		launch(r.b, kernels.Launch{Kernel: kernels.CopyRows, X: r.n / 256, Y: rows, Threads: 128}, &args)
	})
}

func (r *ring) packRows(p polys, data []byte, d direction) {
	args := kernels.PackArgs{Rows: kernels.TransferArgs{Batch: r.batch(p), Polys: p.View, Fault: r.b.fault()}}
	limbs, kernel := p.basis.Len(), kernels.Unpack
	if d == toHost {
		kernel = kernels.Pack
	}
	for limb, i := range args.Rows.Batch.Limbs[:limbs] {
		args.BitsBefore[limb+1] = args.BitsBefore[limb] + uint32(bits.Len64(r.p.Primes[i]))
	}
	offset := func(row int) int {
		return (row/limbs*int(args.BitsBefore[limbs]) + int(args.BitsBefore[row%limbs])) * (r.n / 8)
	}
	r.transfer(&args.Rows, p, data, d, offset, func(rows int) {
		launch(r.b, kernels.Launch{Kernel: kernel, X: r.n / 256, Y: rows, Threads: 256, SharedWords: 256}, &args)
	})
}

// transfer sets args for each run of rows in turn, and calls move. Row i starts at
// data[offset(i)]. It reports whether kernels still use data, which they do if it
// is staging memory; then the operation must wait before it returns.
func (r *ring) transfer(args *kernels.TransferArgs, p polys, data []byte, d direction, offset func(row int) int, move func(rows int)) (pending bool) {
	b, total := r.b, p.count()*p.basis.Len()
	staged, step := b.stagedAt(data), maxGridRows
	if staged == 0 {
		step = b.tuning.bounceBytes / (8 * r.n)
	}
	args.LimbCount = uint32(p.basis.Len())
	for first := 0; first < total && b.err == nil; first += step {
		rows := min(step, total-first)
		args.FirstRow = uint32(first)
		if staged != 0 {
			args.Host = staged + kernels.Address(offset(first))
			move(rows)
			continue
		}
		piece := data[offset(first):offset(first+rows)]
		m := b.reserve(len(piece))
		args.Host = m.Address
		if d == toDevice {
			copy(m.Host, piece)
			move(rows)
		} else {
			move(rows)
			b.wait()
			copy(piece, m.Host)
		}
	}
	return staged != 0
}
