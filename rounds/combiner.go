package rounds

import (
	"errors"
	"slices"
	"time"

	"github.com/witan-fhe/witan/internal/safeguard"
)

// lead is a combiner's side of one run.
type lead struct {
	position int  // in the run's order of combiners
	active   bool // false while an earlier combiner is expected to lead
	moves    uint64

	joins   map[string]join // unspent, at most one per member
	askers  map[string]bool // who is owed the certificate
	quorate time.Time       // since when enough have joined, with no progress elsewhere

	// Those who held up an attempt sit out until the time given, and are chosen
	// last after it. The empty name holds back every attempt.
	benched  map[string]time.Time
	aborts   int
	patience time.Duration

	current *leading
}

type join struct {
	nonce  Digest
	number uint64
}

type phase uint8

const (
	committing phase = iota // awaiting the participants' digests
	collecting              // the driver is adding their shares
	rooting                 // awaiting their roots, in a proved run
	checking                // awaiting their signed checks
	vouching                // the driver is verifying the aggregate, or the proofs
	witnessing              // awaiting the witnesses of a proved run
)

// leading is the attempt that a combiner is leading.
type leading struct {
	cert       *Certificate // grows by a record each round
	round      int
	phase      phase
	answered   []bool // by participant, in this phase
	missing    int
	moved      time.Time
	signatures [][]byte // of the commitments, and then of the roots
	projection Digest
	check      func(fingerprint []byte, proof Digest) message
	verifying  time.Time     // when this node began to verify the round
	patience   time.Duration // with the witnesses
	witnesses  []string      // who has been asked to verify, and has yet to sign
	broadcasts []*signed     // what a participant needs in order to answer this phase
}

func (a *leading) attempt() *attempt { return &a.cert.form.Attempt }
func (a *leading) record() *record   { return &a.cert.form.Rounds[a.round-1] }

func newLead(position int, patience time.Duration) *lead {
	return &lead{
		position: position, patience: patience,
		joins: map[string]join{}, askers: map[string]bool{}, benched: map[string]time.Time{},
	}
}

// step returns the current step, or zero between attempts.
func (l *lead) step() Step {
	if l.current == nil {
		return Step{}
	}
	return l.current.cert.step(l.current.round - 1)
}

func (e *Engine) fromMember(r *run, m *signed) error {
	l := r.lead
	if l == nil {
		return errors.New("this node is not one of its combiners")
	}
	if m.Kind == kindJoin {
		e.onJoin(r, m)
		return nil
	}
	a, step := l.current, l.step()
	if m.Kind == kindWitness {
		return e.onWitness(r, m)
	}
	if a == nil || m.Attempt != step.Attempt {
		e.send(message{Kind: kindAbort, Label: r.Label, Attempt: m.Attempt}, m.from)
		return nil
	}
	i := a.attempt().index(m.from)
	if i < 0 {
		return errors.New("its sender is not a participant")
	}
	if m.Round != step.Round || a.answered[i] && !safeguard.Removed("duplicate check") {
		return nil
	}
	if len(m.Fingerprint) > e.cfg.Group.answerRoom(&r.terms) {
		return errors.New("its fingerprint does not fit the certificate")
	}
	switch rec, proofs := a.record(), a.cert.proofRecord(a.round-1); {
	case m.Kind == kindCommit && a.phase == committing:
		if !m.is(commitMessage(step, m.Share).with(m.Digest)) || proofs == nil && m.Digest != (Digest{}) {
			return errors.New("it is not a plain commitment")
		}
		if rec.Shares[i], a.signatures[i] = m.Share, m.Signature; proofs != nil {
			proofs.Sealed[i] = m.Digest
		}
	case m.Kind == kindRoot && a.phase == rooting:
		if !m.is(rootMessage(step, a.projection, m.Digest, m.Fingerprint)) {
			return errors.New("its root is for other commitments or another aggregate than were announced")
		}
		proofs.Roots[i], rec.Fingerprints[i], a.signatures[i] = m.Digest, m.Fingerprint, m.Signature
	case m.Kind == kindCheck && a.phase == checking:
		if !m.is(a.check(m.Fingerprint, m.Digest)) {
			return errors.New("it checks other commitments or another aggregate than were announced")
		}
		if rec.Signatures[i] = m.Signature; proofs != nil {
			proofs.Proofs[i] = m.Digest
		} else {
			rec.Fingerprints[i] = m.Fingerprint
		}
	default:
		return nil
	}
	a.answered[i] = true
	a.missing--
	e.move(r)
	return nil
}

func (e *Engine) onJoin(r *run, m *signed) {
	l := r.lead
	if m.Terms != r.digest {
		e.compare(m.from)
		return
	}
	first := !l.askers[m.from]
	l.askers[m.from] = true
	if !r.eligible(m.from) {
		return
	}
	if l.current != nil {
		a := l.current.attempt()
		if i := a.index(m.from); i >= 0 {
			if a.Nonces[i] == m.Nonce {
				return
			}
			if l.current.phase >= vouching && l.current.round == r.Length() && (l.current.answered[i] || !r.proved()) {
				return // nothing more is needed from it
			}
			// It has restarted, or given up. It is chosen last from now on, or it could end every attempt so.
			l.benched[m.from] = e.cfg.Now()
			e.abort(r)
		}
	}
	if m.Nonce == (Digest{}) {
		delete(l.joins, m.from)
		return
	}
	l.joins[m.from] = join{m.Nonce, m.Number}
	if first && l.current == nil && l.active {
		e.move(r)
	}
}

// move notes progress, which the next call reports to the members.
func (e *Engine) move(r *run) {
	r.moved = e.cfg.Now()
	r.lead.moves++
	if a := r.lead.current; a != nil {
		a.moved = r.moved
	}
}

// call announces the run, and so asks for joins or for a certificate.
func (e *Engine) call(r *run, to []string) {
	e.send(message{
		Kind: kindCall, Label: r.Label, Terms: r.digest, Basis: r.Basis,
		Round: r.lead.step().Round, Awaited: e.awaited(r), Moves: r.lead.moves,
	}, to...)
}

// remind repeats the attempt's last broadcasts to those of to who owe an answer.
func (e *Engine) remind(r *run, to []string) {
	if a := r.lead.current; a != nil {
		late := slices.DeleteFunc(append(a.unanswered(), a.witnesses...), func(name string) bool { return !slices.Contains(to, name) })
		for _, m := range a.broadcasts {
			e.post(m, late...)
		}
	}
}

func (a *leading) unanswered() (names []string) {
	for i, name := range a.attempt().Participants {
		if !a.answered[i] {
			names = append(names, name)
		}
	}
	return names
}

func (e *Engine) tickLead(r *run) {
	if r.lead == nil || !r.lead.active {
		return
	}
	e.call(r, e.cfg.Group.Members)
	if a := r.lead.current; a != nil && e.cfg.Now().Sub(a.moved) >= e.cfg.Resend {
		e.remind(r, e.cfg.Group.Members)
	}
}

func (e *Engine) advanceLead(r *run) {
	l := r.lead
	if l == nil {
		return
	}
	if !l.active {
		if !e.takesOver(r) {
			return
		}
		l.active = true
		e.call(r, e.cfg.Group.Members)
	}
	if l.current != nil {
		e.replaceDropouts(r)
	}
	if l.current == nil {
		if participants := e.choose(r); participants != nil {
			e.propose(r, participants)
		}
		return
	}

	a := l.current
	if a.phase == committing && a.missing == 0 {
		e.announceCommitments(r)
	}
	if a.phase == rooting && a.missing == 0 {
		e.announceRoots(r)
	}
	if a.phase == checking && a.missing == 0 {
		a.phase, a.broadcasts, a.verifying = vouching, nil, e.cfg.Now()
	}
	if a.phase == vouching && (!r.verifies() || e.verified(r, a.cert, a.round-1, e.cfg.Self, false)) {
		e.vouch(r)
	}
	if a.phase == witnessing && !e.awaitsWitnesses(r) {
		a.cert.data = a.cert.encode()
		e.finish(r, offer{a.cert, e.cfg.Self, false})
	}
}

func (e *Engine) propose(r *run, participants []string) {
	l := r.lead
	a := attempt{Terms: r.digest, Combiner: e.cfg.Self, Salt: e.nonce(), Participants: participants}
	for _, name := range participants {
		a.Nonces = append(a.Nonces, l.joins[name].nonce)
		r.number = max(r.number, l.joins[name].number)
		delete(l.joins, name)
	}
	r.number++
	a.Number = r.number
	l.current = &leading{cert: &Certificate{form: certificateForm{Attempt: a}, id: a.id(), terms: &r.terms}}
	e.leadRound(r, message{Kind: kindPropose, Label: r.Label, Proposal: &a})
}

// leadRound begins the attempt's next round with the message that asks for shares.
func (e *Engine) leadRound(r *run, m message) {
	a := r.lead.current
	n := len(a.attempt().Participants)
	a.round++
	a.cert.form.Rounds = append(a.cert.form.Rounds, record{
		Shares: make([]Digest, n), Fingerprints: make([][]byte, n), Signatures: make([][]byte, n),
	})
	if r.proved() {
		a.cert.proofs = append(a.cert.proofs, proofRecord{Sealed: make([]Digest, n), Roots: make([]Digest, n), Proofs: make([]Digest, n)})
	}
	a.signatures, a.broadcasts = make([][]byte, n), nil
	e.enter(r, committing, m)
}

// enter begins a phase by sending m to the participants.
func (e *Engine) enter(r *run, p phase, m message) {
	a := r.lead.current
	participants := a.attempt().Participants
	a.phase, a.answered, a.missing = p, make([]bool, len(participants)), len(participants)
	a.broadcasts = append(a.broadcasts, e.send(m, participants...))
	switch p {
	case rooting:
		a.projection, a.signatures = a.cert.claim(a.round-1).Projection, make([][]byte, len(participants))
	case checking:
		a.check = a.cert.checks(a.round - 1)
	}
	e.move(r)
}

// announceCommitments lets the shares flow, now that each participant has committed.
func (e *Engine) announceCommitments(r *run) {
	a, step := r.lead.current, r.lead.step()
	shares := a.record().Shares
	a.broadcasts = nil
	m := message{Kind: kindCommitments, Label: r.Label, Attempt: step.Attempt, Round: step.Round, Shares: shares, Signatures: a.signatures}
	if r.proved() {
		m.Digests = a.cert.proofs[a.round-1].Sealed
	}
	if !r.Kind.aggregates() {
		e.enter(r, checking, m)
		return
	}
	e.enter(r, collecting, m)
	e.work(r, step.Attempt, Collect{step, a.attempt().Participants, shares})
}

// vouch signs the rounds so far, which this node has verified.
func (e *Engine) vouch(r *run) {
	a, step := r.lead.current, r.lead.step()
	sum := a.cert.toSign()
	a.cert.form.Signature = e.cfg.Sign(sum[:])
	a.cert.data = a.cert.encode()
	if a.round == r.Length() {
		a.phase, a.moved, a.answered = witnessing, e.cfg.Now(), slices.Repeat([]bool{true}, len(a.answered))
		a.patience = max(e.cfg.Patience, 4*a.moved.Sub(a.verifying)) // They have the same work to do.
		return
	}
	e.leadRound(r, message{Kind: kindChecked, Label: r.Label, Attempt: step.Attempt, Round: step.Round, Certificate: a.cert.data})
}

// abort ends the current attempt. Its participants answer by joining again.
func (e *Engine) abort(r *run) {
	l := r.lead
	e.send(message{Kind: kindAbort, Label: r.Label, Attempt: l.step().Attempt}, l.current.attempt().Participants...)
	l.current = nil
}

// leadingAt returns the run in which this node is leading step, if any.
func (e *Engine) leadingAt(step Step) *run {
	if r := e.runs[step.Label]; r != nil && r.lead != nil && r.lead.step() == step {
		return r
	}
	return nil
}

// Collected answers [Collect] with the aggregate's digest.
func (e *Engine) Collected(step Step, aggregate Digest) {
	if r := e.leadingAt(step); r != nil && r.lead.current.phase == collecting {
		r.lead.current.record().Aggregate = aggregate
		next := checking
		if r.proved() {
			next = rooting
		}
		e.enter(r, next, message{Kind: kindAggregate, Label: r.Label, Attempt: step.Attempt, Round: step.Round, Aggregate: aggregate})
		e.settle(r)
	}
}

// Progress reports that bytes of a step are moving to or from member, which
// puts off every deadline of the run. During [Collect], complete says that the
// member's whole share is in, and after [Engine.Await] that the wait is over.
// A step with only a label keeps members from timing out, but no participant from being replaced.
func (e *Engine) Progress(step Step, member string, complete bool) {
	if r := e.runs[step.Label]; r != nil {
		// The step may be of the round before, which a slow participant is still fetching while the others wait for it.
		if r.moved = e.cfg.Now(); r.lead != nil && r.lead.current != nil && r.lead.step().Attempt == step.Attempt {
			e.move(r)
		} else if r.lead != nil {
			r.lead.moves++
		}
	}
	if r := e.leadingAt(step); r != nil {
		a := r.lead.current
		if i := a.attempt().index(member); i >= 0 && complete && (a.phase == collecting || a.phase == vouching) {
			a.answered[i] = true
		}
	}
}

// Await reports that a combiner's [Verify] waits for a participant, as for its proof. If that
// lasts, the engine replaces the participant where it can, and [Engine.Status] names it.
func (e *Engine) Await(step Step, member string) {
	if r := e.leadingAt(step); r != nil && r.lead.current.phase == vouching {
		if i := r.lead.current.attempt().index(member); i >= 0 {
			r.lead.current.answered[i] = false
			e.settle(r)
		}
	}
}

// Abort answers [Collect] when member's share cannot be had, or does not match
// its digest. A new attempt follows: at once if another can take the member's
// place, and otherwise after a pause that doubles each time.
func (e *Engine) Abort(step Step, member string) {
	if r := e.leadingAt(step); r != nil {
		if r.lead.current.attempt().index(member) < 0 {
			member = ""
		}
		e.bench(r, member)
		e.settle(r)
	}
}
