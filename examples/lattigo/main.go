// Command lattigo computes with Lattigo under a group's collective keys, and
// releases the result through the group's nodes.
//
// Three parties each hold a synthetic reading for four sensors, and learn the
// variance of each sensor's readings. Their nodes run in this one process.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/party"
	"github.com/witan-fhe/witan/transport/mem"
)

var readings = map[string][]uint64{"ann": {10, 20, 7, 100}, "bob": {13, 20, 1, 40}, "cy": {16, 20, 4, 70}}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	homes, err := os.MkdirTemp("", "witan-lattigo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(homes)

	var cards []*party.Card
	passphrase := party.NewKey()
	for name := range readings {
		card, err := party.Init(filepath.Join(homes, name), party.Setup{Name: name, Passphrase: passphrase})
		if err != nil {
			return err
		}
		cards = append(cards, card)
	}
	group, err := party.NewGroup(cards, "ann", 2)
	if err != nil {
		return err
	}

	var network mem.Network
	nodes := map[string]*party.Node{}
	for name, own := range readings {
		nodes[name], err = party.Start(party.Config{
			Home: filepath.Join(homes, name), Passphrase: passphrase, Group: group, Transport: network.Join(name),
			Programs: map[string]compute.Program{"variances": variances(own)},
			Approve: func(_ context.Context, review *party.Review) (*jobs.Source, error) {
				if review.Job.Program != "variances" {
					return nil, errors.New("not the job that we agreed on")
				}
				return nil, nil
			},
		})
		if err != nil {
			return err
		}
		defer nodes[name].Close()
	}

	// Only ann, the combiner, runs Lattigo. The others cannot check what she asks
	// them to decrypt, so the job must say that they trust her.
	job, err := nodes["bob"].Submit(ctx, &jobs.Job{Name: "sensors", Program: "variances", TrustCombiner: true}, nil)
	if err != nil {
		return err
	}
	result, err := nodes["bob"].Result(ctx, job.ID)
	if err != nil {
		return err
	}
	fmt.Printf("variances: %s\n", result.Value)
	return nil
}
