// Command lattigo computes with Lattigo under witan's collective keys, and
// releases the result through witan's flooded decryption.
//
// Three parties each hold a synthetic reading for four sensors. They learn the
// variance of each sensor's readings, and nothing else.
package main

import (
	"fmt"
	"io"
	"log"
	"os"

	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	"github.com/tuneinsight/lattigo/v6/schemes/bgv"

	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/bfv"
	"github.com/witan-fhe/witan/schemes/lattigo"
)

var readings = [][]uint64{{10, 20, 7, 100}, {13, 20, 1, 40}, {16, 20, 4, 70}}

func main() { run(os.Stdout) }

func run(out io.Writer) {
	preset := must(schemes.PresetByName("n14"))
	ev := must(schemes.NewEvaluator(nil, schemes.Setting{Preset: preset, Parties: len(readings)}))
	group := newGroup(ev)
	keys := group.makeKeys()

	// Lattigo gets the parameters, the keys and the inputs, and does the computing.
	prime := preset.PlainPrimes()[0]
	params := must(lattigo.BFVParameters(preset, prime))
	evaluator := bgv.NewEvaluator(params, must(lattigo.EvaluationKeys(keys)), true)

	fresh := must(ev.Setting().BFV(prime, preset.TopLevel()))
	var inputs []*rlwe.Ciphertext
	for _, values := range readings {
		inputs = append(inputs, must(lattigo.Ciphertext(must(ev.Encrypt(must(bfv.Encode(ev, fresh, values)), keys.Public)))))
	}
	// The squared differences of all pairs sum to n·(n−1) times the variance.
	var total *rlwe.Ciphertext
	pairs := 0
	for i, x := range inputs {
		for _, y := range inputs[:i] {
			difference := must(evaluator.SubNew(x, y))
			square := must(evaluator.MulRelinNew(difference, difference))
			if pairs++; total != nil {
				square = must(evaluator.AddNew(total, square))
			}
			total = square
		}
	}

	// Lattigo tracks no noise, and flooding needs a bound: take the same steps on a Meta.
	difference := must(must(fresh.Encrypt()).Sum(2))
	declared := must(must(must(difference.Mul(difference)).Relinearize()).Sum(pairs))
	result := must(lattigo.Import(ev, total, declared))
	result = must(ev.Lower(result, must(result.Meta().ForRelease()).Level()))

	sums := make([]uint64, len(readings[0]))
	check(bfv.Decode(group.release(result), sums))
	for sensor, sum := range sums {
		fmt.Fprintf(out, "sensor %d: variance %g\n", sensor+1, float64(sum)/float64(2*pairs))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
