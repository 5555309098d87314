package backend

import (
	"iter"
	"math/bits"
)

// Basis is a set of primes: bit i stands for Params.Primes[i].
type Basis uint64

// Span returns the primes from, from+1, …, to-1.
func Span(from, to int) Basis { return (1<<(to-from) - 1) << from }

// Len counts the primes.
func (b Basis) Len() int { return bits.OnesCount64(uint64(b)) }

// Has reports whether prime i is in b.
func (b Basis) Has(i int) bool { return b>>i&1 == 1 }

// Covers reports whether every prime of other is in b.
func (b Basis) Covers(other Basis) bool { return other&^b == 0 }

// Rank counts the primes of b before prime i.
func (b Basis) Rank(i int) int { return (b & (1<<i - 1)).Len() }

// At returns the prime of the given rank.
func (b Basis) At(rank int) int {
	for range rank {
		b &= b - 1
	}
	return bits.TrailingZeros64(uint64(b))
}

// All yields the primes' indices in rising order.
func (b Basis) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := b; rest != 0; rest &= rest - 1 {
			if !yield(bits.TrailingZeros64(uint64(rest))) {
				return
			}
		}
	}
}

// Polys is a view of evenly spaced polynomials in a buffer. It owns nothing.
// The zero value means "absent".
type Polys struct {
	Buf    Buffer
	Offset int   // first row of the first polynomial
	Stride int   // rows from one polynomial to the next
	Count  int   // polynomials
	Stored Basis // the primes of one polynomial's consecutive rows
	Basis  Basis // those of them that the view includes
}

// Whole views a buffer as consecutive polynomials over basis.
func Whole(buf Buffer, basis Basis) Polys {
	n := basis.Len()
	return Polys{Buf: buf, Stride: n, Count: buf.Rows() / n, Stored: basis, Basis: basis}
}

// Row returns the buffer row of polynomial k modulo prime i.
func (p Polys) Row(k, i int) int { return p.Offset + k*p.Stride + p.Stored.Rank(i) }

// Over narrows or widens the view to other stored primes.
func (p Polys) Over(basis Basis) Polys {
	p.Basis = basis
	return p
}

// Slice views polynomials from, …, to-1.
func (p Polys) Slice(from, to int) Polys {
	p.Offset += from * p.Stride
	p.Count = to - from
	return p
}

// At views polynomial k.
func (p Polys) At(k int) Polys { return p.Slice(k, k+1) }

// Every views polynomials first, first+step, and so on.
func (p Polys) Every(first, step int) Polys {
	p.Offset += first * p.Stride
	p.Count = (p.Count - first + step - 1) / step
	p.Stride *= step
	return p
}

// Free frees the whole buffer behind the view, if there is one.
func (p Polys) Free() {
	if p.Buf != nil {
		p.Buf.Free()
	}
}
