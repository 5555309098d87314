package rlwe

import (
	"encoding/binary"
	"math/bits"

	"github.com/witan-fhe/witan/internal/backend"
)

// Kinds of the keys to and from the sparse secret under which a bootstrapping raises its modulus.
const (
	ToSparseKey   = 6
	FromSparseKey = 8
)

// SparseWeight is the number of nonzero coefficients in one party's part of a sparse secret.
const SparseWeight = 32

// SparseBasis is the primes of the key to a sparse secret: the first of Q and the
// first of P. A sparse secret is safe only under so small a modulus.
func (p *Params) SparseBasis() backend.Basis { return p.At(0) | p.Special()&-p.Special() }

// SparseRotations lists the Galois elements of the polynomials in a key from a sparse secret. The first is 1. The
// others are the baby steps of a bootstrapping's first matrix, which thus needs no key switch before it.
func (p *Params) SparseRotations() []uint64 {
	elements := []uint64{1}
	if layout := p.Bootstrap; layout != nil {
		stages := bits.Len(uint(p.N)) - 2
		stride := 1 << (stages * (layout.ToSlots - 1) / layout.ToSlots)
		for b := 1; b < min(layout.Babies, p.N/2/stride); b++ {
			elements = append(elements, backend.PowMod(5, uint64(b*stride), uint64(2*p.N)))
		}
	}
	return elements
}

// Sparse sets dst to the secret that seed determines, and returns dst. It is
// uniform among those with exactly weight coefficients of ±1; weight is at most N.
func (w *Work) Sparse(dst backend.Polys, seed [32]byte, weight int) backend.Polys {
	words := make([]uint64, w.N)
	defer clear(words)
	for draw := uint64(0); weight > 0; draw++ {
		block := Derive(&seed, "sparse secret", draw)
		if at := binary.LittleEndian.Uint64(block[:]) % uint64(w.N); words[at] == 0 {
			words[at] = 1 + uint64(block[8]&1)*(w.Q[0]-2)
			weight--
		}
		clear(block[:])
	}
	coefficients := w.Secret(w.At(0), 1)
	w.Do(func() error { return w.Ops.Write(coefficients, words) })
	return w.Eval(dst, backend.Form{Lift: &backend.Lift{Src: coefficients, Coefficients: true}})
}
