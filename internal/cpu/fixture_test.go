package cpu

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/witan-fhe/witan/internal/backend"
)

// primesBelow returns distinct NTT primes, each the largest left below 2^width.
func primesBelow(logN int, widths ...int) []uint64 {
	var primes []uint64
	for _, width := range widths {
		q := uint64(1)<<width + 1
		for q -= 2 << logN; !new(big.Int).SetUint64(q).ProbablyPrime(0) || slices.Contains(primes, q); {
			q -= 2 << logN
		}
		primes = append(primes, q)
	}
	return primes
}

type fixture struct {
	testing.TB
	*ring
	random *rand.Rand
}

func newFixture(t testing.TB, o Options, logN int, primes []uint64) fixture {
	p, err := backend.NewParams(logN, primes)
	if err != nil {
		t.Fatal(err)
	}
	b, err := NewWith(o)
	if err != nil {
		t.Fatal(err)
	}
	return fixture{t, newRing(b, p), rand.New(rand.NewPCG(1, uint64(logN)))}
}

// onEveryUnit runs a test with narrow primes, and with wide ones among them.
func onEveryUnit(t *testing.T, test func(f fixture)) {
	for _, unit := range InstructionSets() {
		for logN, widths := range map[int][]int{8: {50, 61, 20, 54, 45, 61}, 10: {50, 50, 20, 40, 50, 49}} {
			t.Run(fmt.Sprintf("%s/logN=%d", unit, logN), func(t *testing.T) {
				test(newFixture(t, Options{Instructions: unit, Workers: 3, Junk: true}, logN, primesBelow(logN, widths...)))
			})
		}
	}
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// fill returns random polynomials in which the extreme residues are common.
func (f fixture) fill(basis backend.Basis, count int) backend.Polys {
	v := f.alloc(basis, count)
	for k := range count {
		for i := range basis.All() {
			q, row := f.p.Primes[i], f.row(v, k, i)
			for j := range row {
				row[j] = [8]uint64{0, q - 1, q - 1, q / 2, q/2 + 1, f.random.Uint64N(q), f.random.Uint64N(q), f.random.Uint64N(q)}[f.random.IntN(8)]
			}
		}
	}
	return v
}

func (f fixture) scalars() backend.Scalars {
	s := make(backend.Scalars, len(f.p.Primes))
	for i, q := range f.p.Primes {
		s[i] = f.random.Uint64N(q)
	}
	return s
}

// expect compares every entry of v with want, which may be any integer.
func (f fixture) expect(v backend.Polys, want func(k, i, j int) *big.Int) {
	f.Helper()
	for k := range v.Count {
		for i := range v.Basis.All() {
			for j, got := range f.row(v, k, i) {
				if w := new(big.Int).Mod(want(k, i, j), number(f.p.Primes[i])); w.Uint64() != got {
					f.Fatalf("polynomial %d, prime %d, entry %d is %d, want %d", k, i, j, got, w)
				}
			}
		}
	}
}

func (f fixture) expectSame(got, want backend.Polys) {
	f.Helper()
	f.expect(got, func(k, i, j int) *big.Int { return f.at(want, k, i, j) })
}

func (f fixture) at(v backend.Polys, k, i, j int) *big.Int { return number(f.row(v, k, i)[j]) }

// centred reconstructs entry j of polynomial k.
func (f fixture) centred(v backend.Polys, k, j int) (x, modulus *big.Int) {
	x, modulus = new(big.Int), big.NewInt(1)
	for i := range v.Basis.All() {
		q := number(f.p.Primes[i])
		step := times(new(big.Int).Sub(f.at(v, k, i, j), x), new(big.Int).ModInverse(modulus, q))
		x.Add(x, times(step.Mod(step, q), modulus))
		modulus.Mul(modulus, q)
	}
	if new(big.Int).Lsh(x, 1).Cmp(modulus) > 0 {
		x.Sub(x, modulus)
	}
	return x, modulus
}

func number(x uint64) *big.Int { return new(big.Int).SetUint64(x) }

func times(factors ...*big.Int) *big.Int {
	product := big.NewInt(1)
	for _, x := range factors {
		product.Mul(product, x)
	}
	return product
}

func plus(terms ...*big.Int) *big.Int {
	total := new(big.Int)
	for _, x := range terms {
		total.Add(total, x)
	}
	return total
}
