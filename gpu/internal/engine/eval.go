package engine

import (
	"cmp"
	"math"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// Eval takes up to three kernels, besides the inverse transform of a lift's
// source: noise draws integers, lift starts their transform, and eval ends it and
// adds the terms. What exceeds one launch's arguments is summed beforehand.
func (r *ring) Eval(dst backend.Polys, form backend.Form) error {
	return r.b.do(r.p.CheckForm(dst, form), func() {
		to := r.resolve(dst)
		r.b.writes(dst.Buf)
		r.b.followed = form.Followed
		r.eval(to, dst.Buf, form, false)
	})
}

// eval sets dst to the form, and if invert, starts its inverse transform.
func (r *ring) eval(dst polys, dstBuf backend.Buffer, form backend.Form, invert bool) {
	integers := form.Lift != nil || len(form.Noise) > 0
	if !integers && r.sum(dst, form.Terms, invert) {
		return
	}
	var args kernels.EvalArgs
	terms, leading := form.Terms, cmp.Or(form.Leading, dst.count())

	// dst may be an operand, so only the last launch may write to it.
	var partial polys
	for terms = r.addTerms(&args, terms, dst); len(terms) > 0 || len(form.Noise) > kernels.MaxNoise; terms = r.addTerms(&args, terms, dst) {
		if partial.Count == 0 {
			partial = r.borrow(dst.basis, dst.count())
		}
		if len(form.Noise) > kernels.MaxNoise {
			r.startIntegers(&args, r.borrow(dst.basis, leading), backend.Form{Noise: form.Noise[:kernels.MaxNoise], Coefficients: form.Coefficients})
			form.Noise = form.Noise[kernels.MaxNoise:]
		}
		r.launchEval(partial, &args)
		if args.Start != kernels.FromZero {
			r.erase(args.Src)
		}
		args = kernels.EvalArgs{TermCount: 1}
		args.Terms[0].X = kernels.Operand{Kind: kernels.Stored, Repeat: 1, Polys: partial.View}
	}
	args.Invert = flag(invert)
	if !integers {
		r.launchEval(dst, &args)
		return
	}

	inPlace := !dst.onHost && !reads(form.Terms, dstBuf)
	half := r.slice(dst, 0, leading)
	if !inPlace {
		half = r.borrow(dst.basis, leading)
	}
	r.startIntegers(&args, half, form)
	args.Each = uint16(r.sharesEach(dst, &args, &form))
	switch more := args.TermCount > 0 || args.SummandCount > 0 || leading < dst.count() || args.Wipes != [2]kernels.Wipe{} || invert; {
	case more || (form.Coefficients && !inPlace):
		r.launchEval(dst, &args)
	case !form.Coefficients:
		r.forwardRows(dst, half)
	}
	if !inPlace && len(form.Noise) > 0 {
		r.erase(args.Src)
	}
}

// erase clears the scratch polynomials that a launch took its noise from.
func (r *ring) erase(half kernels.View) { r.b.fill(half.Base, int(half.Count*half.Stride)*r.n, 0) }

func reads(terms []backend.Term, buf backend.Buffer) bool {
	for i := range terms {
		if buf != nil && (terms[i].X.Polys.Buf == buf || terms[i].Y.Polys.Buf == buf) {
			return true
		}
	}
	return false
}

// startIntegers puts the form's noise and lift into half, for args to go on from.
func (r *ring) startIntegers(args *kernels.EvalArgs, half polys, form backend.Form) {
	args.Src, args.Start = half.View, kernels.FromHalfway
	if form.Coefficients {
		args.Start = kernels.FromCanonical
	}
	lift := kernels.LiftArgs{Transform: uint64(flag(!form.Coefficients))}
	var s *source
	if form.Lift != nil {
		s = new(source)
		*s, args.Wipes[1] = r.liftSource(&lift, half, &form)
	}
	if n := form.Noise; len(n) == 1 && n[0].Distribution != backend.Flood && r.redraws(half, s) {
		lift.Redraw, lift.Noise[0] = r.noise(&n[0])
		lift.NoiseCount = 1
	} else if len(n) > 0 {
		args.Wipes[0] = r.drawNoise(&lift, half.count(), form.Noise)
	}
	r.launchLift(half, &lift, s)
	args.Early = 1
}

// addTerms adds as many terms as fit, and returns the others.
func (r *ring) addTerms(args *kernels.EvalArgs, terms []backend.Term, dst polys) []backend.Term {
	var room [kernels.MaxTerms * kernels.SummandsPerTerm]kernels.View
	summands := room[:0]
	for ; len(terms) > 0; terms = terms[1:] {
		t, free := &terms[0], len(args.Summands())-len(summands)
		if count := summandCount(t, dst); count > 0 && count <= math.MaxUint16 && free > 0 && (len(summands) == 0 || count == int(args.Summed)) {
			summands, args.Summed = append(summands, r.summand(t.X.Polys)), uint16(count)
			continue
		}
		if free < kernels.SummandsPerTerm {
			break
		}
		out := &args.Terms[args.TermCount]
		out.X, out.Y = r.operand(&t.X), r.operand(&t.Y)
		out.Scale, out.Negate = r.scalars(t.Scale), flag(t.Negate)
		out.Only, out.OnlyCount = words(r, t.Only), uint32(len(t.Only))
		args.TermCount++
	}
	args.SummandCount = uint16(copy(args.Summands(), summands))
	return terms
}

// summandCount returns n if the term just adds stored polynomials to the first n of dst, and else 0.
func summandCount(t *backend.Term, dst polys) (n int) {
	if !isPlain(&t.X, dst) || t.Y.Present() || t.Scale != nil || t.Negate {
		return 0
	}
	for k := range dst.count() {
		switch {
		case len(t.Only) == 0:
			return dst.count()
		case n == k && t.Only[k%len(t.Only)].Covers(dst.basis):
			n++
		case t.Only[k%len(t.Only)]&dst.basis != 0:
			return 0
		}
	}
	return n
}

func (r *ring) operand(o *backend.Operand) kernels.Operand {
	repeat := uint32(max(o.Repeat, 1))
	switch {
	case o.Uniform != nil && o.Uniform.Public:
		return kernels.UniformOperand(kernels.Public, stream(o.Uniform), repeat)
	case o.Uniform != nil:
		return kernels.UniformOperand(kernels.Uniform, stream(o.Uniform), repeat)
	case o.Polys.Buf != nil:
		return kernels.Operand{Kind: kernels.Stored, Repeat: repeat, Polys: r.resolve(o.Polys).View, Galois: words(r, o.Galois), GaloisCount: uint64(len(o.Galois))}
	}
	return kernels.Operand{}
}

func stream(s *backend.Stream) kernels.Stream { return kernels.Stream{Key: s.Key, First: s.First} }

// launchEval covers dst, and writes there unless args names its own outputs.
func (r *ring) launchEval(dst polys, args *kernels.EvalArgs) {
	args.Batch = r.batch(dst)
	if args.Dst[0].Base == 0 {
		args.Dst[0] = dst.View
	}
	l := r.rowLaunch(kernels.Eval, dst)
	switch blocks := ceilDiv(l.X*l.Y, r.b.limits.Processors); {
	case args.Each > 0:
		l = r.rowLaunch(kernels.EvalShares, r.slice(dst, 0, dst.count()/int(args.Each)))
	case r.isSmall(dst):
		l = r.fineLaunch(kernels.EvalFine, dst, int(args.TermCount))
	case blocks > 6 && blocks <= r.b.tuning.denseBlocks:
		l.Kernel = kernels.EvalDense
	}
	launch(r.b, l, args)
}

// sharesEach returns how many polynomials a warp of eval_shares should take, or 0 if the form does not suit that kernel.
func (r *ring) sharesEach(dst polys, args *kernels.EvalArgs, form *backend.Form) int {
	first := &args.Terms[0]
	if args.Start != kernels.FromHalfway || args.Invert != 0 || args.SummandCount > 0 || args.TermCount == 0 || form.Leading != 0 ||
		first.X.Kind != kernels.Stored || first.X.Polys.Count > 1 || first.X.Repeat > 1 || first.Y.Kind < kernels.Uniform || first.Y.Repeat > 1 || first.OnlyCount > 0 {
		return 0
	}
	// The Galois element must stay the same for each run of polynomials.
	elements := form.Terms[0].X.Galois
	suits := func(each int) bool {
		for k := 1; len(elements) > 0 && k < dst.count(); k++ {
			if k%each != 0 && elements[k%len(elements)] != elements[(k-1)%len(elements)] {
				return false
			}
		}
		return dst.count()%each == 0
	}
	each := min(dst.count(), math.MaxUint16, r.chunks(dst)/max(r.b.tuning.shareWarps*r.b.limits.Processors, 1))
	for ; each > 1; each-- {
		if suits(each) {
			return each
		}
	}
	return 0
}

func (r *ring) noise(n *backend.Noise) (kernels.Draw, kernels.Integers) {
	return kernels.Draw{Distribution: uint32(n.Distribution), Bits: uint32(n.Bits), Stream: stream(&n.Stream)},
		kernels.Integers{Scale: r.scalars(n.Scale), Negate: flag(n.Negate)}
}

// drawNoise draws count polynomials of each noise, for lift to read, and returns
// the memory that holds them.
func (r *ring) drawNoise(lift *kernels.LiftArgs, count int, noise []backend.Noise) kernels.Wipe {
	args := kernels.NoiseArgs{LogN: uint32(r.logN), Count: uint32(count)}
	l := kernels.Launch{Kernel: kernels.Noise, X: ceilDiv(count*r.n/8, 128), Y: len(noise), Threads: 128, SharedWords: 4 * kernels.SlabWords}
	var offsets [kernels.MaxNoise]kernels.Address
	bytes := 0
	for i := range noise {
		n := &noise[i]
		offsets[i] = kernels.Address(bytes)
		args.Draws[i], lift.Noise[i] = r.noise(n)
		if n.Distribution != backend.Flood {
			bytes += count * r.n
			continue
		}
		rows := ceilDiv(n.Bits+2, 64)
		lift.Noise[i].Rows = uint32(rows)
		bytes += count * r.n * 8 * rows
		l.X = count * r.n / 256
	}
	base := r.b.borrow(bytes)
	for i := range noise {
		args.Draws[i].Dst, lift.Noise[i].Words = base+offsets[i], base+offsets[i]
	}
	lift.NoiseCount = uint64(len(noise))
	launch(r.b, l, &args)
	return kernels.Wipe{Words: base, Count: uint64(bytes / 8)}
}
