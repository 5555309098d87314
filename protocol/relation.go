package protocol

import (
	"slices"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/safeguard"
)

// relation states what a section of a participant's share is, before masking:
//
//	share = Σ terms + Σ noises + the embedding of a uniform plaintext.
//
// It holds only public values, and names the secrets. Whoever has the Round can thus
// read the statement. The participant makes its share from the very same one, and its proof too.
type relation struct {
	terms  []term
	noises []noise
	// plain is the mask of a BFV refresh. Its prime is 0 in any other share.
	plain plainMask
	// borrowed are the polynomials of the caller's that the terms read.
	borrowed []*backend.Polys
}

// secret names a polynomial that only the participant knows.
type secret struct {
	kind secretKind
	// index tells apart the encryption secrets of one round.
	index int
}

type secretKind int

const (
	// weightedKey is the participant's share of the key times its Lagrange weight. These sum to the key.
	weightedKey secretKind = iota
	// ephemeralKey is ternary, and serves both rounds of relinearization.
	ephemeralKey
	// encryptionSecret is ternary, and is fresh for each polynomial.
	encryptionSecret
	// sparsePart is ternary, with rlwe.SparseWeight nonzero coefficients.
	sparsePart
)

// term is ±scale·σ(secret)·public, for each polynomial of a section. An absent factor is 1,
// and the zero secret is the weighted key.
type term struct {
	secret secret
	// public has a polynomial for each of the section's, or with Repeat or a count of 1, one for all.
	public backend.Operand
	scale  backend.Scalars
	negate bool
	// galois gives each polynomial's automorphism σ: X → X^g.
	galois []uint64
	// digits confines polynomial k to the primes digits[k mod len(digits)].
	digits []backend.Basis
	// linear is a public linear map that is no product in the ring, and is applied in place of σ.
	linear func(w *rlwe.Work, dst backend.Polys, from int, secret backend.Polys) backend.Polys
}

// times is the term ±sᵢ·public, where the weighted secrets sᵢ of all participants sum to the key.
func times(public backend.Operand, negate bool) term { return term{public: public, negate: negate} }

// gadget is the term P·sᵢ on the primes of one digit for each polynomial, P being the special modulus.
func gadget(ring *rlwe.Ring, digits []backend.Basis) term {
	return term{scale: ring.Ratio(ring.Special(), 0), digits: digits}
}

// noise is a small random addend to each polynomial. Two with the same purpose and index are equal.
type noise struct {
	distribution backend.Distribution
	// bits is the width of flooding noise.
	bits    int
	negate  bool
	purpose string
	index   int
	// fixed says that a proof commits to the error before any share is revealed.
	fixed bool
}

// freshError is the error of a section, which no other section has.
func freshError(section int) []noise {
	return []noise{{distribution: backend.Error, purpose: "noise", index: section}}
}

// fixedError is freshError for an aggregate that honest secrets will multiply. If it only had to be short, cheaters
// who had seen the other shares could choose it to make the aggregate zero at many roots of unity, which exposes those secrets.
func fixedError(section int) []noise {
	errors := freshError(section)
	errors[0].fixed = true
	return errors
}

func flooding(purpose string, index, bits int) noise {
	if purpose == "flooding" && safeguard.Removed("flooding width") || purpose == "refresh mask" && safeguard.Removed("refresh mask width") {
		bits--
	}
	return noise{distribution: backend.Flood, bits: bits, purpose: purpose, index: index}
}

// plainMask is ±Q/t·M, for a uniform plaintext M modulo the prime t. Two with the same index have the same M.
type plainMask struct {
	prime  uint64
	index  int
	negate bool
}

// form puts the participant's secrets into the relation of dst's polynomials, the first of which is number from.
func (p *Participant) form(w *rlwe.Work, r *Round, rel *relation, dst backend.Polys, from int) backend.Form {
	for _, polys := range rel.borrowed {
		w.Fail(w.Holds(w.Ring, *polys))
	}
	form := backend.Form{Terms: w.Room(len(rel.terms) + len(p.masks))}
	for i := range rel.terms {
		form.Terms = append(form.Terms, p.term(w, r, &rel.terms[i], dst, from))
	}
	for _, n := range rel.noises {
		drawn := rlwe.Draw(n.distribution, p.private(r, n.purpose, n.index), safeguard.Kept("noise per part", from))
		drawn.Bits, drawn.Negate = n.bits, n.negate
		form.Noise = append(form.Noise, drawn)
	}
	if m := rel.plain; m.prime != 0 {
		mask := w.Embed(backend.Unstored(w.Plain(m.prime), 1), dst.Basis, true)
		mask.Terms = []backend.Term{{X: rlwe.Uniform(p.private(r, "refresh mask", m.index), 0), Negate: m.negate}}
		form.Lift = safeguard.Kept("mask of a BFV refresh", mask)
	}
	return form
}

func (p *Participant) term(w *rlwe.Work, r *Round, t *term, dst backend.Polys, from int) backend.Term {
	out := backend.Term{X: backend.Of(p.draw(w, r, t.secret, dst.Basis, from, dst.Count)), Y: t.publicFrom(from, dst.Count), Scale: t.scale, Negate: t.negate}
	if t.secret.kind == weightedKey {
		out.Scale = p.weighted(t.scale)
	}
	if t.linear != nil {
		out.X.Polys = t.linear(w, w.Secret(dst.Basis, dst.Count), from, out.X.Polys)
	}
	if t.galois != nil {
		out.X.Galois = t.galois[from : from+dst.Count]
	}
	if n := len(t.digits); n > 0 {
		out.Only = slices.Concat(t.digits[from%n:], t.digits[:from%n])
	}
	return out
}

// draw returns a secret for count polynomials of a section, the first of which is number from. The key comes without its weight.
func (p *Participant) draw(w *rlwe.Work, r *Round, s secret, basis backend.Basis, from, count int) backend.Polys {
	switch s.kind {
	case ephemeralKey:
		return p.ephemeralSecret(w, basis)
	case encryptionSecret:
		ternary := rlwe.Draw(backend.Ternary, p.private(r, "encryption secret", s.index), from)
		return w.Eval(w.Secret(basis, count), backend.Form{Noise: safeguard.Kept("encryption for the recipient", []backend.Noise{ternary})})
	case sparsePart:
		return w.Sparse(w.Secret(basis, 1), p.private(r, "sparse secret", 0), rlwe.SparseWeight)
	}
	return p.secret.Poly
}

// publicFrom returns the term's public factor for count polynomials of a section, the first of which is number from.
func (t *term) publicFrom(from, count int) backend.Operand {
	y := t.public
	if y.Uniform != nil && y.Repeat == 0 {
		y.Uniform = new(*y.Uniform)
		y.Uniform.First += uint64(safeguard.Kept("common polynomial per index", from))
	} else if y.Polys.Count > 1 {
		y.Polys = y.Polys.Slice(from, from+count)
	}
	return y
}
