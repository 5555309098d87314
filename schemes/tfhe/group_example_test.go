package tfhe_test

import (
	"context"
	"fmt"
	"log"

	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/tfhe"
)

// Two parties make keys that neither knows, square 4-bit values modulo 16, and
// decrypt them together. This shows the mathematics alone: between real parties,
// package rounds must supply the attempts' ids and have each aggregate checked.
func Example_group() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	preset, err := tfhe.PresetByName(tfhe.NibblePreset)
	check(err)
	ev, err := tfhe.NewEvaluator(nil, tfhe.Setting{Preset: preset, Parties: 2})
	check(err)
	keys, secrets := ev.NewKeys(), map[int]*schemes.SecretKey{}
	for _, party := range []int{1, 2} {
		secrets[party], err = protocol.NewSecret(ev.Release(), 2)
		check(err)
	}

	// run takes an attempt through all its rounds, and returns the last outcome.
	run := func(a protocol.Attempt, r *protocol.Round) (outcome *protocol.Outcome) {
		joined := map[int]*protocol.Participant{}
		for party, secret := range secrets {
			joined[party], err = protocol.Join(a, party, secret, nil)
			check(err)
			defer joined[party].Close()
		}
		for ; r != nil; r = outcome.Next {
			sum := r.NewAggregate()
			outcome, err = r.Finalize(func(i int) ([]byte, error) {
				part := make([]byte, r.PartSize(i))
				for party, self := range joined {
					check(self.Make(r, i, part))
					check(sum.Add(party, i, part))
				}
				return part, sum.Pack(i, part)
			})
			check(err)
			sum.Free()
			for _, part := range outcome.Parts {
				check(keys.Load(protocol.CeremonySeed(a), part.Index, part.Bodies))
			}
		}
		return outcome
	}
	attempt := func(id byte) protocol.Attempt { return protocol.Attempt{ID: [32]byte{id}, Participants: []int{1, 2}} }

	round, err := protocol.Ceremony(ev, attempt(1))
	check(err)
	run(attempt(1), round)
	round, err = protocol.PublicKey(ev.Release(), attempt(2))
	check(err)
	public := run(attempt(2), round).Keys.Public

	p := tfhe.NewProgram(ev.Setting())
	x := p.Input(ev.Setting().Fresh(tfhe.Nibble), 1)[0]
	p.Output(p.Bootstrap(x, [16]uint8{0, 1, 4, 9, 0, 9, 4, 1, 0, 1, 4, 9, 0, 9, 4, 1}))
	sent, err := ev.Encrypt(keys, tfhe.Nibble, []uint8{2, 3, 15})
	check(err)
	in, err := ev.Unpack(sent)
	check(err)
	out, err := ev.Run(context.Background(), keys, p, in)
	check(err)

	squashed, err := ev.Squash(context.Background(), keys, out[0])
	check(err)
	round, err = protocol.Release(ev.Release(), attempt(3), public, nil, squashed)
	check(err)
	squares, err := run(attempt(3), round).Released.Read(0, nil)
	check(err)
	fmt.Printf("%d\n", squares)
	// Output: [4 9 1]
}
