package cpu

import (
	"cmp"
	"errors"

	"github.com/witan-fhe/witan/internal/backend"
)

// rotationKey holds its GLWE ciphertexts in order, in evaluation form.
type rotationKey struct {
	backend.Polys
	shape backend.RotationShape
}

func (k rotationKey) Shape() backend.RotationShape { return k.shape }

func (t torus) NewRotationKey(s backend.RotationShape) (backend.RotationKey, error) {
	if _, err := t.p.RotationKind(s); err != nil {
		return nil, err
	}
	return rotationKey{t.alloc(s.Basis, s.Steps()*s.Choices()*s.Rows()*(s.Rank+1)), s}, nil
}

func (t torus) ownKey(key backend.RotationKey) (rotationKey, error) {
	own, ok := key.(rotationKey)
	if !ok {
		return own, errors.New("cpu: a rotation key belongs to another backend")
	}
	return own, t.usable(own.Polys)
}

func (t torus) LoadRotationKey(key backend.RotationKey, first int, columns []backend.Polys) error {
	own, err := t.ownKey(key)
	if err := cmp.Or(t.p.CheckLoadRotationKey(key, first, columns), err, t.usable(columns...)); err != nil {
		return err
	}
	before := first * own.shape.Choices() * own.shape.Rows()
	for c, column := range columns {
		dst := own.Every(c, len(columns)).Slice(before, before+column.Count)
		t.eachRow(dst, func(_, k, i int) { copy(t.row(dst, k, i), t.row(column, k, i)) })
	}
	return nil
}

func (t torus) Rotate(op backend.Rotation) error {
	key, err := t.ownKey(op.Key)
	if err := cmp.Or(t.p.CheckRotation(op), err, t.usable(op.Dst, op.Tables), usableSamples(op.Src)); err != nil {
		return err
	}
	size, words := key.shape.Rank+1, key.shape.Dimension+1
	t.eachGroup(op.Src.Count, func(from, to int) {
		r := t.newRotator(key)
		defer r.release()
		exponents := make([]int, (to-from)*words)
		for k := from; k < to; k++ {
			e := exponents[(k-from)*words:][:words]
			t.p.Exponents(e, sample(op.Src, k), op.Coarse)
			r.start(op.Dst.Slice(k*size, (k+1)*size), op.Tables.At(op.Table[k]), e[words-1])
		}
		for step := range key.shape.Steps() {
			for k := from; k < to; k++ {
				r.step(op.Dst.Slice(k*size, (k+1)*size), step, exponents[(k-from)*words:])
			}
		}
	})
	return nil
}

// rotator is one worker's scratch space for blind rotation.
type rotator struct {
	torus
	key    rotationKey
	fields []digitField // for one prime
	// digits has a polynomial for each row of an RGSW ciphertext. The others have a row
	// for each choice, and are used prime by prime.
	digits             backend.Polys
	monomials, product *slab
}

func (t torus) newRotator(key rotationKey) *rotator {
	s := key.shape
	r := &rotator{torus: t, key: key, digits: t.alloc(s.Basis, s.Rows())}
	r.monomials, r.product = t.b.take(s.Choices()*t.n), t.b.take(s.Choices()*t.n)
	for j := 0; j < s.Gadget.Levels && s.Basis.Len() == 1; j++ {
		r.fields = append(r.fields, newSplitter(s.Gadget, t.p.Width(s.Basis)).level(j))
	}
	return r
}

func (r *rotator) release() {
	r.digits.Free()
	r.monomials.release()
	r.product.release()
}

// start sets the accumulator to the trivial encryption of X^(−e)·table.
func (r *rotator) start(acc, table backend.Polys, e int) {
	for i := range acc.Basis.All() {
		for c := 1; c < acc.Count; c++ {
			clear(r.row(acc, c, i))
		}
		body, src := r.row(acc, 0, i), r.row(table, 0, i)
		for j := range body {
			if body[j] = src[(j+e)&(r.n-1)]; (j+e)&r.n != 0 {
				body[j] = r.moduli[i].neg(body[j])
			}
		}
	}
}

func (r *rotator) step(acc backend.Polys, step int, e []int) {
	shape, turns := r.key.shape, [3]int{e[step]}
	if shape.Pairs {
		turns = [3]int{e[2*step], e[2*step+1], e[2*step] + e[2*step+1]}
	}
	r.decompose(acc)
	choices, rows := shape.Choices(), shape.Rows()
	for i := range acc.Basis.All() {
		s := newSum(r.moduli[i], r.n)
		s.reduced = true
		for row := range rows {
			digit := r.row(r.digits, row, i)
			s.m.ntt(digit, digit)
		}
		for b := range choices {
			r.monomial(r.monomials.row(b, r.n), s.m, turns[b])
		}
		for c := range acc.Count {
			change, old := r.product.row(0, r.n), r.row(acc, c, i)
			for at := 0; at < r.n; at += s.n {
				for b := range choices {
					for row := range rows {
						s.addProduct(r.row(r.digits, row, i)[at:], r.row(r.key.Polys, ((step*choices+b)*rows+row)*acc.Count+c, i)[at:])
					}
					s.flush(r.product.row(b, r.n)[at:])
				}
				for b := range choices {
					s.addProduct(r.product.row(b, r.n)[at:], r.monomials.row(b, r.n)[at:])
				}
				s.flush(change[at:])
			}
			s.m.inverseNTT(change, change, 1)
			for at := 0; at < r.n; at += s.n {
				s.addScaled(old[at:], 1)
				s.addScaled(change[at:], 1)
				s.flush(old[at:])
			}
		}
		s.release()
	}
}

// decompose sets r.digits to the accumulator's digits, as coefficients.
func (r *rotator) decompose(acc backend.Polys) {
	g, i := r.key.shape.Gadget, acc.Basis.At(0)
	for c := range acc.Count {
		for j := range r.fields {
			r.moduli[i].digit(r.row(r.digits, c*g.Levels+j, i), r.row(acc, c, i), &r.fields[j])
		}
		if r.fields == nil {
			pair := func(v backend.Polys, k int) [2][]uint64 {
				return [2][]uint64{r.row(v, k, i), r.row(v, k, acc.Basis.At(1))}
			}
			splitPair([2][2][]uint64{pair(r.digits, 2*c), pair(r.digits, 2*c+1)}, pair(acc, c), [2]*modulus{r.moduli[i], r.moduli[acc.Basis.At(1)]}, g)
		}
	}
}

// monomial sets dst to X^(−t) − 1, in evaluation form.
func (r *rotator) monomial(dst []uint64, m *modulus, t int) {
	powers := m.powersLessOne()
	mask := len(powers) - 1
	for j, e := range r.reverse[:len(dst)] {
		dst[j] = powers[(2*int(e)+1)*-t&mask]
	}
}
