package testkit

import (
	"maps"
	"slices"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/cpu"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
)

// Proved is a Group whose secrets are committed to, so that its parties can prove their shares.
type Proved struct {
	*Group
	Commitments *protocol.Commitments
	Openings    map[int]*protocol.Opening
}

// NewProved is New for a Setting with proofs.
func NewProved(preset *schemes.Preset, parties, threshold int) *Proved {
	b := Must(cpu.NewWith(cpu.Options{Junk: true, Workers: 1}))
	ev := Must(schemes.NewEvaluator(schemes.BackendOf(b), schemes.Setting{Preset: preset, Parties: parties, Proved: true}))
	g := NewProvedOn(ev, parties, threshold)
	g.Backend = b
	return g
}

// NewProvedOn returns a group with a public key. With a threshold below parties, it holds Shamir shares.
func NewProvedOn(ev *schemes.Evaluator, parties, threshold int) *Proved {
	g := &Proved{Group: Must(NewOn(ev, parties, 1)), Openings: map[int]*protocol.Opening{}}
	key := &protocol.Commitments{Reference: *g.Seed(), Signs: *g.Seed(), Of: map[int]protocol.Commitment{}}
	g.Commitments = key
	var parts []backend.Polys
	for _, party := range g.Participants {
		g.Secrets[party].Free()
		g.Openings[party] = (*protocol.Opening)(g.Seed())
		key.Of[party] = Must(protocol.CommitPart(ev, key.Reference, g.Openings[party]))
		g.Secrets[party] = Must(protocol.Part(ev, g.Openings[party], key.Signs, party, parties))
		parts = append(parts, g.Secrets[party].Inner().Poly)
	}
	Check(ev.Inner().Ops.Eval(g.Whole.Inner().Poly, backend.Form{Terms: rlwe.Terms(parts...)}))
	if threshold < parties {
		Check(g.Share(protocol.Sharing{Holders: g.Participants, Threshold: threshold}))
		for _, party := range Points(parties) {
			g.Openings[party] = (*protocol.Opening)(g.Seed())
			key.Of[party] = Must(protocol.CommitShare(ev, key.Reference, g.Openings[party], g.Secrets[party]))
		}
	}
	Check(g.MakePublicKey())
	return g
}

// Transcript is all that the participants of one proved round have sent.
type Transcript struct {
	Round     *protocol.Round
	Statement *protocol.Statement
	Shares    map[int][][]byte
	Aggregate [][]byte
	Roots     map[int]protocol.Roots
	Proofs    map[int][]byte
	// Provers are the participants', until Prove has closed them.
	Provers map[int]*protocol.Prover
}

// Begin has the participants make their shares of a round, and their provers. Earlier is round 1, if this is round 2.
func (g *Proved) Begin(r *protocol.Round, joined map[int]*protocol.Participant, earlier *Transcript) *Transcript {
	t := NewTranscript(r, Must(r.Statement(g.Commitments)))
	for party, p := range joined {
		for i := range r.Parts() {
			t.Shares[party] = append(t.Shares[party], make([]byte, r.PartSize(i)))
			Check(p.Make(r, i, t.Shares[party][i]))
		}
		if t.Provers[party] = Must(t.Statement.NewProver(p, g.Openings[party])); earlier != nil {
			t.Roots[party] = protocol.Roots{Earlier: earlier.Roots[party].Commit}
		}
	}
	return t
}

// NewTranscript returns one without shares or provers.
func NewTranscript(r *protocol.Round, s *protocol.Statement) *Transcript {
	return &Transcript{
		Round: r, Statement: s, Shares: map[int][][]byte{},
		Roots: map[int]protocol.Roots{}, Proofs: map[int][]byte{}, Provers: map[int]*protocol.Prover{},
	}
}

// Add sets the aggregate to the sum of the shares.
func (t *Transcript) Add() {
	sum := t.Round.NewAggregate()
	defer sum.Free()
	t.Aggregate = make([][]byte, t.Round.Parts())
	for i := range t.Aggregate {
		for party, share := range t.Shares {
			Check(sum.Add(party, i, share[i]))
		}
		t.Aggregate[i] = make([]byte, t.Round.PartSize(i))
		Check(sum.Pack(i, t.Aggregate[i]))
	}
}

// Prove adds the shares unless there is an aggregate, and takes every prover through its stages.
func (t *Transcript) Prove() (err error) {
	if t.Aggregate == nil {
		t.Add()
	}
	parties := slices.Sorted(maps.Keys(t.Provers))
	each := func(stage func(p *protocol.Prover, party int, roots *protocol.Roots)) {
		for i := 0; i < len(parties) && err == nil; i++ {
			roots := t.Roots[parties[i]]
			stage(t.Provers[parties[i]], parties[i], &roots)
			t.Roots[parties[i]] = roots
		}
	}
	each(func(p *protocol.Prover, _ int, roots *protocol.Roots) { roots.Commit, err = p.Commit() })
	projection := t.Statement.Projection(t.Aggregate, t.Roots)
	each(func(p *protocol.Prover, _ int, roots *protocol.Roots) { roots.Project, err = p.Project(projection) })
	challenge := t.Statement.Challenge(projection, t.Roots)
	each(func(p *protocol.Prover, party int, _ *protocol.Roots) { t.Proofs[party], err = p.Prove(challenge) })
	for _, p := range t.Provers {
		p.Close()
	}
	return err
}

// Verify checks the whole round.
func (t *Transcript) Verify() error { return t.Statement.Verify(t.Aggregate, t.Roots, t.Proofs) }

// Verifier returns that of the round's challenge. The caller closes it.
func (t *Transcript) Verifier() *protocol.Verifier {
	projection := t.Statement.Projection(t.Aggregate, t.Roots)
	return Must(t.Statement.NewVerifier(projection, t.Statement.Challenge(projection, t.Roots)))
}

// Finalize returns the outcome of the aggregate, whether or not that is true.
func (t *Transcript) Finalize() *protocol.Outcome {
	return Must(t.Round.Finalize(func(i int) ([]byte, error) { return t.Aggregate[i], nil }))
}

// RunProved is Run with a proof from every participant, all of which it verifies.
func (g *Proved) RunProved(first func(protocol.Attempt) (*protocol.Round, error)) (*protocol.Outcome, error) {
	outcome := new(protocol.Outcome)
	err := g.attempt(func(a protocol.Attempt, joined map[int]*protocol.Participant) (err error) {
		var t *Transcript
		for outcome.Next, err = first(a); err == nil && outcome.Next != nil; t.Round.Free() {
			t = g.Begin(outcome.Next, joined, t)
			if err = t.Prove(); err == nil {
				err = t.Verify()
			}
			if err == nil {
				outcome = t.Finalize()
			}
		}
		return err
	})
	return outcome, err
}

// Spoil alters a part of a share, an input or an aggregate, and leaves it well formed to anyone who does not check proofs.
func Spoil(part []byte) { clear(part[:min(len(part), 8)]) }
