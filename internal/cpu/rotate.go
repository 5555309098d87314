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
		r.moduli[i].turn(r.row(acc, 0, i), r.row(table, 0, i), e)
	}
}

func (r *rotator) step(acc backend.Polys, step int, e []int) {
	r.decompose(acc)
	for i := range acc.Basis.All() {
		s := newSum(r.moduli[i], r.n)
		s.reduced = true
		for row := range r.digits.Count {
			digit := r.row(r.digits, row, i)
			s.m.ntt(digit, digit)
		}
		if r.key.shape.Pairs {
			r.addPair(s, acc, step, i, [3]int{e[2*step], e[2*step+1], e[2*step] + e[2*step+1]})
		} else {
			r.addSingle(s, acc, step, i, e[step])
		}
		s.release()
	}
}

// multiply sets dst to polynomial c, modulo prime i, of the digits' product with an RGSW ciphertext.
func (r *rotator) multiply(s *sum, dst []uint64, rgsw, c, i int) {
	rows, size := r.digits.Count, r.key.shape.Rank+1
	for at := 0; at < r.n; at += s.n {
		for row := range rows {
			s.addProduct(r.row(r.digits, row, i)[at:], r.row(r.key.Polys, (rgsw*rows+row)*size+c, i)[at:])
		}
		s.flush(dst[at:])
	}
}

// addPair applies its monomials to evaluations, so that three products share an inverse NTT.
func (r *rotator) addPair(s *sum, acc backend.Polys, step, i int, turns [3]int) {
	for b, turn := range turns {
		r.monomial(r.monomials.row(b, r.n), s.m, turn)
	}
	for c := range acc.Count {
		change, old := r.product.row(0, r.n), r.row(acc, c, i)
		for b := range turns {
			r.multiply(s, r.product.row(b, r.n), step*len(turns)+b, c, i)
		}
		for at := 0; at < r.n; at += s.n {
			for b := range turns {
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
}

// addSingle applies its monomial to coefficients, which it only moves.
func (r *rotator) addSingle(s *sum, acc backend.Polys, step, i, turn int) {
	product, turned, q := r.product.words, r.monomials.words, s.m.q
	for c := range acc.Count {
		r.multiply(s, product, step, c, i)
		s.m.inverseNTT(product, product, 1)
		s.m.turn(turned, product, turn)
		old := r.row(acc, c, i)
		for j, x := range old {
			old[j] = fold(fold(x+turned[j], q)+q-product[j], q)
		}
	}
}

// turn sets the coefficients dst to those of X^(−e)·src, for e below 2N.
func (m *modulus) turn(dst, src []uint64, e int) {
	n := len(src)
	negated := dst[n-e%n:]
	if e >= n {
		negated = dst[:n-e%n]
	}
	copy(dst[copy(dst, src[e%n:]):], src)
	m.scale(negated, negated, m.q-1)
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
