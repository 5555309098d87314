package packed

import (
	"math/bits"

	"github.com/witan-fhe/witan/internal/backend"
)

// factor is a constant modulo a prime, with Shoup's quotient ⌊value·2^64/q⌋.
type factor struct{ value, quotient uint64 }

func newFactor(value, q uint64) factor {
	quotient, _ := bits.Div64(value, 0, q)
	return factor{value, quotient}
}

// times is x·f modulo q, for any x.
func (f factor) times(x, q uint64) uint64 {
	estimate, _ := bits.Mul64(x, f.quotient)
	return reduce(x*f.value-estimate*q, q)
}

// reduce takes x < 2q to x modulo q.
func reduce(x, q uint64) uint64 { return min(x, x-q) }

// crt rebuilds integers from their residues by Garner's algorithm.
type crt struct {
	primes        []uint64
	inverses      [][]factor // [i][j] is 1/q_j modulo q_i, for j < i
	digits, words []uint64
}

func newCRT(primes []uint64) *crt {
	c := &crt{primes: primes, digits: make([]uint64, len(primes)), words: make([]uint64, len(primes)+1)}
	for i, q := range primes {
		row := make([]factor, i)
		for j := range row {
			row[j] = newFactor(backend.InvMod(primes[j]%q, q), q)
		}
		c.inverses = append(c.inverses, row)
	}
	return c
}

// integer returns the words, lowest first, of the least integer with the
// residues that lie stride apart. They last until the next call.
func (c *crt) integer(residues []uint64, stride int) []uint64 {
	for i, q := range c.primes {
		digit := residues[i*stride]
		for j, inverse := range c.inverses[i] {
			digit = reduce(inverse.times(digit, q)+q-inverse.times(c.digits[j], q), q)
		}
		c.digits[i] = digit
	}
	clear(c.words)
	for i := len(c.primes) - 1; i >= 0; i-- {
		carry := c.digits[i]
		for k := range len(c.primes) - i {
			hi, lo := bits.Mul64(c.words[k], c.primes[i])
			c.words[k], carry = bits.Add64(lo, carry, 0)
			carry += hi
		}
	}
	return c.words
}
