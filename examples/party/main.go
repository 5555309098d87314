// Command party runs three nodes inside one program, with a computation written
// in Go and an approval callback. The parties learn the mean and the variance of
// their synthetic bids, and nothing else.
//
//	go run ./examples/party [-cuda]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/witan-fhe/witan/gpu"
	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/party"
	"github.com/witan-fhe/witan/transport/mem"
)

var cuda = flag.Bool("cuda", false, "compute on the GPU; needs a build with the tag cuda")

func main() {
	flag.Parse()
	dir, key := must(os.MkdirTemp("", "witan")), party.NewKey()
	defer os.RemoveAll(dir)

	bids := map[string]int64{"basel": 120, "bern": 150, "geneva": 210}
	var cards []*party.Card
	for name := range bids {
		cards = append(cards, must(party.Init(filepath.Join(dir, name), party.Setup{Name: name, Passphrase: key})))
	}
	group := must(party.NewGroup(cards, "bern", 0))

	var network mem.Network
	nodes := map[string]*party.Node{}
	for name, bid := range bids {
		config := party.Config{
			Home: filepath.Join(dir, name), Passphrase: key, Group: group, Transport: network.Join(name),
			Programs: map[string]compute.Program{"spread": spread(bid)}, Approve: approve,
		}
		if *cuda {
			config.Backend = must(gpu.Open(gpu.Options{}))
		}
		nodes[name] = must(party.Start(config))
		defer nodes[name].Close()
	}

	ctx := context.Background()
	job := must(nodes["basel"].Submit(ctx, &jobs.Job{Name: "bids", Program: "spread"}, nil))
	fmt.Println(string(must(nodes["basel"].Result(ctx, job.ID)).Value))
}

// spread is the program of a party whose own bid this is.
func spread(bid int64) compute.Program {
	return func(m *compute.Machine) (any, error) {
		own := func(x int64) func(string) ([]int64, error) {
			return func(string) ([]int64, error) { return []int64{x}, nil }
		}
		n := float64(len(m.Members()))
		sum := m.Ints(compute.Input{Name: "the bid", Owners: m.Members(), Len: 1, Max: 1e3}, own(bid))
		squares := m.Ints(compute.Input{Name: "its square", Owners: m.Members(), Len: 1, Max: 1e6}, own(bid*bid))
		out, err := m.Release(
			compute.Output{Name: "the sum of the bids", Value: sum},
			compute.Output{Name: "their scatter", Value: squares.Scale(n).Sub(sum.Mul(sum))})
		if err != nil || !out[0].Known() {
			return nil, err
		}
		return map[string]float64{"mean": out[0].Reals()[0] / n, "variance": out[1].Reals()[0] / n / (n - 1)}, nil
	}
}

// approve agrees to that program if all three take part, and to nothing else.
func approve(_ context.Context, review *party.Review) (*jobs.Source, error) {
	if review.Job.Program != "spread" || len(review.Job.Parties) < 3 || review.Job.TrustCombiner {
		return nil, errors.New("we share only the spread of all three bids")
	}
	return nil, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
