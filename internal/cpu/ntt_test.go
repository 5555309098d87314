package cpu

import (
	"fmt"
	"slices"
	"testing"

	lattigo "github.com/tuneinsight/lattigo/v6/ring"

	"github.com/witan-fhe/witan/internal/backend"
)

func TestNTTEqualsLattigo(t *testing.T) {
	for logN := backend.MinLogN; logN <= backend.MaxLogN; logN++ {
		primes := primesBelow(logN, 50, 61, 51, 25)
		oracle, err := lattigo.NewRing(1<<logN, primes)
		if err != nil {
			t.Fatal(err)
		}
		for _, unit := range InstructionSets() {
			f := newFixture(t, Options{Instructions: unit, Junk: true}, logN, primes)
			src, dst, want := f.fill(f.p.All(), 3), f.alloc(f.p.All(), 3), make([]uint64, f.n)
			for i, q := range primes {
				clear(f.row(src, 1, i))
				for j := range f.n {
					f.row(src, 2, i)[j] = q - 1
				}
			}
			for name, pair := range map[string]struct {
				ours   func(dst, src backend.Polys) error
				theirs func(*lattigo.SubRing, []uint64, []uint64)
			}{"forward": {f.NTT, (*lattigo.SubRing).NTT}, "inverse": {f.InverseNTT, (*lattigo.SubRing).INTT}} {
				f.must(pair.ours(dst, src))
				for row := range 3 * len(primes) {
					k, i := row/len(primes), row%len(primes)
					if pair.theirs(oracle.SubRings[i], f.row(src, k, i), want); !slices.Equal(f.row(dst, k, i), want) {
						t.Errorf("%s, log N %d, prime %d, input %d: the %s transform differs", unit, logN, i, k, name)
					}
				}
			}
		}
	}
}

func BenchmarkNTT(b *testing.B) {
	const logN = 15
	for _, width := range []int{50, 60} {
		b.Run(fmt.Sprintf("bits=%d", width), func(b *testing.B) { benchmarkNTT(b, logN, primesBelow(logN, width)) })
	}
}

func benchmarkNTT(b *testing.B, logN int, primes []uint64) {
	for _, unit := range InstructionSets() {
		f := newFixture(b, Options{Instructions: unit, Workers: 1}, logN, primes)
		v := f.fill(1, 1)
		for name, transform := range map[string]func(dst, src backend.Polys) error{"forward": f.NTT, "inverse": f.InverseNTT} {
			b.Run(fmt.Sprintf("%s/%s", name, unit), func(b *testing.B) {
				for b.Loop() {
					f.must(transform(v, v))
				}
			})
		}
	}
	peer, err := lattigo.NewRing(1<<logN, primes)
	if err != nil {
		b.Fatal(err)
	}
	b.Run("forward/lattigo", func(b *testing.B) {
		for p := peer.NewPoly(); b.Loop(); {
			peer.NTT(p, p)
		}
	})
}
