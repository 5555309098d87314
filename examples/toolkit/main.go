// Command toolkit makes a 2-of-3 key, evaluation keys, a refresh and a release, all with proofs,
// over channels. It does so for each method of relinearization.
//
//	go run ./examples/toolkit [-cuda]
package main

import (
	"context"
	"crypto/ed25519"
	"flag"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/witan-fhe/witan/gpu"
	"github.com/witan-fhe/witan/protocol/threshold"
	"github.com/witan-fhe/witan/schemes/bfv"
)

var cuda = flag.Bool("cuda", false, "compute on the GPU; needs a build with the tag cuda")

func main() {
	flag.Parse()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	config := threshold.Config{Threshold: 2, Save: func([]byte) error { return nil }} // A real party writes a file.
	if *cuda {
		config.Backend = must(gpu.Open(gpu.Options{}))
	}
	identities, pipes := map[int]ed25519.PrivateKey{}, map[[2]int]chan []byte{}
	for i := 1; i <= 3; i++ {
		public, private, _ := ed25519.GenerateKey(nil)
		config.Members, identities[i] = append(config.Members, public), private
		for j := 1; j <= 3; j++ {
			pipes[[2]int{i, j}] = make(chan []byte)
		}
	}
	for _, config.Preset = range []string{"n14-i", "n14"} { // These relinearize by method I and method II.
		var parties sync.WaitGroup
		for self, identity := range identities {
			own := config
			own.Identity = identity
			parties.Go(func() { party(ctx, own, channels{self, pipes}) })
		}
		parties.Wait()
	}
}

// party is what each of the three runs.
func party(ctx context.Context, config threshold.Config, network threshold.Transport) {
	key := must(threshold.NewKey(ctx, config, network))
	defer key.Close()
	if key.Self() == 3 {
		return // The other two can do without it.
	}
	session, preset := must(key.Session(network, 1, 2)), key.Setting().Preset
	relinearization := must(session.Relinearization(ctx, preset.TopLevel()))
	galois := must(session.Galois(ctx, preset.TopLevel(), preset.Rotation(1)))
	ev := must(key.Evaluator(relinearization, galois))
	values := map[int][]uint64{1: {1, 2, 3, 4}, 2: {10, 20, 30, 40}}[key.Self()]
	inputs := must(session.Encrypt(ctx, must(ev.Encode(must(key.Setting().BFV(65537, preset.TopLevel())), values))))
	product := must(ev.Relinearize(must(ev.Mul(inputs[1], inputs[2]))))
	rotated := must(ev.Rotate(must(session.Refresh(ctx, product)), 1))
	if result := must(session.Release(ctx, rotated, 1)); result != nil {
		fmt.Println(config.Preset, "party 1 reads", must(values, bfv.Decode(result, values)))
	}
}

// channels is one party's transport, with a pipe for each sender and receiver.
type channels struct {
	self  int
	pipes map[[2]int]chan []byte
}

func (c channels) Send(ctx context.Context, to int, message []byte) error {
	select {
	case c.pipes[[2]int{c.self, to}] <- message:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c channels) Receive(ctx context.Context, from, _ int) ([]byte, error) {
	select {
	case message := <-c.pipes[[2]int{from, c.self}]:
		return message, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
