package main

import (
	"fmt"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// ifma computes with 52-bit multipliers and Harvey's lazy butterflies: values stay
// below 4q going forward, and below 2q going back.
type ifma struct {
	constants             Mem
	q, twiceQ, negQ, mask vec
}

func (*ifma) name() string { return "IFMA" }
func (*ifma) lanes() int   { return 8 }
func (*ifma) vector() vec  { return ZMM() }

func (u *ifma) begin(c Mem) {
	u.constants, u.q, u.twiceQ, u.negQ = c, broadcast(u, c), ZMM(), ZMM()
	u.mask = broadcast(u, table("low52", 1<<52-1))
	VPADDQ(u.q, u.q, u.twiceQ)
	VPSUBQ(u.q, u.cleared(), u.negQ)
}

// cleared returns a new zero. Cancelling a live register keeps the allocator
// from treating the result as live since the function's start.
func (u *ifma) cleared() vec {
	x := ZMM()
	VPXORQ(u.q, u.q, x)
	return x
}

func (u *ifma) broadcast(w, quotient Mem) twiddle {
	return twiddle{broadcast(u, w), broadcast(u, quotient)}
}

// fold takes [0, 2·bound) to [0, bound).
func fold(x, bound vec) {
	less := ZMM()
	VPSUBQ(bound, x, less)
	VPMINUQ(less, x, x)
}

func (*ifma) enter(vec) {}

func (u *ifma) leave(x vec) {
	fold(x, u.twiceQ)
	fold(x, u.q)
}

// multiply takes x below 2^52 to x·w in [0, 2q).
func (u *ifma) multiply(x vec, w twiddle) {
	k, product := u.cleared(), u.cleared()
	VPMADD52HUQ(w.quotient, x, k)
	VPMADD52LUQ(w.w, x, product)
	VPMADD52LUQ(u.negQ, k, product)
	VPANDQ(u.mask, product, x)
}

func (u *ifma) sumAndDifference(x, y vec) {
	raised := ZMM()
	VPADDQ(u.twiceQ, x, raised)
	VPADDQ(y, x, x)
	VPSUBQ(y, raised, y)
}

func (u *ifma) forward2(x, y vec, w twiddle) {
	fold(x, u.twiceQ)
	u.multiply(y, w)
	u.sumAndDifference(x, y)
}

func (u *ifma) inverse2(x, y vec, w twiddle) {
	u.sumAndDifference(x, y)
	fold(x, u.twiceQ)
	u.multiply(y, w)
}

func (u *ifma) forward4(x [4]vec, w [3]twiddle) { forwardStages(u, x, w) }
func (u *ifma) inverse4(x [4]vec, w [3]twiddle) { inverseStages(u, x, w) }

// order lists which of 16 consecutive words each lane of two vectors holds.
type order []uint64

// butterflyOrder puts the upper input of each butterfly of the given span in the
// first vector, and the lower one in the second. Span 8 is memory's order.
func butterflyOrder(span uint64) (o order) {
	for _, half := range []uint64{0, span} {
		for word := range uint64(16) {
			if word&span == half {
				o = append(o, word)
			}
		}
	}
	return o
}

// regroup permutes two vectors from one span's order to another's.
func (u *ifma) regroup(x [2]vec, from, to uint64) (out [2]vec) {
	var lanes []uint64
	for _, word := range butterflyOrder(to) {
		lanes = append(lanes, uint64(slices.Index(butterflyOrder(from), word)))
	}
	indices := table(fmt.Sprintf("span%dTo%d", from, to), lanes...)
	for i := range out {
		out[i] = load(u, indices.Offset(64*i))
		VPERMI2Q(x[1], x[0], out[i])
	}
	return out
}

// spread loads the twiddles of 16 words' butterflies, each repeated span times.
func (u *ifma) spread(from Mem, span uint64) vec {
	if span == 1 {
		return load(u, from)
	}
	var lanes []uint64
	for lane := range uint64(8) {
		lanes = append(lanes, lane/span)
	}
	x := load(u, table(fmt.Sprintf("repeat%d", span), lanes...))
	VPERMQ(from, x, x)
	return x
}

// tail does two pairs of vectors side by side, since each is one long dependency chain.
func (u *ifma) tail(p passArgs, forward bool) int {
	var pairs [2][2]vec
	for i := range 4 {
		pairs[i/2][i%2] = load(u, Mem{Base: p.src, Disp: 64 * i})
	}
	depths, butterfly := []int{2, 1, 0}, u.inverse2
	if forward {
		depths, butterfly = []int{0, 1, 2}, u.forward2
	}
	held := uint64(8)
	for _, depth := range depths {
		span := uint64(4 >> depth)
		for i := range pairs {
			pairs[i] = u.regroup(pairs[i], held, span)
			w, quotient := p.twiddles(depth, 2*i<<depth)
			butterfly(pairs[i][0], pairs[i][1], twiddle{u.spread(w, span), u.spread(quotient, span)})
		}
		held = span
	}
	for i, pair := range pairs {
		for j, x := range u.regroup(pair, held, 8) {
			if forward {
				u.leave(x)
			}
			VMOVUPD(x, Mem{Base: p.dst, Disp: 64 * (2*i + j)})
		}
	}
	return 4
}

// wideSum is hi·2^52 + lo. Eight products of 50-bit factors keep hi below 2^52.
type wideSum struct {
	u      *ifma
	hi, lo vec
}

func (u *ifma) products(constant vec) accumulator { return wideSum{u, u.cleared(), constant} }

func (s wideSum) add(x, y Mem) {
	a, b := load(s.u, x), load(s.u, y)
	VPMADD52HUQ(a, b, s.hi)
	VPMADD52LUQ(a, b, s.lo)
}

func (s wideSum) canonical() vec {
	u, carry, k := s.u, ZMM(), s.u.cleared()
	VPSRLQ(U8(52), s.lo, carry)
	VPADDQ(carry, s.hi, s.hi)
	u.multiply(s.hi, u.broadcast(u.constants.Offset(32), u.constants.Offset(40)))
	VPMADD52HUQ(broadcast(u, u.constants.Offset(24)), s.lo, k) // reads lo's low 52 bits
	VPMADD52LUQ(u.negQ, k, s.lo)
	VPANDQ(u.mask, s.lo, s.lo)
	VPADDQ(s.hi, s.lo, s.lo)
	u.leave(s.lo)
	return s.lo
}
