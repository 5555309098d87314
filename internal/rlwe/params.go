// Package rlwe is the ring arithmetic under schemes and protocol: a preset's
// primes, scratch memory, keys, and the few multi-step operations. It checks
// neither levels nor noise; its callers do.
package rlwe

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/backend"
)

// Literal lists a parameter set.
type Literal struct {
	Name string
	LogN int
	// Q, P and T are the ciphertext, special and BFV plaintext primes.
	Q, P, T []uint64
	// Scale is the CKKS scale, or 0 if the set does not serve CKKS. A rescaling
	// removes Step primes, and leaves at least Base.
	Scale      float64
	Base, Step int
	// DigitSizes counts the primes in each digit of a key switch, from the first prime on. Further digits have as
	// many as P. No digit should be much larger than P, but one can hold more primes if they are smaller.
	DigitSizes []int
	// Bootstrap is nil unless the set serves CKKS bootstrapping.
	Bootstrap *Bootstrap
}

// Bootstrap says how a bootstrapping spends the primes of Q, from the last one down.
type Bootstrap struct {
	// Reserved is how many of the last primes no other computation uses.
	Reserved int
	// ToSlots and ToCoefficients count the matrices of the two transforms, at least
	// two each, which take a prime each. Reduction is the least depth of the
	// modular reduction between them.
	ToSlots, Reduction, ToCoefficients int
	// Babies is the most baby steps of a matrix, a power of two. With Chained, its
	// giant steps follow one another, and so share a key.
	Babies  int
	Chained bool
	// A pass multiplies its input by up to 2^Shift, or 2^SlimShift in the slim order,
	// and divides the result again. More lets the last pass see a finer residual,
	// and leaves fewer bits to the constants that divide.
	Shift, SlimShift int
}

// Params is a checked Literal. Its ring lists Q, P and T, and then the
// auxiliary primes of a BFV product.
type Params struct {
	Literal
	Ring *backend.Params
	N    int
	// ID tells parameter sets apart in stored keys.
	ID [8]byte

	mu     sync.RWMutex
	ratios map[ratio]backend.Scalars
}

// auxiliaryBits keeps the auxiliary primes on the backends' fast paths.
const auxiliaryBits = 50

// NewParams checks the form of l, but not its security.
func NewParams(l Literal) (*Params, error) {
	if len(l.Q) == 0 || l.LogN < backend.MinLogN || l.LogN > backend.MaxLogN {
		return nil, fmt.Errorf("parameters need a ciphertext prime, and log N from %d to %d", backend.MinLogN, backend.MaxLogN)
	}
	if l.Scale != 0 && (!(l.Scale >= 1) || math.IsInf(l.Scale, 0) || l.Step < 1 || l.Base < 1) {
		return nil, errors.New("CKKS needs a finite scale of at least 1, and at least one prime a level")
	}
	primes := slices.Concat(l.Q, l.P, l.T)
	p := &Params{Literal: l, N: 1 << l.LogN, ratios: map[ratio]backend.Scalars{}}
	id := fmt.Appendf(nil, "%d %x %x", l.LogN, l.Q, l.P)
	if len(l.DigitSizes) > 0 {
		id = fmt.Append(id, l.DigitSizes)
	}
	sum := sha256.Sum256(id)
	copy(p.ID[:], sum[:])
	if len(l.T) > 0 && len(l.P) > 0 {
		count := p.auxiliaryCount(p.Ceiling(), slices.Max(l.T))
		primes = append(primes, PrimesBelow(auxiliaryBits, l.LogN, count, primes)...)
	}
	var err error
	if p.Ring, err = backend.NewParams(l.LogN, primes); err != nil {
		return nil, err
	}
	return p, nil
}

// PrimesBelow returns the count largest NTT primes under 2^bits that are not taken.
func PrimesBelow(bits, logN, count int, taken []uint64) []uint64 {
	var primes []uint64
	step := uint64(2) << logN
	for q := 1<<bits + 1 - step; len(primes) < count; q -= step {
		if !slices.Contains(taken, q) && new(big.Int).SetUint64(q).ProbablyPrime(0) {
			primes = append(primes, q)
		}
	}
	return primes
}

// Top is the highest level. A level is the index of a ciphertext's last prime.
func (p *Params) Top() int { return len(p.Q) - 1 }

// Ceiling is the highest level outside a bootstrapping.
func (p *Params) Ceiling() int {
	if p.Bootstrap != nil {
		return p.Top() - p.Bootstrap.Reserved
	}
	return p.Top()
}

// At is the ciphertext primes of a level.
func (p *Params) At(level int) backend.Basis { return backend.Span(0, level+1) }

// Special is the primes of P.
func (p *Params) Special() backend.Basis { return backend.Span(len(p.Q), len(p.Q)+len(p.P)) }

// Extended is the primes of a key at a level.
func (p *Params) Extended(level int) backend.Basis { return p.At(level) | p.Special() }

// Plain is the plaintext prime t, or empty if the set lacks it.
func (p *Params) Plain(t uint64) backend.Basis {
	i := slices.Index(p.T, t)
	if i < 0 {
		return 0
	}
	return 1 << (len(p.Q) + len(p.P) + i)
}

// Auxiliary is enough further primes to hold a scaled BFV product.
func (p *Params) Auxiliary(level int, t uint64) backend.Basis {
	first := len(p.Q) + len(p.P) + len(p.T)
	return backend.Span(first, first+p.auxiliaryCount(level, t))
}

// auxiliaryCount covers twice T·N·Q/2, the largest scaled product, with two bits to spare.
func (p *Params) auxiliaryCount(level int, t uint64) int {
	bits := Product(append([]uint64{t}, p.Q[:level+1]...)).BitLen() + p.LogN + 2
	return (bits + auxiliaryBits - 1) / auxiliaryBits
}

// Digits splits a level's primes into groups as long as P, which must not be empty.
func (p *Params) Digits(level int) []backend.Basis {
	digits := make([]backend.Basis, 0, level/len(p.P)+1)
	for from, size := 0, 0; from <= level; from += size {
		if size = len(p.P); len(digits) < len(p.DigitSizes) {
			size = p.DigitSizes[len(digits)]
		}
		digits = append(digits, backend.Span(from, min(from+size, level+1)))
	}
	return digits
}

// Size is the product of the primes, to about 50 bits. It saturates at 2^1000.
func (p *Params) Size(b backend.Basis) float64 {
	size := 1.0
	for i := range b.All() {
		size = min(size*float64(p.Ring.Primes[i]), 0x1p1000)
	}
	return size
}

// Product multiplies primes exactly.
func Product(primes []uint64) *big.Int {
	product := big.NewInt(1)
	for _, q := range primes {
		product.Mul(product, new(big.Int).SetUint64(q))
	}
	return product
}

type ratio struct {
	over, under backend.Basis
	negate      bool
}

// Ratio is the product of the primes over, divided by that of the primes under,
// modulo every prime; it is 0 modulo the primes of either. The result is shared.
func (p *Params) Ratio(over, under backend.Basis) backend.Scalars {
	return p.ratio(ratio{over, under, false})
}

// MinusRatio is −Ratio.
func (p *Params) MinusRatio(over, under backend.Basis) backend.Scalars {
	return p.ratio(ratio{over, under, true})
}

func (p *Params) ratio(r ratio) backend.Scalars {
	p.mu.RLock()
	s := p.ratios[r]
	p.mu.RUnlock()
	if s != nil {
		return s
	}
	s = p.Scalars(func(_ int, q uint64) uint64 {
		x := backend.MulMod(p.Ring.Product(r.over, q), backend.InvMod(p.Ring.Product(r.under, q), q), q)
		if r.negate {
			return (q - x) % q
		}
		return x
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ratios[r] = s
	return s
}

// Scalars evaluates f for every prime q and its index.
func (p *Params) Scalars(f func(i int, q uint64) uint64) backend.Scalars {
	s := make(backend.Scalars, len(p.Ring.Primes))
	for i, q := range p.Ring.Primes {
		s[i] = f(i, q)
	}
	return s
}

// Integer reduces x modulo every prime.
func (p *Params) Integer(x *big.Int) backend.Scalars {
	var modulus, rest big.Int
	return p.Scalars(func(_ int, q uint64) uint64 { return rest.Mod(x, modulus.SetUint64(q)).Uint64() })
}

// Fixed is the integer part of x·scale. Both are finite.
func Fixed(x, scale float64) *big.Int {
	product := new(big.Float).SetPrec(106).Mul(big.NewFloat(x), big.NewFloat(scale))
	integer, _ := product.Int(nil)
	return integer
}

// Derive returns an independent key for a purpose. The key is secret if seed is.
func Derive(seed *[32]byte, purpose string, numbers ...uint64) [32]byte {
	var space [160]byte
	defer clear(space[:])
	input := append(append(space[:0], "witan/derive/1"...), seed[:]...)
	input = append(append(input, byte(len(purpose))), purpose...)
	input = binary.LittleEndian.AppendUint32(input, uint32(len(numbers))) // prefix-free, so no input extends another
	for _, n := range numbers {
		input = binary.LittleEndian.AppendUint64(input, n)
	}
	defer clear(input)
	return sha256.Sum256(input)
}
