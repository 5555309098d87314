package cggi

import (
	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
)

// Circuit bootstrapping follows Wang and others, "Circuit
// Bootstrapping: Faster and Smaller". All ciphertexts here have rank 1.

// SelectorWord is coefficient 0 of a turned SelectorTable, on the scale of 2^32, if
// the phase was in the second half of a turn. In the first half it is the negation.
const SelectorWord = 1 << 27

// halfLevel is g_j/2 for SelectorGadget.
func (p *Params) halfLevel(j int) uint64 {
	return 1 << (p.Z.Ring.Width(primes(p.Z)) - (j+1)*SelectorGadget.Bits - 1)
}

// SelectorTable is the table whose rotation has (b − 1/2)·g_j as coefficient j,
// for every level, where the bit b says that the phase was in the second half of a turn.
func (p *Params) SelectorTable() []uint64 {
	table := make([]uint64, p.N)
	for i := range table {
		table[i] = p.Prime - p.halfLevel(i%SelectorGadget.Levels)
	}
	return table
}

// Selectors is RGSW ciphertexts of bits under SelectorGadget, in evaluation form.
type Selectors struct {
	// rows[p·Levels + j] has that row of each of them.
	rows []backend.Polys
}

// Slice views selectors from, …, to-1.
func (s Selectors) Slice(from, to int) Selectors {
	var part Selectors
	for _, row := range s.rows {
		part.rows = append(part.rows, row.Slice(2*from, 2*to))
	}
	return part
}

// monomials returns scratch polynomials c·X^(−e) + plus for each exponent e from 0 to N−1, in evaluation form.
func (w *Work) monomials(c, plus uint64, exponents []int) backend.Polys {
	q, residues := w.ring.Prime, make([]uint64, len(exponents)*w.N)
	for i, e := range exponents {
		row := residues[i*w.N:]
		if row[0] = (plus + c) % q; e > 0 {
			row[0], row[w.N-e] = plus, q-c
		}
	}
	return w.forward(w.Written(residues))
}

// Selectors returns scratch selectors from rotations of SelectorTable, which are in evaluation form.
func (w *Work) Selectors(rotated backend.Polys) Selectors {
	levels, count := SelectorGadget.Levels, rotated.Count
	plain, times := w.Temp(w.basis, levels*count), w.Temp(w.basis, levels*count)
	w.Step(func(w *Work) {
		// The trace multiplies by N, and keeps only the constant coefficient.
		q := w.ring.Prime
		inverse := backend.InvMod(uint64(w.N), q)
		exponents, halves := make([]int, levels), make([]uint64, levels*w.N)
		for j := range levels {
			exponents[j], halves[j*w.N] = j, backend.MulMod(w.ring.halfLevel(j), inverse, q)
		}
		from, to := plain, times
		if w.LogN%2 == 1 {
			from, to = to, from
		}
		w.Set(from,
			backend.Term{X: backend.Of(rotated), Y: backend.Operand{Polys: w.monomials(inverse, 0, exponents), Repeat: count}},
			backend.Term{X: backend.Operand{Polys: w.forward(w.Written(halves)), Repeat: count}, Only: one(w.basis, 0, 2)})
		masks, digits := w.Temp(w.basis, levels*count/2), w.Temp(w.basis, levels*count/2*TraceGadget.Levels)
		for i := w.LogN - 1; i >= 0; i-- {
			g := []uint64{w.ring.TraceElement(i)}
			w.Set(masks, backend.Term{X: backend.Operand{Polys: from.Every(1, 2), Galois: g}})
			key := w.keys.rows[TraceKey].Slice(2*i*TraceGadget.Levels, 2*(i+1)*TraceGadget.Levels)
			w.Set(to, append(w.switched(digits, w.inverse(masks, masks), key, TraceGadget),
				backend.Term{X: backend.Of(from)},
				backend.Term{X: backend.Operand{Polys: from, Galois: g}, Only: one(w.basis, 0, 2)})...)
			from, to = to, from
		}
		// (b, a) times z is b·z + a·z²: the mask b, and a switched by the key of z².
		digits = digits.Slice(0, masks.Count*SquareGadget.Levels)
		w.Set(times, append(w.switched(digits, w.inverse(masks, plain.Every(1, 2)), w.keys.rows[SquareKey], SquareGadget),
			backend.Term{X: backend.Operand{Polys: plain.Every(0, 2), Repeat: 2}, Only: one(w.basis, 1, 2)})...)
	})
	var s Selectors
	for _, all := range []backend.Polys{plain, times} {
		for j := range levels {
			s.rows = append(s.rows, all.Slice(j*count, (j+1)*count))
		}
	}
	return s
}

// switched returns the terms of Σ_j digit_j(x[k])·key[j] for each k, where x holds
// coefficients and the key has a ciphertext for each level.
func (w *Work) switched(digits, x, key backend.Polys, g backend.Gadget) []backend.Term {
	rows := make([]backend.Polys, g.Levels)
	for j := range rows {
		rows[j] = key.Slice(2*j, 2*j+2)
	}
	return w.products(digits, x, rows, g)
}

// products decomposes x into digits. It returns the terms of ciphertexts, each
// of which takes the next len(rows) digits and multiplies them by its ciphertext in each row.
func (w *Work) products(digits, x backend.Polys, rows []backend.Polys, g backend.Gadget) []backend.Term {
	w.Do(func() error { return w.torus.Decompose(digits, x, g) })
	terms := make([]backend.Term, len(rows))
	for r, row := range rows {
		terms[r] = backend.Term{X: backend.Operand{Polys: digits.Every(r, len(rows)), Repeat: 2}, Y: backend.Of(row)}
	}
	return terms
}

// addSelected adds b·change[k] to each ciphertext k of dst, where b is the bit of selector k
// modulo their number. Both are in evaluation form, and change is overwritten.
func (w *Work) addSelected(dst, change backend.Polys, s Selectors) {
	w.Step(func(w *Work) {
		digits := w.Temp(w.basis, change.Count*SelectorGadget.Levels)
		w.Set(dst, append(w.products(digits, w.inverse(change, change), s.rows, SelectorGadget), rlwe.Terms(dst)...)...)
	})
}

// Select is a batch of CMUXes: it sets ciphertext k of zero to that of one if the
// bit of selector k, modulo their number, is set. Both are in evaluation form, and one is overwritten.
func (w *Work) Select(zero, one backend.Polys, s Selectors) {
	w.addSelected(zero, w.Set(one, backend.Term{X: backend.Of(one)}, backend.Term{X: backend.Of(zero), Negate: true}), s)
}
