package rounds

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/internal/wire"
)

func wantRefused(t *testing.T, err error, peer string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("refused a message from %q", peer)) {
		t.Fatalf("got %v, want a refusal that names %s", err, peer)
	}
}

func TestRule1ReplayGetsNoShare(t *testing.T) {
	before := newPuppet(t, Spec{Kind: OneRound})
	before.commit()
	recorded := []message{{Kind: kindCall, Terms: before.terms.digest}, before.proposal(), before.commitments(), before.aggregate(Digest{'s'})}

	// The same node after an abort, and after a restart or a restore.
	before.say(message{Kind: kindAbort, Attempt: before.step.Attempt})
	for _, p := range []*puppet{before, newPuppet(t, Spec{Kind: OneRound})} {
		for _, m := range recorded {
			if got := verbs(p.say(m)); got != "send-join" && got != "" {
				t.Errorf("a replayed %s led to: %s", kindNames[m.Kind], got)
			}
		}
	}
}

func TestRule1OneAnswerPerRound(t *testing.T) {
	p := newPuppet(t, Spec{Kind: OneRound, Need: 3})
	first := only[Send](t, p.commit()).Message

	wantVerbs(t, p.say(p.proposal()), "")
	p.attempt.Number++ // another attempt with the nonce that is already spent
	wantVerbs(t, p.say(p.proposal()), "")
	p.Shared(p.step, Digest{'x'})
	wantVerbs(t, p.Effects(), "")

	again := only[Send](t, p.say(message{Kind: kindCall, Terms: p.terms.digest})).Message
	if !bytes.Equal(first, again) {
		t.Fatal("a resend has other bytes")
	}
}

// The first share of an exchange waits for the other participants, who have moved on with the restarted combiner.
func TestAProposalOnASpentNonceEndsAnUnansweredAttempt(t *testing.T) {
	p := newPuppet(t, Spec{Kind: Exchange, Rounds: 2})
	only[MakeShare](t, p.say(p.proposal()))
	wantVerbs(t, p.say(p.proposal()), "")
	p.attempt.Nonces[0][0]++
	effects := p.say(p.proposal())
	only[Drop](t, effects)
	if join := peek(only[Send](t, effects).Message); join.Kind != kindJoin || join.Nonce == p.attempt.Nonces[1] {
		t.Errorf("the node does not join with a fresh nonce: %s", verbs(effects))
	}
}

func TestRule1AttemptBindsEverything(t *testing.T) {
	seen := map[Digest]string{}
	for name, edit := range map[string]func(*Group, *Spec, *attempt){
		"nothing":      func(*Group, *Spec, *attempt) {},
		"group":        func(g *Group, _ *Spec, _ *attempt) { g.ID[0]++ },
		"keyset":       func(_ *Group, s *Spec, _ *attempt) { s.Keyset[0]++ },
		"epoch":        func(_ *Group, s *Spec, _ *attempt) { s.Epoch++ },
		"run":          func(_ *Group, s *Spec, _ *attempt) { s.Label = "other" },
		"kind":         func(_ *Group, s *Spec, _ *attempt) { s.Kind = TwoRounds },
		"input":        func(_ *Group, s *Spec, _ *attempt) { s.Input[0]++ },
		"participants": func(_ *Group, _ *Spec, a *attempt) { a.Participants[1] = "cy" },
		"first nonce":  func(_ *Group, _ *Spec, a *attempt) { a.Nonces[0][0]++ },
		"last nonce":   func(_ *Group, _ *Spec, a *attempt) { a.Nonces[1][0]++ },
	} {
		g, s := testGroup(), Spec{Label: "run", Kind: OneRound, Need: 2}
		a := attempt{Participants: []string{"ann", "ben"}, Nonces: make([]Digest, 2)}
		edit(&g, &s, &a)
		terms, err := g.terms(s)
		if err != nil {
			t.Fatal(err)
		}
		a.Terms = terms.digest
		if other, ok := seen[a.id()]; ok {
			t.Errorf("changing %s and changing %s give one id", name, other)
		}
		seen[a.id()] = name
	}
}

func TestObserverGivesNoShare(t *testing.T) {
	p := newPuppet(t, Spec{Kind: OneRound, Observe: true})
	wantVerbs(t, p.say(p.proposal()), "send-join")
}

func TestRule5StoreThenCommitThenReveal(t *testing.T) {
	p := newPuppet(t, Spec{Kind: Sum})
	wantVerbs(t, p.commit(), "keep send-commit")
	wantVerbs(t, p.say(p.aggregate(Digest{'s'})), "")
	wantVerbs(t, p.say(p.commitments()), "pin reveal")

	for early, want := range map[bool]string{false: "pin send-check", true: "pin reveal send-check"} {
		p := newPuppet(t, Spec{Kind: Inputs, Early: early})
		wantVerbs(t, p.commit(), "keep send-commit")
		wantVerbs(t, p.say(p.commitments()), want)
	}
}

// An owner aborts once it has seen the inputs, and returns with another of its own.
func TestRule5InputsOutlastAttempts(t *testing.T) {
	for _, kind := range []Kind{Sum, Inputs} {
		p := newPuppet(t, Spec{Kind: kind})
		p.commit()
		pin := only[Pin](t, p.say(p.commitments())).Record

		restarted := newPuppet(t, Spec{Kind: kind, Pin: pin})
		restarted.commit()
		if got := verbs(restarted.say(restarted.commitments())); got != "reveal" && got != "send-check" {
			t.Fatalf("the same inputs led to: %s", got)
		}

		p.effects = p.say(message{Kind: kindAbort, Attempt: p.step.Attempt})
		p.prepare()
		for _, p := range []*puppet{p, newPuppet(t, Spec{Kind: kind, Pin: pin})} {
			p.shares[0] = Digest{'x'}
			p.commit()
			effects := p.say(p.commitments())
			wantVerbs(t, effects, "fail drop")
			var changed *ChangedInputError
			if err := only[Failed](t, effects).Err; !errors.As(err, &changed) || !slices.Equal(changed.Owners, []string{"ann"}) {
				t.Fatalf("got %v", err)
			}
		}
	}
}

func TestRule5NoShareWithoutStart(t *testing.T) {
	p := newPuppet(t, Spec{Kind: OneRound})
	p.Forget("run")
	wantVerbs(t, p.say(p.proposal()), "")
	wantVerbs(t, p.say(message{Kind: kindCall, Terms: p.terms.digest}), "wanted")
	if len(p.runs)+len(p.waiting) != 0 {
		t.Fatal("a peer made the engine keep state")
	}
}

func TestRule6RefusesWhatIsNotTheSenders(t *testing.T) {
	p := newPuppet(t, Spec{Kind: OneRound})
	proposal := p.proposal()
	proposal.Label = "run"
	good := sealed("ann", proposal)
	stranger := testConfig("ann")
	stranger.Group.ID[0]++
	altered := bytes.Clone(good)
	altered[len(altered)/2]++

	for name, c := range map[string]struct {
		from string
		data []byte
	}{
		"passed on by another":  {"cy", good},
		"from no member":        {"mallory", sealed("mallory", proposal)},
		"from ourselves":        {"ben", sealed("ben", proposal)},
		"from no combiner":      {"cy", sealed("cy", proposal)},
		"for a combiner":        {"cy", sealed("cy", commitMessage(p.step, Digest{1}))},
		"for another group":     {"ann", wire.Signed.MustMarshal(&stranger.seal(proposal).envelope)},
		"altered":               {"ann", altered},
		"truncated":             {"ann", good[:len(good)-1]},
		"empty":                 {"ann", nil},
		"oversized":             {"ann", sealed("ann", certificateMessage("run", make([]byte, p.cfg.Group.MaxMessage()), false))},
		"oversized fingerprint": {"ann", sealed("ann", checkMessage(p.step, Digest{}, Digest{}, make([]byte, maxAnswer+1)))},
		"unknown kind":          {"ann", sealed("ann", message{Kind: 99, Label: "run"})},
		"empty proposal":        {"ann", sealed("ann", message{Kind: kindPropose, Label: "run"})},
		"awaiting a stranger":   {"ann", sealed("ann", message{Kind: kindCall, Label: "run", Terms: p.terms.digest, Awaited: []string{"eve"}})},
	} {
		t.Run(name, func(t *testing.T) {
			wantRefused(t, p.Receive(c.from, c.data), c.from)
			wantVerbs(t, p.Effects(), "")
		})
	}
	p.commit() // and the run goes on
}

func TestRule7VerifiesBeforeActing(t *testing.T) {
	p := newPuppet(t, Spec{Kind: TwoRounds})
	p.commit()
	p.say(p.commitments())
	claim := only[Prove](t, p.say(p.aggregate(Digest{'s'}))).Claim

	effects := p.say(message{Kind: kindChecked, Attempt: p.step.Attempt, Round: 1, Certificate: p.certificate(Digest{'s'}, nil)})
	wantVerbs(t, effects, "verify")
	if v := only[Verify](t, effects); v.Final || v.Challenge != claim.Challenge {
		t.Fatalf("asked to verify %+v", v)
	}
	p.Verified(p.step, Valid)
	if next := only[MakeShare](t, p.Effects()); next.Round != 2 || next.Previous != (Digest{'s'}) {
		t.Fatalf("asked for %+v", next)
	}

	p = newPuppet(t, Spec{Kind: OneRound})
	wantVerbs(t, p.say(certificateMessage("run", p.certificate(Digest{'s'}, nil), false)), "verify")
	p.Verified(p.step, Valid)
	wantVerbs(t, p.Effects(), "done drop")
}

func TestRule7ChallengeFollowsCommitmentsAndAggregate(t *testing.T) {
	var a attempt
	step, shares := Step{"run", Digest{1}, 1}, []Digest{{1}, {2}}
	seen := map[Digest]bool{}
	for _, c := range []Claim{
		a.claim(step, &record{Shares: shares, Aggregate: Digest{1}}, nil, Digest{}),
		a.claim(step, &record{Shares: shares, Aggregate: Digest{2}}, nil, Digest{}),
		a.claim(step, &record{Shares: []Digest{{1}, {3}}, Aggregate: Digest{1}}, nil, Digest{}),
		a.claim(Step{"run", Digest{2}, 1}, &record{Shares: shares, Aggregate: Digest{1}}, nil, Digest{}),
		a.claim(Step{"run", Digest{1}, 2}, &record{Shares: shares, Aggregate: Digest{1}}, nil, Digest{}),
	} {
		seen[c.Challenge] = true
	}
	if len(seen) != 5 {
		t.Fatalf("five claims share %d challenges", len(seen))
	}
}
