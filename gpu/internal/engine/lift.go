package engine

import (
	"unsafe"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// source is what a lift starts from.
type source struct {
	*extension
	polys  polys // without an address if they are undrawn
	repeat int
	// halfway says that the polynomials have had the inverse row pass, and scratch that the lift may overwrite them.
	halfway, scratch bool
	// skipOwn leaves out the rows whose prime is in the digit.
	skipOwn bool
	// noiseScale, if set, is the factor by which the lift's one noise is part of the source too.
	noiseScale kernels.Address
}

// minSmallLogN is the least degree whose column pass has the three stages that lift_small starts with.
const minSmallLogN = 11

// maxStripLogN is the largest degree whose strips fill a sector of 32 bytes.
const maxStripLogN = 14

// inStrips reports whether a lift into dst from so many primes is small enough for lift_strips.
func (r *ring) inStrips(dst polys, sources int) bool {
	return dst.count()*(dst.basis.Len()+sources)*r.n <= r.b.tuning.stripWork && r.logN <= maxStripLogN &&
		sources <= kernels.MaxWarps && 8*stripWords(kernels.MaxWarps, sources) <= r.b.limits.SharedBytes
}

func stripWords(warps, sources int) int {
	return (warps+sources)*kernels.SlabWords + warps*(kernels.MaxWarps+4) + 32
}

// redraws reports whether a lift into dst is so small that it should draw its one small noise itself.
func (r *ring) redraws(dst polys, s *source) bool {
	if s != nil {
		return r.inStrips(dst, s.widest)
	}
	return r.inStrips(dst, 0) && 256*r.chunks(dst) <= r.b.tuning.redrawWork
}

// launchLift writes the sum of args' noise or reals, and of s if there is one, to dst.
func (r *ring) launchLift(dst polys, args *kernels.LiftArgs, s *source) {
	args.Batch, args.Dst = r.batch(dst), dst.View
	noise := &args.Noise[0]
	alone := s == nil && args.NoiseCount == 1 && noise.Scale == 0 && noise.Negate == 0 && args.Transform != 0
	small := alone && noise.Rows == 0 && r.logN >= minSmallLogN
	sources := 0
	if s != nil {
		r.prepare(s.primes)
		args.Source, sources = s.source, s.widest
		args.Source.Polys, args.Source.Repeat, args.Source.SkipOwn, args.Source.State = s.polys.View, uint32(s.repeat), flag(s.skipOwn), kernels.Coefficients
		if s.noiseScale != 0 {
			args.Source.Noise = kernels.Integers{Words: noise.Words, Scale: s.noiseScale}
		}
		if s.halfway {
			args.Source.State = kernels.Halfway
		} else if s.polys.Base == 0 {
			args.Source.State = kernels.Undrawn
		}
	}
	if !small && (s != nil || args.Redraw.Distribution != 0) && r.inStrips(dst, sources) {
		r.liftStrips(dst, args, sources)
		return
	}

	l := r.columnLaunch(kernels.LiftIntegers, dst)
	switch {
	case s != nil:
		r.scale(args, s)
		if sources > 1 && args.NoiseCount == 0 {
			if len(s.digits) == 1 && !s.skipOwn && 256*r.chunks(dst) <= r.b.tuning.spreadWork {
				r.liftSpread(dst, args)
				return
			}
			if sources <= kernels.MaxExtended {
				r.liftMany(dst, args, s)
				return
			}
		}
		l.Kernel = kernels.LiftScaled
	case small:
		groups := min(ceilDiv(r.b.tuning.smallBlocks*r.b.limits.Processors+1, l.X), l.Y)
		each := ceilDiv(l.Y, groups)
		args.PrimesEach, args.PrimeCount = uint32(each), uint32(l.Y)
		l.Kernel, l.Y = kernels.LiftSmall, ceilDiv(l.Y, each)
	case alone && noise.Rows > 0:
		l.Kernel = kernels.LiftFlood
	}
	launch(r.b, l, args)
}

// liftStrips shares the targets among more blocks while the card has multiprocessors to spare.
func (r *ring) liftStrips(dst polys, args *kernels.LiftArgs, sources int) {
	blocks, targets := dst.count()*r.n/256, dst.basis.Len()
	each := ceilDiv(targets, max(ceilDiv(targets, kernels.MaxWarps), min(r.b.limits.Processors/blocks, ceilDiv(targets, 4))))
	draws := int(flag(args.Redraw.Distribution != 0) + flag(args.Source.State == kernels.Undrawn))
	warps := min(max(each, sources, draws*r.n/8192, 4), kernels.MaxWarps)
	args.PrimesEach, args.PrimeCount = uint32(each), uint32(targets)
	launch(r.b, kernels.Launch{Kernel: kernels.LiftStrips, X: blocks, Y: ceilDiv(targets, each), Threads: 32 * warps, SharedWords: stripWords(warps, sources)}, args)
}

// scale finishes and scales the source in a launch of its own, if it needs that.
func (r *ring) scale(args *kernels.LiftArgs, s *source) {
	args.Source.State = kernels.Scaled
	if s.unscaled && !s.halfway {
		return
	}
	scaled := s.polys
	if !s.scratch {
		scaled = r.borrow(scaled.basis, scaled.count())
	}
	r.inverseColumns(scaled, s.polys, &kernels.PassArgs{Scale: args.Source.Pre, Halfway: uint64(flag(s.halfway)), Noise: args.Source.Noise})
	args.Source.Polys = scaled.View
}

// liftMany gives a block four targets if that leaves enough blocks, and fits the card's shared memory.
func (r *ring) liftMany(dst polys, args *kernels.LiftArgs, s *source) {
	l := r.columnLaunch(kernels.LiftMany, dst)
	words := func(width int) int {
		const group = int(unsafe.Offsetof(kernels.Targets{}.Weights)+4*unsafe.Sizeof(kernels.Prime{})) / 8
		return kernels.TileWords - 512 + (width-1)*8*l.Threads + 4*width + group + 128*ceilDiv(s.widest, 4)
	}
	width := 4
	for width > 2 && (l.X*ceilDiv(l.Y, width) < r.b.tuning.manyBlocks*r.b.limits.Processors || 8*words(width) > r.b.limits.SharedBytes) {
		width--
	}
	g := r.groups(s.extension, dst.basis, grouping{width, s.skipOwn})
	l.Y, l.SharedWords = g.count, words(width)
	launch(r.b, l, &kernels.ExtendArgs{
		Batch: args.Batch, Dst: dst.View, Src: args.Source.Polys, Groups: g.table, Width: uint32(width),
		DigitCount: args.Source.DigitCount, Repeat: args.Source.Repeat, Transform: uint32(args.Transform),
	})
}

// liftSpread gives a thread to each coefficient, and leaves the column pass to a further launch.
func (r *ring) liftSpread(dst polys, args *kernels.LiftArgs) {
	launch(r.b, kernels.Launch{Kernel: kernels.LiftSpread, X: dst.count() * r.n / 256, Y: dst.basis.Len(), Threads: 256},
		&kernels.SpreadArgs{Batch: args.Batch, Dst: dst.View, Source: args.Source})
	if args.Transform != 0 {
		r.forwardColumns(dst, dst)
	}
}

// liftSource prepares the source of a lift into dst. It also returns the memory of an unstored source, to be erased.
func (r *ring) liftSource(args *kernels.LiftArgs, dst polys, form *backend.Form) (s source, secret kernels.Wipe) {
	l := form.Lift
	digits := l.Digits
	if len(digits) == 0 {
		digits = []backend.Basis{l.Src.Basis}
	}
	inner, pre := backend.Form{Terms: l.Terms, Noise: l.Noise}, l.Pre
	if isOneDraw(l) && !r.inStrips(dst, 1) { // The draw is scaled as it is made, which saves a launch.
		inner.Terms, pre = []backend.Term{l.Terms[0]}, nil
		inner.Terms[0].Scale = l.Pre
	}
	s = source{extension: r.extension(dst.basis, digits, pre, l.Scale, !l.Coefficients), repeat: max(l.Repeat, 1), halfway: !l.Coefficients}
	count := min(l.Src.Count, ceilDiv(dst.count(), s.repeat))
	if isOneDraw(l) && r.inStrips(dst, 1) {
		args.Undrawn, args.NegateUndrawn, s.polys.Count = r.operand(&l.Terms[0].X), uint64(flag(l.Terms[0].Negate)), uint32(count)
		return s, secret
	}
	s.polys = r.slice(r.resolve(l.Src), 0, count).over(s.primes)
	if l.Src.Buf == nil {
		s.polys = r.borrow(s.primes, count)
		secret = kernels.Wipe{Words: s.polys.Base, Count: uint64(count * s.primes.Len() * r.n)}
	}
	if s.scratch = len(l.Terms)+len(l.Noise) > 0; s.scratch {
		if l.Src.Buf != nil {
			r.b.writes(l.Src.Buf)
		}
		if sharesNoise(form) && count == dst.count() { // Its transform would only be undone again.
			inner.Noise, s.noiseScale = nil, r.noiseScale(l)
		}
		r.eval(s.polys, l.Src.Buf, inner, s.halfway)
	} else if s.halfway {
		half := r.borrow(s.primes, count)
		r.inverseRows(half, s.polys)
		s.polys, s.scratch = half, true
	}
	return s, secret
}

// sharesNoise reports whether a form and its lift's source have the same small noise, and no other, as in an encryption.
func sharesNoise(form *backend.Form) bool {
	l := form.Lift
	if len(form.Noise) != 1 || len(l.Noise) != 1 || l.Coefficients || l.Repeat > 1 || len(l.Digits) > 0 {
		return false
	}
	outer, inner := &form.Noise[0], &l.Noise[0]
	return inner.Distribution != backend.Flood && inner.Distribution == outer.Distribution && inner.Stream == outer.Stream && !inner.Negate
}

// noiseScale returns the factors that take a lift's noise to its scaled source.
func (r *ring) noiseScale(l *backend.Lift) kernels.Address {
	scale := l.Noise[0].Scale
	key := append(append(r.key(noiseTable, uint64(l.Src.Basis), uint64(len(l.Pre))), l.Pre...), scale...)
	return cached(r.b, key, func() kernels.Address {
		factors := r.sourceFactors([]backend.Basis{l.Src.Basis}, l.Pre, false)
		for i := range l.Src.Basis.All() {
			q := r.p.Primes[i]
			factors[i] = factor(backend.MulMod(factors[i].Value, scale.At(i), q), q)
		}
		return table(r.b, factors)
	})
}

// isOneDraw reports whether a lift's source is just uniform coefficients modulo one prime.
func isOneDraw(l *backend.Lift) bool {
	if !l.Coefficients || l.Src.Basis.Len() != 1 || len(l.Terms) != 1 || len(l.Noise) > 0 {
		return false
	}
	t := &l.Terms[0]
	return t.X.Uniform != nil && t.X.Repeat <= 1 && !t.Y.Present() && t.Scale == nil && len(t.Only) == 0
}
