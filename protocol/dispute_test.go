package protocol_test

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/lists"
	. "github.com/witan-fhe/witan/internal/testkit"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
)

// maskedRound is a round of three holders of Shamir shares, from a checked dealing.
type maskedRound struct {
	*Transcript
	joined map[int]*protocol.Participant
}

// dealtGroup returns a group of 3 of 4 with a public key, and its holders' secrets.
func dealtGroup(t testing.TB, preset string) (*Proved, provedKey) {
	ev := Must(schemes.NewEvaluator(nil, schemes.Setting{Preset: Preset(preset), Parties: 4, Proved: true}))
	k := newTable(t, ev, newKeyPlan(3, 4), nil).finish()
	g := &Proved{Group: Must(NewOn(ev, 4, 1)), Commitments: k.commitments, Openings: map[int]*protocol.Opening{}}
	g.Participants = []int{1, 2, 4}
	for x, h := range k.holdings {
		g.Openings[x] = h.Opening
	}
	m := k.begin(g, func(a protocol.Attempt) (*protocol.Round, error) { return protocol.PublicKey(ev, a) })
	Check(errors.Join(m.Prove(), m.Verify()))
	g.Keys.Public = m.Finalize().Keys.Public
	return g, k
}

func (k provedKey) begin(g *Proved, first func(protocol.Attempt) (*protocol.Round, error)) maskedRound {
	a, joined := g.Attempt(), map[int]*protocol.Participant{}
	for _, x := range a.Participants {
		joined[x] = Must(protocol.Join(a, x, k.holdings[x].Secret, k.holdings[x].MaskKeys))
	}
	return maskedRound{g.Begin(Must(first(a)), joined, nil), joined}
}

// guilty carries out a dispute, in which a cheater may change its pair values, and returns who is named.
func (m maskedRound) guilty(t *testing.T, change func(v *protocol.Verifier, values map[int][]byte)) (named []int) {
	v, values, parties := m.Verifier(), map[int][]byte{}, slices.Sorted(maps.Keys(m.Provers))
	defer v.Close()
	for _, x := range parties {
		values[x] = Must(m.Provers[x].PairValues())
	}
	change(v, values)
	for _, x := range parties {
		err := v.CheckMasked(x, m.Shares[x], m.Proofs[x], values[x])
		for _, peer := range lists.Without(parties, x) {
			if err != nil || !v.Disputed(x, values[x], peer, values[peer]) {
				continue
			}
			if key, refused := m.Provers[peer].OpenPair(x, values[x]); refused == nil && v.Opens(x, peer, key) {
				err = v.CheckPair(x, values[x], peer, key)
			}
		}
		if errors.Is(err, protocol.ErrFalseMask) {
			named = append(named, x)
		} else if err != nil {
			t.Fatal(err)
		}
	}
	return named
}

func asGiven(*protocol.Verifier, map[int][]byte) {}

func TestPairValuesFitEveryKindOfHonestShare(t *testing.T) {
	g, k := dealtGroup(t, "n14")
	_, ct := g.Integers(g.BFV())
	_, recipient, err := g.NewKeyPair(g.Seed(), g.Preset.TopLevel())
	Check(err)
	released, refreshed := Must(g.Lower(ct, Must(ct.Meta().ForRelease()).Level())), Must(g.Lower(ct, Must(ct.Meta().ForRefresh()).Level()))
	for name, first := range map[string]func(protocol.Attempt) (*protocol.Round, error){
		"relinearization": func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Relinearization(g.Evaluator, a, 2) },
		"Galois":          func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Galois(g.Evaluator, a, 2, 5) },
		"decryption": func(a protocol.Attempt) (*protocol.Round, error) {
			return protocol.Decryption(g.Evaluator, a, released)
		},
		"key switch": func(a protocol.Attempt) (*protocol.Round, error) {
			return protocol.KeySwitch(g.Evaluator, a, []*schemes.PublicKey{recipient}, released)
		},
		"refresh": func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Refresh(g.Evaluator, a, refreshed) },
	} {
		m := k.begin(g, first)
		if err := errors.Join(m.Prove(), m.Verify()); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if named := m.guilty(t, asGiven); named != nil {
			t.Errorf("a dispute over %s names the honest parties %v", name, named)
		}
	}
}

func TestAFalseMaskOrBlindNamesItsAuthor(t *testing.T) {
	const cheater, victim = 2, 1
	g, k := dealtGroup(t, "n13")
	first := func(a protocol.Attempt) (*protocol.Round, error) { return protocol.PublicKey(g.Evaluator, a) }
	// cover changes the cheater's value for the victim, so that its share fits.
	cover := func(m maskedRound) func(*protocol.Verifier, map[int][]byte) {
		return func(v *protocol.Verifier, values map[int][]byte) {
			v.Cover(m.Shares[cheater], m.Proofs[cheater], values[cheater])
			Check(v.CheckMasked(cheater, m.Shares[cheater], m.Proofs[cheater], values[cheater]))
		}
	}
	spoiled := func() maskedRound {
		m := k.begin(g, first)
		Spoil(m.Shares[cheater][0])
		Check(m.Prove())
		return m
	}
	blinded := func() maskedRound {
		m := k.begin(g, first)
		restore := m.Provers[cheater].ShiftBlinds()
		Must(m.Provers[cheater].Commit())
		restore()
		Check(m.Prove())
		return m
	}
	for name, begin := range map[string]func() maskedRound{"mask": spoiled, "blind": blinded} {
		m := begin()
		if err := m.Verify(); !errors.Is(err, protocol.ErrFalseAggregate) {
			t.Fatalf("a false %s gives %v", name, err)
		}
		truncate := func(_ *protocol.Verifier, values map[int][]byte) { values[cheater] = values[cheater][1:] }
		for _, change := range []func(*protocol.Verifier, map[int][]byte){asGiven, cover(m), truncate} {
			if named := m.guilty(t, change); !slices.Equal(named, []int{cheater}) {
				t.Errorf("a false %s names %v", name, named)
			}
		}

		v, values := m.Verifier(), Must(m.Provers[victim].PairValues())
		if key, err := m.Provers[4].OpenPair(victim, values); err == nil || key != [32]byte{} {
			t.Error("a dispute gives away the mask key of two honest parties")
		}
		if err := v.CheckPair(victim, values, cheater, [32]byte{1}); errors.Is(err, protocol.ErrFalseMask) {
			t.Error("an invented mask key names the honest party")
		}
		v.Close()
	}
}

// A combiner shows each of two participants a challenge of its own, and tries to cancel their blinds.
func TestBlindsHideFingerprintsUnderDifferentChallenges(t *testing.T) {
	g := NewProved(Preset("n13"), 3, 2)
	seen := map[uint64]bool{}
	for range 2 {
		a, joined := g.Attempt(), map[int]*protocol.Participant{}
		for _, x := range a.Participants {
			joined[x] = Must(g.Join(a, x))
		}
		tr := g.Begin(Must(protocol.PublicKey(g.Evaluator, a)), joined, nil)
		var terms, weights [2][]uint64
		var moduli []uint64
		for i, x := range a.Participants {
			p, challenge := tr.Provers[x], [32]byte{byte(x)}
			Must(p.Commit())
			Must(p.Project(challenge))
			v := Must(tr.Statement.NewVerifier(challenge, challenge))
			var err error
			terms[i], weights[i], moduli, err = v.BlindingTerms(joined[x], Must(p.Prove(challenge)))
			Check(err)
			v.Close()
			p.Close()
		}
		for k, q := range moduli {
			if terms[0][k] == 0 {
				t.Fatal("a fingerprint is a linear equation in its party's secret")
			}
			if (backend.MulMod(terms[0][k], weights[1][k], q)+backend.MulMod(terms[1][k], weights[0][k], q))%q == 0 {
				t.Fatal("two fingerprints give a linear equation in their parties' secrets")
			}
		}
		blind := joined[a.Participants[0]].FirstBlind(tr.Round, moduli)
		if seen[blind] {
			t.Error("two attempts have the same blinds")
		}
		seen[blind] = true
	}
}
