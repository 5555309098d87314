package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// wide builds 64-bit products from 32-bit ones, for primes below 2^61. Values stay
// below 8q going forward, and below 4q going back.
type wide struct {
	width           int
	q, highQ, fourQ vec
}

func (u *wide) name() string { return map[int]string{4: "WideAVX2", 8: "WideAVX512"}[u.width] }
func (u *wide) lanes() int   { return u.width }

func (u *wide) vector() vec {
	if u.width == 8 {
		return ZMM()
	}
	return YMM()
}

func (u *wide) high(x vec) vec {
	high := u.vector()
	VPSRLQ(U8(32), x, high)
	return high
}

func (u *wide) begin(c Mem) {
	u.q, u.fourQ = broadcast(u, c), u.vector()
	u.highQ = u.high(u.q)
	VPSLLQ(U8(2), u.q, u.fourQ)
}

func (u *wide) broadcast(w, quotient Mem) twiddle {
	return twiddle{broadcast(u, w), broadcast(u, quotient)}
}

func (u *wide) fold(x, bound vec) {
	if u.width == 8 {
		fold(x, bound)
		return
	}
	less := YMM()
	VPSUBQ(bound, x, less)
	VBLENDVPD(less, x, less, x)
}

func (*wide) enter(vec) {}

func (u *wide) leave(x vec) {
	twiceQ := u.vector()
	VPADDQ(u.q, u.q, twiceQ)
	for _, bound := range []vec{u.fourQ, twiceQ, u.q} {
		u.fold(x, bound)
	}
}

// multiply takes any x to x·w in [0, 4q): its quotient omits the low partial
// product and the carries, so it may be two short of Shoup's.
func (u *wide) multiply(x vec, w twiddle) {
	cross, t, k := u.high(x), u.high(w.quotient), u.vector()
	VPMULUDQ(cross, t, k)
	for _, factors := range [][2]vec{{x, t}, {cross, w.quotient}} {
		VPMULUDQ(factors[0], factors[1], t)
		VPSRLQ(U8(32), t, t)
		VPADDQ(t, k, k)
	}
	if u.width == 8 {
		VPMULLQ(w.w, x, x)
		VPMULLQ(u.q, k, k)
		VPSUBQ(k, x, x)
		return
	}
	VPMULUDQ(w.w, cross, cross)
	VPSRLQ(U8(32), w.w, t)
	VPMULUDQ(x, t, t)
	VPADDQ(t, cross, cross)
	VPSRLQ(U8(32), k, t)
	for _, factors := range [][2]vec{{t, u.q}, {k, u.highQ}} {
		VPMULUDQ(factors[0], factors[1], t)
		VPSUBQ(t, cross, cross)
	}
	VPSLLQ(U8(32), cross, cross)
	VPMULUDQ(w.w, x, x)
	VPMULUDQ(u.q, k, k)
	VPSUBQ(k, x, x)
	VPADDQ(cross, x, x)
}

func (u *wide) forward2(x, y vec, w twiddle) {
	u.fold(x, u.fourQ)
	u.multiply(y, w)
	lazySumAndDifference(u, x, y, u.fourQ)
}

func (u *wide) inverse2(x, y vec, w twiddle) {
	lazySumAndDifference(u, x, y, u.fourQ)
	u.fold(x, u.fourQ)
	u.multiply(y, w)
}

func (u *wide) forward4(x [4]vec, w [3]twiddle) { forwardStages(u, x, w) }
func (u *wide) inverse4(x [4]vec, w [3]twiddle) { inverseStages(u, x, w) }

// wideProducts adds 128-bit products in scalar registers, two entries at a time.
// One factor is below q and the other below 2^61, so eight sum to less than 2^64·q.
func wideProducts() {
	TEXT("productsWide", NOSPLIT, productsSignature)
	Pragma("noescape")
	offset := GP64()
	XORQ(offset, offset)

	Label("entries")
	term, count := Mem{Base: argument("terms")}, argument("count")
	var hi, lo [2]reg.Register
	for i := range hi {
		hi[i], lo[i] = GP64(), argument("constant")
		MOVQ(U32(0), hi[i])
	}

	Label("term")
	x, y := GP64(), GP64()
	MOVQ(term, x)
	MOVQ(term.Offset(16), y)
	ANDQ(offset, y)
	ADDQ(term.Offset(8), y)
	for i := range hi {
		h, l := GP64(), GP64()
		MOVQ(Mem{Base: x, Index: offset, Scale: 1, Disp: 8 * i}, reg.RDX)
		MULXQ(Mem{Base: y, Disp: 8 * i}, l, h)
		ADDQ(l, lo[i])
		ADCQ(h, hi[i])
	}
	ADDQ(U32(24), term.Base)
	DECQ(count)
	JNZ(LabelRef("term"))

	c, dst := Mem{Base: argument("c")}, argument("dst")
	q, width, rest := GP64(), GP64(), GP64()
	MOVQ(c, q)
	MOVQ(c.Offset(48), width)
	MOVQ(width, rest)
	NEGQ(rest)
	for i := range hi { // Barrett's quotient, which is at most three short
		k := GP64()
		SHRXQ(width, lo[i], reg.RDX)
		SHLXQ(rest, hi[i], hi[i])
		ORQ(hi[i], reg.RDX)
		MULXQ(c.Offset(56), hi[i], k)
		ADDQ(reg.RDX, k)
		IMULQ(q, k)
		SUBQ(k, lo[i])
		for _, multiple := range []int{2, 1} {
			MOVQ(lo[i], k)
			for range multiple {
				SUBQ(q, k)
			}
			CMOVQPL(k, lo[i])
		}
		MOVQ(lo[i], Mem{Base: dst, Index: offset, Scale: 1, Disp: 8 * i})
	}
	ADDQ(U32(16), offset)
	end := argument("n")
	SHLQ(U8(3), end)
	CMPQ(offset, end)
	JB(LabelRef("entries"))
	RET()
}
