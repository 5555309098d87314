package protocol

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/proof"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/schemes"
)

// Roots are what one participant publishes before the challenge.
type Roots struct {
	// Commit and Project are what those stages of its [Prover] returned.
	Commit, Project [32]byte
	// Earlier is its Commit of round 1, in round 2 of relinearization. Other rounds ignore it.
	Earlier [32]byte
}

// Projection returns the argument of [Prover.Project], from the parts of the aggregate and every participant's Commit.
func (s *Statement) Projection(aggregate [][]byte, roots map[int]Roots) [32]byte {
	commits := lists.Map(s.round.attempt.Participants, func(party int) []any {
		var c Commitment
		if s.key != nil {
			c = s.key.Of[party]
		}
		return []any{roots[party].Commit, roots[party].Earlier, sha256.Sum256(c.Short), sha256.Sum256(c.Hidden)}
	})
	sum := lists.Map(aggregate, sha256.Sum256)
	return wire.Hash("witan/protocol/projection", s.round.label, commits, sum)
}

// Challenge returns the argument of [Prover.Prove], from that of Project and every participant's answer to it.
func (s *Statement) Challenge(projection [32]byte, roots map[int]Roots) [32]byte {
	return wire.Hash("witan/protocol/challenge", projection, lists.Map(s.round.attempt.Participants, func(party int) [32]byte { return roots[party].Project }))
}

// Verify checks a whole round whose hashes came from Projection and Challenge. After a nil error the aggregate
// may be finalized, but that of a packed sum also needs [Round.Check]. ErrFalseProof names the participant.
// After ErrFalseAggregate, [Verifier.Fingerprint] of each share shows who lied.
func (s *Statement) Verify(aggregate [][]byte, roots map[int]Roots, proofs map[int][]byte) error {
	projection := s.Projection(aggregate, roots)
	v, err := s.NewVerifier(projection, s.Challenge(projection, roots))
	if err != nil {
		return err
	}
	defer v.Close()
	var claimed [][]byte
	for _, party := range s.round.attempt.Participants {
		if err := v.Verify(party, roots[party], proofs[party]); err != nil {
			return fmt.Errorf("party %d: %w", party, err)
		}
		claimed = append(claimed, proofs[party][:8*len(s.moduli)])
	}
	sum, err := v.Fingerprint(aggregate)
	if err != nil {
		return err
	}
	return v.Check(sum, claimed...)
}

// Verifier checks the answers to one challenge. An aggregate is good if every participant's
// proof passes Verify, and their fingerprints pass Check. It is safe for concurrent use until Close.
type Verifier struct {
	challenge *challenge
	statement *Statement
	// moduli has the prime of each residue of a fingerprint.
	moduli []uint64
}

// NewVerifier takes the hashes that the provers were given.
func (s *Statement) NewVerifier(projection, challenge [32]byte) (*Verifier, error) {
	sys, _ := s.sample()
	defer sys.close()
	if err := sys.err(); err != nil {
		return nil, err
	}
	c, err := sys.newChallenge(projection, s.seed(projection, challenge))
	if err != nil {
		return nil, err
	}
	return &Verifier{c, s, s.moduli}, nil
}

// Close frees the verifier's memory. A second call, or one on nil, does nothing.
func (v *Verifier) Close() {
	if v != nil {
		v.challenge.Free()
	}
}

// Verify checks one participant's proof. It is safe on any bytes. Only ErrFalseProof blames the participant.
func (v *Verifier) Verify(party int, roots Roots, data []byte) error {
	s := v.statement
	if !slices.Contains(s.round.attempt.Participants, party) {
		return fmt.Errorf("%w: party %d is not a participant", schemes.ErrMismatch, party)
	}
	fingerprint, data, ok := readResidues(data, v.moduli)
	if !ok || len(data) < 32+s.ephemeralSize() {
		return errCutShort
	}
	first, data := [32]byte(data), data[32:]
	var ephemeral []byte
	if s.ephemeral {
		earlier := [32]byte(data)
		ephemeral, data = data[32:s.ephemeralSize()], data[s.ephemeralSize():]
		w := s.round.ring().Begin()
		unpackOne(w, firstPrime, ephemeral)
		if err := w.End(); errors.Is(err, ErrMalformed) {
			return fmt.Errorf("%w: it holds an unreduced commitment", ErrFalseProof)
		} else if err != nil {
			return err
		}
		fixed := roots.Earlier
		if s.round.previous == "" {
			fixed = roots.Commit
		}
		if seal(earlier, ephemeral) != fixed && !safeguard.Removed("one ephemeral secret in both rounds") {
			return fmt.Errorf("%w: it is not for the ephemeral secret of round 1", ErrFalseProof)
		}
	}
	if seal(first, ephemeral) != roots.Commit {
		return fmt.Errorf("%w: it is not for the secrets that the party committed to", ErrFalseProof)
	}
	sys, _ := s.system(party, knowledge{}, ephemeral)
	defer sys.close()
	return sys.verify(v.challenge, v.challenge.context(party), proof.Roots{first, roots.Project}, fingerprint, data)
}

// Claimed returns the fingerprint with which a proof begins. It does not verify the proof.
func (v *Verifier) Claimed(data []byte) ([]byte, error) {
	if _, _, ok := readResidues(data, v.moduli); !ok {
		return nil, errCutShort
	}
	return data[:8*len(v.moduli)], nil
}

// Fingerprint returns that of the aggregate, or of one participant's share. It is safe on any bytes.
// An honest share without masks has the fingerprint that its proof claims.
func (v *Verifier) Fingerprint(parts [][]byte) ([]byte, error) {
	r := v.statement.round
	if err := r.checkParts(parts); err != nil {
		return nil, err
	}
	w := r.ring().Begin()
	sections := r.unpackSections(w, func(i int) ([]byte, error) { return parts[i], nil })
	values := v.fingerprint(w, func(section, index int) backend.Operand { return backend.Of(sections[section].At(index)) })
	if err := w.End(); err != nil {
		return nil, err
	}
	return appendResidues(nil, values), nil
}

// fingerprint is Fingerprint of the polynomials that read returns.
func (v *Verifier) fingerprint(w *rlwe.Work, read func(section, index int) backend.Operand) []uint64 {
	sys, joint := v.statement.aggregate()
	defer sys.close()
	w.Fail(sys.err())
	return sys.fingerprint(w, v.challenge, joint, func(_ *rlwe.Work, section, index int) backend.Operand { return read(section, index) })
}

// Check verifies that the fingerprints which the proofs claim, one from each
// participant, sum to that of the aggregate. It is safe on any bytes.
func (v *Verifier) Check(aggregate []byte, claimed ...[]byte) error {
	sum, err := v.statement.round.addFingerprints(v.moduli, claimed)
	if err == nil && !bytes.Equal(sum, aggregate) && !safeguard.Removed("sum of the proved fingerprints") {
		err = ErrFalseAggregate
	}
	return err
}
