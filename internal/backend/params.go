package backend

import (
	"fmt"
	"math/big"
	"math/bits"
	"slices"
	"sync"

	"github.com/tuneinsight/lattigo/v6/ring"
)

// Limits of Params.
const (
	MinLogN      = 8
	MaxLogN      = 16
	MaxPrimes    = 64
	MaxPrimeBits = 61
)

// Params is a ring degree and every prime used with it: ciphertext, special,
// auxiliary and plaintext primes alike. It never changes.
type Params struct {
	LogN, N int
	Primes  []uint64

	psi       []func() uint64
	slotIndex func() []uint32
}

// NewParams checks that the primes are distinct and suit the NTT.
func NewParams(logN int, primes []uint64) (*Params, error) {
	if logN < MinLogN || logN > MaxLogN {
		return nil, fmt.Errorf("log N is %d, outside %d to %d", logN, MinLogN, MaxLogN)
	}
	if len(primes) == 0 || len(primes) > MaxPrimes {
		return nil, fmt.Errorf("%d primes, outside 1 to %d", len(primes), MaxPrimes)
	}
	p := &Params{LogN: logN, N: 1 << logN, Primes: slices.Clone(primes)}
	for i, q := range primes {
		switch {
		case bits.Len64(q) > MaxPrimeBits:
			return nil, fmt.Errorf("prime %d has more than %d bits", q, MaxPrimeBits)
		case q%uint64(2*p.N) != 1 || !new(big.Int).SetUint64(q).ProbablyPrime(0):
			return nil, fmt.Errorf("%d is not a prime that is 1 modulo %d", q, 2*p.N)
		case slices.Index(primes, q) != i:
			return nil, fmt.Errorf("prime %d is listed twice", q)
		}
		p.psi = append(p.psi, sync.OnceValue(func() uint64 { return rootOfUnity(q, 2*p.N) }))
	}
	p.slotIndex = sync.OnceValue(p.makeSlotIndex)
	return p, nil
}

// rootOfUnity is Lattigo's choice, so that evaluation forms are interchangeable.
func rootOfUnity(q uint64, order int) uint64 {
	g, _, err := ring.PrimitiveRoot(q, nil)
	if err != nil {
		panic(err) // only supplied factors can be wrong
	}
	return PowMod(g, (q-1)/uint64(order), q)
}

// All is the basis of every prime.
func (p *Params) All() Basis { return Span(0, len(p.Primes)) }

// Psi is the primitive 2N-th root of unity modulo prime i.
func (p *Params) Psi(i int) uint64 { return p.psi[i]() }

// Twiddles computes ψ^rev(j) and ψ^-rev(j) modulo prime i, for j < N. Entry m+b
// serves block b of the NTT stage that has m blocks.
func (p *Params) Twiddles(i int) (forward, inverse []uint64) {
	q, psi := p.Primes[i], p.Psi(i)
	forward, inverse = make([]uint64, p.N), make([]uint64, p.N)
	forward[0], inverse[0] = 1, 1
	power := psi
	for j := 1; j < p.N; j++ {
		forward[p.reverse(j)] = power
		inverse[p.reverse(p.N-j)] = q - power // ψ^N = −1
		power = MulMod(power, psi, q)
	}
	return forward, inverse
}

func (p *Params) reverse(j int) int { return int(bits.Reverse32(uint32(j)) >> (32 - p.LogN)) }

// GaloisSource returns the entry of f that is entry j of f(X^g), in evaluation form.
func (p *Params) GaloisSource(g uint64, j int) int {
	return p.reverse((2*p.reverse(j) + 1) * int(g) & (2*p.N - 1) >> 1)
}

// SlotIndex maps BFV slots to entries: slot s < N/2 is the value at ψ^(5^s), and
// slot N/2+s the value at its inverse. The caller must not change it.
func (p *Params) SlotIndex() []uint32 { return p.slotIndex() }

func (p *Params) makeSlotIndex() []uint32 {
	index := make([]uint32, p.N)
	for s, e := 0, 1; s < p.N/2; s, e = s+1, e*5%(2*p.N) {
		index[s] = uint32(p.reverse(e / 2))
		index[p.N/2+s] = uint32(p.N-1) - index[s]
	}
	return index
}

// PackedSize is the length in bytes of count packed polynomials over basis.
func (p *Params) PackedSize(basis Basis, count int) int {
	width := 0
	for i := range basis.All() {
		width += bits.Len64(p.Primes[i])
	}
	return count * width * (p.N / 8)
}

// Product is the product of the basis's primes, modulo q.
func (p *Params) Product(basis Basis, q uint64) uint64 {
	product := uint64(1)
	for i := range basis.All() {
		product = MulMod(product, p.Primes[i], q)
	}
	return product
}

// MulMod is a·b mod q. It serves constants; it is too slow for rows.
func MulMod(a, b, q uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return bits.Rem64(hi, lo, q)
}

// PowMod is a^e mod q.
func PowMod(a, e, q uint64) uint64 {
	result := uint64(1)
	for ; e > 0; e >>= 1 {
		if e&1 == 1 {
			result = MulMod(result, a, q)
		}
		a = MulMod(a, a, q)
	}
	return result
}

// InvMod is a⁻¹ modulo the prime q.
func InvMod(a, q uint64) uint64 { return PowMod(a, q-2, q) }
