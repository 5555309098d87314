// Command http drives the round engine and the protocols without a witan node:
// over plain HTTP, with a store of its own.
//
// Three hospitals make a collective key and add their counts under it. Only the
// first can read the totals. The counts are synthetic.
//
//	go run ./examples/http
//
// The parties share this process for brevity, and talk only through HTTP. Nothing
// that they send is secret: messages are signed, shares are checked against signed
// digests, and the result is switched to its recipient's key.
package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
)

var (
	names  = []string{"basel", "bern", "geneva"}
	counts = map[string][]uint64{"basel": {12, 40, 7}, "bern": {3, 25, 11}, "geneva": {30, 18, 0}}
)

func main() {
	dir, err := os.MkdirTemp("", "witan-http")
	if err == nil {
		err = run(context.Background(), dir, os.Stdout)
		_ = os.RemoveAll(dir)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// directory is what the parties have told each other beforehand, by a channel
// that they trust.
type directory struct {
	group     rounds.Group
	addresses map[string]string
	recipient *schemes.PublicKey
}

// run plays all three parties. Given the same folder again, they resume.
func run(ctx context.Context, dir string, out io.Writer) error {
	preset, err := schemes.PresetByName(schemes.SumPreset)
	if err != nil {
		return err
	}
	ev, err := schemes.NewEvaluator(nil, schemes.Setting{Preset: preset, Parties: len(names)})
	if err != nil {
		return err
	}

	keys := map[string]ed25519.PublicKey{}
	d := &directory{addresses: map[string]string{}, group: rounds.Group{
		ID: rounds.Digest{1}, Members: names, Combiners: []string{"bern"},
		Verify: func(member string, message, signature []byte) bool {
			return ed25519.Verify(keys[member], message, signature)
		},
	}}
	var parties []*party
	for _, name := range names {
		st := store(filepath.Join(dir, name))
		seed, err := st.once("identity", randomSeed)
		if err != nil {
			return err
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		identity := ed25519.NewKeyFromSeed(seed)
		keys[name], d.addresses[name] = identity.Public().(ed25519.PublicKey), listener.Addr().String()
		p, err := newParty(name, identity, d, st, listener)
		if err != nil {
			return err
		}
		defer p.close()
		parties = append(parties, p)
	}

	seed, err := parties[0].store.once("recipient", randomSeed)
	if err != nil {
		return err
	}
	readingKey, recipient, err := ev.NewKeyPair((*[32]byte)(seed), preset.TopLevel())
	if err != nil {
		return err
	}
	d.recipient = recipient

	all, ctx := errgroup.WithContext(ctx)
	for _, p := range parties {
		p.serve()
		all.Go(func() error {
			result, err := addCounts(ctx, p, ev, counts[p.name])
			if err != nil || p != parties[0] {
				return err
			}
			totals, err := read(ev, result, readingKey, len(counts[p.name]))
			if err == nil {
				_, err = fmt.Fprintln(out, p.name, "reads the totals:", totals)
			}
			return err
		})
	}
	return all.Wait()
}

func randomSeed() ([]byte, error) {
	seed := make([]byte, 32)
	_, err := rand.Read(seed)
	return seed, err
}
