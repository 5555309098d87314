package protocol_test

import (
	"fmt"
	"log"

	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/bfv"
)

// Three parties make a public key, and together decrypt a value under it. This
// shows the mathematics alone. Between real parties, package rounds must supply
// the attempts' ids and have each aggregate checked, as in examples/http.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	preset, err := schemes.PresetByName(schemes.SumPreset)
	check(err)
	ev, err := schemes.NewEvaluator(nil, schemes.Setting{Preset: preset, Parties: 3})
	check(err)

	parties := []int{1, 2, 3}
	secrets := map[int]*schemes.SecretKey{}
	for _, party := range parties {
		secrets[party], err = protocol.NewSecret(ev, len(parties))
		check(err)
	}

	// Every protocol goes the same way: make, add, finalize.
	run := func(a protocol.Attempt, r *protocol.Round) *protocol.Outcome {
		sum := r.NewAggregate()
		defer sum.Free()
		for _, party := range a.Participants {
			self, err := protocol.Join(a, party, secrets[party], nil)
			check(err)
			for i := range r.Parts() {
				part := make([]byte, r.PartSize(i))
				check(self.Make(r, i, part))
				check(sum.Add(party, i, part))
			}
			self.Close()
		}
		outcome, err := r.Finalize(func(i int) ([]byte, error) {
			part := make([]byte, r.PartSize(i))
			return part, sum.Pack(i, part)
		})
		check(err)
		return outcome
	}

	first := protocol.Attempt{ID: [32]byte{1}, Participants: parties}
	round, err := protocol.PublicKey(ev, first)
	check(err)
	key := run(first, round).Keys.Public

	meta, err := ev.Setting().BFV(preset.PlainPrimes()[0], preset.TopLevel())
	check(err)
	pt, err := bfv.Encode(ev, meta, []uint64{4, 8, 15})
	check(err)
	ct, err := ev.Encrypt(pt, key)
	check(err)

	second := protocol.Attempt{ID: [32]byte{2}, Participants: parties}
	round, err = protocol.Decryption(ev, second, ct)
	check(err)
	values := make([]uint64, 3)
	check(bfv.Decode(run(second, round).Plaintexts[0], values))
	fmt.Println(values)
	// Output: [4 8 15]
}
