package engine

import (
	"math/bits"
	"slices"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

func (r *ring) Interleave(dst backend.Diagonals, first int, src backend.Polys) error {
	return r.b.do(r.p.CheckInterleave(dst, first, src), func() {
		from := r.resolve(src).over(dst.Polys.Basis)
		launch(r.b, r.pairLaunch(kernels.Interleave, from), &kernels.InterleaveArgs{
			Batch: r.batch(from), Dst: r.resolve(dst.Polys).View, Src: from.View, First: uint32(first), LogRun: uint32(bits.TrailingZeros(uint(dst.Run))),
		})
	})
}

// Linear makes all sums v_g in one launch. Each giant step then adds itself to a
// total, or if chained to the sum before it, and the total is divided once.
func (r *ring) Linear(op backend.Linear) error {
	return r.b.do(r.p.CheckLinear(op), func() {
		// The total starts as the first pair: the identity's sum, or else zero.
		rows, giants := [][]int{slices.Repeat([]int{-1}, op.Rotations())}, make([]backend.Step, 0, len(op.Giant))
		for g, step := range op.Giant {
			if step.Galois == 1 {
				rows[0] = op.Index[g]
			} else {
				rows, giants = append(rows, op.Index[g]), append(giants, step)
			}
		}
		sums := r.borrow(op.Src.Basis|op.Special, 2*len(rows))
		r.babySteps(sums, &op, rows)
		total := r.slice(sums, 0, 2)
		if op.Chained {
			for g := len(giants) - 1; g >= 0; g-- {
				r.giantSteps(r.slice(sums, 2*g, 2), r.slice(sums, 2*g+2, 2), giants[g:g+1], &op)
			}
		} else {
			r.giantSteps(total, r.slice(sums, 2, 2*len(giants)), giants, &op)
		}
		r.divide(r.resolve(op.Dst), total)
	})
}

// babySteps sets sums to a pair for each row of diagonals' numbers.
func (r *ring) babySteps(sums polys, op *backend.Linear, rows [][]int) {
	defer r.b.freeScratch(len(r.b.scratch))
	src, special := r.resolve(op.Src), r.divisor(op.Special)
	extended, digits := r.every(src, 1, 2), []backend.Basis{op.Primes()}
	if !op.Small() {
		extended, digits = r.decompose(extended, op.Digits, op.Special), op.Digits
		r.forwardRows(extended, extended) // Leaving out the digits' own rows, which nothing reads, would slow the kernel more.
	}
	args := kernels.BabyStepsArgs{
		Batch: r.batch(sums), Dst: sums.View, Src: src.View, Extended: extended.View, Diagonals: r.resolve(op.Diagonals.Polys).View,
		Digits: words(r, digits), Special: uint64(op.Special), Run: uint64(op.Diagonals.Run),
		Raise:     [2]kernels.Address{r.scalars(special.product), r.scalars(special.minusRaised)},
		Restore:   [2]kernels.Address{r.scalars(r.twoWords), r.scalars(r.divisor(0).minusRaised)},
		StepCount: uint32(op.Rotations()), GiantCount: uint32(len(rows)), DigitCount: uint32(len(digits)),
	}
	places := make([]uint64, 0, len(rows)*op.Rotations())
	for _, t := range slices.Concat(rows...) {
		places = append(places, r.place(op.Diagonals, t))
	}
	args.Places = words(r, places)
	products := r.babyProducts(op)
	defer r.keepDraws(&args, products, sums.basis)()
	const warps = kernels.BabyThreads / 32
	launch(r.b, kernels.Launch{Kernel: kernels.BabySteps, X: r.n / 64 / warps, Y: sums.basis.Len(), Threads: 32 * warps, SharedWords: kernels.BabyWords * warps}, &args)
}

// babyProducts lists each digit of each baby step. Every group of parked steps fills whole batches of four.
func (r *ring) babyProducts(op *backend.Linear) []kernels.BabyProduct {
	products := make([]kernels.BabyProduct, 0, op.Rotations()*(op.BabyDigits()+1)+35)
	for b := range op.Rotations() {
		baby, first := &op.Baby[b%len(op.Baby)], len(products)
		next := kernels.BabyProduct{Galois: uint32(baby.Galois), Inverse: r.inverseElement(baby.Galois), Pair: uint32(b / len(op.Baby))}
		if baby.Identity() {
			products = append(products, next)
		}
		for d := 0; !baby.Identity() && d < op.BabyDigits(); d++ {
			second := baby.Key[1].At(d)
			next.Key, next.Second, next.Digit, next.Flags = r.resolve(baby.Key[0].Polys.At(d)).View, r.operand(&second), uint32(d), kernels.Keyed
			products = append(products, next)
		}
		products[first].Flags |= kernels.FirstOfStep
		products[len(products)-1].Flags |= kernels.LastOfStep
		if (b+1)%kernels.ParkedSteps == 0 || b+1 == op.Rotations() {
			for len(products)%4 != 0 {
				products = append(products, kernels.BabyProduct{Galois: 1})
			}
			products[len(products)-1].Flags |= kernels.LastOfGroup
		}
	}
	return append(products, make([]kernels.BabyProduct, 32)...)
}

// place is how many words diagonal t lies after the first.
func (r *ring) place(d backend.Diagonals, t int) uint64 {
	if t < 0 {
		return kernels.NoDiagonal
	}
	return uint64(t/d.Run*d.Polys.Stride*r.n + t%d.Run)
}

// giantSteps rotates each pair of sums, and adds it to total.
func (r *ring) giantSteps(total, sums polys, giants []backend.Step, op *backend.Linear) {
	batch, loans := r.switchesAtOnce(len(op.Digits), sums.basis), len(r.b.scratch)
	for first := 0; first < len(giants); first += batch {
		some := giants[first:min(first+batch, len(giants))]
		seconds := r.every(r.slice(sums, 2*first, 2*len(some)), 1, 2)
		lowered := r.borrow(op.Primes(), len(some))
		r.divide(lowered, seconds)
		extended := r.decompose(lowered, op.Digits, op.Special)
		for k := range some {
			step, pair := &some[k], r.slice(sums, 2*(first+k), 2)
			args := r.keySwitchArgs(&step.Key, op.Digits)
			args.Src, args.Add[0], args.Scatter = r.slice(lowered, k, 1).View, pair.View, r.inverseElement(step.Galois)
			r.launchKeySwitch(&args, r.divisor(0), total, r.slice(extended, k*len(op.Digits), len(op.Digits)))
		}
		r.b.freeScratch(loans)
	}
}

// divide sets dst to src over the primes that dst lacks, rounded. It overwrites those rows of src.
func (r *ring) divide(dst, src polys) {
	gone := src.over(src.basis &^ dst.basis)
	r.inverseRows(gone, gone)
	r.finishDivision(&kernels.EvalArgs{Dst: [2]kernels.View{dst.View}}, src, dst.basis, nil, r.divisor(gone.basis).plus)
}
