package protocol

import (
	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/schemes"
)

// SparseWeight is the weight of the secret behind [SparseKeys], when that many
// parties take part. Any one part has weight 32, so that much is left after
// removing all parties but one.
func SparseWeight(participants int) int { return rlwe.SparseWeight * participants }

// SparseKeys makes the two keys that a bootstrapping needs beside the usual ones:
// Outcome.Keys.ToSparse and FromSparse. They switch to and from a sparse secret z,
// the sum of a part zᵢ from each participant. A part derives from the attempt's
// private seed and goes with it, so nobody ever knows z, and both keys must come
// from one attempt. With common polynomials a and a′, the share is
//
//	−zᵢ·a + p·sᵢ + e          modulo q·p, the first primes of Q and P, and
//	−σ⁻¹(sᵢ)·a′ + P·zᵢ + e′   modulo Q·P.
//
// The second comes once for each of a few rotations σ, with its own a′ and e′. They
// are the identity, and the baby steps that follow the switch in a bootstrapping.
//
// A part by itself is weaker than z, so shares are always masked: [Join] needs
// mask keys even for a secret from [NewSecret].
//
// The switch to a sparse secret is from Bossuat, Troncoso-Pastoriza and Hubaux,
// "Bootstrapping for Approximate Homomorphic Encryption with Negligible Failure-Probability
// by Using Sparse-Secret Encapsulation", https://eprint.iacr.org/2022/024.
func SparseKeys(ev *schemes.Evaluator, a Attempt) (*Round, error) {
	if _, err := keyDigits(ev, 0); err != nil {
		return nil, err
	}
	r, err := newRound(ev, a, "the keys of a sparse secret")
	if err != nil {
		return nil, err
	}
	ring, participants := r.ring(), len(r.attempt.Participants)
	z, low := secret{kind: sparsePart}, ring.SparseBasis()
	r.state(low, 1, relation{
		terms:  []term{{secret: z, public: r.common(0), negate: true}, {scale: ring.Ratio(low&ring.Special(), 0)}},
		noises: freshError(0),
	})
	inverses := ring.SparseRotations()
	for i, g := range inverses {
		inverses[i] = inverseElement(g, uint64(2*ring.N))
	}
	r.state(ring.Extended(ring.Top()), len(inverses), relation{
		terms:  []term{{public: r.quickCommon(1), galois: inverses, negate: true}, {secret: z, scale: ring.Ratio(ring.Special(), 0)}},
		noises: freshError(1),
	})
	r.alwaysMasked = true
	r.Inner().Finalize = func(w *rlwe.Work, addends [][]backend.Polys) *Outcome {
		key := func(section int, common backend.Operand, kind uint64, level int) *schemes.EvaluationKey {
			key := new(schemes.EvaluationKey)
			k := key.Inner()
			r.setKey(k, kind, level, rlwe.Share(total(w, addends[section])))
			k.Common, k.Weight = *common.Uniform, SparseWeight(participants)
			return key
		}
		return &Outcome{Keys: schemes.Keys{
			ToSparse: key(0, r.common(0), rlwe.ToSparseKey, 0), FromSparse: key(1, r.quickCommon(1), rlwe.FromSparseKey, ring.Top()),
		}}
	}
	return r, nil
}
