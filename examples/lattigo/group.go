package main

import (
	"crypto/rand"

	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
)

// group plays all parties in one process. Between real parties, package rounds
// carries the same parts and checks their sums, as in examples/http; and whoever
// helps to release a ciphertext that another party computed trusts that party
// with the key.
type group struct {
	ev      *schemes.Evaluator
	parties []int
	secrets map[int]*schemes.SecretKey
}

func newGroup(ev *schemes.Evaluator) *group {
	g := &group{ev: ev, secrets: map[int]*schemes.SecretKey{}}
	for party := 1; party <= ev.Setting().Parties; party++ {
		g.parties = append(g.parties, party)
		g.secrets[party] = must(protocol.NewSecret(ev, ev.Setting().Parties))
	}
	return g
}

func (g *group) attempt() protocol.Attempt {
	a := protocol.Attempt{Participants: g.parties}
	rand.Read(a.ID[:])
	return a
}

// run takes a protocol through its one or two rounds.
func (g *group) run(a protocol.Attempt, first *protocol.Round) *protocol.Outcome {
	joined := map[int]*protocol.Participant{}
	for party, secret := range g.secrets {
		joined[party] = must(protocol.Join(a, party, secret, nil))
		defer joined[party].Close()
	}
	outcome := &protocol.Outcome{Next: first}
	for outcome.Next != nil {
		round := outcome.Next
		sum := round.NewAggregate()
		outcome = must(round.Finalize(func(i int) ([]byte, error) {
			part := make([]byte, round.PartSize(i))
			for party, participant := range joined {
				check(participant.Make(round, i, part))
				check(sum.Add(party, i, part))
			}
			return part, sum.Pack(i, part)
		}))
		sum.Free()
		round.Free()
	}
	return outcome
}

func (g *group) makeKeys() *schemes.Keys {
	a, b := g.attempt(), g.attempt()
	keys := g.run(a, must(protocol.Relinearization(g.ev, a, g.ev.Setting().Preset.TopLevel()))).Keys
	keys.Public = g.run(b, must(protocol.PublicKey(g.ev, b))).Keys.Public
	return &keys
}

func (g *group) release(ct *schemes.Ciphertext) *schemes.Plaintext {
	a := g.attempt()
	return g.run(a, must(protocol.Decryption(g.ev, a, ct))).Plaintexts[0]
}
