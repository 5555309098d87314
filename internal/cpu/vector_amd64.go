//go:build !purego

package cpu

import "golang.org/x/sys/cpu"

var avx2 = vectorUnit{
	name: "avx2", floats: true, lanes: 4,
	first2: first2AVX2, first4: first4AVX2, forward4: forward4AVX2, forwardTail: forwardTailAVX2,
	inverseTail: inverseTailAVX2, inverse4: inverse4AVX2, inverse2: inverse2AVX2, finish: finishAVX2,
	products: productsAVX2, chacha: chachaAVX2,
}

var ifma = vectorUnit{
	name: "avx512-ifma", lanes: 8,
	first2: first2IFMA, first4: first4IFMA, forward4: forward4IFMA, forwardTail: forwardTailIFMA,
	inverseTail: inverseTailIFMA, inverse4: inverse4IFMA, inverse2: inverse2IFMA, finish: finishIFMA,
	products: productsIFMA, chacha: chachaIFMA,
}

// vectorUnits lists what this processor can run, best first.
func vectorUnits() []*vectorUnit {
	var units []*vectorUnit
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512IFMA {
		units = append(units, &ifma)
	}
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		units = append(units, &avx2)
	}
	return units
}
