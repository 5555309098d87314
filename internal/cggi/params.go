// Package cggi is the arithmetic under package tfhe and its ceremony: the
// presets, their noise, the layout of the keys, and the batched operations of
// Chillotti, Gama, Georgieva and Izabachène's scheme. It does not track the
// noise of values; its callers do.
//
// There are three secrets. The LWE key s has Dimension bits, and serves only
// between a key switch and a rotation. The ring key z has Rank·N bits, and values
// rest under it, as LWE samples modulo 2^32. The release key S is a sum of
// ternary polynomials in a ring whose modulus has room for flooding.
package cggi

import (
	"crypto/sha256"
	"fmt"
	"sync"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
)

// MaxParties is the largest group under whose keys every preset fails less often than 2^-128.
const MaxParties = 16

// Literal lists a parameter set.
type Literal struct {
	Name string
	// Dimension is the length of s, and Deviation that of each party's Gaussian
	// noise under it, modulo 2^32.
	Dimension int
	Deviation float64
	// z is Rank polynomials of degree 2^LogN, modulo Prime.
	Rank, LogN int
	Prime      uint64
	// Rotation and Switch are the gadgets of those keys.
	Rotation, Switch backend.Gadget
	// Nibbles says that a 4-bit value with a bit of padding can be bootstrapped.
	Nibbles bool
	// Tables says that there are keys for circuit bootstrapping. It needs Rank 1.
	Tables bool
}

// The gadgets that all presets share.
var (
	SquashGadget   = backend.Gadget{Levels: 2, Bits: 34}
	TraceGadget    = backend.Gadget{Levels: 5, Bits: 8}
	SquareGadget   = backend.Gadget{Levels: 2, Bits: 18}
	SelectorGadget = backend.Gadget{Levels: 1 << SelectorCoarse, Bits: 4}
)

// SelectorCoarse is the Rotation.Coarse at which one rotation of SelectorTable gives every level.
const SelectorCoarse = 2

// Literals returns the presets, cheapest first. They never change once released.
func Literals() []Literal {
	return []Literal{{
		Name: "gate", Dimension: 760, Deviation: 54723, Rank: 3, LogN: 9, Prime: 0x3ffff401,
		Rotation: backend.Gadget{Levels: 2, Bits: 8}, Switch: backend.Gadget{Levels: 6, Bits: 2},
	}, {
		Name: "int4", Dimension: 960, Deviation: 1736, Rank: 1, LogN: 11, Prime: 0x3ffffffffc001, Nibbles: true,
		Rotation: backend.Gadget{Levels: 1, Bits: 22}, Switch: backend.Gadget{Levels: 9, Bits: 2},
	}, {
		Name: "lut", Dimension: 760, Deviation: 54723, Rank: 1, LogN: 11, Prime: 0x3ffffffffc001, Tables: true,
		Rotation: backend.Gadget{Levels: 2, Bits: 15}, Switch: backend.Gadget{Levels: 6, Bits: 2},
	}}
}

// Release is the ring of S, the same for every preset. Its plaintext prime lets
// the protocols that make, deal and test a BFV key serve S too.
var Release = sync.OnceValue(func() *rlwe.Params {
	return rlwe.Build([]rlwe.Literal{{Name: "release", LogN: 12, Q: []uint64{0x1ffffffffb4001, 0x1ffffffffa4001}, T: []uint64{0x10001}}})[0]
})

// Params is a Literal with its rings.
type Params struct {
	Literal
	// Z is the ring of z, whose one prime is Prime.
	Z *rlwe.Params
	N int
	// ID tells parameter sets apart in stored data.
	ID [8]byte
}

// Catalog returns the presets. Only package testpreset replaces it.
var Catalog = sync.OnceValue(func() []*Params { return Build(Literals()) })

// Build completes literals that are part of the program.
func Build(literals []Literal) []*Params {
	built := make([]*Params, len(literals))
	for i, l := range literals {
		z := rlwe.Build([]rlwe.Literal{{Name: l.Name, LogN: l.LogN, Q: []uint64{l.Prime}}})[0]
		sum := sha256.Sum256(fmt.Appendf(nil, "tfhe %d %.0f %d %d %x %d %d %d %d", l.Dimension, l.Deviation, l.Rank, l.LogN, l.Prime,
			l.Rotation.Levels, l.Rotation.Bits, l.Switch.Levels, l.Switch.Bits))
		built[i] = &Params{Literal: l, Z: z, N: z.N, ID: [8]byte(sum[:])}
	}
	return built
}

// Length is the number of bits in z, and so the dimension of a resting sample.
func (p *Params) Length() int { return p.Rank * p.N }

// Ring is a preset on a backend, under the keys of a number of parties.
type Ring struct {
	*Params
	Parties int
	// Main is the ring of z, and Release that of S.
	Main, Release *rlwe.Ring
}

// NewRing prepares p on b.
func NewRing(b backend.Backend, p *Params, parties int) (*Ring, error) {
	main, err := b.Ring(p.Z.Ring)
	if err != nil {
		return nil, err
	}
	release, err := b.Ring(Release().Ring)
	if err != nil {
		return nil, err
	}
	return &Ring{
		Params: p, Parties: parties,
		Main:    &rlwe.Ring{Params: p.Z, Backend: b, Ops: main},
		Release: &rlwe.Ring{Params: Release(), Backend: b, Ops: release},
	}, nil
}

// Matches checks that a value which the ring from made is usable here.
func (r *Ring) Matches(from *Ring) error {
	switch {
	case from == nil:
		return rlwe.ErrFreed
	case from.Params != r.Params:
		return fmt.Errorf("%w: a value of preset %s is used with preset %s", rlwe.ErrMismatch, from.Name, r.Name)
	case from.Main.Backend != r.Main.Backend:
		return fmt.Errorf("%w: a value of one backend is used on another", rlwe.ErrMismatch)
	case from.Parties > r.Parties:
		return fmt.Errorf("%w: a value has the noise of %d parties, but the setting allows for %d", rlwe.ErrMismatch, from.Parties, r.Parties)
	}
	return nil
}
