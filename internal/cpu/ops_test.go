package cpu

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"math/bits"
	"math/cmplx"
	"slices"
	"testing"

	"github.com/witan-fhe/witan/internal/backend"
)

func TestTensorAndDotEqualBigIntegers(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		a, b, dst := f.fill(f.p.All(), 4), f.fill(f.p.All(), 2), f.alloc(0b1111, 6)
		scale, constant := f.scalars(), f.scalars()
		f.must(f.Tensor(backend.Tensor{Dst: dst, A: a, B: b, More: [][2]backend.Polys{{a, b}}, Addends: []backend.Multiple{{Pairs: a, Scale: scale}}, Constant: constant}))
		f.expect(dst, func(k, i, j int) *big.Int {
			product := func(x, y int) *big.Int { return times(big.NewInt(2), f.at(a, k/3*2+x, i, j), f.at(b, y, i, j)) }
			addend := func(h int) *big.Int { return times(number(scale[i]), f.at(a, k/3*2+h, i, j)) }
			return []*big.Int{plus(product(0, 0), addend(0), number(constant[i])), plus(product(0, 1), product(1, 0), addend(1)), product(1, 1)}[k%3]
		})

		out := make([]uint64, 4*len(f.p.Primes))
		f.must(f.Dot(out, a, backend.Of(b)))
		for row, got := range out {
			k, i, want := row/len(f.p.Primes), row%len(f.p.Primes), new(big.Int)
			for j := range f.n {
				want.Add(want, times(f.at(a, k, i, j), f.at(b, k%2, i, j)))
			}
			if want.Mod(want, number(f.p.Primes[i])); want.Uint64() != got {
				f.Fatalf("inner product %d is %d, want %d", row, got, want)
			}
		}
	})
}

func TestKeySwitchEqualsItsDefinition(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		const basis, special = backend.Basis(0b111), backend.Basis(0b110000)
		for _, galois := range []uint64{0, 5} {
			op := backend.KeySwitch{
				Dst: [2]backend.Polys{f.alloc(basis, 2), f.alloc(basis, 2)}, Src: f.fill(0b1111, 2),
				Key:    [2]backend.Operand{backend.Of(f.fill(f.p.All(), 3)), {Uniform: &testStream}},
				Digits: []backend.Basis{0b011, 0b100}, Special: special, Add: [2]backend.Polys{f.fill(basis, 2)}, Galois: galois,
			}
			f.must(f.KeySwitch(op))

			divide, subtract := make(backend.Scalars, 3), make(backend.Scalars, 3)
			for i, q := range f.p.Primes[:3] {
				divide[i] = backend.InvMod(f.p.Product(special, q), q)
				subtract[i] = q - divide[i]
			}
			parts, x, lowered, want := f.alloc(basis|special, 2), f.alloc(basis|special, 1), f.alloc(basis, 1), f.alloc(basis, 1)
			for task := range 4 {
				k, h := task/2, task%2
				f.must(f.Eval(parts, backend.Form{Lift: &backend.Lift{Src: op.Src.At(k), Digits: op.Digits}}))
				f.must(f.Eval(parts, backend.Form{Terms: []backend.Term{{X: backend.Of(parts), Y: op.Key[h]}}}))
				f.must(f.Eval(x, backend.Form{Terms: []backend.Term{{X: backend.Of(parts.At(0))}, {X: backend.Of(parts.At(1))}}}))
				terms := []backend.Term{{X: backend.Of(x), Scale: divide}, {X: backend.Of(op.Add[0].At(k))}}
				f.must(f.Eval(lowered, backend.Form{Terms: terms[:2-h], Lift: &backend.Lift{Src: x.Over(special), Scale: subtract}}))
				f.must(f.Eval(want, backend.Form{Terms: []backend.Term{{X: backend.Operand{Polys: lowered, Galois: []uint64{max(galois, 1)}}}}}))
				f.expectSame(op.Dst[h].At(k), want)
			}
		}
	})
}

func TestPackIsLittleEndianAtThePrimesWidth(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		src, dst := f.fill(f.p.All(), 2).Over(0b10111), f.alloc(0b10111, 2)
		packed := make([]byte, f.p.PackedSize(src.Basis, 2))
		f.must(f.Pack(packed, src))
		want, bit := make([]byte, len(packed)), 0
		for k := range 2 {
			for i := range src.Basis.All() {
				for _, x := range f.row(src, k, i) {
					for b := range bits.Len64(f.p.Primes[i]) {
						want[bit/8] |= byte(x>>b&1) << (bit % 8)
						bit++
					}
				}
			}
		}
		if !bytes.Equal(packed, want) {
			f.Fatal("the packed bytes differ from their definition")
		}
		f.must(f.Unpack(dst, packed))
		f.expectSame(dst, src)

		f.row(src, 1, 2)[f.n-1] = f.p.Primes[2]
		f.must(f.Pack(packed, src))
		if err := f.Unpack(dst, packed); !errors.Is(err, backend.ErrUnreduced) {
			f.Fatalf("unpacking q gave %v", err)
		}
	})
}

func FuzzUnpack(f *testing.F) {
	f.Add([]byte{0})
	f.Add([]byte{0xff})
	f.Add([]byte{1, 2, 3, 0x7f})
	x := newFixture(f, Options{Workers: 1}, 8, primesBelow(8, 17, 61))
	f.Fuzz(func(t *testing.T, pattern []byte) {
		v, size := x.alloc(0b11, 1), x.p.PackedSize(0b11, 1)
		defer v.Free()
		in, out := append(slices.Clone(pattern), make([]byte, size)...)[:size], make([]byte, size)
		if x.Unpack(v, in) != nil {
			return
		}
		if x.Pack(out, v) != nil || !bytes.Equal(in, out) || slices.Max(x.row(v, 0, 0)) >= x.p.Primes[0] || slices.Max(x.row(v, 0, 1)) >= x.p.Primes[1] {
			t.Error("accepted bytes that are not the one encoding of reduced rows")
		}
	})
}

func TestSlotsRotateUnderFive(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		slots, got, v, moved := make([]uint64, f.n), make([]uint64, f.n), f.alloc(0b100, 1), f.alloc(0b100, 1)
		for s := range slots {
			slots[s] = uint64(s)
		}
		f.must(f.WriteSlots(v, slots))
		f.must(f.Eval(moved, backend.Form{Terms: []backend.Term{{X: backend.Operand{Polys: v, Galois: []uint64{5}}}}}))
		f.must(f.ReadSlots(got, moved))
		half := f.n / 2
		if !slices.Equal(got, slices.Concat(slots[1:half], slots[:1], slots[half+1:], slots[half:half+1])) {
			f.Fatal("X → X^5 did not rotate both rows left by one")
		}
	})
}

func TestRealsAreValuesAtPowersOfFive(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		for _, scale := range []float64{0x1p45, 0x1.3p90} {
			in := backend.Reals{Values: make([]float64, 2*f.n), Scale: scale, Slots: true}
			for j := range in.Values {
				in.Values[j] = 20*f.random.Float64() - 10
			}
			v, out := f.alloc(0b11011, 2), backend.Reals{Values: make([]float64, 2*f.n), Scale: scale, Slots: true}
			f.must(f.Encode(v, in))
			f.must(f.Decode(out, v))
			for j, x := range out.Values {
				if !(math.Abs(x-in.Values[j]) < 1e-11) {
					f.Fatalf("value %d came back as %g, not %g", j, x, in.Values[j])
				}
			}

			f.must(f.InverseNTT(v, v))
			for s, e := range []int{1, 5, 25, 125} {
				var value complex128
				for j := range f.n {
					x, _ := f.centred(v, 0, j)
					c, _ := x.Float64()
					value += cmplx.Rect(c/scale, math.Pi*float64(e*j%(2*f.n))/float64(f.n))
				}
				if want := complex(in.Values[2*s], in.Values[2*s+1]); !(cmplx.Abs(value-want) < 1e-10) {
					f.Fatalf("slot %d holds %g, want %g", s, value, want)
				}
			}
		}
	})
}

func TestEncodeReducesTheExactRoundedInteger(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		in := backend.Reals{Values: make([]float64, f.n), Scale: 1}
		copy(in.Values, []float64{0.5, 1.5, -2.5, -0.2, 0x1p53, -0x1p53 + 1, 0x1p53 + 2, -0x1.fffffffffffffp200, math.MaxFloat64})
		v := f.alloc(f.p.All(), 1)
		f.must(f.Encode(v, in))
		f.must(f.InverseNTT(v, v))
		f.expect(v, func(_, _, j int) *big.Int {
			x, _ := big.NewFloat(math.RoundToEven(in.Values[j])).Int(nil)
			return x
		})
	})
}

func BenchmarkOperations(b *testing.B) {
	const basis, special = backend.Basis(1<<12 - 1), backend.Basis(0b1111 << 12)
	for _, unit := range InstructionSets() {
		f := newFixture(b, Options{Instructions: unit, Workers: 1}, 15, primesBelow(15, slices.Repeat([]int{50}, 16)...))
		key, dst, packed := f.fill(f.p.All(), 3), f.alloc(f.p.All(), 3), make([]byte, f.p.PackedSize(f.p.All(), 3))
		switching := backend.KeySwitch{
			Dst: [2]backend.Polys{f.alloc(basis, 1), f.alloc(basis, 1)}, Src: f.fill(basis, 1), Special: special,
			Key: [2]backend.Operand{backend.Of(key), backend.Of(f.fill(f.p.All(), 3))}, Digits: []backend.Basis{0xf, 0xf0, 0xf00},
		}
		share := backend.Form{
			Terms: []backend.Term{{X: backend.Operand{Uniform: &testStream}, Y: backend.Of(key.At(0)), Negate: true}},
			Noise: []backend.Noise{{Stream: testStream, Distribution: backend.Error}},
		}
		for name, operation := range map[string]func() error{
			"keyswitch": func() error { return f.KeySwitch(switching) },
			"share":     func() error { return f.Eval(dst, share) },
			"pack":      func() error { return f.Pack(packed, key) },
			"unpack":    func() error { return f.Unpack(dst, packed) },
		} {
			b.Run(name+"/"+unit, func(b *testing.B) {
				for b.Loop() {
					f.must(operation())
				}
			})
		}
	}
}
