package gates

import (
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/schemes/tfhe"
)

func compile(t testing.TB, b *Builder, owners int, out Int) *Compiled {
	t.Helper()
	name := map[bool]string{false: tfhe.GatePreset, true: tfhe.TablePreset}[b.HasTables()]
	preset, err := tfhe.PresetByName(name)
	if err != nil {
		t.Fatal(err)
	}
	p := b.Compile(tfhe.Setting{Preset: preset, Parties: tfhe.MaxParties}, owners, [][]Wire{append([]Wire{Zero}, out.Bits...)})
	if err := errors.Join(b.Err(), p.Err()); err != nil {
		t.Fatal(err)
	}
	return p
}

// run gives each owner's one input its value, and returns out.
func run(t testing.TB, p *Compiled, inputs []Int, out Int, values ...*big.Int) *big.Int {
	t.Helper()
	var given [][]uint8
	first := 0
	for owner, numbers := range p.Inputs {
		var bits []uint8
		for _, number := range numbers {
			bits = append(bits, uint8(values[owner].Bit(number-first)))
		}
		if first += len(inputs[owner].Bits); bits != nil {
			given = append(given, bits)
		}
	}
	got, err := p.Plain(given...)
	if err != nil {
		t.Fatal(err)
	}
	return out.Value(func(w Wire) bool { return got[0][1+slices.Index(out.Bits, w)] == 1 })
}

func truth(b bool) int64 { return map[bool]int64{true: 1}[b] }

var operations = []struct {
	name  string
	build func(b *Builder, x, y Int) Int
	want  func(x, y int64) int64
}{
	{"add", func(b *Builder, x, y Int) Int { return b.Sum(x, y) }, func(x, y int64) int64 { return x + y }},
	{"subtract", (*Builder).Sub, func(x, y int64) int64 { return x - y }},
	{"greater", func(b *Builder, x, y Int) Int { return Unsigned(b.Greater(x, y)) }, func(x, y int64) int64 { return truth(x > y) }},
	{"equal", func(b *Builder, x, y Int) Int { return Unsigned(b.Equal(x, y)) }, func(x, y int64) int64 { return truth(x == y) }},
	{"maximum", (*Builder).Max, func(x, y int64) int64 { return max(x, y) }},
	{"minimum", (*Builder).Min, func(x, y int64) int64 { return min(x, y) }},
	{"multiply", (*Builder).Mul, func(x, y int64) int64 { return x * y }},
	{"add many", func(b *Builder, x, y Int) Int { return b.Sum(x, y, x, Constant(big.NewInt(-3)), y, y) }, func(x, y int64) int64 { return 2*x + 3*y - 3 }},
	{"select", func(b *Builder, x, y Int) Int { return b.Select(x.Bit(0), y, Constant(big.NewInt(5))) }, func(x, y int64) int64 { return 5 + x&1*(y-5) }},
	{"field", func(b *Builder, x, y Int) Int { return b.Sub(x, y).Field(1, 6) }, func(x, y int64) int64 { return (x - y) >> 1 & 63 }},
}

func TestArithmetic(t *testing.T) {
	ranges := [][2]int64{{0, 0}, {0, 1}, {0, 7}, {3, 12}, {6, 6}, {-1, -1}, {-1, 0}, {-4, 3}, {-9, -2}, {-2, 8}, {0, 1<<31 - 1}, {-1 << 30, 1 << 20}}
	random := rand.New(rand.NewPCG(1, 2))
	samples := func(r [2]int64) (values []int64) {
		for x := r[0]; x <= r[1]; x += 1 + random.Int64N(1+(r[1]-r[0])>>4<<3) {
			values = append(values, x)
		}
		return append(values, r[1])
	}
	for _, op := range operations {
		for i := range len(ranges) * len(ranges) {
			b, first, second := NewBuilder(false), ranges[i/len(ranges)], ranges[i%len(ranges)]
			in := []Int{b.Input(0, big.NewInt(first[0]), big.NewInt(first[1])), b.Input(1, big.NewInt(second[0]), big.NewInt(second[1]))}
			out := op.build(b, in[0], in[1])
			p := compile(t, b, 2, out)
			for _, x := range samples(first) {
				for _, y := range samples(second) {
					if got := run(t, p, in, out, big.NewInt(x), big.NewInt(y)); got.Int64() != op.want(x, y) || got.Cmp(out.Lo) < 0 || got.Cmp(out.Hi) > 0 {
						t.Fatalf("%s of %d in %v and %d in %v gives %v, in [%v, %v]", op.name, x, first, y, second, got, out.Lo, out.Hi)
					}
				}
			}
		}
	}
}

// The manual's page on scripts has these figures.
func TestCosts(t *testing.T) {
	var costs []string
	for _, op := range operations[:7] {
		b := NewBuilder(false)
		cost := compile(t, b, 2, op.build(b, b.Input(0, new(big.Int), Ones(32)), b.Input(1, new(big.Int), Ones(32)))).Cost()
		costs = append(costs, fmt.Sprint(op.name, " ", cost.Rotations, "/", cost.Layers))
	}
	if got := strings.Join(costs, ", "); got != "add 304/12, subtract 305/13, greater 151/11, equal 63/6, maximum 216/13, minimum 216/13, multiply 6480/37" {
		t.Errorf("the gates and layers are %s", got)
	}
}

func TestLookup(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	table := make([]uint64, 200)
	for i := range table {
		table[i] = random.Uint64() >> (i % 64)
	}
	for _, whole := range []bool{false, true} {
		for _, index := range []struct {
			of   func(x Int) Int
			want func(x int) int
		}{
			{func(x Int) Int { return x }, func(x int) int { return x }},
			{func(x Int) Int { return Unsigned(One, x.Bit(2).Not(), Zero, x.Bit(2), x.Bit(0)) }, func(x int) int { return 1 | ^x>>1&2 | x<<1&8 | x&1<<4 }},
			{func(Int) Int { return Unsigned(One, One) }, func(int) int { return 3 }},
		} {
			b := NewBuilder(whole)
			x := b.Input(0, new(big.Int), big.NewInt(199))
			out := b.Lookup(index.of(x), table)
			p := compile(t, b, 1, out)
			for i := range table {
				if got := run(t, p, []Int{x}, out, big.NewInt(int64(i))); got.Uint64() != table[index.want(i)] {
					t.Fatalf("with whole tables %v, %d gives %v", whole, i, got)
				}
			}
		}
	}
}

func TestOnlyGatesThatMatterCost(t *testing.T) {
	circuit, err := ParseBristol("c", `9 12
1 3
1 2
1 1 0 3 INV
1 1 1 4 EQ
2 1 3 4 5 AND
2 1 1 2 6 AND
2 1 5 1 7 XOR
2 1 1 0 8 XOR
2 1 7 8 9 XOR
2 1 9 8 10 AND
1 1 7 11 EQW
`)
	if err != nil {
		t.Fatal(err)
	}
	b := NewBuilder(false)
	p := compile(t, b, 1, circuit.Build(b, []Int{b.Input(0, new(big.Int), Ones(3))}))
	if cost := p.Cost(); cost.Rotations != 1 || !slices.Equal(p.Inputs[0], []int{0, 1}) {
		t.Errorf("it takes %+v, and the inputs %v", cost, p.Inputs)
	}
}

const halfAdder = "2 4\n2 1 1\n1 2\n\n2 1 0 1 2 XOR\n2 1 0 1 3 AND\n"

// faults holds a text of halfAdder, what to put in its place, and the error.
var faults = [][3]string{
	{halfAdder, "", "line 1: expected the number of gates and"},
	{halfAdder, "2 4\n", "line 1: the file ends before the line of its inputs"},
	{"2 4", "2 4 6", "line 1: expected the number of gates and"},
	{"2 4", "-2 4", "line 1: expected the number of gates, from"},
	{"2 4", "2 99999999999999999999", "line 1: expected the number of wires, from 1 to 1048576"},
	{"2 4", "3 4", "line 6: the file ends after 2 gates, and line 1 announces 3"},
	{"2 4", "1 4", "line 6: the file goes on after the 1 gates"},
	{"2 4", "2 5", "line 3: wire 4 is an output, and no gate sets it"},
	{"2 1 1\n", "1 1 2\n", "line 2: expected the number of inputs and then the width of each"},
	{"2 1 1\n", "2 1 0\n", "line 2: expected a width in bits"},
	{"2 1 1\n", "2 4 1\n", "line 2: the inputs have 5 bits, and the circuit only 4 wires"},
	{"1 2\n\n", "0\n\n", "line 3: expected the number of outputs"},
	{"XOR", "OR", `line 5: a gate ends in XOR, AND, INV, NOT, EQ, EQW or MAND, and this one in "OR"`},
	{"2 1 0 1 2 XOR", "XOR", "line 5: XOR needs the numbers"},
	{"2 1 0 1 2 XOR", "2 1 0 1 2 INV", `line 5: a line of INV starts with "1 1", not "2 1"`},
	{"2 1 0 1 2 XOR", "3 1 0 1 1 2 MAND", "line 5: MAND has two inputs for each output"},
	{"2 1 0 1 2 XOR", "4 2 0 1 0 2 2 3 MAND", "line 5: wire 2 is read before"},
	{"2 1 0 1 2 XOR", "1 1 2 2 EQ", "line 5: expected a constant, from 0 to 1"},
	{"0 1 2 XOR", "0 1 XOR", "line 5: the gate lists 2 wires where it announces 3"},
	{"0 1 2 XOR", "0 4 2 XOR", `line 5: expected a wire, from 0 to 3, and found "4"`},
	{"0 1 2 XOR", "0 3 2 XOR", "line 5: wire 3 is read before any gate sets it"},
	{"0 1 3 AND", "0 1 2 AND", "line 6: wire 2 is set twice"},
	{"0 1 3 AND", "0 1 0 AND", "line 6: wire 0 is set twice"},
}

func TestFaultsNameTheirLine(t *testing.T) {
	for _, fault := range faults {
		for _, end := range []string{"\n", "\r\n", "\r"} {
			text := strings.ReplaceAll(strings.Replace(halfAdder, fault[0], fault[1], 1), "\n", end)
			if _, err := ParseBristol("c.txt", text); err == nil || !strings.HasPrefix(err.Error(), "c.txt, "+fault[2]) {
				t.Errorf("%q gave %v, want %s", text, err, fault[2])
			}
		}
	}
}

// What parses must give the same compiled as it does gate by gate.
func FuzzBristol(f *testing.F) {
	f.Add(halfAdder, uint64(1))
	f.Add("4 7\n1 2\n2 1 4\n4 2 0 1 1 1 2 3 MAND\n1 1 1 4 EQ\n1 1 2 5 NOT\n1 1 0 6 EQW", uint64(2))
	for _, fault := range faults {
		f.Add(strings.Replace(halfAdder, fault[0], fault[1], 1), uint64(0))
	}
	f.Fuzz(func(t *testing.T, text string, seed uint64) {
		circuit, err := ParseBristol("c", text)
		if err != nil || total(circuit.Inputs)+total(circuit.Outputs) > 1000 {
			return
		}
		b, random := NewBuilder(false), rand.New(rand.NewPCG(seed, 0))
		var inputs []Int
		var values []*big.Int
		for owner, width := range circuit.Inputs {
			inputs = append(inputs, b.Input(owner, new(big.Int), Ones(width)))
			values = append(values, new(big.Int).SetUint64(random.Uint64()>>max(64-width, 0)))
		}
		out := circuit.Build(b, inputs)
		if got, want := run(t, compile(t, b, len(inputs), out), inputs, out, values...), circuit.Evaluate(values); got.Cmp(want) != 0 {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
