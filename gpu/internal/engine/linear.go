package engine

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

func (r *ring) Interleave(dst backend.Diagonals, first int, src backend.Polys) error {
	return r.b.do(r.p.CheckInterleave(dst, first, src), func() {
		from := r.resolve(src).over(dst.Polys.Basis)
		launch(r.b, r.pairLaunch(kernels.Interleave, from), &kernels.InterleaveArgs{
			Batch: r.batch(from), Dst: r.resolve(dst.Polys).View, Src: from.View, First: uint32(first), LogRun: logRun(dst),
		})
	})
}

func logRun(d backend.Diagonals) uint32 { return uint32(bits.TrailingZeros(uint(d.Run))) }

// Linear makes the sums v_g of a few giant steps in one launch. Each giant step then
// adds itself to a total, which is divided once.
func (r *ring) Linear(op backend.Linear) error {
	return r.b.do(r.p.CheckLinear(op), func() {
		src, all := r.resolve(op.Src), op.Src.Basis|op.Special
		extended := r.decompose(r.slice(src, 1, 1), op.Digits, op.Special)
		for d, digit := range op.Digits {
			part := r.slice(extended, d, 1).over(all &^ digit)
			r.forwardRows(part, part)
		}
		args := kernels.BabyStepsArgs{
			Batch: r.batch(extended), Src: src.View, Extended: extended.View, Diagonals: r.resolve(op.Diagonals.Polys).View,
			Digits: words(r, op.Digits), Raise: r.scalars(r.divisor(op.Special).product), Special: uint64(op.Special),
			DigitCount: uint32(len(op.Digits)), LogRun: uint64(logRun(op.Diagonals)),
		}

		// The total starts as the first pair: the identity's sum, or else zero.
		rows, giants := [][]int{slices.Repeat([]int{-1}, len(op.Baby))}, make([]backend.Step, 0, len(op.Giant))
		for g, step := range op.Giant {
			if step.Galois == 1 {
				rows[0] = op.Index[g]
			} else {
				rows, giants = append(rows, op.Index[g]), append(giants, step)
			}
		}
		sums := r.borrow(all, 2*len(rows))
		for g := 0; g < len(rows); g += kernels.MaxGiants {
			some := rows[g:min(g+kernels.MaxGiants, len(rows))]
			args.Dst = r.slice(sums, 2*g, 2*len(some)).View
			r.babySteps(&args, op.Baby, some, all)
		}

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

// babySteps launches the steps that the rows of the index use.
func (r *ring) babySteps(args *kernels.BabyStepsArgs, babies []backend.Step, rows [][]int, basis backend.Basis) {
	steps := make([]kernels.BabyStep, 0, len(babies))
	args.UniformCount = 0
	for b := range babies {
		step := kernels.BabyStep{Galois: babies[b].Galois, Diagonals: [kernels.MaxGiants]int32{-1, -1, -1, -1}}
		for g, row := range rows {
			step.Diagonals[g] = int32(row[b])
		}
		if slices.Max(step.Diagonals[:]) >= 0 {
			step.Key, step.Second = r.resolve(babies[b].Key[0].Polys).View, r.operand(&babies[b].Key[1])
			args.UniformCount += flag(step.Second.Kind == kernels.Uniform)
			steps = append(steps, step)
		}
	}
	slices.SortStableFunc(steps, func(a, b kernels.BabyStep) int { return cmp.Compare(b.Second.Kind, a.Second.Kind) })
	args.Steps, args.StepCount, args.GiantCount = words(r, steps), uint32(len(steps)), uint32(len(rows))
	const warps = 4
	launch(r.b, kernels.Launch{Kernel: kernels.BabySteps, X: r.n / 32 / warps, Y: basis.Len(), Threads: 32 * warps, SharedWords: 2 * warps * kernels.SlabWords}, args)
}

// giantSteps rotates each pair of sums, and adds it to total.
func (r *ring) giantSteps(total, sums polys, giants []backend.Step, op *backend.Linear) {
	batch, loans := r.switchesAtOnce(len(op.Digits), sums.basis), len(r.b.scratch)
	for first := 0; first < len(giants); first += batch {
		some := giants[first:min(first+batch, len(giants))]
		seconds := r.slice(sums, 2*first+1, len(some))
		seconds.Stride *= 2
		lowered := r.borrow(op.Src.Basis, len(some))
		r.divide(lowered, seconds)
		extended := r.decompose(lowered, op.Digits, op.Special)
		for k := range some {
			step, pair := &some[k], r.slice(sums, 2*(first+k), 2)
			args := r.keySwitchArgs(&step.Key, op.Digits)
			args.Src, args.Add[0], args.Scatter = r.slice(lowered, k, 1).View, pair.View, r.inverseElement(step.Galois)
			r.launchKeySwitch(&args, total, r.slice(extended, k*len(op.Digits), len(op.Digits)))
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
