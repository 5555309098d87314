//go:build cuda || emulate

package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/cpu"
)

// open returns a backend whose pooled memory is full of junk.
func open(t testing.TB, limit int64) *Backend {
	b := New(openDriver(t), Options{Junk: true, Limit: limit})
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

// twin is a backend that runs every operation on the kernels and on the CPU, and
// fails it if they differ by a bit.
type twin struct {
	*Backend
	oracle backend.Backend
}

func newTwin(t testing.TB) twin { return twin{open(t, 0), cpu.New()} }

const gpuSide, cpuSide = side(0), side(1)

type twinRing [2]backend.Ring

type twinBuffer [2]backend.Buffer

func (b *twinBuffer) Rows() int { return b[0].Rows() }

func (b *twinBuffer) Free() {
	b[gpuSide].Free()
	b[cpuSide].Free()
}

// side translates arguments for one of the two backends.
type side int

func (s side) polys(p backend.Polys) backend.Polys {
	if p.Buf != nil {
		p.Buf = p.Buf.(*twinBuffer)[s]
	}
	return p
}

func (s side) operand(o backend.Operand) backend.Operand {
	o.Polys = s.polys(o.Polys)
	return o
}

func (s side) terms(terms []backend.Term) []backend.Term {
	terms = slices.Clone(terms)
	for i, t := range terms {
		terms[i].X, terms[i].Y = s.operand(t.X), s.operand(t.Y)
	}
	return terms
}

func (s side) steps(steps []backend.Step) []backend.Step {
	steps = slices.Clone(steps)
	for i, step := range steps {
		steps[i].Key = [2]backend.Operand{s.operand(step.Key[0]), s.operand(step.Key[1])}
	}
	return steps
}

func (b twin) Ring(p *backend.Params) (backend.Ring, error) {
	ours, err := b.Backend.Ring(p)
	theirs, oracleErr := b.oracle.Ring(p)
	return twinRing{ours, theirs}, cmp.Or(err, oracleErr)
}

func (r twinRing) Params() *backend.Params { return r[0].Params() }

func (twinRing) Torus() (backend.Torus, error) { return nil, errors.ErrUnsupported }

func (r twinRing) Alloc(basis backend.Basis, count int, place backend.Place) (backend.Polys, error) {
	ours, err := r[gpuSide].Alloc(basis, count, place)
	theirs, oracleErr := r[cpuSide].Alloc(basis, count, place)
	ours.Buf = &twinBuffer{ours.Buf, theirs.Buf}
	return ours, cmp.Or(err, oracleErr)
}

func (r twinRing) both(name string, do func(backend.Ring, side) error, outputs ...backend.Polys) error {
	err, oracleErr := do(r[gpuSide], gpuSide), do(r[cpuSide], cpuSide)
	if (err == nil) != (oracleErr == nil) {
		return fmt.Errorf("%s: the kernels gave %v and the CPU %v", name, fmt.Sprint(err), fmt.Sprint(oracleErr))
	}
	for _, p := range outputs {
		if err != nil {
			break
		}
		if err = r.Read(make([]uint64, p.Count*p.Basis.Len()*r.Params().N), p); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return err
}

// download compares what the two sides hand to the host.
func download[T byte | uint64 | int64 | float64](r twinRing, name string, out []T, do func(backend.Ring, side, []T) error) error {
	outs := [2][]T{out, make([]T, len(out))}
	if err := r.both(name, func(r backend.Ring, s side) error { return do(r, s, outs[s]) }); err != nil {
		return err
	}
	if slices.Equal(asBytes(out), asBytes(outs[cpuSide])) {
		return nil
	}
	for j, want := range outs[cpuSide] {
		if out[j] != want || math.Signbit(float64(out[j])) != math.Signbit(float64(want)) {
			return fmt.Errorf("%s: value %d of %d is %v, and on the CPU %v", name, j, len(out), out[j], want)
		}
	}
	return nil
}

func (r twinRing) Eval(dst backend.Polys, form backend.Form) error {
	return r.both("Eval", func(r backend.Ring, s side) error {
		f := form
		f.Terms = s.terms(f.Terms)
		if f.Lift != nil {
			lift := *f.Lift
			lift.Src, lift.Terms, f.Lift = s.polys(lift.Src), s.terms(lift.Terms), &lift
		}
		return r.Eval(s.polys(dst), f)
	}, dst)
}

func (r twinRing) SumPair(dst [2]backend.Polys, addends [2][]backend.Polys) error {
	return r.both("SumPair", func(r backend.Ring, s side) error {
		var own [2][]backend.Polys
		for h := range own {
			for _, p := range addends[h] {
				own[h] = append(own[h], s.polys(p))
			}
		}
		return r.SumPair([2]backend.Polys{s.polys(dst[0]), s.polys(dst[1])}, own)
	}, dst[:]...)
}

func (r twinRing) NTT(dst, src backend.Polys) error {
	return r.both("NTT", func(r backend.Ring, s side) error { return r.NTT(s.polys(dst), s.polys(src)) }, dst)
}

func (r twinRing) InverseNTT(dst, src backend.Polys) error {
	return r.both("InverseNTT", func(r backend.Ring, s side) error { return r.InverseNTT(s.polys(dst), s.polys(src)) }, dst)
}

func (r twinRing) Tensor(op backend.Tensor) error {
	return r.both("Tensor", func(r backend.Ring, s side) error {
		own := backend.Tensor{Dst: s.polys(op.Dst), A: s.polys(op.A), B: s.polys(op.B), Constant: op.Constant}
		for _, factors := range op.More {
			own.More = append(own.More, [2]backend.Polys{s.polys(factors[0]), s.polys(factors[1])})
		}
		for _, m := range op.Addends {
			own.Addends = append(own.Addends, backend.Multiple{Pairs: s.polys(m.Pairs), Scale: m.Scale})
		}
		return r.Tensor(own)
	}, op.Dst)
}

func (r twinRing) KeySwitch(op backend.KeySwitch) error {
	return r.both("KeySwitch", func(r backend.Ring, s side) error {
		own := op
		own.Src = s.polys(op.Src)
		for h := range 2 {
			own.Dst[h], own.Add[h], own.Key[h] = s.polys(op.Dst[h]), s.polys(op.Add[h]), s.operand(op.Key[h])
		}
		return r.KeySwitch(own)
	}, op.Dst[:]...)
}

func (r twinRing) Linear(op backend.Linear) error {
	return r.both("Linear", func(r backend.Ring, s side) error {
		own := op
		own.Dst, own.Src, own.Diagonals.Polys = s.polys(op.Dst), s.polys(op.Src), s.polys(op.Diagonals.Polys)
		own.Baby, own.Giant = s.steps(op.Baby), s.steps(op.Giant)
		return r.Linear(own)
	}, op.Dst)
}

func (r twinRing) Interleave(dst backend.Diagonals, first int, src backend.Polys) error {
	// An unwritten entry differs between the sides, so only what reads the diagonals compares them.
	return r.both("Interleave", func(r backend.Ring, s side) error {
		return r.Interleave(backend.Diagonals{Polys: s.polys(dst.Polys), Run: dst.Run}, first, s.polys(src))
	})
}

func (r twinRing) Write(dst backend.Polys, words []uint64) error {
	return r.both("Write", func(r backend.Ring, s side) error { return r.Write(s.polys(dst), words) }, dst)
}

func (r twinRing) WriteSlots(dst backend.Polys, words []uint64) error {
	return r.both("WriteSlots", func(r backend.Ring, s side) error { return r.WriteSlots(s.polys(dst), words) }, dst)
}

func (r twinRing) Unpack(dst backend.Polys, in []byte) error {
	return r.both("Unpack", func(r backend.Ring, s side) error { return r.Unpack(s.polys(dst), in) }, dst)
}

func (r twinRing) Encode(dst backend.Polys, in backend.Reals) error {
	return r.both("Encode", func(r backend.Ring, s side) error { return r.Encode(s.polys(dst), in) }, dst)
}

func (r twinRing) Read(words []uint64, src backend.Polys) error {
	return download(r, "Read", words, func(r backend.Ring, s side, out []uint64) error { return r.Read(out, s.polys(src)) })
}

func (r twinRing) ReadSlots(words []uint64, src backend.Polys) error {
	return download(r, "ReadSlots", words, func(r backend.Ring, s side, out []uint64) error { return r.ReadSlots(out, s.polys(src)) })
}

func (r twinRing) Pack(packed []byte, src backend.Polys) error {
	return download(r, "Pack", packed, func(r backend.Ring, s side, out []byte) error { return r.Pack(out, s.polys(src)) })
}

func (r twinRing) Dot(sums []uint64, x backend.Polys, y backend.Operand) error {
	return download(r, "Dot", sums, func(r backend.Ring, s side, out []uint64) error { return r.Dot(out, s.polys(x), s.operand(y)) })
}

func (r twinRing) Decode(reals backend.Reals, src backend.Polys) error {
	return download(r, "Decode", reals.Values, func(r backend.Ring, s side, out []float64) error {
		return r.Decode(backend.Reals{Values: out, Scale: reals.Scale, Slots: reals.Slots}, s.polys(src))
	})
}

func (r twinRing) Project(z []uint64, src backend.Polys, key backend.Projection) error {
	return download(r, "Project", z, func(r backend.Ring, s side, out []uint64) error { return r.Project(out, s.polys(src), key) })
}

func (r twinRing) ProjectBack(dst backend.Polys, weights []uint64, key backend.Projection) error {
	return r.both("ProjectBack", func(r backend.Ring, s side) error { return r.ProjectBack(s.polys(dst), weights, key) }, dst)
}

func (r twinRing) LimbSums(sums []int64, src backend.Polys, values []int16) error {
	return download(r, "LimbSums", sums, func(r backend.Ring, s side, out []int64) error { return r.LimbSums(out, s.polys(src), values) })
}

func (r twinRing) AddLimbs(op backend.AddLimbs) error {
	return r.both("AddLimbs", func(r backend.Ring, s side) error {
		own := op
		own.Dst, own.Src = s.polys(op.Dst), s.polys(op.Src)
		return r.AddLimbs(own)
	}, op.Dst)
}

func (r twinRing) AddRows(op backend.AddRows) error {
	return r.both("AddRows", func(r backend.Ring, s side) error {
		return r.AddRows(backend.AddRows{Dst: s.polys(op.Dst), X: s.polys(op.X), Y: s.polys(op.Y), Weights: op.Weights})
	}, op.Dst)
}

func (r twinRing) HashColumns(tree []byte, m backend.Matrix) error {
	return download(r, "HashColumns", tree, func(r backend.Ring, s side, out []byte) error {
		return r.HashColumns(out, backend.Matrix{Polys: s.polys(m.Polys)})
	})
}

func (r twinRing) ReadColumns(entries []uint64, m backend.Matrix, columns []uint32) error {
	return download(r, "ReadColumns", entries, func(r backend.Ring, s side, out []uint64) error {
		return r.ReadColumns(out, backend.Matrix{Polys: s.polys(m.Polys)}, columns)
	})
}
