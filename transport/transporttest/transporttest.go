// Package transporttest checks that a [transport.Transport] keeps its contract.
package transporttest

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/witan-fhe/witan/transport"
)

// Network describes one fresh network of the transport under test.
type Network struct {
	// Address is the Member.Address of the one member that listens. It may be empty.
	Address string
	// Open returns the transport of a member whose secret key is given, without
	// calling SetMembers. After a transport is closed, Open may be called for
	// the same member again, as at a restart.
	Open func(self transport.Member, key ed25519.PrivateKey) (transport.Transport, error)
}

// Run tests a transport in a group of one listening member and two that are
// not. It calls newNetwork once for each subtest.
func Run(t *testing.T, newNetwork func(t *testing.T) Network) {
	for _, c := range []struct {
		name string
		test func(*group)
	}{
		{"every pair talks and knows with whom", everyPairTalks},
		{"large transfers run both ways at once", largeTransfers},
		{"a stalled stream holds up no other", stalledStream},
		{"closing a stream frees both ends", closeFreesBothEnds},
		{"a stream outlives the context of its dial", outlivesDial},
		{"strangers are turned away", strangers},
		{"members come and go", membersChange},
		{"a member returns after a restart", restart},
		{"contexts and Close end calls", callsEnd},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(newGroup(t, newNetwork(t))) })
	}
}

// deadline only ends a test that hangs; no check depends on how long anything takes.
const deadline = 2 * time.Minute

type group struct {
	*testing.T
	ctx     context.Context
	network Network
	members []transport.Member
	keys    map[string]ed25519.PrivateKey
	ends    map[string]transport.Transport
}

func newGroup(t *testing.T, network Network) *group {
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	t.Cleanup(cancel)
	g := &group{t, ctx, network, nil, map[string]ed25519.PrivateKey{}, map[string]transport.Transport{}}
	g.members = []transport.Member{g.member("hub", network.Address), g.member("east", ""), g.member("west", "")}
	for _, m := range g.members {
		g.open(m, g.members)
	}
	return g
}

func (g *group) must(err error) {
	g.Helper()
	if err != nil {
		g.Fatal(err)
	}
}

func (g *group) member(name, address string) transport.Member {
	public, private, err := ed25519.GenerateKey(nil)
	g.must(err)
	g.keys[name] = private
	return transport.Member{Name: name, Key: public, Address: address}
}

func (g *group) open(self transport.Member, members []transport.Member) {
	end, err := g.network.Open(self, g.keys[self.Name])
	g.must(err)
	g.ends[self.Name] = end
	context.AfterFunc(g.ctx, func() { _ = end.Close() })
	g.Cleanup(func() { g.must(end.Close()) })
	g.must(end.SetMembers(members))
}

// try opens a stream, and shows that a byte passes each way.
func (g *group) try(from, to string) (near, far transport.Stream, err error) {
	ctx, cancel := context.WithCancel(g.ctx)
	defer cancel()
	dialed := make(chan error, 1)
	go func() {
		var err error
		if near, err = g.ends[from].Dial(ctx, to); err == nil {
			if err = exchange(near); err != nil {
				_ = near.Close()
			}
		}
		if err != nil {
			cancel()
		}
		dialed <- err
	}()
	for {
		name, stream, err := g.ends[to].Accept(ctx)
		if err != nil {
			cancel()
			return nil, nil, errors.Join(<-dialed, err)
		}
		if name != from {
			g.Fatalf("%s took a stream from %s for one from %q", to, from, name)
		}
		if _, err := io.CopyN(stream, stream, 1); err == nil {
			err = <-dialed
			return near, stream, err
		}
		_ = stream.Close() // It was left over from an earlier try.
	}
}

func exchange(s transport.Stream) error {
	if _, err := s.Write([]byte{1}); err != nil {
		return err
	}
	_, err := io.ReadFull(s, make([]byte, 1))
	return err
}

// connect tries until it succeeds, since a transport may need time to find its way.
func (g *group) connect(from, to string) (near, far transport.Stream) {
	g.Helper()
	for {
		near, far, err := g.try(from, to)
		if err == nil {
			return near, far
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-g.ctx.Done():
			g.Fatalf("%s never reached %s: %v", from, to, err)
		}
	}
}

func (g *group) transfer(size int, pairs ...transport.Stream) {
	g.Helper()
	var all errgroup.Group
	for pair := range slices.Chunk(pairs, 2) {
		want, got := make([]byte, size), make([]byte, size)
		_, _ = rand.Read(want)
		all.Go(func() error {
			_, err := pair[0].Write(want)
			return err
		})
		all.Go(func() error {
			if _, err := io.ReadFull(pair[1], got); err != nil || bytes.Equal(got, want) {
				return err
			}
			return errors.New("the bytes changed on their way")
		})
	}
	g.must(all.Wait())
}

// mustBreak requires that reading, and writing, end in an error before the deadline.
func (g *group) mustBreak(s transport.Stream) {
	g.Helper()
	_, _ = io.Copy(io.Discard, s)
	flood(s)
	if g.ctx.Err() != nil {
		g.Fatal("the stream stayed open")
	}
}

func flood(s transport.Stream) {
	for block := make([]byte, 64<<10); ; {
		if _, err := s.Write(block); err != nil {
			return
		}
	}
}

func everyPairTalks(g *group) {
	for _, from := range g.members {
		for _, to := range g.members {
			if from.Name != to.Name {
				near, far := g.connect(from.Name, to.Name)
				g.transfer(1000, near, far, far, near)
			}
		}
	}
}

func largeTransfers(g *group) {
	near, far := g.connect("east", "west")
	g.transfer(8<<20, near, far, far, near)
}

func stalledStream(g *group) {
	stalled, _ := g.connect("east", "west")
	var writer errgroup.Group
	writer.Go(func() error { flood(stalled); return nil })
	var pairs []transport.Stream
	for range 50 {
		near, far := g.connect("east", "west")
		pairs = append(pairs, near, far)
	}
	g.transfer(20_000, pairs...)
	_ = stalled.Close()
	g.must(writer.Wait())
}

func closeFreesBothEnds(g *group) {
	for _, closer := range []int{0, 1} {
		near, far := g.connect("east", "hub")
		ends := []transport.Stream{near, far}
		var writer errgroup.Group
		writer.Go(func() error { flood(ends[1-closer]); return nil })
		_ = ends[closer].Close()
		g.must(writer.Wait())
		g.mustBreak(near)
		g.mustBreak(far)
	}
}

func outlivesDial(g *group) {
	near, far := g.connect("hub", "west") // which cancels the context that it dialed with
	g.transfer(1<<20, near, far)
}

func strangers(g *group) {
	if _, err := g.ends["east"].Dial(g.ctx, "nobody"); !errors.Is(err, transport.ErrNotMember) {
		g.Errorf("dialing an unknown name: got %v, want ErrNotMember", err)
	}
	g.connect("east", "west")
	stranger := g.member("stranger", "")
	g.open(stranger, append(slices.Clone(g.members), stranger))
	for _, m := range g.members {
		if _, _, err := g.try("stranger", m.Name); err == nil || g.ctx.Err() != nil {
			g.Errorf("%s did not turn a stranger away", m.Name)
		}
	}
}

func membersChange(g *group) {
	near, far := g.connect("west", "hub")
	north := g.member("north", "")
	members := append(slices.Clone(g.members[:2]), north)
	g.must(g.ends["hub"].SetMembers(members))
	g.must(g.ends["east"].SetMembers(members))
	g.mustBreak(near)
	g.mustBreak(far)
	if _, _, err := g.try("west", "hub"); err == nil {
		g.Error("a removed member is still admitted")
	}
	g.open(north, members)
	g.connect("north", "east")
}

func restart(g *group) {
	for _, m := range g.members[:2] {
		near, _ := g.connect("west", m.Name)
		g.must(g.ends[m.Name].Close())
		g.mustBreak(near)
		g.open(m, g.members)
		g.connect("west", "east")
		g.connect(m.Name, "west")
	}
}

func callsEnd(g *group) {
	end := g.ends["east"]
	want := func(call string, err, target error) {
		if !errors.Is(err, target) {
			g.Error(fmt.Errorf("%s: got %w, want %w", call, err, target))
		}
	}
	canceled, cancel := context.WithCancel(g.ctx)
	cancel()
	_, _, err := end.Accept(canceled)
	want("Accept with a canceled context", err, context.Canceled)
	_, err = end.Dial(canceled, "hub")
	want("Dial with a canceled context", err, context.Canceled)

	near, _ := g.connect("east", "hub")
	var accepting errgroup.Group
	accepting.Go(func() error {
		_, _, err := end.Accept(g.ctx)
		return err
	})
	g.must(end.Close())
	want("Accept during Close", accepting.Wait(), transport.ErrClosed)
	_, err = end.Dial(g.ctx, "hub")
	want("Dial after Close", err, transport.ErrClosed)
	g.mustBreak(near)
}
