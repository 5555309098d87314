package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// short is avx2 for products of residues below 2^30, of which eight add up in a word.
type short struct{ avx2 }

func (*short) name() string { return "ShortAVX2" }

type wordSum struct {
	u     *short
	total vec
}

func (u *short) products(constant vec) accumulator { return wordSum{u, constant} }

func (s wordSum) add(x, y Mem) {
	a := load(s.u, x)
	VPMULUDQ(y, a, a)
	VPADDQ(a, s.total, s.total)
}

func (s wordSum) canonical() vec {
	const low = 1<<32 - 1
	high := YMM()
	VPSRLQ(U8(32), s.total, high)
	VPAND(table("low32", low, low, low, low), s.total, s.total)
	s.u.enter(high)
	s.u.enter(s.total)
	VMULPD(splat("twoTo32", 0x1p32), high, high)
	s.u.reduce(high)
	VADDPD(high, s.total, s.total)
	s.u.leave(s.total)
	return s.total
}

// addMultiple adds factor·x to dst, in 32-bit words.
func addMultiple(u *avx2) {
	TEXT("addMultiple"+u.name(), NOSPLIT, "func(dst, x *uint32, n int, factor uint32)")
	Pragma("noescape")
	n, factor := argument("n"), YMM()
	dst, src := Mem{Base: argument("dst"), Index: n, Scale: 4, Disp: -32}, Mem{Base: argument("x"), Index: n, Scale: 4, Disp: -32}
	VMOVD(Load(Param("factor"), GP32()), factor.AsX())
	VPBROADCASTD(factor.AsX(), factor)
	Label("vector")
	x := YMM()
	VPMULLD(src, factor, x)
	VPADDD(dst, x, x)
	VMOVDQU(x, dst)
	SUBQ(U32(8), n)
	JNZ(LabelRef("vector"))
	done()
}

// digit takes one gadget digit of each residue, from a bit field of its magnitude.
func digit(u *avx2) {
	TEXT("digit"+u.name(), NOSPLIT, "func(dst, src *uint64, n int, q uint64, field *[4]uint64)")
	Pragma("noescape")
	n, field := argument("n"), Mem{Base: argument("field")}
	dst, src := Mem{Base: argument("dst"), Index: n, Scale: 8, Disp: -32}, Mem{Base: argument("src"), Index: n, Scale: 8, Disp: -32}
	offset, shift, mask, half := broadcast(u, field), broadcast(u, field.Offset(8)), broadcast(u, field.Offset(16)), broadcast(u, field.Offset(24))
	q, middle := broadcast(u, argumentAddress("q")), YMM()
	VPSRLQ(U8(1), q, middle)
	Label("vector")
	x, negative, other := load(u, src), YMM(), YMM()
	VPCMPGTQ(middle, x, negative)
	VPSUBQ(x, q, other)
	VBLENDVPD(negative, other, x, x)
	VPADDQ(offset, x, x)
	VPSRLVQ(shift, x, x)
	VPAND(mask, x, x)
	VPSUBQ(half, x, x)
	VPXOR(negative, x, x)
	VPSUBQ(negative, x, x)
	VPADDQ(q, x, other)
	VBLENDVPD(x, other, x, x)
	VMOVDQU(x, dst)
	SUBQ(U32(u.lanes()), n)
	JNZ(LabelRef("vector"))
	done()
}
