// Package backend is the contract between the mathematics and the hardware:
// batched, fused operations on polynomials of Z_q[X]/(X^N+1), in residue form,
// in buffers that the backend owns.
//
// Every operation is defined down to the bit, so all backends agree. Residues
// are canonical (in [0, q), never in Montgomery form). A polynomial is in
// evaluation form unless stated: row entry j is its value at ψ^(2·rev(j)+1),
// which is Lattigo's order.
//
// Operations take effect in the order of their calls, and may run after the
// call returns; one that hands data to the host waits for it. Slices passed in
// are not kept. Everything is safe for concurrent use on distinct outputs.
// Implementations call the Check functions first, so a malformed call is an
// error on every backend alike.
package backend

import (
	"errors"
	"fmt"
)

// Backend is a processor and its memory.
type Backend interface {
	// Name is "cpu" or "cuda".
	Name() string
	// Device describes the hardware, for people.
	Device() string
	// Ring returns the operations for p. It is cheap after the first call with p.
	Ring(p *Params) (Ring, error)
	// Staging returns host memory, aligned to 8 bytes, that this backend copies
	// to and from fastest. Any other slice works too.
	Staging(bytes int) (mem []byte, free func(), err error)
	// Sync waits for all operations called so far.
	Sync() error
	// Memory reports the bytes in live buffers, and those held including the pool.
	Memory() (live, held int64)
	Close() error
}

// Buffer is a backend's memory: rows of N residues.
type Buffer interface {
	Rows() int
	// Free returns the memory to the pool; operations already called still see
	// it. A second call does nothing. A buffer that becomes unreachable is
	// freed by the garbage collector, but late.
	Free()
}

// Place says where a buffer lives.
type Place uint8

const (
	// OnDevice is the processor's own memory.
	OnDevice Place = iota
	// OnHost is host memory, streamed in when used. It suits evaluation keys.
	OnHost
)

// Ring is the set of operations for one Params.
//
// An operation covers dst.Count polynomials and the primes of dst.Basis; its
// inputs must hold at least those primes. An output may overlap an input only
// where stated, and then only as the same rows for the same polynomial and prime.
type Ring interface {
	Params() *Params
	// Torus returns the TFHE operations. The first call may be slow.
	Torus() (Torus, error)
	ProofOps

	// Alloc returns count polynomials over basis, with arbitrary contents.
	Alloc(basis Basis, count int, place Place) (Polys, error)

	// Eval sets dst to the form. An empty form writes zeros, which erases a secret.
	Eval(dst Polys, form Form) error
	// SumPair sets each of two outputs of one shape to the sum of its addends, in one
	// launch. Both have as many, up to MaxPairAddends. No output overlaps an addend.
	SumPair(dst [2]Polys, addends [2][]Polys) error
	// NTT takes coefficients to evaluations. dst may be src.
	NTT(dst, src Polys) error
	// InverseNTT takes evaluations to coefficients. dst may be src.
	InverseNTT(dst, src Polys) error
	// Tensor multiplies ciphertexts.
	Tensor(op Tensor) error
	// KeySwitch applies an evaluation key.
	KeySwitch(op KeySwitch) error
	// Linear multiplies a ciphertext by a plaintext matrix.
	Linear(op Linear) error
	// Interleave stores src, which must not overlap dst, as diagonals first, first+1
	// and so on: of diagonal t, it keeps the entries j with j ≡ t modulo dst.Run.
	Interleave(dst Diagonals, first int, src Polys) error
	// Dot sets out[k·primes+i] to Σ_j x[k][j]·y[k][j] modulo the i-th prime of x.Basis.
	Dot(out []uint64, x Polys, y Operand) error

	// Write copies canonical residues in: polynomial by polynomial, prime by prime.
	Write(dst Polys, words []uint64) error
	// Read is the inverse of Write.
	Read(words []uint64, src Polys) error
	// WriteSlots is Write, with word i of each row stored at Params.SlotIndex()[i].
	// Over a plaintext prime, this is BFV's slot encoding. It accepts any words: on
	// ErrUnreduced, dst holds arbitrary values.
	WriteSlots(dst Polys, words []uint64) error
	// ReadSlots is the inverse of WriteSlots.
	ReadSlots(words []uint64, src Polys) error

	// Pack writes rows in Read's order, each residue in as many bits as its
	// prime has, least significant bit first. len(out) is Params.PackedSize.
	Pack(out []byte, src Polys) error
	// Unpack is the inverse of Pack, and safe on untrusted bytes. On
	// ErrUnreduced, dst holds arbitrary values.
	Unpack(dst Polys, in []byte) error

	// Encode sets dst to the evaluations of the scaled, rounded reals.
	Encode(dst Polys, in Reals) error
	// Decode is the inverse of Encode, modulo the primes of src.Basis.
	Decode(out Reals, src Polys) error
}

// MaxPairAddends is the most addends of each sum of SumPair.
const MaxPairAddends = 16

// ErrTooLarge reports a slot beyond Reals.MaxSquare.
var ErrTooLarge = errors.New("a value to encode is beyond its bound")

// ErrUnreduced reports a residue that is not below its prime.
var ErrUnreduced = errors.New("a coefficient is not reduced modulo its prime")

// MemoryError reports an allocation that cannot fit.
type MemoryError struct{ Needed, Free int64 }

func (e *MemoryError) Error() string {
	return fmt.Sprintf("out of device memory: %d bytes needed, %d free", e.Needed, e.Free)
}
