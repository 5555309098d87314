package engine

import (
	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// sum evaluates the terms if they suit the sum kernel, and reports whether they
// did. If invert, it also starts the inverse transform.
func (r *ring) sum(dst polys, terms []backend.Term, invert bool) bool {
	plain := func(o *backend.Operand) bool {
		return o.Polys.Buf != nil && o.Repeat <= 1 && len(o.Galois) == 0 && (o.Polys.Count == 1 || o.Polys.Count >= dst.count())
	}
	var product *backend.Term
	for i := range terms {
		t := &terms[i]
		if !plain(&t.X) || t.Scale != nil || len(t.Only) > 0 {
			return false
		}
		if t.Y.Present() {
			if product != nil || t.Negate || !plain(&t.Y) {
				return false
			}
			product = t
		}
	}

	args := kernels.SumArgs{Batch: r.batch(dst)}
	l := r.pairLaunch(kernels.Sum, dst)
	for i := range terms {
		if &terms[i] == product {
			continue
		}
		if args.Count == kernels.MaxSummands {
			if args.Dst.Base == 0 {
				args.Dst = r.borrow(dst.basis, dst.count()).View
			}
			launch(r.b, l, &args)
			args.Summands[0], args.Count, args.Negate = args.Dst, 1, 0
		}
		args.Summands[args.Count] = r.summand(terms[i].X.Polys)
		args.Negate |= flag(terms[i].Negate) << args.Count
		args.Count++
	}
	if product != nil {
		args.Factors = [2]kernels.View{r.summand(product.X.Polys), r.summand(product.Y.Polys)}
	}
	if args.Dst = dst.View; invert {
		l = r.rowLaunch(kernels.SumInverseRows, dst)
	}
	launch(r.b, l, &args)
	return true
}

func (r *ring) SumPair(dst [2]backend.Polys, addends [2][]backend.Polys) error {
	return r.b.do(r.p.CheckSumPair(dst, addends), func() {
		both, count := r.resolve(dst[0]), len(addends[0])
		args := kernels.SumArgs{Dst: both.View, Second: r.resolve(dst[1]).View, Count: uint32(count)}
		for i := range 2 * count {
			args.Summands[i] = r.resolve(addends[i/count][i%count]).View
		}
		both.Count *= 2
		args.Batch = r.batch(both)
		launch(r.b, r.pairLaunch(kernels.Sum, both), &args)
	})
}

// summand views a single polynomial as if it were repeated.
func (r *ring) summand(p backend.Polys) kernels.View {
	if p.Count == 1 {
		p.Stride = 0
	}
	return r.resolve(p).View
}
