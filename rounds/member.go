package rounds

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/witan-fhe/witan/internal/safeguard"
)

// seat is a member's standing with one combiner in one run. It offers a nonce,
// spends it on at most one attempt, and draws another when that attempt ends.
// None of it is ever stored, so no attempt outlives the process (rule 1).
type seat struct {
	combiner string
	nonce    Digest
	last     *signed // our latest word, which is all that we ever repeat

	// The combiner's latest call.
	calling  bool
	heard    time.Time
	moves    uint64
	reported int
	awaited  []string

	attempt *attempt // nil while the nonce is unspent
	turn
}

// turn is a participant's progress through one round.
type turn struct {
	step      Step
	before    Digest // the content of the round before
	share     Digest
	sealed    Digest
	committed bool
	// said has the combiner's lists and aggregate, once checked. round and proofs have their contents.
	said               map[messageKind]*signed
	round              record
	proofs             proofRecord
	projecting, rooted bool // whether [Project] has been emitted, and answered
	asked              bool // whether [Prove] has been emitted
	answered           bool
	checked            *Certificate // this round, if another follows
}

func (s *seat) claim(r *run) Claim {
	if r.proved() {
		return s.attempt.claim(s.step, &s.round, &s.proofs, s.before)
	}
	return s.attempt.claim(s.step, &s.round, nil, Digest{})
}

// seat returns the seat with the run's i-th combiner, taking one if need be.
func (e *Engine) seat(r *run, i int) *seat {
	if r.seats[i] == nil {
		r.seats[i] = &seat{combiner: r.Combiners[i]}
		e.vacate(r, r.seats[i])
	}
	return r.seats[i]
}

// vacate abandons the seat's attempt and prepares a join with a fresh nonce.
func (e *Engine) vacate(r *run, s *seat) {
	s.attempt, s.turn = nil, turn{}
	if r.eligible(e.cfg.Self) && !r.Observe {
		s.nonce = e.nonce()
	}
	s.last = e.cfg.seal(message{Kind: kindJoin, Label: r.Label, Terms: r.digest, Nonce: s.nonce, Number: r.number})
}

func (e *Engine) repeat(s *seat) { e.post(s.last, s.combiner) }

// tickSeats repeats our word to combiners that have gone quiet. It asks one more
// in turn, which may hold the certificate or be the only one that all can reach.
func (e *Engine) tickSeats(r *run) {
	if len(r.offers) > 0 {
		return
	}
	r.ticks++
	first := e.firstCombiner(r)
	for i, name := range r.Combiners {
		s := r.seats[i]
		due := i == first || i == r.ticks%len(r.Combiners) || s != nil && s.attempt != nil
		if due && e.isUp(name) && !e.deposed(r, name) && (s == nil || e.cfg.Now().Sub(s.heard) > e.cfg.Resend) {
			e.repeat(e.seat(r, i))
		}
	}
}

func (e *Engine) fromCombiner(r *run, m *signed) error {
	i := slices.Index(r.Combiners, m.from)
	if i < 0 {
		return errors.New("only a combiner may send it")
	}
	if e.deposed(r, m.from) {
		return nil
	}
	s := e.seat(r, i)
	switch m.Kind {
	case kindReview:
		return e.onReview(r, m)
	case kindCall:
		return e.onCall(r, s, m)
	case kindPropose:
		return e.onPropose(r, s, m.Proposal)
	case kindAbort:
		if s.attempt != nil && s.step.Attempt == m.Attempt {
			e.vacate(r, s)
		}
		if s.attempt == nil {
			e.repeat(s)
		}
		return nil
	}
	if s.attempt == nil || m.Attempt != s.step.Attempt || m.Round != s.step.Round {
		return nil
	}
	if earlier := s.said[m.Kind]; earlier != nil {
		if !bytes.Equal(earlier.Body, m.Body) {
			return r.lie(s.combiner, contradictions[m.Kind])
		}
		return nil
	}
	switch m.Kind {
	case kindCommitments:
		return e.onCommitments(r, s, m)
	case kindAggregate:
		e.onAggregate(r, s, m)
		return nil
	case kindRoots:
		return e.onRoots(r, s, m)
	default:
		return e.onChecked(r, s, m)
	}
}

// contradictions has the messages that a combiner sends once in a round, and the words for one who sends two.
var contradictions = map[messageKind]string{
	kindCommitments: "gave two different lists of commitments",
	kindAggregate:   "announced two different aggregates",
	kindRoots:       "gave two different lists of roots",
}

func (e *Engine) onCall(r *run, s *seat, m *signed) error {
	if m.Terms != r.digest {
		if m.Basis == r.Basis && r.Basis != (Digest{}) && !r.proved() && !r.Wary {
			return r.lie(m.from, "asked for shares of something other than this node computed from the same inputs")
		}
		e.compare(m.from)
		return nil
	}
	if len(m.Awaited) > len(e.peers) || slices.ContainsFunc(m.Awaited, func(name string) bool { return e.peers[name] == nil }) {
		return errors.New("it awaits someone who is not a member")
	}
	s.heard = e.cfg.Now()
	if !s.calling || m.Moves != s.moves {
		r.moved = s.heard
		e.standDown(r, m.from)
	}
	s.calling, s.moves, s.reported, s.awaited = true, m.Moves, m.Round, m.Awaited
	e.repeat(s)
	return nil
}

func (e *Engine) onPropose(r *run, s *seat, a *attempt) error {
	i := a.index(e.cfg.Self)
	if s.attempt != nil {
		// Until its first share is made, a node repeats its join, and so a combiner that has restarted can propose
		// on a spent nonce. That share may wait for members who have left the old attempt, so the node leaves it too.
		if i >= 0 && i < len(a.Nonces) && a.Nonces[i] == s.nonce && s.last.Kind == kindJoin && a.id() != s.step.Attempt {
			e.vacate(r, s)
			e.repeat(s)
		}
		return nil
	}
	if i < 0 || i >= len(a.Nonces) || a.Nonces[i] != s.nonce && !safeguard.Removed("nonce check") || s.nonce == (Digest{}) {
		// It was made for an earlier life of this node, or is a replay.
		e.repeat(s)
		return nil
	}
	switch {
	case a.Terms != r.digest && !safeguard.Removed("own input"):
		return r.lie(s.combiner, "proposed to work on something other than this node computed")
	case a.Combiner != s.combiner || !a.fits(&r.terms):
		return r.lie(s.combiner, "proposed a set of participants that the run does not allow")
	}
	s.attempt = a
	r.number = max(r.number, a.Number)
	e.beginRound(r, s, Step{r.Label, a.id(), 1}, record{})
	return nil
}

func (e *Engine) beginRound(r *run, s *seat, step Step, previous record) {
	next := turn{step: step, said: map[messageKind]*signed{}}
	if s.checked != nil {
		next.before = s.checked.content(step.Round - 2)
	}
	s.turn = next
	r.moved = e.cfg.Now()
	e.work(r, step.Attempt, MakeShare{step, s.combiner, s.attempt.Participants, previous.Aggregate, previous.Shares})
}

// seatAt finds the seat that is at step, if any.
func (e *Engine) seatAt(step Step) (*run, *seat) {
	if r := e.runs[step.Label]; r != nil {
		for _, s := range r.seats {
			if s != nil && s.attempt != nil && s.step == step {
				return r, s
			}
		}
	}
	return nil, nil
}

// Shared answers [MakeShare] with the share's digest. Only the first answer counts.
func (e *Engine) Shared(step Step, share Digest) { e.Sealed(step, share, Digest{}) }

// Sealed is [Engine.Shared] for a proved run. It adds the digest of this node's commitment to the
// secrets of its proof, which are thus fixed before any share is revealed.
func (e *Engine) Sealed(step Step, share, sealed Digest) {
	r, s := e.seatAt(step)
	if s == nil || s.committed && !safeguard.Removed("one answer per round") {
		return
	}
	s.share, s.sealed, s.committed = share, sealed, true
	if r.Kind.kept() && !safeguard.Removed("write before a confirmation") {
		e.emit(Keep{step})
	}
	s.last = e.send(commitMessage(step, share).with(sealed), s.combiner)
	e.settle(r)
}

func (e *Engine) onCommitments(r *run, s *seat, m *signed) error {
	// As the combiner, this node has checked each signature when it came.
	if s.combiner != e.cfg.Self {
		if reason := e.cfg.Group.misquotes(&m.message, s.attempt.Participants, r.proved()); reason != "" {
			return r.lie(s.combiner, reason)
		}
	}
	if i := s.attempt.index(e.cfg.Self); !s.committed || m.Shares[i] != s.share || r.proved() && m.Digests[i] != s.sealed {
		return r.lie(s.combiner, "listed a commitment that "+e.cfg.Self+" did not make")
	}
	if r.Kind.pinned() {
		if err := e.pinInputs(r, m.Shares); err != nil {
			return err
		}
	}
	s.said[m.Kind], s.round.Shares, s.proofs.Sealed = m, m.Shares, m.Digests
	r.moved = e.cfg.Now()
	if r.verifies() || r.Early && r.Kind == Inputs {
		e.emit(Reveal{s.step, s.combiner, s.attempt.Participants, m.Shares})
	}
	switch n := len(m.Shares); {
	case r.Kind.aggregates():
	case r.proved():
		s.round.Fingerprints, s.proofs.Roots = make([][]byte, n), make([]Digest, n)
		e.challenge(r, s)
	default:
		s.last = e.send(checkMessage(s.step, held(s.step, m.Shares), Digest{}, nil), s.combiner)
	}
	return nil
}

func (e *Engine) onAggregate(r *run, s *seat, m *signed) {
	if s.said[kindCommitments] == nil || !r.Kind.aggregates() {
		return
	}
	s.said[m.Kind], s.round.Aggregate = m, m.Aggregate
	if r.proved() {
		e.project(r, s)
	} else {
		e.challenge(r, s)
	}
}

// challenge asks for the one answer of this round.
func (e *Engine) challenge(r *run, s *seat) {
	s.asked, r.moved = true, e.cfg.Now()
	e.emit(Prove{s.claim(r)})
}

func (e *Engine) checkRoom(step Step, fingerprint []byte) error {
	limit := maxAnswer
	if r := e.runs[step.Label]; r != nil {
		limit = e.cfg.Group.answerRoom(&r.terms)
	}
	if len(fingerprint) > limit {
		return fmt.Errorf("rounds: run %q: a fingerprint of %d bytes is over the limit of %d", step.Label, len(fingerprint), limit)
	}
	return nil
}

// Proved answers [Prove]. It fails only if fingerprint is longer than 3 KiB, or
// than its [Chain] allows.
func (e *Engine) Proved(step Step, fingerprint []byte) error {
	if err := e.checkRoom(step, fingerprint); err != nil {
		return err
	}
	if r, s := e.seatAt(step); s != nil && s.asked && !s.answered && !r.proved() {
		s.answered = true
		s.last = e.send(checkMessage(step, held(step, s.round.Shares), s.round.Aggregate, bytes.Clone(fingerprint)), s.combiner)
		e.settle(r)
	}
	return nil
}

func (e *Engine) onChecked(r *run, s *seat, m *signed) error {
	if s.checked != nil || s.step.Round == r.Length() {
		return nil
	}
	c, err := e.cfg.Group.decodeCertificate(&r.terms, m.Certificate)
	if err == nil && c.id != s.step.Attempt {
		err = errors.New("it is for another attempt")
	}
	if err == nil {
		err = e.cfg.Group.checkCertificate(&r.terms, c, s.step.Round-1, s.step.Round)
	}
	if lie := new(LieError); err != nil && !errors.As(err, &lie) {
		return r.lie(s.combiner, "presented a round that is not this attempt's: "+err.Error())
	}
	if err == nil {
		s.checked = c
	}
	return err
}

// advanceSeats begins a round once the one before it is verified (rule 7).
func (e *Engine) advanceSeats(r *run) {
	for _, s := range r.seats {
		if s != nil && s.checked != nil && (!r.Kind.aggregates() || safeguard.Removed("check before round 2") || e.verified(r, s.checked, s.step.Round-1, s.combiner, false)) {
			e.beginRound(r, s, s.checked.step(s.step.Round), s.checked.form.Rounds[s.step.Round-1])
		}
	}
}
