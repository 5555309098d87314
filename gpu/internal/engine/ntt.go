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
	launch(r.b, r.rowLaunch(kernels.NTTForwardRows, dst), &kernels.PassArgs{Batch: r.batch(dst), Dst: dst.View, Src: half.View})
}

func (r *ring) inverseNTT(dst, src polys) {
	half := r.workspace(dst)
	r.inverseRows(half, src)
	r.inverseColumns(dst, half, true, r.scalars(r.inverseN))
}

// inverseRows starts an inverse transform.
func (r *ring) inverseRows(dst, src polys) {
	launch(r.b, r.rowLaunch(kernels.NTTInverseRows, dst), &kernels.PassArgs{Batch: r.batch(dst), Dst: dst.View, Src: src.View})
}

// inverseColumns finishes an inverse transform if src is halfway, and scales.
func (r *ring) inverseColumns(dst, src polys, halfway bool, scale kernels.Address) {
	l := r.columnLaunch(kernels.NTTInverseColumns, dst)
	launch(r.b, l, &kernels.PassArgs{Batch: r.batch(dst), Dst: dst.View, Src: src.View, Scale: scale, Halfway: uint64(flag(halfway))})
}
