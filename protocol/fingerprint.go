package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/proof"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/safeguard"
)

// ErrFalseAggregate reports an aggregate that is not the sum of the shares whose
// fingerprints were given. To blame someone, have the combiner show each share:
// if one matches its sender's commitment but not its fingerprint, that sender
// lied, and otherwise the combiner did.
var ErrFalseAggregate = errors.New("the aggregate is not the sum of the shares")

// Fingerprint is a few inner products of a share, or of an aggregate, with a
// challenge. It is linear, so the shares' fingerprints sum to the aggregate's.
//
// For each prime q and repetition, it is Σ_k γ_k·⟨x_k, ρ⟩ over the polynomials x_k,
// for a uniform polynomial ρ and uniform scalars γ_k. A nonzero difference passes
// with odds of at most 2/q, and there are enough repetitions for 2^-128. That holds
// only if the challenge is hashed from the aggregate and from commitments to all
// shares. A Fingerprint is safe for concurrent use.
type Fingerprint struct {
	round *Round
	key   [32]byte
	// repeats[j] is the primes that take part in repetition j.
	repeats []backend.Basis

	mu    sync.Mutex
	added []bool
	left  int
	// combined has Σ_k γ_k·x_k for each repetition, from the first part to the last. Its inner
	// products with ρ are the fingerprint, so a GPU is waited for once, and not for each of those of each part.
	combined backend.Polys
	sums     []uint64 // by repetition and prime of repeats[0], once every part is in
	// failed is an error of the backend, which may have left a part half added.
	failed error
}

func (r *Round) repeats() []backend.Basis {
	var used backend.Basis
	for _, section := range r.Inner().Sections {
		used |= section.Basis
	}
	repeats := proof.Repeats(r.ring().Ring, used)
	if safeguard.Removed("repetitions") {
		return repeats[:1]
	}
	return repeats
}

// NewFingerprint starts the fingerprint of one share or aggregate.
func (r *Round) NewFingerprint(challenge [32]byte) *Fingerprint {
	challenge = safeguard.Kept("challenge", challenge)
	return &Fingerprint{
		round: r, key: rlwe.Derive(&challenge, "challenge "+string(r.label[:])),
		repeats: r.repeats(), added: make([]bool, len(r.parts)), left: len(r.parts),
	}
}

// Add takes in a part, in any order. It is safe on any bytes, and ignores a part that it already has.
func (f *Fingerprint) Add(part int, packed []byte) error {
	r := f.round
	if err := r.checkPart(part, packed); err != nil {
		return err
	}
	w := r.ring().Begin()
	x := unpack(w, w.Temp(r.basis(part), r.parts[part].count), packed, r.kept(part))
	f.mu.Lock()
	defer f.mu.Unlock()
	if w.Fail(f.failed); w.Failed() || f.added[part] {
		return w.End()
	}
	if f.combined.Buf == nil {
		f.combined = w.Set(w.New(f.repeats[0], len(f.repeats)))
	}
	scalars := rand.NewChaCha8(rlwe.Derive(&f.key, "scalars", uint64(safeguard.Kept("scalars per part", part))))
	moduli := r.ring().Ring.Primes
	for j, primes := range f.repeats {
		if primes &= x.Basis; primes == 0 {
			continue
		}
		sum := f.combined.At(j).Over(primes)
		terms := rlwe.Terms(sum)
		for k := range x.Count {
			gamma := make(backend.Scalars, len(moduli))
			for i := range primes.All() {
				gamma[i] = below(scalars, moduli[i])
			}
			terms = append(terms, backend.Term{X: backend.Of(x.At(k)), Scale: gamma})
		}
		w.Set(sum, terms...)
	}
	f.added[part] = true
	if f.left--; f.left == 0 {
		defer f.combined.Free()
		f.sums = make([]uint64, len(f.repeats)*f.repeats[0].Len())
		w.Do(func() error {
			return w.Ops.Dot(f.sums, f.combined, rlwe.Uniform(rlwe.Derive(&f.key, "polynomials"), 0))
		})
	}
	f.failed = w.End()
	return f.failed
}

// below draws uniformly by rejection, which unlike rand's own methods is fixed for good.
func below(source rand.Source, q uint64) uint64 {
	for {
		if x := source.Uint64() >> bits.LeadingZeros64(q); x < q {
			return x
		}
	}
}

// Bytes returns the fingerprint, or ErrIncomplete until every part is in.
func (f *Fingerprint) Bytes() ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failed != nil {
		return nil, f.failed
	} else if f.left > 0 {
		return nil, fmt.Errorf("%w: a fingerprint lacks part %d", ErrIncomplete, slices.Index(f.added, false))
	}
	var out []byte
	width := f.repeats[0].Len()
	for j, primes := range f.repeats {
		for k := range width {
			if primes.Has(f.repeats[0].At(k)) {
				out = binary.LittleEndian.AppendUint64(out, f.sums[j*width+k])
			}
		}
	}
	return out, nil
}

// Check verifies that the fingerprints of the shares, one from each participant,
// sum to that of the aggregate. It is safe on any bytes.
func (r *Round) Check(aggregate []byte, shares ...[]byte) error {
	var moduli []uint64
	for _, primes := range r.repeats() {
		for i := range primes.All() {
			moduli = append(moduli, r.ring().Ring.Primes[i])
		}
	}
	sum, err := r.addFingerprints(moduli, shares)
	if err == nil && !slices.Equal(sum, aggregate) && !safeguard.Removed("fingerprint check") {
		err = ErrFalseAggregate
	}
	return err
}

// addFingerprints adds one from each participant. They have a residue for each modulus.
func (r *Round) addFingerprints(moduli []uint64, shares [][]byte) ([]byte, error) {
	if len(shares) != len(r.attempt.Participants) {
		return nil, fmt.Errorf("%w: %d fingerprints for %d participants", ErrIncomplete, len(shares), len(r.attempt.Participants))
	}
	sums := make([]uint64, len(moduli))
	for n, share := range shares {
		if len(share) != 8*len(moduli) {
			return nil, fmt.Errorf("%w: fingerprint number %d has %d bytes, but should have %d", ErrMalformed, n, len(share), 8*len(moduli))
		}
		values, _, ok := readResidues(share, moduli)
		if !ok {
			return nil, fmt.Errorf("%w: fingerprint number %d is not reduced", ErrMalformed, n)
		}
		for k, q := range moduli {
			sums[k] = (sums[k] + values[k]) % q
		}
	}
	return appendResidues(nil, sums), nil
}
