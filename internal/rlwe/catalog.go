package rlwe

import (
	"slices"
	"sync"
)

var (
	plainPrimes = []uint64{
		0x3ffffe80001, 0x3ffffd20001, 0x3ffffca0001, 0x3ffffc30001,
		0x3ffffbe0001, 0x3ffff850001, 0x3ffff7b0001, 0x3ffff550001, 0x10001,
	}
	// wide is the largest 50-bit primes. P takes the first, so that it exceeds every digit.
	wide = []uint64{0x3ffffffdf0001, 0x3ffffffd20001, 0x3ffffffcd0001, 0x3ffffffc70001, 0x3ffffffb80001}
)

// Literals returns the presets, cheapest first. They never change once released.
//
// Above the base, Q comes in pairs whose product is the scale to within 2^-49,
// so that every CKKS level has the same scale.
func Literals() []Literal {
	return []Literal{{
		Name: "n13", LogN: 13, T: plainPrimes,
		Q: []uint64{0x1ffffe0001, 0x1ffffc0001, 0x7ffffff00001, 0x7fffffe70001, 0x3ffffff70001},
	}, {
		Name: "n14", LogN: 14, T: plainPrimes, Scale: 0x1p90, Base: 3, Step: 2, P: wide[:2],
		Q: slices.Concat(wide[2:5], []uint64{0x1fb6c5aa0001, 0x2049e36b8001, 0x1e070de48001, 0x221a1d508001}),
	}, {
		Name: "n14-i", LogN: 14, T: plainPrimes, Scale: 0x1p98, Base: 3, Step: 2, P: wide[:1],
		Q: slices.Concat(wide[1:4], []uint64{0x1fffffe7c8001, 0x2000001838001, 0x1fffffe1d8001, 0x2000001e28001}),
	}, {
		Name: "n15", LogN: 15, T: plainPrimes, Scale: 0x1p95, Base: 3, Step: 2, P: wide[:3],
		Q: []uint64{
			wide[3], 0x1fffffff50001, 0x1ffffffea0001,
			0xb4d636ed0001, 0xb533bb8f0001, 0xb3dcb2cb0001, 0xb62f1b920001, 0xb3993eef0001, 0xb67388020001,
			0xaf8cea180001, 0xbaa899c30001, 0xad3564460001, 0xbd2ead7b0001, 0xace71bbc0001, 0xbd8454ed0001,
		},
	}, {
		Name: "n16", LogN: 16, Scale: 0x1p95, Base: 3, Step: 2,
		T: []uint64{0x3ffffe80001, 0x3ffffd20001, 0x3ffffca0001, 0x3ffffbe0001},
		P: []uint64{0x3ffffffd20001, 0x3ffffffb80001, 0x3fffffed60001, 0x3fffffec80001, 0x3fffffebe0001, 0x3fffffea60001},
		Q: []uint64{
			0x3fffffea40001, 0x3fffffe9e0001, 0x3fffffe9a0001,
			0xa7d5925c0001, 0xc33d7f8e0001, 0x9dca4e920001, 0xcfab07080001, 0x9cc6a4c20001, 0xd102fb5e0001,
			0x909e6df60001, 0xe294ef900001, 0x760c36620001, 0x115952b7a0001, 0x75f8c5540001, 0x115c2ea480001,
			0xffff00001, 0xfff9c0001, 0xfff8e0001, // slots to coefficients
			0x3fffffe940001, 0x3fffffe620001, 0x3fffffe460001, 0x3fffffdd40001, 0x3fffffdce0001, // the reduction
			0x3fffffd900001, 0x3fffffd7a0001, 0x3fffffd540001, 0x3fffffd500001,
			0x3fffffd2a0001, 0x3fffffcc40001, 0x3fffffcb40001, // coefficients to slots
		},
		Bootstrap: &Bootstrap{Reserved: 15, ToSlots: 3, Reduction: 9, ToCoefficients: 3, Babies: 4, Chained: true, Shift: 18, SlimShift: 8},
	}}
}

// Catalog returns the presets. Only package testpreset replaces it.
var Catalog = sync.OnceValue(func() []*Params { return Build(Literals()) })

// Build checks literals that are part of the program.
func Build(literals []Literal) []*Params {
	built := make([]*Params, len(literals))
	for i, l := range literals {
		var err error
		if built[i], err = NewParams(l); err != nil {
			panic(err)
		}
	}
	return built
}

// SecureBits is the largest log QP with 128-bit security for ternary secrets,
// from the Homomorphic Encryption Security Guidelines. It is 0 for other degrees.
func SecureBits(logN int) int {
	return map[int]int{13: 214, 14: 430, 15: 868, 16: 1747}[logN]
}
