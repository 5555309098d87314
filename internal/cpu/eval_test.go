package cpu

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/chacha20"

	"github.com/witan-fhe/witan/internal/backend"
)

var testStream = backend.Stream{Key: [32]byte{1, 2, 3, 31: 9}, First: 1<<32 - 1}

func streamWord(poly int, lane uint32, j int) uint64 {
	nonce := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32(nil, lane), testStream.First+uint64(poly))
	cipher, _ := chacha20.NewUnauthenticatedCipher(testStream.Key[:], nonce)
	cipher.SetCounter(uint32(j / 8))
	block := make([]byte, 64)
	cipher.XORKeyStream(block, block)
	return binary.LittleEndian.Uint64(block[8*(j%8):])
}

func TestUniformFollowsTheStream(t *testing.T) {
	rejecting := uint64(3<<59 + 1) // 2^64 mod q is large, so one word in 16 is drawn again
	for !number(rejecting).ProbablyPrime(0) {
		rejecting += 2 << 10
	}
	for _, unit := range InstructionSets() {
		f := newFixture(t, Options{Instructions: unit}, 10, append(primesBelow(10, 50), rejecting))
		v, retries := f.alloc(f.p.All(), 4), 0
		f.must(f.Eval(v, backend.Form{Terms: []backend.Term{{X: backend.Operand{Uniform: &testStream, Repeat: 2}}}}))
		f.expect(v, func(k, i, j int) *big.Int {
			q := f.p.Primes[i]
			for lane := uint32(i); ; lane += backend.RetryLanes {
				if hi, lo := bits.Mul64(streamWord(k/2, lane, j), q); lo >= -q%q {
					return number(hi)
				}
				retries++
			}
		})
		if retries == 0 {
			t.Error("no entry was drawn twice")
		}
	}
}

// The block is test case 1 for 8 rounds and a 256-bit key, of draft-strombergson-chacha-test-vectors.
func TestAPublicStreamIsChaCha8(t *testing.T) {
	const want = "3e00ef2f895f40d67f5bb8e81f09a5a12c840ec3ce9a7f3b181be188ef711a1e984ce172b9216f419f445367456d5619314a42a3da86b001387bfdb80e0cfe42"
	portable, start := make([]uint64, 256), position{stream: &backend.Stream{Public: true}}
	keyStream(nil, portable, start, new([16]uint32))
	if got := hex.EncodeToString(asBytes(portable[:8])); got != want {
		t.Errorf("the first block is %s", got)
	}
	onEveryUnit(t, func(f fixture) {
		words := make([]uint64, len(portable))
		if keyStream(f.b.vector, words, start, new([16]uint32)); !slices.Equal(words, portable) {
			t.Error("the vector code gives another stream")
		}
		noise := backend.Noise{Stream: *start.stream, Distribution: backend.Error}
		if err := f.Eval(f.alloc(1, 1), backend.Form{Noise: []backend.Noise{noise}}); err == nil || !strings.Contains(err.Error(), "public stream") {
			t.Errorf("noise from a public stream gave %v", err)
		}
	})
}

func noiseByDefinition(n backend.Noise, k, j int) *big.Int {
	w := streamWord(k, backend.NoiseLane, j)
	if n.Distribution == backend.Ternary {
		hi, _ := bits.Mul64(w, 3)
		return big.NewInt(int64(hi) - 1)
	}
	if n.Distribution == backend.Error {
		return big.NewInt(int64(bits.OnesCount64(w&(1<<21-1)) - bits.OnesCount64(w>>32&(1<<21-1))))
	}
	limit := new(big.Int).Lsh(big.NewInt(1), uint(n.Bits))
	e := plus(times(big.NewInt(-2), limit), big.NewInt(2))
	for a := range 4 {
		u := new(big.Int)
		for l := (n.Bits - 1) / 64; l >= 0; l-- {
			u.Add(u.Lsh(u, 64), number(streamWord(k, backend.NoiseLane+uint32(4*l+a), j)))
		}
		e.Add(e, u.Mod(u, limit))
	}
	return e
}

func TestNoiseFollowsTheStream(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		noises := []backend.Noise{{Distribution: backend.Ternary}, {Distribution: backend.Error}}
		for _, width := range []int{1, 33, 64, 300} {
			noises = append(noises, backend.Noise{Distribution: backend.Flood, Bits: width})
		}
		for _, n := range noises {
			n.Stream, n.Scale, n.Negate = testStream, f.scalars(), true
			v := f.alloc(0b111, 2)
			f.must(f.Eval(v, backend.Form{Noise: []backend.Noise{n}}))
			f.must(f.InverseNTT(v, v))
			f.expect(v, func(k, i, j int) *big.Int {
				return times(noiseByDefinition(n, k, j), number(n.Scale[i]), big.NewInt(-1))
			})
		}
	})
}

func TestTermsEqualBigIntegers(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		all, scale, galois := f.p.All(), f.scalars(), []uint64{5, uint64(2*f.n - 1)}
		x, y, dst, old := f.fill(all, 8).Every(1, 2), f.fill(all, 2), f.fill(all, 4).Over(0b101111), f.alloc(all, 4)
		f.must(f.Eval(old, backend.Form{Terms: []backend.Term{{X: backend.Of(dst.Over(all))}}}))
		terms := []backend.Term{
			{X: backend.Of(x), Y: backend.Operand{Polys: y, Repeat: 2, Galois: galois}, Scale: scale, Negate: true},
			{X: backend.Of(y), Only: []backend.Basis{0b11, 0b1100}},
			{Scale: scale},
			{X: backend.Of(x), Y: backend.Of(y), Negate: true},
		}
		for range 17 {
			terms = append(terms, backend.Term{X: backend.Of(x), Y: backend.Of(dst)})
		}
		noise := backend.Noise{Stream: testStream, Distribution: backend.Error}
		f.must(f.Eval(dst, backend.Form{Terms: terms, Noise: []backend.Noise{noise}, Coefficients: true}))
		f.expect(dst, func(k, i, j int) *big.Int {
			moved := f.at(y, k/2, i, f.p.GaloisSource(galois[k/2], j))
			want := plus(times(f.at(x, k, i, j), moved, number(scale[i]), big.NewInt(-1)), number(scale[i]),
				times(big.NewInt(17), f.at(x, k, i, j), f.at(old, k, i, j)), noiseByDefinition(noise, k, j))
			want.Sub(want, times(f.at(x, k, i, j), f.at(y, k%2, i, j)))
			if i/2 == k%2 {
				want.Add(want, f.at(y, k%2, i, j))
			}
			return want
		})

		terms = terms[:0]
		for range 20 {
			terms = append(terms, backend.Term{X: backend.Of(x)})
		}
		f.must(f.Eval(dst, backend.Form{Terms: terms}))
		f.expect(dst, func(k, i, j int) *big.Int { return times(big.NewInt(20), f.at(x, k, i, j)) })
		f.must(f.Eval(dst, backend.Form{}))
		f.expect(dst, func(_, _, _ int) *big.Int { return new(big.Int) })
	})
}

func TestGaloisSubstitutesAPowerOfX(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		const g = 25
		src, values, dst := f.fill(0b11, 1), f.alloc(0b11, 1), f.alloc(0b11, 1)
		f.must(f.NTT(values, src))
		f.must(f.Eval(dst, backend.Form{Terms: []backend.Term{{X: backend.Operand{Polys: values, Galois: []uint64{g}}}}}))
		f.must(f.InverseNTT(dst, dst))
		f.expect(src, func(_, i, j int) *big.Int {
			return times(f.at(dst, 0, i, j*g%f.n), big.NewInt(1-2*int64(j*g/f.n%2)))
		})
	})
}

func TestLiftIsTheCentredRepresentative(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		all, pre, scale := f.p.All(), f.scalars(), f.scalars()
		digits := []backend.Basis{0b10, 0b1101, 0b10000}
		src, scaled, dst := f.fill(all, 2), f.alloc(all, 2), f.alloc(all, 6)
		f.must(f.Eval(scaled, backend.Form{Terms: []backend.Term{{X: backend.Of(src), Scale: pre}}}))
		for _, coefficients := range []bool{true, false} {
			if !coefficients {
				f.must(f.NTT(src, src))
			}
			lift := &backend.Lift{Src: src, Coefficients: coefficients, Pre: pre, Scale: scale, Repeat: 3, Digits: digits}
			f.must(f.Eval(dst, backend.Form{Lift: lift, Coefficients: true}))
			f.expect(dst, func(k, i, j int) *big.Int {
				x, _ := f.centred(scaled.Over(digits[k%3]), k/3, j)
				return times(x, number(scale[i]))
			})
		}
	})
}

func TestLiftOfAFormEqualsTwoSteps(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		terms := []backend.Term{{X: backend.Of(f.fill(0b11, 2)), Y: backend.Of(f.fill(0b11, 1))}}
		noise := []backend.Noise{{Stream: testStream, Distribution: backend.Error}}
		src, got, want := f.alloc(0b11, 2), f.alloc(0b1100, 2), f.alloc(0b1100, 2)
		f.must(f.Eval(got, backend.Form{Lift: &backend.Lift{Src: src, Terms: terms, Noise: noise}}))
		f.must(f.Eval(src, backend.Form{Terms: terms, Noise: noise}))
		f.must(f.Eval(want, backend.Form{Lift: &backend.Lift{Src: src}}))
		f.expectSame(got, want)
	})
}

func TestMalformedCallsAreErrors(t *testing.T) {
	f := newFixture(t, Options{}, 8, primesBelow(8, 50, 40))
	v, freed := f.fill(0b11, 2), f.fill(0b11, 2)
	freed.Free()
	freed.Free()
	term := func(term backend.Term) error { return f.Eval(v, backend.Form{Terms: []backend.Term{term}}) }
	_, unknown := NewWith(Options{Instructions: "mmx"})
	for want, err := range map[string]error{
		"freed":            f.NTT(v, freed),
		"are needed":       f.NTT(v, v.Over(1)),
		"do not fit":       f.NTT(v.Slice(1, 3), v),
		"is missing":       f.NTT(v, backend.Polys{}),
		"got 3 words":      f.Read(make([]uint64, 3), v),
		"got 0 bytes":      f.Unpack(v, nil),
		"unreduced":        term(backend.Term{Scale: backend.Scalars{math.MaxUint64, 0}}),
		"Galois element 4": term(backend.Term{X: backend.Operand{Polys: v, Galois: []uint64{4}}}),
		"flooding of 0":    f.Eval(v, backend.Form{Noise: []backend.Noise{{Distribution: backend.Flood}}}),
		"cannot multiply":  f.Tensor(backend.Tensor{Dst: v, A: v, B: v}),
		"cannot switch":    f.KeySwitch(backend.KeySwitch{}),
		"not finite":       f.Encode(v.At(0), backend.Reals{Values: append(make([]float64, f.n-1), math.NaN()), Scale: 1}),
		"beyond its bound": f.Encode(v.At(0), backend.Reals{Values: append(make([]float64, f.n-2), 3, 4), Scale: 1, MaxSquare: 24}),
		"not reduced":      f.WriteSlots(v.At(0), append(make([]uint64, 2*f.n-1), f.p.Primes[1])),
		"cannot run":       unknown,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	v.Free()
	if live, _ := f.b.Memory(); live != 0 {
		t.Errorf("%d bytes are live after freeing everything", live)
	}
}
