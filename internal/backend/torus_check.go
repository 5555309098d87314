package backend

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

// MaxSampleDimension bounds the dimension of LWE samples.
const MaxSampleDimension = 1 << 13

// CheckAllocSamples checks the arguments of AllocSamples.
func CheckAllocSamples(dimension, count int) error {
	if dimension < 1 || dimension > MaxSampleDimension || count < 1 {
		return fmt.Errorf("backend: cannot allocate %d samples of dimension %d", count, dimension)
	}
	return nil
}

// CheckSamples checks that v lies inside its buffer and has the given dimension.
// The backend itself checks that the buffer was allocated for that dimension.
func CheckSamples(v Samples, dimension int) error {
	switch {
	case v.Buf == nil:
		return errors.New("backend: samples are missing")
	case v.Count < 1 || v.Offset < 0 || v.Offset+v.Count > v.Buf.Rows():
		return fmt.Errorf("backend: %d samples from row %d do not fit %d rows", v.Count, v.Offset, v.Buf.Rows())
	}
	return checkLength("words in a mask", v.Dimension, dimension)
}

// CheckSampleWords checks the arguments of WriteSamples and ReadSamples.
func CheckSampleWords(v Samples, words []uint32) error {
	return cmp.Or(CheckSamples(v, v.Dimension), checkLength("words", len(words), v.Count*(v.Dimension+1)))
}

// CheckCombine checks the arguments of Combine. An empty list is allowed.
func CheckCombine(dst, src Samples, sums []Combination) error {
	if err := cmp.Or(CheckSamples(dst, src.Dimension), CheckSamples(src, src.Dimension)); err != nil {
		return err
	}
	written, err := targets(dst, len(sums), func(k int) int { return sums[k].To })
	if err != nil {
		return err
	}
	for _, sum := range sums {
		for _, t := range sum.Terms {
			if t.From < 0 || t.From >= src.Count {
				return fmt.Errorf("backend: there is no sample %d among %d", t.From, src.Count)
			}
			if dst.Buf == src.Buf && written[src.Offset+t.From] {
				return fmt.Errorf("backend: sample %d is both read and written", t.From)
			}
		}
	}
	return nil
}

// targets returns the buffer rows of n distinct samples of dst.
func targets(dst Samples, n int, to func(k int) int) (map[int]bool, error) {
	rows := make(map[int]bool, n)
	for k := range n {
		at := to(k)
		if at < 0 || at >= dst.Count || rows[dst.Offset+at] {
			return nil, fmt.Errorf("backend: sample %d is written twice, or is not among %d", at, dst.Count)
		}
		rows[dst.Offset+at] = true
	}
	return rows, nil
}

// CheckSwitchKey checks the arguments of NewSwitchKey.
func CheckSwitchKey(s SwitchShape, words []uint32) error {
	return cmp.Or(CheckAllocSamples(s.From, 1), CheckAllocSamples(s.To, 1), s.Gadget.check(4, 30),
		checkLength("words", len(words), s.From*s.Gadget.Levels*(s.To+1)))
}

// CheckSwitch checks the arguments of Switch.
func CheckSwitch(dst, src Samples, key SwitchKey) error {
	if key == nil || dst.Buf == src.Buf {
		return errors.New("backend: a key switch needs a key and two buffers")
	}
	s := key.Shape()
	return cmp.Or(CheckSamples(dst, s.To), CheckSamples(src, s.From), checkLength("samples", src.Count, dst.Count))
}

func (g Gadget) check(digitBits, width int) error {
	if g.Levels < 1 || g.Bits < 1 || g.Bits > digitBits || g.Levels > width/g.Bits {
		return fmt.Errorf("backend: a gadget of %d×%d bits does not fit %d bits, %d a digit", g.Levels, g.Bits, width, digitBits)
	}
	return nil
}

// RotationKind checks the argument of NewRotationKey, and returns its place in RotationKinds.
func (p *Params) RotationKind(s RotationShape) (int, error) {
	if err := p.CheckAlloc(s.Basis, 1); err != nil {
		return 0, err
	}
	if s.Dimension < 2 || s.Dimension > MaxRotationDimension || s.Dimension%2 != 0 {
		return 0, fmt.Errorf("backend: dimension %d is not even and from 2 to %d", s.Dimension, MaxRotationDimension)
	}
	want := RotationKind{p.LogN, s.Basis.Len(), bits.Len64(p.Primes[s.Basis.At(0)]), s.Rank, s.Gadget, s.Pairs}
	kind := slices.Index(RotationKinds[:], want)
	if kind < 0 || p.Width(s.Basis) != want.Primes*want.PrimeBits {
		return 0, fmt.Errorf("backend: there is no rotation of the kind %+v", want)
	}
	return kind, nil
}

// CheckLoadRotationKey checks the arguments of LoadRotationKey.
func (p *Params) CheckLoadRotationKey(key RotationKey, first int, columns []Polys) error {
	if key == nil || len(columns) != key.Shape().Rank+1 {
		return fmt.Errorf("backend: the rotation key is missing, or does not have %d columns", len(columns))
	}
	s, rows := key.Shape(), columns[0].Count
	if step := s.Choices() * s.Rows(); rows%step != 0 || first < 0 || first > s.Steps()-rows/step {
		return fmt.Errorf("backend: %d rows from step %d are not whole steps among %d", rows, first, s.Steps())
	}
	var err error
	for _, column := range columns {
		err = cmp.Or(err, p.CheckView(column, s.Basis), checkLength("rows", column.Count, rows))
	}
	return err
}

// CheckRotation checks the argument of Rotate.
func (p *Params) CheckRotation(op Rotation) error {
	if op.Key == nil || op.Dst.Basis != op.Key.Shape().Basis || op.Coarse < 0 || op.Coarse > MaxCoarse {
		return fmt.Errorf("backend: a rotation needs a key over primes %#x, and a coarseness from 0 to %d", op.Dst.Basis, MaxCoarse)
	}
	for _, table := range op.Table {
		if table < 0 || table >= op.Tables.Count {
			return fmt.Errorf("backend: there is no table %d among %d", table, op.Tables.Count)
		}
	}
	s := op.Key.Shape()
	return cmp.Or(p.CheckView(op.Dst, 0), p.CheckView(op.Tables, s.Basis), CheckSamples(op.Src, s.Dimension),
		checkLength("polynomials", op.Dst.Count, op.Src.Count*(s.Rank+1)), checkLength("table numbers", len(op.Table), op.Src.Count))
}

// CheckExtraction checks the argument of Extract. An empty list is allowed.
func (p *Params) CheckExtraction(op Extraction) error {
	rank := max(op.Dst.Dimension/p.N, 1)
	err := cmp.Or(p.CheckView(op.Src, 0), checkLength("primes", op.Src.Basis.Len(), 1), CheckSamples(op.Dst, rank*p.N))
	if err != nil {
		return err
	}
	for _, pick := range op.Picks {
		if pick.From < 0 || pick.From >= op.Src.Count/(rank+1) || pick.At < 0 || pick.At >= p.N {
			return fmt.Errorf("backend: there is no coefficient %d in ciphertext %d", pick.At, pick.From)
		}
	}
	_, err = targets(op.Dst, len(op.Picks), func(k int) int { return op.Picks[k].To })
	return err
}

// CheckDecompose checks the arguments of Decompose.
func (p *Params) CheckDecompose(dst, src Polys, g Gadget) error {
	if err := cmp.Or(p.CheckView(dst, 0), p.CheckView(src, dst.Basis), checkLength("primes", src.Basis.Len(), 1)); err != nil {
		return err
	}
	width := p.Width(dst.Basis) - 1
	return cmp.Or(g.check(width, width), checkLength("polynomials", dst.Count, src.Count*g.Levels))
}
