package engine

import (
	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// sum evaluates the terms if they suit the sum kernel, and reports whether they
// did. If invert, it also starts the inverse transform.
func (r *ring) sum(dst polys, terms []backend.Term, invert bool) bool {
	var product *backend.Term
	for i := range terms {
		t := &terms[i]
		if !isPlain(&t.X, dst) || t.Scale != nil || len(t.Only) > 0 {
			return false
		}
		if t.Y.Present() {
			if product != nil || t.Negate || !isPlain(&t.Y, dst) {
				return false
			}
			product = t
		}
	}

	args := kernels.SumArgs{SumHead: kernels.SumHead{Batch: r.batch(dst), Streamed: r.streams(dst, len(terms))}}
	for i := range terms {
		if &terms[i] == product {
			continue
		}
		if args.Count == kernels.MaxSummands {
			if args.Dst.Base == 0 {
				args.Dst = r.borrow(dst.basis, dst.count()).View
			}
			r.launchSum(dst, &args, false)
			args.Summands[0], args.Count, args.Negate = args.Dst, 1, 0
		}
		args.Summands[args.Count] = r.summand(terms[i].X.Polys)
		args.Negate |= flag(terms[i].Negate) << args.Count
		args.Count++
	}
	if product != nil {
		args.Factors = [2]kernels.View{r.summand(product.X.Polys), r.summand(product.Y.Polys)}
	}
	args.Dst = dst.View
	r.launchSum(dst, &args, invert)
	return true
}

// launchSum covers p.
func (r *ring) launchSum(p polys, args *kernels.SumArgs, invert bool) {
	few := args.Count<<flag(args.Second.Base != 0) <= kernels.FewSummands
	switch fine := invert && r.isSmall(p); {
	case fine && few:
		launch(r.b, r.fineLaunch(kernels.SumFewInverseFine, p, 0), args.Few())
	case fine:
		launch(r.b, r.fineLaunch(kernels.SumInverseFine, p, 0), args)
	case invert:
		launch(r.b, r.rowLaunch(kernels.SumInverseRows, p), args)
	case few:
		launch(r.b, r.pairLaunch(kernels.SumFew, p), args.Few())
	default:
		l := r.pairLaunch(kernels.Sum, p)
		if l.Threads > 128 { // Its threads have many registers, so small blocks spread more evenly.
			l.X, l.Threads = 2*l.X, 128
		}
		launch(r.b, l, args)
	}
}

func (r *ring) SumPair(dst [2]backend.Polys, addends [2][]backend.Polys) error {
	return r.b.do(r.p.CheckSumPair(dst, addends), func() {
		both, count := r.resolve(dst[0]), len(addends[0])
		args := kernels.SumArgs{SumHead: kernels.SumHead{Dst: both.View, Second: r.resolve(dst[1]).View, Count: uint16(count)}}
		for i := range 2 * count {
			args.Summands[i] = r.resolve(addends[i/count][i%count]).View
		}
		both.Count *= 2
		args.Batch, args.Streamed = r.batch(both), r.streams(both, count)
		r.launchSum(both, &args, false)
	})
}

// streams is 1 if a sum fits the L2 cache, but not together with its summands.
func (r *ring) streams(dst polys, summands int) uint16 {
	bytes := 2048 * r.chunks(dst)
	return uint16(flag(bytes <= r.b.tuning.keptBytes && bytes*(summands+1) > 2*r.b.tuning.keptBytes))
}

// isPlain reports whether an operand is stored, and has a polynomial for each of dst or one for all.
func isPlain(o *backend.Operand, dst polys) bool {
	return o.Polys.Buf != nil && o.Repeat <= 1 && len(o.Galois) == 0 && (o.Polys.Count == 1 || o.Polys.Count >= dst.count())
}

// summand views a single polynomial as if it were repeated.
func (r *ring) summand(p backend.Polys) kernels.View {
	if p.Count == 1 {
		p.Stride = 0
	}
	return r.resolve(p).View
}
