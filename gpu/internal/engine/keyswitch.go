package engine

import (
	"math"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// divisor is P, 1/P, −1/P, 2^64/P and −2^64·P, for a product P of primes. Modulo those primes, P counts as 1.
type divisor struct{ product, plus, minus, raised, minusRaised backend.Scalars }

func (r *ring) KeySwitch(op backend.KeySwitch) error {
	return r.b.do(r.p.CheckKeySwitch(op), func() {
		src := r.resolve(op.Src).over(op.Basis())
		dst := [2]polys{r.resolve(op.Dst[0]), r.resolve(op.Dst[1])}
		add := [2]polys{r.resolve(op.Add[0]), r.resolve(op.Add[1])}
		args := r.keySwitchArgs(&op.Key, op.Digits)
		step := r.switchesAtOnce(len(op.Digits), src.basis|op.Special)
		for first := 0; first < src.count(); first += step {
			count := min(step, src.count()-first)
			var out [2]kernels.View
			for h := range out {
				out[h], args.Add[h] = r.slice(dst[h], first, count).View, r.slice(add[h], first, count).View
			}
			r.keySwitch(out, r.slice(src, first, count), &args, &op)
			r.b.freeScratch(0)
		}
	})
}

// switchesAtOnce is how many key switches over basis fit the scratch memory.
func (r *ring) switchesAtOnce(digits int, basis backend.Basis) int {
	budget := r.b.tuning.scratchBytes
	if limit := r.b.device.limit; limit > 0 {
		budget = min(budget, int(limit/8))
	}
	return max(budget/(8*r.n*(digits+3)*basis.Len()), 1)
}

func (r *ring) keySwitchArgs(key *[2]backend.Operand, digits []backend.Basis) kernels.KeySwitchArgs {
	args := kernels.KeySwitchArgs{Digits: words(r, digits), DigitCount: uint32(len(digits)), Prefetch: 1}
	for h := range key {
		args.Key[h] = r.operand(&key[h])
		if r.resolve(key[h].Polys).onHost {
			args.Prefetch = 0
		}
	}
	return args
}

// keySwitch takes five kernels, or seven if its lifts are too large to finish the
// inverse transforms themselves.
func (r *ring) keySwitch(dst [2]kernels.View, src polys, args *kernels.KeySwitchArgs, op *backend.KeySwitch) {
	extended := r.decompose(src, op.Digits, op.Special)
	kept, special := op.Dst[0].Basis, r.divisor(op.Special)
	sums := r.borrow(extended.basis, 2*src.count())
	args.Src, args.Special, args.Gone = src.View, uint64(op.Special), uint64(sums.basis&^kept)
	r.launchKeySwitch(args, special, sums, extended)

	// Over the ciphertext's primes, the sums are divided by P already.
	var pre, scale backend.Scalars
	if kept != src.basis {
		pre, scale = special.product, r.divisor(src.basis&^kept).plus
	}
	finish := kernels.EvalArgs{Dst: dst}
	if op.Galois > 1 {
		finish.Scatter = r.inverseElement(op.Galois)
	}
	r.finishDivision(&finish, sums, kept, pre, scale)
}

// decompose extends each digit of src to the other primes and the special ones, halfway.
func (r *ring) decompose(src polys, digits []backend.Basis, special backend.Basis) polys {
	all := src.basis | special
	half, extended := r.borrow(src.basis, src.count()), r.borrow(all, src.count()*len(digits))
	r.inverseRows(half, src)
	r.launchLift(extended, &kernels.LiftArgs{Transform: 1}, &source{
		extension: r.extension(all, digits, nil, nil, true), polys: half, repeat: len(digits), halfway: true, scratch: true, skipOwn: true,
	})
	return extended
}

// finishDivision writes scale·x − Lift(pre·x modulo D)/D over the kept primes to
// finish's outputs. Over the others, of product D, x has had the inverse row pass.
func (r *ring) finishDivision(finish *kernels.EvalArgs, x polys, kept backend.Basis, pre, scale backend.Scalars) {
	gone, remainders := x.basis&^kept, r.borrow(kept, x.count())
	e := r.extension(kept, []backend.Basis{gone}, pre, r.divisor(gone).minus, true)
	lift := kernels.LiftArgs{Transform: 1}
	r.launchLift(remainders, &lift, &source{extension: e, polys: x.over(gone), repeat: 1, halfway: true, scratch: true})
	finish.Early = 1
	finish.Src, finish.Start, finish.TermCount = remainders.View, kernels.FromHalfway, 1
	finish.Terms[0] = kernels.Term{X: kernels.Operand{Kind: kernels.Stored, Repeat: 1, Polys: x.View}, Scale: r.scalars(scale)}
	r.launchEval(remainders, finish)
}

// launchKeySwitch cuts the digits into even groups that fit shared memory: a slab
// for each digit, and another for each uniform half of the key.
func (r *ring) launchKeySwitch(args *kernels.KeySwitchArgs, by *divisor, sums, extended polys) {
	count := sums.count() / 2
	args.Batch, args.Dst, args.Extended = r.batch(r.slice(sums, 0, count)), sums.View, extended.View
	l := kernels.Launch{Kernel: kernels.KeySwitch, X: count * r.n / 256, Y: sums.basis.Len(), Threads: 256}
	digits := int(args.DigitCount)
	if args.Divide = r.scalars(by.raised); args.Key[0].Kind == kernels.Stored && l.X*l.Y >= r.b.tuning.busyWarps*r.b.limits.Processors {
		// A digit adds less than 2q to the high word of a sum, and its reduction q more.
		args.Negated, args.Crowded = r.scalars(by.minus), math.MaxUint64/uint64(2*digits+1)
		l = r.rowLaunch(kernels.KeySwitchLarge, r.slice(sums, 0, count))
		l.SharedWords *= 2
		launch(r.b, l, args)
		return
	}
	if digits <= 4 && l.X*l.Y >= r.b.tuning.busyBlocks*r.b.limits.Processors {
		l.Kernel, l.Threads = kernels.KeySwitchFew, 128
	}
	group := ceilDiv(digits, ceilDiv(digits, l.Threads/32))
	slabs := max(group, 2)
	for h := range args.Key {
		if args.Key[h].Kind != kernels.Stored {
			args.KeySlabs[h] = uint32(slabs)
			slabs += group
		}
	}
	args.Group, l.SharedWords = uint32(group), slabs*kernels.SlabWords
	launch(r.b, l, args)
}

// inverseElement inverts g modulo 2N.
func (r *ring) inverseElement(g uint64) uint32 { return uint32(inverseWord(g) % uint64(2*r.n)) }

func (r *ring) divisor(primes backend.Basis) *divisor {
	return cached(r.b, r.key(divisorTable, uint64(primes)), func() *divisor {
		d := &divisor{}
		for _, q := range r.p.Primes {
			product := max(r.p.Product(primes, q), 1)
			inverse := backend.InvMod(product, q)
			d.product, d.plus, d.minus = append(d.product, product), append(d.plus, inverse), append(d.minus, negate(inverse, q))
			d.raised, d.minusRaised = append(d.raised, backend.MulMod(inverse, -q%q, q)), append(d.minusRaised, backend.MulMod(product, q-(-q%q), q))
		}
		return d
	})
}
