package engine

import (
	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// divisor is 1/P and −1/P, for a product P of special primes.
type divisor struct{ plus, minus backend.Scalars }

func (r *ring) KeySwitch(op backend.KeySwitch) error {
	return r.b.do(r.p.CheckKeySwitch(op), func() {
		src := r.resolve(op.Src).over(op.Dst[0].Basis)
		dst := [2]polys{r.resolve(op.Dst[0]), r.resolve(op.Dst[1])}
		add := [2]polys{r.resolve(op.Add[0]), r.resolve(op.Add[1])}
		args := kernels.KeySwitchArgs{Special: uint64(op.Special), DigitCount: uint32(len(op.Digits)), Prefetch: 1}
		for h := range op.Key {
			args.Key[h] = r.operand(&op.Key[h])
			if r.resolve(op.Key[h].Polys).onHost {
				args.Prefetch = 0
			}
		}

		budget := r.b.tuning.scratchBytes
		if limit := r.b.device.limit; limit > 0 {
			budget = min(budget, int(limit/8))
		}
		step := max(budget/(8*r.n*(len(op.Digits)+3)*(src.basis|op.Special).Len()), 1)
		for first := 0; first < src.count(); first += step {
			count := min(step, src.count()-first)
			args.Src = r.slice(src, first, count).View
			var out [2]kernels.View
			for h := range out {
				out[h], args.Add[h] = r.slice(dst[h], first, count).View, r.slice(add[h], first, count).View
			}
			r.keySwitch(out, &args, &op)
			r.b.freeScratch(0)
		}
	})
}

// keySwitch takes five kernels, or seven if its lifts are too large to finish the
// inverse transforms themselves.
func (r *ring) keySwitch(dst [2]kernels.View, args *kernels.KeySwitchArgs, op *backend.KeySwitch) {
	basis, count, digits := op.Dst[0].Basis, int(args.Src.Count), len(op.Digits)
	all, divide := basis|op.Special, r.divisor(op.Special)

	half, extended := r.borrow(basis, count), r.borrow(all, count*digits)
	r.inverseRows(half, polys{View: args.Src})
	up := kernels.LiftArgs{Transform: 1, Source: r.source(extended, half, r.extension(all, op.Digits, nil, nil, true), digits, true)}
	up.Source.SkipOwn = 1
	r.launchLift(extended, &up)

	sums := r.borrow(all, 2*count)
	args.Batch, args.Dst, args.Extended = r.batch(r.slice(sums, 0, count)), sums.View, extended.View
	args.Digits, args.Divide = up.Source.Digits, r.scalars(divide.plus)
	r.launchKeySwitch(args, count, all)

	remainders := r.borrow(basis, 2*count)
	e := r.extension(basis, []backend.Basis{op.Special}, nil, divide.minus, true)
	r.launchLift(remainders, &kernels.LiftArgs{Transform: 1, Source: r.source(remainders, sums.over(op.Special), e, 1, true)})

	finish := kernels.EvalArgs{Dst: dst, Src: remainders.View, Start: kernels.FromHalfway, TermCount: 1}
	finish.Terms[0].X = kernels.Operand{Kind: kernels.Stored, Repeat: 1, Polys: sums.View}
	if op.Galois > 1 {
		finish.Scatter = uint32(inverseOdd(op.Galois) % uint64(2*r.n))
	}
	r.launchEval(remainders, &finish)
}

// launchKeySwitch cuts the digits into even groups that fit shared memory: a slab
// for each digit, and another for each uniform half of the key.
func (r *ring) launchKeySwitch(args *kernels.KeySwitchArgs, count int, basis backend.Basis) {
	digits, most := int(args.DigitCount), 8
	if args.Key[0].Kind == kernels.Uniform && args.Key[1].Kind == kernels.Uniform {
		most = 7
	}
	group := ceilDiv(digits, ceilDiv(digits, most))
	slabs := max(group, 2)
	for h := range args.Key {
		if args.Key[h].Kind == kernels.Uniform {
			args.KeySlabs[h] = uint32(slabs)
			slabs += group
		}
	}
	args.Group = uint32(group)
	launch(r.b, kernels.Launch{Kernel: kernels.KeySwitch, X: count * r.n / 256, Y: basis.Len(), Threads: 256, SharedWords: slabs * kernels.SlabWords}, args)
}

// inverseOdd inverts g modulo 2^24. Each Newton step doubles the correct bits, from 3.
func inverseOdd(g uint64) uint64 {
	x := g
	for range 3 {
		x *= 2 - g*x
	}
	return x
}

func (r *ring) divisor(special backend.Basis) *divisor {
	return cached(r.b, r.key(divisorTable, uint64(special)), func() *divisor {
		d := &divisor{}
		for _, q := range r.p.Primes {
			inverse := backend.InvMod(r.p.Product(special, q), q)
			d.plus, d.minus = append(d.plus, inverse), append(d.minus, negate(inverse, q))
		}
		return d
	})
}
