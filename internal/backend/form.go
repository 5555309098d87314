package backend

// Form is the one general operation. For each polynomial k and prime of dst,
//
//	dst[k] = Σ Terms + NTT(Σ Noise + Lift).
//
// Shares, sums, plaintext products, rescaling and basis extension are all forms.
// dst may be a term's operand that is read at the same k without Galois; it must
// not share a row with Lift.Src.
type Form struct {
	Terms []Term
	Noise []Noise
	Lift  *Lift
	// Coefficients omits the NTT, so that Noise and Lift stay coefficients.
	Coefficients bool
	// Leading, if not 0, confines Noise and Lift to so many first polynomials of dst.
	Leading int
	// Followed says that a call which needs the result comes at once, so a backend may start both together.
	Followed bool
}

// Scalars holds a canonical factor for each prime, indexed like Params.Primes.
// Nil means 1.
type Scalars []uint64

// At returns the factor for prime i.
func (s Scalars) At(i int) uint64 {
	if s == nil {
		return 1
	}
	return s[i]
}

// Term is ±Scale·X·Y, entry by entry. An absent operand is 1, and Y needs X; so
// with neither, the term is a constant polynomial in evaluation form.
type Term struct {
	X, Y   Operand
	Scale  Scalars
	Negate bool
	// Only, if set, makes the term zero outside the primes Only[k mod len(Only)].
	// It places a gadget's digits.
	Only []Basis
}

// Operand is one factor of a term: stored polynomials, or uniform ones that are
// never stored. With m = k / Repeat, output k reads Polys[m mod Polys.Count], or
// polynomial m of Uniform.
type Operand struct {
	Polys   Polys
	Uniform *Stream
	// Repeat is how many consecutive outputs share one polynomial; 0 means 1.
	Repeat int
	// Galois, if set, applies X → X^g to Polys, for g = Galois[m mod len(Galois)].
	// See Params.GaloisSource.
	Galois []uint64
}

// Of is the operand that reads p.
func Of(p Polys) Operand { return Operand{Polys: p} }

// Present reports whether the operand is set.
func (o Operand) Present() bool { return o.Polys.Buf != nil || o.Uniform != nil }

// At is the operand that starts with polynomial m. A stored one has just that.
func (o Operand) At(m int) Operand {
	if o.Uniform == nil {
		o.Polys = o.Polys.At(m)
		return o
	}
	o.Uniform = new(*o.Uniform)
	o.Uniform.First += uint64(m)
	return o
}

// Index returns m for output k.
func (o Operand) Index(k int) int { return k / max(o.Repeat, 1) }

// Stream is addressable randomness: the ChaCha20 key stream of RFC 8439, read
// as little-endian 64-bit words from block 0. Polynomial m has the nonce
// (lane as 32 bits, First+m as 64 bits), both little-endian.
//
// A uniform polynomial takes entry j modulo prime i from word j of lane i: with
// w·q = hi·2^64 + lo, the entry is hi, unless lo < 2^64 mod q; then it tries word
// j of lane i+64, then i+128, and so on. This is exactly uniform, and an entry
// does not depend on which other primes are drawn.
//
// A key and polynomial number must serve one purpose only. Key is secret unless
// it makes common polynomials.
type Stream struct {
	Key   [32]byte
	First uint64
	// Public makes the cipher ChaCha8, which is the same but for having 8 rounds. It is
	// for uniform polynomials whose Key everybody knows, and Noise refuses it.
	Public bool
}

// Rounds is the number of the cipher's rounds.
func (s *Stream) Rounds() int {
	if s.Public {
		return 8
	}
	return 20
}

// Lanes of a Stream.
const (
	RetryLanes = 64      // from one try at a uniform entry to the next
	NoiseLane  = 1 << 31 // the first lane of Noise
)

// Distribution is how Noise draws coefficient j. Below, w is word j of NoiseLane.
type Distribution uint8

const (
	// Ternary is ⌊3w / 2^64⌋ − 1.
	Ternary Distribution = iota + 1
	// Error is a centred binomial of deviation 3.24: the ones among bits 0 to 20
	// of w, less those among bits 32 to 52.
	Error
	// Flood is u₀+u₁+u₂+u₃ − 2·(2^Bits − 1), for uniform u of Bits bits. Word l
	// of u_a, least significant first, is word j of lane NoiseLane+4l+a; the last
	// word keeps its low bits.
	Flood
)

// Limits of the distributions.
const (
	ErrorBits    = 21 // the largest Error, and twice its variance
	MaxFloodBits = 1024
)

// Noise is ±Scale·e, where e is polynomial k of Stream: integers that are drawn
// once and reduced into every prime.
type Noise struct {
	Stream       Stream
	Distribution Distribution
	Bits         int // for Flood
	Scale        Scalars
	Negate       bool
}

// Lift is Scale·x, where x is the centred integer polynomial congruent to
// Pre·Src[(k / Repeat) mod Src.Count] modulo Q, the product of the source primes.
//
// For one source prime, x is the residue y, less q if y > q/2. For several,
// y_i = Pre_i·src_i·(Q/q_i)⁻¹ mod q_i and x = Σ y_i·Q/q_i − v·Q. Here v = ⌊a⌋,
// where a starts at 0.5 and a = fma(float64(y_i), 1/float64(q_i), a) for rising i.
// So x is always congruent, and |x| ≤ Q/2·(1 + 2^-40).
type Lift struct {
	Src Polys
	// Terms and Noise, if set, are the source instead: the form that Eval would
	// write to Src. Src is then scratch memory whose rows no operand shares, and
	// ends with arbitrary contents that are as secret as the form. If Src is
	// Unstored, the backend finds that memory itself, and erases it.
	Terms []Term
	Noise []Noise
	// Coefficients says that Src holds coefficients; else it is transformed first.
	Coefficients bool
	Pre, Scale   Scalars
	Repeat       int // 0 means 1
	// Digits, if set, makes the source primes Digits[k mod len(Digits)] instead of Src.Basis. They are disjoint.
	Digits []Basis
}

// Unstored is a Lift.Src that has a shape, but no buffer.
func Unstored(basis Basis, count int) Polys { return Polys{Count: count, Stored: basis, Basis: basis} }

// Source returns the source polynomial and primes of output k.
func (l *Lift) Source(k int) (poly int, primes Basis) {
	poly = k / max(l.Repeat, 1) % l.Src.Count
	if len(l.Digits) == 0 {
		return poly, l.Src.Basis
	}
	return poly, l.Digits[k%len(l.Digits)]
}
