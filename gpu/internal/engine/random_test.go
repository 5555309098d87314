//go:build cuda || emulate

package engine

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/witan-fhe/witan/internal/backend"
)

// newParams returns a prime for each width: the largest unused one below 2^width,
// or for a negative width the smallest above 2^-width, which uniform draws must
// often retry.
func newParams(t testing.TB, logN int, widths ...int) *backend.Params {
	var primes []uint64
	for _, width := range widths {
		step := int64(2 << logN)
		if width > 0 {
			step = -step
		}
		q := int64(1)<<max(width, -width)/step*step + 1 + step
		for slices.Contains(primes, uint64(q)) || !big.NewInt(q).ProbablyPrime(0) {
			q += step
		}
		primes = append(primes, uint64(q))
	}
	p, err := backend.NewParams(logN, primes)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// edgeWidths has both sides of every limit of the kernels' arithmetic.
var edgeWidths = []int{61, 50, -60, 47, -50, 48, 60, -58, -16, 33, 58}

// random makes operations with arbitrary shapes, views and values.
type random struct {
	*rand.Rand
	t       testing.TB
	b       backend.Backend
	ring    backend.Ring
	p       *backend.Params
	release []func()
}

func newRandom(t testing.TB, b backend.Backend, p *backend.Params, seed uint64) *random {
	ring, err := b.Ring(p)
	if err != nil {
		t.Fatal(err)
	}
	r := &random{Rand: rand.New(rand.NewPCG(seed, uint64(p.N))), t: t, b: b, ring: ring, p: p}
	t.Cleanup(r.free)
	return r
}

var operations = []struct {
	name string
	run  func(*random) error
}{
	{"transform", (*random).transform}, {"sum", (*random).sum}, {"form", (*random).form}, {"lift", (*random).liftAlone},
	{"share", (*random).share}, {"encryption", (*random).encryption},
	{"tensor", (*random).tensor}, {"key switch", (*random).keySwitch}, {"dot", (*random).dot},
	{"transfer", (*random).transfer}, {"reals", (*random).reals}, {"linear", (*random).linear},
}

// run does operation i, and frees what it made.
func (r *random) run(i int) error {
	defer r.free()
	return operations[i%len(operations)].run(r)
}

func (r *random) free() {
	for _, free := range r.release {
		free()
	}
	r.release = nil
}

func (r *random) oneIn(n int) bool { return r.IntN(n) == 0 }

func (r *random) count() int { return 1 + r.IntN(3) }

func (r *random) subset(of backend.Basis) backend.Basis {
	return backend.Basis(r.Uint64())&of | 1<<of.At(r.IntN(of.Len()))
}

func (r *random) basis() backend.Basis { return r.subset(r.p.All()) }

// host returns memory that is ordinary or staging.
func host[T any](r *random, n int) []T {
	if r.oneIn(2) {
		return make([]T, n)
	}
	size := int(unsafe.Sizeof(*new(T)))
	skip := r.IntN(3)
	memory, free, err := r.b.Staging((n + skip) * size)
	if err != nil {
		r.t.Fatal(err)
	}
	r.release = append(r.release, free)
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), n+skip)[skip:]
}

// residues are uniform, or at the edges of their range, where lazy sums overflow.
func (r *random) residues(basis backend.Basis, count int) []uint64 {
	words, style := host[uint64](r, count*basis.Len()*r.p.N), r.IntN(6)
	for row := range count * basis.Len() {
		q := r.p.Primes[basis.At(row%basis.Len())]
		edges := [4]uint64{0, q - 1, q / 2, q/2 + 1}
		for j := row * r.p.N; j < (row+1)*r.p.N; j++ {
			switch style {
			case 0:
				words[j] = edges[r.IntN(4)]
			case 1:
				words[j] = edges[1+row%3]
			default:
				words[j] = r.Uint64N(q)
			}
		}
	}
	return words
}

// polys returns a view that may skip primes and polynomials of its buffer.
func (r *random) polys(basis backend.Basis, count int) backend.Polys {
	stored, first, step, place := basis, 0, 1, backend.OnDevice
	if r.oneIn(3) {
		stored, first, step = basis|r.basis(), r.IntN(2), 1+r.IntN(2)
	}
	if r.oneIn(8) {
		place = backend.OnHost
	}
	p, err := r.ring.Alloc(stored, first+(count-1)*step+1, place)
	if err != nil {
		r.t.Fatal(err)
	}
	r.release = append(r.release, p.Free)
	p = p.Every(first, step).Over(basis)
	if err := r.ring.Write(p, r.residues(basis, count)); err != nil {
		r.t.Fatal(err)
	}
	return p
}

func (r *random) scalars() backend.Scalars {
	if r.oneIn(2) {
		return nil
	}
	var s backend.Scalars
	for _, q := range r.p.Primes {
		s = append(s, []uint64{0, 1, q - 1, r.Uint64N(q), r.Uint64N(q), r.Uint64N(q)}[r.IntN(6)])
	}
	return s
}

func (r *random) stream() backend.Stream {
	s := backend.Stream{First: []uint64{0, math.MaxUint32, r.Uint64()}[r.IntN(3)]}
	for i := range s.Key {
		s.Key[i] = byte(r.Uint32())
	}
	return s
}

func (r *random) uniform() backend.Operand {
	s := r.stream()
	s.Public = r.oneIn(2)
	return backend.Operand{Uniform: &s}
}

func (r *random) galois() uint64 { return 2*r.Uint64N(uint64(r.p.N)) + 1 }

func (r *random) plainOperand(basis backend.Basis, count int) backend.Operand {
	if r.oneIn(3) {
		return r.uniform()
	}
	return backend.Of(r.polys(basis, count))
}

func (r *random) operand(basis backend.Basis) backend.Operand {
	o := r.plainOperand(basis, r.count())
	o.Repeat = r.IntN(3)
	for o.Uniform == nil && r.oneIn(2) {
		o.Galois = append(o.Galois, r.galois())
	}
	return o
}

// partition cuts a basis into digits.
func (r *random) partition(basis backend.Basis) []backend.Basis {
	var digits []backend.Basis
	for single := r.oneIn(3); basis != 0; basis &^= digits[len(digits)-1] {
		if single {
			digits = append(digits, basis&-basis)
		} else {
			digits = append(digits, r.subset(basis))
		}
	}
	return digits
}

func (r *random) transform() error {
	src := r.polys(r.basis(), r.count())
	dst := src
	if r.oneIn(2) {
		dst = r.polys(r.subset(src.Basis), src.Count)
	}
	if err := r.ring.NTT(dst, src); err != nil {
		return err
	}
	return r.ring.InverseNTT(dst, src)
}

func (r *random) sum() error {
	dst := r.polys(r.basis(), r.count())
	choices := []backend.Polys{dst, r.polys(dst.Basis, dst.Count), r.polys(dst.Basis, 1)}
	var f backend.Form
	for range []int{0, 1, 3, 7, 17, 32, 70}[r.IntN(7)] {
		f.Terms = append(f.Terms, backend.Term{X: backend.Of(choices[r.IntN(3)]), Negate: r.oneIn(3)})
	}
	if r.oneIn(2) {
		f.Terms = append(f.Terms, backend.Term{X: backend.Of(choices[r.IntN(3)]), Y: backend.Of(choices[r.IntN(3)])})
	}
	if err := r.ring.Eval(dst, f); err != nil {
		return err
	}
	var addends [2][]backend.Polys
	for i := range 2 * []int{0, 3, backend.MaxPairAddends}[r.IntN(3)] {
		addends[i%2] = append(addends[i%2], choices[r.IntN(2)])
	}
	return r.ring.SumPair([2]backend.Polys{r.polys(dst.Basis, dst.Count), r.polys(dst.Basis, dst.Count)}, addends)
}

func (r *random) term(dst backend.Polys) backend.Term {
	t := backend.Term{Scale: r.scalars(), Negate: r.oneIn(2)}
	needed := dst.Basis
	if r.oneIn(4) {
		t.Only = []backend.Basis{r.basis(), r.subset(dst.Basis)}
		needed &= t.Only[0] | t.Only[1]
	}
	switch r.IntN(6) {
	case 0:
		return t
	case 1:
		t.X = backend.Of(dst)
	default:
		t.X = r.operand(needed)
	}
	if r.oneIn(2) {
		t.Y = r.operand(needed)
	}
	return t
}

func (r *random) lift() *backend.Lift {
	l := &backend.Lift{Src: r.polys(r.basis(), r.count()), Coefficients: r.oneIn(2), Pre: r.scalars(), Scale: r.scalars(), Repeat: r.IntN(3)}
	if r.oneIn(2) {
		l.Digits = r.partition(r.subset(l.Src.Basis))
	}
	if r.oneIn(3) {
		other, plain := r.polys(l.Src.Basis, l.Src.Count), r.oneIn(2)
		if r.oneIn(3) {
			l.Noise = []backend.Noise{{Stream: r.stream(), Distribution: backend.Error, Scale: r.scalars()}}
		}
		for range []int{1, 2, 7}[r.IntN(3)] {
			if plain {
				l.Terms = append(l.Terms, backend.Term{X: backend.Of(other)})
			} else {
				l.Terms = append(l.Terms, r.term(other))
			}
		}
		if r.oneIn(2) {
			l.Src = backend.Unstored(l.Src.Basis, l.Src.Count)
		}
	} else if r.oneIn(4) {
		l.Src, l.Digits = backend.Unstored(l.Src.Basis&-l.Src.Basis, l.Src.Count), nil
		l.Terms, l.Coefficients = []backend.Term{{X: r.uniform(), Negate: r.oneIn(2)}}, true
	}
	return l
}

func (r *random) liftAlone() error {
	return r.ring.Eval(r.polys(r.basis(), 1+r.IntN(5)), backend.Form{Lift: r.lift(), Coefficients: r.oneIn(3)})
}

func (r *random) form() error {
	dst, f := r.polys(r.basis(), 1+r.IntN(5)), backend.Form{Coefficients: r.oneIn(4)}
	for range []int{0, 1, 2, 3, 5, 6, 12}[r.IntN(7)] {
		f.Terms = append(f.Terms, r.term(dst))
	}
	for range []int{0, 0, 1, 1, 2, 4, 9}[r.IntN(7)] {
		f.Noise = append(f.Noise, backend.Noise{
			Stream: r.stream(), Distribution: backend.Ternary + backend.Distribution(r.IntN(3)), Scale: r.scalars(), Negate: r.oneIn(2),
			Bits: []int{1, 51, 61, 62, 63, 64, 65, 126, 127, 128, 200, backend.MaxFloodBits}[r.IntN(12)],
		})
	}
	if r.oneIn(3) {
		summand := backend.Term{X: backend.Of(r.polys(dst.Basis, []int{1, dst.Count}[r.IntN(2)]))}
		if r.oneIn(2) {
			summand.Only = slices.Concat(slices.Repeat([]backend.Basis{dst.Basis}, r.count()), make([]backend.Basis, r.count()))
		}
		f.Terms = append(f.Terms, slices.Repeat([]backend.Term{summand}, []int{1, 4, 16, 30}[r.IntN(4)])...)
	}
	if r.oneIn(3) {
		f.Lift = r.lift()
	}
	if r.oneIn(4) {
		f.Leading = 1 + r.IntN(dst.Count)
	}
	return r.ring.Eval(dst, f)
}

// share has the shape of a share of keys: the secret, under runs of Galois elements, times uniform polynomials.
func (r *random) share() error {
	dst, run := r.polys(r.basis(), []int{1, 4, 6}[r.IntN(3)]), r.count()
	first := backend.Term{X: backend.Of(r.polys(dst.Basis, 1)), Y: r.uniform(), Scale: r.scalars(), Negate: r.oneIn(2)}
	for r.oneIn(2) {
		first.X.Galois = append(first.X.Galois, slices.Repeat([]uint64{r.galois()}, run)...)
	}
	f := backend.Form{Terms: []backend.Term{first}, Noise: []backend.Noise{{Stream: r.stream(), Distribution: backend.Error}}}
	for range r.IntN(3) {
		f.Terms = append(f.Terms, r.term(dst))
	}
	return r.ring.Eval(dst, f)
}

// encryption has the same noise in a form and in the source of its lift.
func (r *random) encryption() error {
	dst, other := r.polys(r.basis(), r.count()), r.polys(r.basis(), 2)
	noise := backend.Noise{Stream: r.stream(), Distribution: backend.Error, Scale: r.scalars()}
	l := &backend.Lift{Src: backend.Unstored(other.Basis, r.count()), Terms: []backend.Term{r.term(other)}, Noise: []backend.Noise{noise}, Pre: r.scalars(), Scale: r.scalars()}
	noise.Scale, noise.Negate = r.scalars(), r.oneIn(2)
	return r.ring.Eval(dst, backend.Form{Terms: []backend.Term{r.term(dst)}, Noise: []backend.Noise{noise}, Lift: l})
}

func (r *random) tensor() error {
	basis, pairs := r.basis(), r.count()
	op := backend.Tensor{Dst: r.polys(basis, 3*pairs), A: r.polys(basis, 2*pairs), B: r.polys(basis, []int{2, 2 * pairs}[r.IntN(2)])}
	if r.oneIn(2) {
		other := r.polys(basis, 2*pairs)
		op.More = slices.Repeat([][2]backend.Polys{{other, op.B}}, []int{0, 1, backend.MaxTensorProducts - 1}[r.IntN(3)])
		op.Addends = slices.Repeat([]backend.Multiple{{Pairs: other, Scale: r.scalars()}}, []int{0, 1, backend.MaxTensorAddends}[r.IntN(3)])
		op.Constant = r.scalars()
	}
	return r.ring.Tensor(op)
}

func (r *random) keySwitch() error {
	basis, count := r.subset(r.p.All()&^(1<<r.IntN(len(r.p.Primes)))), r.count()
	op := backend.KeySwitch{Src: r.polys(basis, count), Digits: r.partition(basis), Special: r.subset(r.p.All() &^ basis)}
	kept := r.rescaled(basis)
	for h := range 2 {
		op.Dst[h], op.Key[h] = r.polys(kept, count), r.plainOperand(basis|op.Special, len(op.Digits))
		if r.oneIn(2) {
			op.Add[h] = r.polys(basis, count)
		}
	}
	if r.oneIn(2) {
		op.Galois = r.galois()
	}
	return r.ring.KeySwitch(op)
}

// rescaled returns the basis, or some of it.
func (r *random) rescaled(basis backend.Basis) backend.Basis {
	if r.oneIn(2) {
		return r.subset(basis)
	}
	return basis
}

func (r *random) linear() error {
	basis := r.subset(r.p.All() &^ (1 << r.IntN(len(r.p.Primes))))
	op := backend.Linear{Dst: r.polys(r.rescaled(basis), 2), Src: r.polys(basis, 2+2*r.IntN(2)), Digits: r.partition(basis), Special: r.subset(r.p.All() &^ basis)}
	all := basis | op.Special
	op.Diagonals = backend.Diagonals{Polys: r.polys(all, 3), Run: []int{1, 2, 16, backend.MaxRun}[r.IntN(4)]}
	room, fresh := 3*op.Diagonals.Run, r.count()
	if err := r.ring.Interleave(op.Diagonals, r.IntN(room-fresh+1), r.polys(all, fresh)); err != nil {
		return err
	}
	if err := r.ring.Read(make([]uint64, 3*all.Len()*r.p.N), op.Diagonals.Polys); err != nil {
		return err
	}
	stored := [2]backend.Operand{backend.Of(r.polys(all, len(op.Digits))), backend.Of(r.polys(all, len(op.Digits)))}
	steps := func(count int) []backend.Step {
		list, identity := make([]backend.Step, count), r.IntN(count+1)
		for i, half := range r.Perm(r.p.N - 1)[:count] {
			list[i] = backend.Step{Galois: uint64(2*half + 3), Key: [2]backend.Operand{stored[r.IntN(2)], stored[r.IntN(2)]}}
			if i == identity {
				list[i] = backend.Step{Galois: 1}
			} else if !r.oneIn(3) {
				list[i].Key[1] = r.uniform()
			}
		}
		return list
	}
	if r.p.LogN > 9 {
		op.Baby, op.Giant = steps(4), steps(2)
	} else {
		op.Baby, op.Giant = steps([]int{1, 3, 8, 8, 16, backend.MaxSteps}[r.IntN(6)]), steps(1+r.IntN(6))
	}
	if r.oneIn(4) {
		op.Src = r.polys(all, op.Src.Count)
		for b := range op.Baby {
			op.Baby[b].Key = [2]backend.Operand{stored[b%2], r.uniform()}
		}
	}
	op.Chained = r.oneIn(2) && !slices.ContainsFunc(op.Giant[1:], func(s backend.Step) bool { return s.Galois == 1 })
	for range op.Giant {
		row := make([]int, op.Rotations())
		for b := range row {
			if row[b] = r.IntN(room); r.oneIn(5) {
				row[b] = -1
			}
		}
		op.Index = append(op.Index, row)
	}
	if r.oneIn(2) { // the second call finds the draws that the first has kept
		for b := range op.Baby {
			if key := &op.Baby[b].Key; key[0].Present() {
				key[1] = backend.Operand{Uniform: &backend.Stream{First: r.Uint64(), Public: true}}
			}
		}
		if err := r.ring.Linear(op); err != nil {
			return err
		}
	}
	return r.ring.Linear(op)
}

func (r *random) dot() error {
	x := r.polys(r.basis(), r.count())
	return r.ring.Dot(make([]uint64, x.Count*x.Basis.Len()), x, r.operand(x.Basis))
}

func (r *random) transfer() error {
	p := r.polys(r.basis(), r.count())
	words, packed := r.residues(p.Basis, p.Count), host[byte](r, r.p.PackedSize(p.Basis, p.Count))
	for _, err := range []error{r.ring.Pack(packed, p), r.ring.WriteSlots(p, words), r.ring.Unpack(p, packed), r.ring.ReadSlots(words, p)} {
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *random) reals() error {
	p := r.polys(r.basis(), r.count())
	reals := backend.Reals{Values: host[float64](r, p.Count*r.p.N), Slots: r.oneIn(2), Scale: []float64{1, 0x1p40, 1.3e19, 0x1p90, 1e200}[r.IntN(5)]}
	if err := r.ring.Decode(reals, p); err != nil {
		return err
	}
	for j := range reals.Values {
		reals.Values[j] = []float64{0, float64(r.IntN(9)-4) / 2, r.NormFloat64(), 1e6 * r.NormFloat64()}[r.IntN(4)]
	}
	if err := r.ring.Encode(p, reals); err != nil {
		return err
	}
	return r.ring.Decode(reals, p)
}
