package cpu

import (
	"fmt"
	"math/big"
	"slices"
	"testing"

	"github.com/witan-fhe/witan/internal/backend"
)

// digitsOf follows the words of backend.Gadget.
func digitsOf(x *big.Int, width int, g backend.Gadget) []int64 {
	drop, base := uint(width-g.Levels*g.Bits), big.NewInt(1<<g.Bits)
	m := plus(new(big.Int).Abs(x), new(big.Int).Lsh(big.NewInt(1), drop-1))
	m.Rsh(m, drop)
	digits := make([]int64, g.Levels)
	for j := g.Levels - 1; j > 0; j-- {
		if digits[j] = new(big.Int).Mod(m, base).Int64(); digits[j] >= 1<<(g.Bits-1) {
			digits[j] -= 1 << g.Bits
		}
		m.Sub(m, big.NewInt(digits[j])).Rsh(m, uint(g.Bits))
	}
	digits[0] = m.Int64()
	for j := range digits {
		digits[j] *= int64(x.Sign())
	}
	return digits
}

// integers returns the polynomial with those coefficients, in evaluation form.
func (f fixture) integers(basis backend.Basis, coefficient func(j int) int64) backend.Polys {
	v := f.alloc(basis, 1)
	for j := range f.n {
		x := coefficient(j)
		for i := range basis.All() {
			f.row(v, 0, i)[j] = residue(x, f.p.Primes[i])
		}
	}
	f.must(f.NTT(v, v))
	return v
}

func (f fixture) digits(v backend.Polys, k int, g backend.Gadget) []backend.Polys {
	all := make([][]int64, f.n)
	for j := range all {
		x, _ := f.centred(v, k, j)
		all[j] = digitsOf(x, f.p.Width(v.Basis), g)
	}
	var polys []backend.Polys
	for level := range g.Levels {
		polys = append(polys, f.integers(v.Basis, func(j int) int64 { return all[j][level] }))
	}
	return polys
}

// power returns X^(−e).
func (f fixture) power(basis backend.Basis, e int) backend.Polys {
	e = -e & (2*f.n - 1)
	return f.integers(basis, func(j int) int64 { return map[int]int64{j: 1, j + f.n: -1}[e] })
}

func (f fixture) samples(dimension, count int) (backend.Samples, []uint32) {
	words := make([]uint32, count*(dimension+1))
	for j := range words {
		words[j] = [8]uint32{0, 1 << 31, 1<<31 - 1, 1<<32 - 1, f.random.Uint32(), f.random.Uint32(), f.random.Uint32(), f.random.Uint32()}[f.random.IntN(8)]
	}
	v, err := torus{f.ring}.AllocSamples(dimension, count)
	f.must(err)
	f.must(torus{f.ring}.WriteSamples(v, words))
	return v, words
}

func (f fixture) expectWords(v backend.Samples, want []uint32) {
	f.Helper()
	got := make([]uint32, len(want))
	if f.must(torus{f.ring}.ReadSamples(got, v)); !slices.Equal(got, want) {
		f.Fatal("the samples differ from their definition")
	}
}

func TestDecompose(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		for _, i := range []int{0, 3} {
			for _, g := range []backend.Gadget{{Levels: 1, Bits: 22}, {Levels: 4, Bits: 4}, {Levels: 3, Bits: 13}} {
				src, dst := f.fill(1<<i, 2), f.alloc(1<<i, 2*g.Levels)
				f.must(torus{f.ring}.Decompose(dst, src, g))
				for k, want := range append(f.digits(src, 0, g), f.digits(src, 1, g)...) {
					f.expectSame(dst.At(k), want)
				}
			}
		}
	})
}

func TestCombineAndSwitch(t *testing.T) {
	onEveryUnit(t, func(f fixture) {
		const from, to, count = 21, 18, 30
		ops, g := torus{f.ring}, backend.Gadget{Levels: 6, Bits: 2}
		src, words := f.samples(from, count)
		f.must(ops.Combine(src, src.Slice(1, 4), []backend.Combination{{To: 0, Terms: []backend.Weighted{{From: 2, Weight: -3}, {From: 0, Weight: 2}}, Constant: 7}}))
		for j := range from + 1 {
			words[j] = 2*words[from+1+j] - 3*words[3*(from+1)+j] + 7*uint32(j/from)
		}
		f.expectWords(src, words)

		_, rows := f.samples(to, from*g.Levels)
		key, err := ops.NewSwitchKey(backend.SwitchShape{From: from, To: to, Gadget: g}, rows)
		f.must(err)
		dst, _ := f.samples(to, count)
		f.must(ops.Switch(dst, src, key))
		want := make([]uint32, count*(to+1))
		for k := range count {
			want[k*(to+1)+to] = words[k*(from+1)+from]
			for i := range from {
				for j, digit := range digitsOf(big.NewInt(int64(int32(words[k*(from+1)+i]))), 32, g) {
					for w := range to + 1 {
						want[k*(to+1)+w] += uint32(digit) * rows[(i*g.Levels+j)*(to+1)+w]
					}
				}
			}
		}
		f.expectWords(dst, want)
	})
}

func TestExtractKeepsThePhase(t *testing.T) {
	f := newFixture(t, Options{}, 8, primesBelow(8, 30))
	ct, phase := f.fill(1, 3), f.alloc(1, 1)
	bits := make([]int64, 2*f.n)
	for j := range bits {
		bits[j] = f.random.Int64N(2)
	}
	terms := []backend.Term{{X: backend.Of(ct.At(0))}}
	for p := range 2 {
		terms = append(terms, backend.Term{X: backend.Of(ct.At(p + 1)), Y: backend.Of(f.integers(1, func(j int) int64 { return bits[p*f.n+j] }))})
	}
	f.must(f.Eval(phase, backend.Form{Terms: terms}))
	f.must(f.InverseNTT(phase, phase))
	f.must(f.InverseNTT(ct, ct))
	dst, _ := f.samples(2*f.n, 1)
	for at := range f.n {
		f.must(torus{f.ring}.Extract(backend.Extraction{Dst: dst, Src: ct, Picks: []backend.Pick{{At: at, Constant: 1000}}}))
		got := sample(dst, 0)[2*f.n]
		for j, bit := range bits {
			got += uint32(bit) * sample(dst, 0)[j]
		}
		if off := int32(got - 1000 - uint32(f.row(phase, 0, 0)[at]<<32/f.p.Primes[0])); off < -40 || off > 40 {
			t.Fatalf("coefficient %d is off by %d", at, off)
		}
	}
}

func rotationFixture(t testing.TB, o Options, kind backend.RotationKind, dimension int) (fixture, backend.RotationKey, []backend.Polys) {
	f := newFixture(t, o, kind.LogN, primesBelow(kind.LogN, slices.Repeat([]int{kind.PrimeBits}, kind.Primes)...))
	shape := backend.RotationShape{Basis: f.p.All(), Rank: kind.Rank, Gadget: kind.Gadget, Pairs: kind.Pairs, Dimension: dimension}
	key, err := torus{f.ring}.NewRotationKey(shape)
	f.must(err)
	var columns []backend.Polys
	for range kind.Rank + 1 {
		columns = append(columns, f.fill(shape.Basis, shape.Steps()*shape.Choices()*shape.Rows()))
	}
	for step, rows := 0, shape.Choices()*shape.Rows(); step < shape.Steps(); step++ {
		var part []backend.Polys
		for _, column := range columns {
			part = append(part, column.Slice(step*rows, (step+1)*rows))
		}
		f.must(torus{f.ring}.LoadRotationKey(key, step, part))
	}
	return f, key, columns
}

// rotated follows the words of backend.Rotation.
func (f fixture) rotated(s backend.RotationShape, columns []backend.Polys, table backend.Polys, e []int) backend.Polys {
	acc, transformed := f.alloc(s.Basis, s.Rank+1), f.alloc(s.Basis, 1)
	f.must(f.Eval(acc, backend.Form{}))
	f.must(f.NTT(transformed, table))
	f.must(f.Eval(acc.At(0), backend.Form{Terms: []backend.Term{{X: backend.Of(transformed), Y: backend.Of(f.power(s.Basis, e[s.Dimension]))}}}))
	for step := range s.Steps() {
		turns := e[step : step+1]
		if s.Pairs {
			turns = []int{e[2*step], e[2*step+1], e[2*step] + e[2*step+1]}
		}
		var digits []backend.Polys
		for c := range acc.Count {
			f.must(f.InverseNTT(transformed, acc.At(c)))
			digits = append(digits, f.digits(transformed, 0, s.Gadget)...)
		}
		for b, turn := range turns {
			for c, column := range columns {
				var terms []backend.Term
				for row, digit := range digits {
					terms = append(terms, backend.Term{X: backend.Of(digit), Y: backend.Of(column.At((step*len(turns)+b)*len(digits) + row))})
				}
				f.must(f.Eval(transformed, backend.Form{Terms: terms}))
				product := backend.Of(transformed)
				terms = []backend.Term{{X: backend.Of(acc.At(c))}, {X: product, Y: backend.Of(f.power(s.Basis, turn))}, {X: product, Negate: true}}
				f.must(f.Eval(acc.At(c), backend.Form{Terms: terms}))
			}
		}
	}
	f.must(f.InverseNTT(acc, acc))
	return acc
}

func TestRotate(t *testing.T) {
	for number, kind := range backend.RotationKinds {
		for _, unit := range InstructionSets() {
			t.Run(fmt.Sprint(number, "/", unit), func(t *testing.T) {
				const dimension, count = 4, 3
				f, key, columns := rotationFixture(t, Options{Instructions: unit, Workers: 2, Junk: true}, kind, dimension)
				src, words := f.samples(dimension, count)
				size := kind.Rank + 1
				op := backend.Rotation{Dst: f.alloc(f.p.All(), count*size), Src: src, Key: key, Tables: f.fill(f.p.All(), 2), Table: []int{1, 0, 1}, Coarse: number % 3}
				f.must(torus{f.ring}.Rotate(op))
				for k := range count {
					e := make([]int, dimension+1)
					f.p.Exponents(e, words[k*len(e):][:len(e)], op.Coarse)
					f.expectSame(op.Dst.Slice(k*size, (k+1)*size), f.rotated(key.Shape(), columns, op.Tables.At(op.Table[k]), e))
				}
			})
		}
	}
}

func TestTorusRefusesMalformedCalls(t *testing.T) {
	f, key, columns := rotationFixture(t, Options{}, backend.RotationKinds[0], 2)
	ops := torus{f.ring}
	src, _ := f.samples(2, 2)
	freed, words := f.samples(2, 1)
	freed.Free()
	_, unknown := ops.NewRotationKey(backend.RotationShape{Basis: 1, Rank: 2, Gadget: backend.Gadget{Levels: 2, Bits: 8}, Dimension: 2})
	for name, err := range map[string]error{
		"unknown kind":     unknown,
		"freed samples":    ops.ReadSamples(words, freed),
		"read and written": ops.Combine(src, src, []backend.Combination{{To: 1}, {To: 0, Terms: []backend.Weighted{{From: 1}}}}),
		"written twice":    ops.Combine(src, src, []backend.Combination{{To: 1}, {To: 1}}),
		"no switch key":    ops.Switch(src, freed, nil),
		"step beyond":      ops.LoadRotationKey(key, 1, columns),
		"no rotation key":  ops.Rotate(backend.Rotation{}),
		"table beyond":     ops.Rotate(backend.Rotation{Dst: f.alloc(1, 8), Src: src, Key: key, Tables: f.alloc(1, 1), Table: []int{0, 1}}),
		"other dimension":  ops.Extract(backend.Extraction{Dst: src, Src: f.alloc(1, 2)}),
		"gadget too wide":  ops.Decompose(f.alloc(1, 2), f.alloc(1, 1), backend.Gadget{Levels: 2, Bits: 15}),
	} {
		if err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

// BenchmarkRotate reports the time of one step for one sample.
func BenchmarkRotate(b *testing.B) {
	for number, kind := range backend.RotationKinds {
		b.Run(fmt.Sprint(number), func(b *testing.B) {
			f, key, _ := rotationFixture(b, Options{Workers: 1}, kind, 64)
			src, _ := f.samples(64, groupSize)
			op := backend.Rotation{Dst: f.alloc(f.p.All(), groupSize*(kind.Rank+1)), Src: src, Key: key, Tables: f.fill(f.p.All(), 1), Table: make([]int, groupSize)}
			for b.Loop() {
				f.must(torus{f.ring}.Rotate(op))
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*groupSize*key.Shape().Steps()), "µs/step")
		})
	}
}
