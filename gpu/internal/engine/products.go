package engine

import (
	"encoding/binary"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

func (r *ring) Tensor(op backend.Tensor) error {
	return r.b.do(r.p.CheckTensor(op), func() {
		dst := r.resolve(op.Dst)
		products := r.slice(dst, 0, op.A.Count/2)
		first := kernels.TensorArgs{Batch: r.batch(products), Dst: dst.View, Factors: [2]kernels.View{r.resolve(op.A).View, r.resolve(op.B).View}}
		if len(op.More)+len(op.Addends) == 0 && op.Constant == nil {
			launch(r.b, r.pairLaunch(kernels.Tensor, products), &first)
			return
		}
		args := kernels.TensorSumArgs{First: first, Constant: r.scalars(op.Constant), MoreCount: uint32(len(op.More)), AddendCount: uint32(len(op.Addends))}
		for n, factors := range op.More {
			args.More[n] = [2]kernels.View{r.resolve(factors[0]).View, r.resolve(factors[1]).View}
		}
		for n, m := range op.Addends {
			args.Addends[n] = kernels.Multiple{Pairs: r.resolve(m.Pairs).View, Scale: r.scalars(m.Scale)}
		}
		launch(r.b, r.pairLaunch(kernels.TensorSum, products), &args)
	})
}

func (r *ring) Dot(out []uint64, x backend.Polys, y backend.Operand) error {
	return r.b.do(r.p.CheckDot(out, x, y), func() {
		left, limbs, parts := r.resolve(x), x.Basis.Len(), ceilDiv(r.n, 4096)
		args := kernels.DotArgs{Batch: r.batch(left), X: left.View, Y: r.operand(&y), Parts: uint64(parts)}
		sums := r.b.staging.take(int64(8 * len(out) * parts))
		defer r.b.staging.put(sums)
		args.Out = sums.Address
		launch(r.b, kernels.Launch{Kernel: kernels.Dot, X: x.Count * parts, Y: limbs, Threads: 128, SharedWords: 4 * kernels.SlabWords}, &args)
		if r.b.wait(); r.b.err != nil {
			return
		}
		clear(out)
		for j := range len(out) * parts {
			limb := j % limbs
			total := &out[j/limbs/parts*limbs+limb]
			*total = (*total + binary.NativeEndian.Uint64(sums.Host[8*j:])) % r.p.Primes[args.Batch.Limbs[limb]]
		}
	})
}
