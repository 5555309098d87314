// Command libp2p runs three nodes on libp2p hosts that the application owns, and
// trains a model by federated averaging: five rounds of vector_mean under one
// approval. The data is synthetic, and the hosts listen on loopback only.
//
//	go run ./examples/libp2p
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/multiformats/go-multiaddr"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/party"
)

// A site has so many records, which its own best model would fit.
type site struct {
	records float64
	best    []float64
}

var sites = map[string]site{"basel": {100, []float64{0.8, -0.64}}, "bern": {200, []float64{0.2, 0}}, "geneva": {100, []float64{0.4, -0.64}}}

// source stands in for training: each round moves the shared model halfway to the site's best.
func (s site) source() *jobs.Source {
	return &jobs.Source{Weight: s.records, Vector: func(_ context.Context, round int, model []float64) ([]float64, error) {
		if round == 0 {
			model = make([]float64, len(s.best))
		}
		for i := range model {
			model[i] += (s.best[i] - model[i]) / 2
		}
		return model, nil
	}}
}

func (s site) approve(_ context.Context, review *party.Review) (*jobs.Source, error) {
	job := review.Job
	if job.Analysis != "vector_mean" || job.Rounds > 5 || len(job.Parties) < len(sites) || len(job.Recipients) < len(sites) || job.TrustCombiner {
		return nil, errors.New("we train for five rounds at most, with and for all sites")
	}
	return s.source(), nil
}

func main() {
	dir, key := must(os.MkdirTemp("", "witan")), party.NewKey()
	defer os.RemoveAll(dir)

	var cards []*party.Card
	hosts := map[string]host.Host{}
	for name := range sites {
		h := must(libp2p.New(libp2p.ListenAddrStrings("/ip4/127.0.0.1/tcp/0")))
		defer h.Close()
		address := "127.0.0.1:" + must(h.Addrs()[0].ValueForProtocol(multiaddr.P_TCP))
		card := must(party.Init(filepath.Join(dir, name), party.Setup{Name: name, Passphrase: key, Host: h, Listen: address}))
		hosts[name], cards = h, append(cards, card)
	}
	group := must(party.NewGroup(cards, "bern", 0))

	nodes := map[string]*party.Node{}
	for name, s := range sites {
		nodes[name] = must(party.Start(party.Config{
			Home: filepath.Join(dir, name), Passphrase: key, Group: group, Host: hosts[name], Approve: s.approve,
		}))
		defer nodes[name].Close()
	}

	ctx := context.Background()
	training := &jobs.Job{Name: "training", Analysis: "vector_mean", Shape: []int{2}, Range: []float64{-1, 1}, Rounds: 5}
	job := must(nodes["basel"].Submit(ctx, training, sites["basel"].source()))
	var model struct{ Mean []float64 }
	if err := json.Unmarshal(must(nodes["basel"].Result(ctx, job.ID)).Value, &model); err != nil {
		log.Panic(err)
	}
	fmt.Printf("the model is %.4f\n", model.Mean)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
