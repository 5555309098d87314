package backend

// Tensor sets Dst to (a₀b₀, a₀b₁ + a₁b₀, a₁b₁). A and B hold pairs of
// polynomials, and Dst a triple for each pair of A. B has as many pairs, or one
// for all. Dst overlaps no input.
type Tensor struct {
	Dst, A, B Polys
	// More are further pairs like A and B, whose products are added.
	More [][2]Polys
	// Addends are added to the first two of each triple, and Constant, unless it is nil, to the first.
	Addends  []Multiple
	Constant Scalars
}

// Multiple is Scale times as many pairs as Tensor.A has.
type Multiple struct {
	Pairs Polys
	Scale Scalars
}

// The most products of a Tensor, and the most addends.
const (
	MaxTensorProducts = 6
	MaxTensorAddends  = 14
)

// Products lists A and B, and then More.
func (op *Tensor) Products() [][2]Polys { return append([][2]Polys{{op.A, op.B}}, op.More...) }

// KeySwitch sets, for each polynomial k of Src and h = 0, 1,
//
//	x = P·Add[h][k] + Σ_d Lift(Src[k] modulo Digits[d]) · Key[h][d],
//	Dst[h][k] = σ((x − Lift(x modulo P·R)) / (P·R)),
//
// where P is the product of Special and σ is X → X^Galois. Digits are disjoint, and
// x is over their primes and Special. They include Dst's primes, and R is the product
// of any others: the division then rescales too. Dst overlaps no input.
type KeySwitch struct {
	Dst [2]Polys
	Src Polys
	// Key has a polynomial per digit in each half, without Repeat or Galois.
	Key     [2]Operand
	Digits  []Basis
	Special Basis
	Add     [2]Polys // either may be absent
	Galois  uint64   // 0 means 1
}

// Basis returns the primes of all digits.
func (op *KeySwitch) Basis() (basis Basis) {
	for _, digit := range op.Digits {
		basis |= digit
	}
	return basis
}

// Reals are N numbers per polynomial on the host: its coefficients, or with
// Slots, N/2 complex values as (real, imaginary) pairs. Slot s is the value at
// ζ^(5^s), for ζ = e^(iπ/N).
//
// Encode applies FFT.Inverse if Slots, multiplies each coefficient by Scale (by
// Scale/(N/2) if Slots), rounds half to even, and reduces that exact integer.
// The products must be finite.
//
// Decode writes each coefficient as Σ d_i·q_0⋯q_(i-1) with |d_i| < q_i/2, sums
// it from the top by a = fma(a, float64(q_i), float64(d_i)), clamps it to
// ±MaxReal, divides by Scale, and applies FFT.Forward if Slots.
type Reals struct {
	Values []float64
	Scale  float64
	Slots  bool
	// MaxSquare, if not 0, makes Encode fail with ErrTooLarge unless every pair of
	// values has re·re + im·im ≤ MaxSquare, with each product rounded.
	MaxSquare float64
}

// MaxReal bounds a decoded coefficient, so that garbage stays finite.
const MaxReal = 0x1p900
