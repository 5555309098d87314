package benchmarks

import (
	"slices"
	"strings"
	"sync"

	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/schemes"
)

// Set is parameters and a scheme to measure.
type Set struct {
	Name   string
	Scheme schemes.Scheme
	// Preset builds the parameters, once.
	Preset func() *schemes.Preset
	// Own marks the shipped presets, which are also measured with masks.
	Own bool
	// SkipKeys leaves out key making, which another scheme's set on the same preset covers.
	SkipKeys bool
}

// PeerSets are the parameters of the published HEonGPU figures. Some are a few bits
// past the 128-bit limits; they meet only synthetic data, and no node can name them.
func PeerSets() []Set {
	return []Set{
		peerSet("S", 13, 0, bits(3, 54), bits(1, 55)),
		peerSet("M1", 14, 0, bits(7, 54), bits(1, 55)),
		peerSet("M2", 14, 0, bits(6, 54), bits(2, 55)),
		peerSet("L1", 15, 0, bits(14, 58), bits(1, 60)),
		peerSet("C15", 15, 0x1p40, append(bits(1, 60), bits(15, 40)...), bits(3, 60)),
		peerSet("C16", 16, 0x1p45, append(bits(1, 60), bits(29, 45)...), bits(4, 60)),
	}
}

// bits lists the sizes of count primes.
func bits(count, size int) []int { return slices.Repeat([]int{size}, count) }

// peerSet is for CKKS if it has a scale, and else for BFV modulo 65537.
func peerSet(name string, logN int, scale float64, q, p []int, digitSizes ...int) Set {
	set := Set{Name: name, Scheme: schemes.CKKS}
	literal := rlwe.Literal{Name: name, LogN: logN, Scale: scale, Base: 1, Step: 1, DigitSizes: digitSizes}
	if scale == 0 {
		set.Scheme, literal.T = schemes.BFV, []uint64{65537}
	}
	set.Preset = sync.OnceValue(func() *schemes.Preset {
		var primes []uint64
		for _, size := range slices.Concat(p, q) {
			primes = append(primes, rlwe.PrimesBelow(size, logN, 1, primes)...)
		}
		literal.P, literal.Q = primes[:len(p)], primes[len(p):]
		return schemes.PresetOf(rlwe.Build([]rlwe.Literal{literal})[0])
	})
	return set
}

// ownSets are the presets, under each scheme that they serve.
func ownSets() []Set {
	var sets []Set
	for _, preset := range schemes.Presets() {
		add := func(scheme schemes.Scheme, skipKeys bool) {
			sets = append(sets, Set{
				Name: preset.Name() + "/" + strings.ToLower(scheme.String()), Scheme: scheme,
				Preset: func() *schemes.Preset { return preset }, Own: true, SkipKeys: skipKeys,
			})
		}
		add(schemes.BFV, false)
		if preset.Scale() != 0 {
			add(schemes.CKKS, true)
		}
	}
	return sets
}
