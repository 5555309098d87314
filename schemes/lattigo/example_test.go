package lattigo_test

import (
	"fmt"
	"log"

	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/lattigo"
)

// The folder examples/lattigo has a whole computation, from keys to release.
func ExampleCKKSParameters() {
	preset, err := schemes.PresetByName("n15")
	if err != nil {
		log.Fatal(err)
	}
	params, err := lattigo.CKKSParameters(preset)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("scale 2^%d, top level %d, %d primes a rescaling\n", params.LogDefaultScale(), params.MaxLevel(), params.LevelsConsumedPerRescaling())
	// Output: scale 2^95, top level 14, 2 primes a rescaling
}
