package engine

import (
	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

func (r *ring) NTT(dst, src backend.Polys) error {
	return r.b.do(r.p.CheckPair(dst, src), func() {
		out := r.resolve(dst)
		half := r.workspace(out)
		r.forwardColumns(half, r.resolve(src))
		r.forwardRows(out, half)
	})
}

func (r *ring) InverseNTT(dst, src backend.Polys) error {
	return r.b.do(r.p.CheckPair(dst, src), func() { r.inverseNTT(r.resolve(dst), r.resolve(src)) })
}

// forwardColumns starts a forward transform.
func (r *ring) forwardColumns(dst, src polys) {
	launch(r.b, r.columnLaunch(kernels.NTTForwardColumns, dst), &kernels.PassArgs{Batch: r.batch(dst), Dst: dst.View, Src: src.View})
}

// forwardRows finishes a forward transform.
func (r *ring) forwardRows(dst, half polys) {
	l := r.rowLaunch(kernels.NTTForwardRows, dst)
	if r.isSmall(dst) {
		l = r.fineLaunch(kernels.NTTForwardRowsFine, dst, 0)
	}
	launch(r.b, l, &kernels.PassArgs{Batch: r.batch(dst), Dst: dst.View, Src: half.View})
}

func (r *ring) inverseNTT(dst, src polys) {
	half := r.workspace(dst)
	r.inverseRows(half, src)
	r.inverseColumns(dst, half, &kernels.PassArgs{Scale: r.scalars(r.inverseN), Halfway: 1})
}

// inverseRows starts an inverse transform.
func (r *ring) inverseRows(dst, src polys) {
	if r.isSmall(dst) {
		args := kernels.FewArgs{SumHead: kernels.SumHead{Batch: r.batch(dst), Dst: dst.View, Count: 1}}
		args.Summands[0] = src.View
		launch(r.b, r.fineLaunch(kernels.SumFewInverseFine, dst, 0), &args)
		return
	}
	launch(r.b, r.rowLaunch(kernels.NTTInverseRows, dst), &kernels.PassArgs{Batch: r.batch(dst), Dst: dst.View, Src: src.View})
}

// inverseColumns finishes an inverse transform, or only scales, as args says.
func (r *ring) inverseColumns(dst, src polys, args *kernels.PassArgs) {
	args.Batch, args.Dst, args.Src = r.batch(dst), dst.View, src.View
	launch(r.b, r.columnLaunch(kernels.NTTInverseColumns, dst), args)
}
