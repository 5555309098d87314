package cpu

import (
	"cmp"
	"math/bits"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/backend"
)

type ring struct {
	b       *Backend
	p       *backend.Params
	n       int
	moduli  []*modulus
	reverse []uint16 // bit reversal, for automorphisms
	lifts   sync.Map // backend.Basis to *liftTable
}

func newRing(b *Backend, p *backend.Params) *ring {
	r := &ring{b: b, p: p, n: p.N, reverse: make([]uint16, p.N)}
	for i := range p.Primes {
		r.moduli = append(r.moduli, newModulus(p, i, b.vector))
	}
	for j := range r.reverse {
		r.reverse[j] = bits.Reverse16(uint16(j)) >> (16 - p.LogN)
	}
	return r
}

func (r *ring) Params() *backend.Params { return r.p }

// eachRow runs do in parallel for polynomial k and prime i of v. The rows are
// numbered in the order of Read.
func (r *ring) eachRow(v backend.Polys, do func(row, k, i int)) {
	primes := v.Basis.Len()
	r.b.each(v.Count*primes, func(row int) { do(row, row/primes, v.Basis.At(row%primes)) })
}

func (r *ring) NTT(dst, src backend.Polys) error {
	if err := cmp.Or(r.p.CheckPair(dst, src), r.usable(dst, src)); err != nil {
		return err
	}
	r.eachRow(dst, func(_, k, i int) { r.moduli[i].ntt(r.row(dst, k, i), r.row(src, k, i)) })
	return nil
}

func (r *ring) InverseNTT(dst, src backend.Polys) error {
	if err := cmp.Or(r.p.CheckPair(dst, src), r.usable(dst, src)); err != nil {
		return err
	}
	r.eachRow(dst, func(_, k, i int) { r.moduli[i].inverseNTT(r.row(dst, k, i), r.row(src, k, i), 1) })
	return nil
}

// copyRows pairs each row of v with its place among the host's words.
func (r *ring) copyRows(v backend.Polys, words []uint64, do func(row, host []uint64)) error {
	if err := cmp.Or(r.p.CheckWords(v, words), r.usable(v)); err != nil {
		return err
	}
	r.eachRow(v, func(row, k, i int) { do(r.row(v, k, i), words[row*r.n:][:r.n]) })
	return nil
}

func (r *ring) Write(dst backend.Polys, words []uint64) error {
	return r.copyRows(dst, words, func(row, host []uint64) { copy(row, host) })
}

func (r *ring) Read(words []uint64, src backend.Polys) error {
	return r.copyRows(src, words, func(row, host []uint64) { copy(host, row) })
}

func (r *ring) WriteSlots(dst backend.Polys, words []uint64) error {
	err := r.copyRows(dst, words, func(row, host []uint64) {
		for s, j := range r.p.SlotIndex() {
			row[j] = host[s]
		}
	})
	for row := 0; err == nil && row < len(words)/r.n; row++ {
		if slices.Max(words[row*r.n:][:r.n]) >= r.p.Primes[dst.Basis.At(row%dst.Basis.Len())] {
			err = backend.ErrUnreduced
		}
	}
	return err
}

func (r *ring) ReadSlots(words []uint64, src backend.Polys) error {
	return r.copyRows(src, words, func(row, host []uint64) {
		for s, j := range r.p.SlotIndex() {
			host[s] = row[j]
		}
	})
}
