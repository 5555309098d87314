package backend

import (
	"math/big"
	"sync"
)

// FFT defines the CKKS slot transform by its constants and its butterflies. It
// evaluates w(X) = Σ (c_j + i·c_(j+N/2))·X^j at the N/2 roots of X^(N/2) − i.
//
// Each butterfly is a fixed sequence of IEEE operations, none fused, so any
// schedule of them gives the same bits. The tables must not be changed.
type FFT struct {
	// Roots[m+b] serves block b of the stage that has m blocks.
	Roots []complex128
	// Leaf[s] is where Forward leaves slot s.
	Leaf []uint32
}

var ffts [MaxLogN + 1]struct {
	once sync.Once
	fft  FFT
}

// FFT returns the transform for p's degree.
func (p *Params) FFT() *FFT {
	entry := &ffts[p.LogN]
	entry.once.Do(func() { entry.fft = newFFT(p.N) })
	return &entry.fft
}

// Forward takes w, in order, to its values, in the order of Leaf.
func (f *FFT) Forward(w []complex128) {
	for m, half := 1, len(w)/2; half > 0; m, half = 2*m, half/2 {
		for b, root := range f.Roots[m : 2*m] {
			x, y := w[2*b*half:][:half], w[(2*b+1)*half:][:half]
			for j := range x {
				t := Multiply(y[j], real(root), imag(root))
				x[j], y[j] = x[j]+t, x[j]-t
			}
		}
	}
}

// Inverse undoes Forward, but for a factor of N/2.
func (f *FFT) Inverse(w []complex128) {
	for m, half := len(w)/2, 1; m > 0; m, half = m/2, 2*half {
		for b, root := range f.Roots[m : 2*m] {
			x, y := w[2*b*half:][:half], w[(2*b+1)*half:][:half]
			for j := range x {
				x[j], y[j] = x[j]+y[j], Multiply(x[j]-y[j], real(root), -imag(root))
			}
		}
	}
}

// Multiply returns z·(re + i·im), the same on every processor. It rounds each product:
// the conversions forbid the compiler to fuse.
func Multiply(z complex128, re, im float64) complex128 {
	return complex(float64(real(z)*re)-float64(imag(z)*im), float64(real(z)*im)+float64(imag(z)*re))
}

// newFFT splits X^l − ζ^e into X^(l/2) ∓ ζ^(e/2), from X^(n/2) − i down to the leaves.
func newFFT(n int) FFT {
	slots := n / 2
	cos := quarterCosines(n)
	exponent := make([]int, n)
	exponent[1] = n / 2
	f := FFT{Roots: make([]complex128, slots), Leaf: make([]uint32, slots)}
	for m := 1; m < slots; m++ {
		e := exponent[m] / 2
		exponent[2*m], exponent[2*m+1] = e, e+n
		if e <= n/2 {
			f.Roots[m] = complex(cos[e], cos[n/2-e])
		} else {
			f.Roots[m] = complex(-cos[n-e], cos[e-n/2])
		}
	}
	leafOf := make([]uint32, 2*n)
	for leaf, e := range exponent[slots:] {
		leafOf[e] = uint32(leaf)
	}
	for s, e := 0, 1; s < slots; s, e = s+1, e*5%(2*n) {
		f.Leaf[s] = leafOf[e]
	}
	return f
}

// quarterCosines returns cos(πe/n) for e ≤ n/2. It uses big floats because the
// last bit of math.Cos varies between processors.
func quarterCosines(n int) []float64 {
	number := func(x float64) *big.Float { return new(big.Float).SetPrec(192).SetFloat64(x) }
	twiceStep := number(0) // 2·cos(π/2), then 2·cos(θ/2) = √(2 + 2·cos θ)
	for d := 2; d < n; d *= 2 {
		twiceStep.Sqrt(twiceStep.Add(twiceStep, number(2)))
	}
	cos := make([]float64, n/2+1)
	before, at, product := number(0).Quo(twiceStep, number(2)), number(1), number(0)
	for e := range n / 2 {
		cos[e], _ = at.Float64()
		before, at = at, before.Sub(product.Mul(twiceStep, at), before)
	}
	return cos
}
