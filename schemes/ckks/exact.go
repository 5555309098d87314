package ckks

import (
	"fmt"
	"math"
	"math/big"
	"sync"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/internal/plain"
)

// EncodeExact is Encode with a transform of about 104 bits instead of 53, so that
// a zero is zero to within the Meta's Noise. Use it for a mask that clears slots
// before a release: Encode would leave 2^-50 of their values, far above the noise
// that flooding hides. Bound·Scale must be at most 2^103. It runs on the host.
func EncodeExact(ev *schemes.Evaluator, m schemes.Meta, values []float64) (*schemes.Plaintext, error) {
	return plain.New(ev, m, schemes.CKKS, len(values), 1, func(w *rlwe.Work, dst backend.Polys) {
		if m.Bound()*m.Scale() > 0x1p103 {
			w.Fail(fmt.Errorf("%w: an exact plaintext has at most 103 bits", schemes.ErrNoRoom))
			return
		}
		slots, leaf := w.N/2, w.Ring.Ring.FFT().Leaf
		z := make([]wideComplex, slots)
		for i, v := range values {
			if !(math.Abs(v) <= m.Bound()) {
				w.Fail(outOfBound(i, m))
				return
			}
			z[leaf[i]].re.hi = v
		}
		inverseFFT(z, wideRoots[w.LogN]())
		// Each coefficient is the sum of two integers that float64 holds. Those past
		// N/2 mirror the first, which makes the slots exactly real.
		parts, factor := make([]float64, 2*w.N), wide{hi: m.Scale() / float64(slots)}
		for j := range z {
			c := z[j].re.mul(factor)
			high := math.RoundToEven(c.hi)
			low := math.RoundToEven(c.hi - high + c.lo)
			parts[j], parts[w.N+j] = high, low
			if j > 0 {
				parts[w.N-j], parts[2*w.N-j] = -high, -low
			}
		}
		both := w.Temp(dst.Basis, 2)
		w.Do(func() error { return w.Ops.Encode(both, backend.Reals{Values: parts, Scale: 1}) })
		w.Set(dst, rlwe.Terms(both.At(0), both.At(1))...)
	})
}

// wide is the unevaluated sum hi + lo. Its products are explicit, so that every processor agrees.
type wide struct{ hi, lo float64 }

type wideComplex struct{ re, im wide }

func normal(hi, lo float64) wide {
	sum := hi + lo
	return wide{sum, lo - (sum - hi)}
}

func (a wide) neg() wide { return wide{-a.hi, -a.lo} }

func (a wide) add(b wide) wide {
	sum := a.hi + b.hi
	part := sum - a.hi
	return normal(sum, (a.hi-(sum-part))+(b.hi-part)+(a.lo+b.lo))
}

func (a wide) mul(b wide) wide {
	product := float64(a.hi * b.hi)
	return normal(product, math.FMA(a.hi, b.hi, -product)+math.FMA(a.hi, b.lo, float64(a.lo*b.hi)))
}

// inverseFFT has the butterflies of backend.FFT.Inverse.
func inverseFFT(z, roots []wideComplex) {
	for m, half := len(z)/2, 1; m > 0; m, half = m/2, 2*half {
		for b, root := range roots[m : 2*m] {
			x, y := z[2*b*half:][:half], z[(2*b+1)*half:][:half]
			for j := range x {
				re, im := x[j].re.add(y[j].re.neg()), x[j].im.add(y[j].im.neg())
				x[j] = wideComplex{x[j].re.add(y[j].re), x[j].im.add(y[j].im)}
				y[j] = wideComplex{re.mul(root.re).add(im.mul(root.im)), im.mul(root.re).add(re.mul(root.im).neg())}
			}
		}
	}
}

var wideRoots = func() (tables [backend.MaxLogN + 1]func() []wideComplex) {
	for logN := range tables {
		tables[logN] = sync.OnceValue(func() []wideComplex { return makeRoots(1 << logN) })
	}
	return tables
}()

// makeRoots returns backend.FFT.Roots to twice the precision.
func makeRoots(n int) []wideComplex {
	const precision = 160
	number := func(x float64) *big.Float { return new(big.Float).SetPrec(precision).SetFloat64(x) }
	narrow := func(x *big.Float) wide {
		hi, _ := x.Float64()
		lo, _ := number(0).Sub(x, number(hi)).Float64()
		return wide{hi, lo}
	}
	roots := make([]wideComplex, n/2)
	// Within a stage, root b is the first one turned by π/2, π/4, … for the bits of b, lowest first.
	type turn struct{ cos, sin *big.Float }
	turns := []turn{{number(0), number(1)}}
	for m := 1; m < n/2; m *= 2 {
		last := turns[len(turns)-1]
		cos := number(0).Sqrt(number(0).Quo(number(0).Add(number(1), last.cos), number(2)))
		turns = append(turns, turn{cos, number(0).Quo(last.sin, number(0).Add(cos, cos))})
		stage := append(make([]turn, 0, m), turns[len(turns)-1])
		for _, t := range turns[:len(turns)-2] {
			for _, r := range stage {
				stage = append(stage, turn{
					number(0).Sub(number(0).Mul(r.cos, t.cos), number(0).Mul(r.sin, t.sin)),
					number(0).Add(number(0).Mul(r.sin, t.cos), number(0).Mul(r.cos, t.sin)),
				})
			}
		}
		for b, r := range stage {
			roots[m+b] = wideComplex{narrow(r.cos), narrow(r.sin)}
		}
	}
	return roots
}
