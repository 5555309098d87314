package p2p

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"go.uber.org/goleak"

	"github.com/witan-fhe/witan/internal/loopback"
	"github.com/witan-fhe/witan/internal/testkit"
	"github.com/witan-fhe/witan/transport"
	"github.com/witan-fhe/witan/transport/p2p/internal/peertls"
	"github.com/witan-fhe/witan/transport/p2p/internal/wss"
	"github.com/witan-fhe/witan/transport/transporttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestConformance(t *testing.T) {
	transporttest.Run(t, func(*testing.T) transporttest.Network {
		return transporttest.Network{
			Address: must(loopback.Address()),
			Open: func(self transport.Member, key ed25519.PrivateKey) (transport.Transport, error) {
				return New(Config{Name: self.Name, Key: key, Listen: self.Address})
			},
		}
	})
}

// The hub's name is known to the proxy alone.
func TestConformanceThroughProxy(t *testing.T) {
	transporttest.Run(t, func(t *testing.T) transporttest.Network {
		proxy := &testkit.Proxy{Name: "hub.test:443", Target: must(loopback.Address())}
		server := httptest.NewServer(proxy)
		t.Cleanup(server.Close)
		t.Setenv("HTTPS_PROXY", server.URL)
		t.Setenv("NO_PROXY", "other.test")
		return transporttest.Network{
			Address: proxy.Name,
			Open: func(self transport.Member, key ed25519.PrivateKey) (transport.Transport, error) {
				if self.Address == "" {
					return New(Config{Name: self.Name, Key: key})
				}
				return New(Config{Name: self.Name, Key: key, Listen: proxy.Target})
			},
		}
	})
}

// applicationHost is a host as an application would make it.
func applicationHost(key ed25519.PrivateKey, address string, options ...libp2p.Option) host.Host {
	listen := libp2p.ChainOptions(libp2p.NoListenAddrs, libp2p.EnableRelay())
	if address != "" {
		listen = libp2p.ListenAddrs(must(parseAddress(address)))
	}
	return must(libp2p.New(listen, libp2p.ChainOptions(options...), libp2p.Transport(tcp.NewTCPTransport),
		libp2p.Identity(must(crypto.UnmarshalEd25519PrivateKey(key)))))
}

func TestConformanceOnApplicationHosts(t *testing.T) {
	transporttest.Run(t, func(t *testing.T) transporttest.Network {
		hosts := map[string]host.Host{}
		return transporttest.Network{
			Address: must(loopback.Address()),
			Open: func(self transport.Member, key ed25519.PrivateKey) (transport.Transport, error) {
				if old := hosts[self.Name]; old != nil {
					_ = old.Close()
				}
				h := applicationHost(key, self.Address)
				t.Cleanup(func() { _ = h.Close() })
				if hosts[self.Name] = h; !self.Key.Equal(must(HostKey(h))) {
					t.Error("HostKey is not the key that the host was made with")
				}
				return New(Config{Name: self.Name, Host: h})
			},
		}
	})
}

type party struct {
	transport.Member
	key  ed25519.PrivateKey
	bind string // where it listens, if not at its address
	*endpoint
}

func newParty(name string, listens bool) *party {
	public, private, _ := ed25519.GenerateKey(nil)
	p := &party{Member: transport.Member{Name: name, Key: public}, key: private}
	if listens {
		p.Address = must(loopback.Address())
	}
	return p
}

// start runs a party that echoes what it is sent.
func (p *party) start(tb testing.TB, h host.Host, group ...*party) {
	e := must(New(Config{Name: p.Name, Key: p.key, Listen: cmp.Or(p.bind, p.Address), Host: h})).(*endpoint)
	p.endpoint = e
	tb.Cleanup(func() { _ = e.Close() })
	p.know(tb, group...)
	go func() {
		for {
			_, s, err := e.Accept(context.Background())
			if err != nil {
				return
			}
			go func() {
				_, _ = io.CopyN(s, s, 1)
				_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, s, make([]byte, 256<<10))
				_ = s.Close()
			}()
		}
	}()
}

func (p *party) know(tb testing.TB, group ...*party) {
	var members []transport.Member
	for _, other := range group {
		members = append(members, other.Member)
	}
	if err := p.SetMembers(members); err != nil {
		tb.Fatal(err)
	}
}

func startAll(tb testing.TB, group ...*party) {
	for _, p := range group {
		p.start(tb, nil, group...)
	}
}

func eventually(tb testing.TB, try func() error) {
	tb.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(5 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatal(err)
		}
	}
}

func (p *party) reach(tb testing.TB, other *party) (s *stream) {
	tb.Helper()
	eventually(tb, func() error {
		opened, err := p.Dial(tb.Context(), other.Name)
		if err != nil {
			return err
		}
		s = opened.(*stream)
		_, _ = s.Write([]byte{1})
		_, err = s.Read(make([]byte, 1))
		return err
	})
	return s
}

func TestDirectWherePossible(t *testing.T) {
	hub, second, third, fourth := newParty("hub", true), newParty("second", true), newParty("third", true), newParty("fourth", true)
	east, west := newParty("east", false), newParty("west", false)
	startAll(t, hub, second, third, fourth, east, west)
	direct, indirect := east.reach(t, fourth), east.reach(t, west)
	if relayed(direct.raw.Conn()) || !relayed(indirect.raw.Conn()) {
		t.Errorf("went by %s and %s", direct.raw.Conn().RemoteMultiaddr(), indirect.raw.Conn().RemoteMultiaddr())
	}
	_, _ = direct.Close(), indirect.Close()
	eventually(t, func() error {
		east.closeIdle(time.Now())
		if east.bestConn(west.host.ID()) != nil || east.bestConn(fourth.host.ID()) != nil {
			return errors.New("idle connections stay open")
		}
		return nil
	})
	if len(east.relays()) < relayCount {
		t.Error("the connections to the relays were closed as idle")
	}
}

func TestIdleCircuitsAreShedOldestFirst(t *testing.T) {
	hub, east := newParty("hub", true), newParty("east", false)
	busy, old, recent := newParty("busy", false), newParty("old", false), newParty("recent", false)
	startAll(t, hub, east, busy, old, recent)
	east.reach(t, busy)
	_, _ = east.reach(t, old).Close(), east.reach(t, recent).Close()
	east.shedCircuits(1)
	for p, open := range map[*party]bool{hub: true, busy: true, old: false, recent: true} {
		if got := east.bestConn(p.host.ID()) != nil; got != open {
			t.Errorf("connected to %s: %t, want %t", p.Name, got, open)
		}
	}
	old.reach(t, east)
}

func TestNextListenerRelays(t *testing.T) {
	hub, second, east, west := newParty("hub", true), newParty("second", true), newParty("east", false), newParty("west", false)
	startAll(t, hub, second, east, west)
	east.reach(t, west)
	_ = hub.Close()
	west.reach(t, east)
}

func TestAddressChange(t *testing.T) {
	hub, east := newParty("hub", true), newParty("east", false)
	startAll(t, hub, east)
	east.reach(t, hub)
	_ = hub.Close()
	eventually(t, func() error {
		if _, err := east.Dial(t.Context(), "hub"); err == nil || !strings.Contains(err.Error(), "hub at "+hub.Address) {
			return errors.Join(errors.New("want an error that names member and address"), err)
		}
		return nil
	})
	hub.Address = must(loopback.Address())
	hub.start(t, nil, hub, east)
	east.know(t, hub, east)
	east.reach(t, hub)
}

func TestImpostorAtAnAddress(t *testing.T) {
	hub, impostor, east := newParty("hub", true), newParty("hub", false), newParty("east", false)
	impostor.Address = hub.Address
	impostor.start(t, nil, impostor, east)
	east.start(t, nil, hub, east)
	eventually(t, func() error {
		s, err := east.Dial(t.Context(), "hub")
		if s != nil {
			t.Fatal("reached an impostor")
		}
		if errors.Is(err, peertls.ErrWrongKey) {
			return nil
		}
		return err
	})
	if err := wss.Probe(t.Context(), hub.Address, hub.Key); !errors.Is(err, peertls.ErrWrongKey) {
		t.Errorf("by WebSocket: got %v", err)
	}
}

// An application's host lets anyone connect, so there the relay's own gate is all there is.
func TestRelayIsForMembersOnly(t *testing.T) {
	for _, own := range []bool{true, false} {
		hub, east := newParty("hub", true), newParty("east", false)
		var h host.Host
		if !own {
			h = applicationHost(hub.key, hub.Address)
			t.Cleanup(func() { _ = h.Close() })
		}
		hub.start(t, h, hub, east)
		eastHost := applicationHost(east.key, "")
		t.Cleanup(func() { _ = eastHost.Close() })
		east.start(t, eastHost, hub, east)
		east.reach(t, hub)

		stranger := newParty("stranger", false)
		stranger.start(t, nil, hub, east, stranger)
		relay := peer.AddrInfo{ID: hub.host.ID(), Addrs: hub.host.Addrs()}
		if _, err := client.Reserve(t.Context(), stranger.host, relay); err == nil {
			t.Errorf("own host %v: a stranger got a place at the relay", own)
		}
		if _, err := stranger.Dial(t.Context(), "east"); err == nil {
			t.Errorf("own host %v: a stranger was relayed to a member", own)
		}
		if own && len(hub.host.Network().ConnsToPeer(stranger.host.ID())) > 0 {
			t.Error("a stranger is connected")
		}
	}
}

func TestBadConfiguration(t *testing.T) {
	for _, address := range []string{"", "bern", ":7400", "0.0.0.0:7400", "bern:0", "bern:99999", "https://bern:443", "be rn:1", "a/tcp/1:2"} {
		if CheckAddress(address) == nil {
			t.Errorf("%q passed as an address", address)
		}
	}
	for _, address := range []string{"bern.example.org:7400", "127.0.0.1:1", "[::1]:7400", "localhost:65535"} {
		if err := CheckAddress(address); err != nil {
			t.Error(err)
		}
	}
	hub := newParty("hub", true)
	startAll(t, hub)
	if _, err := New(Config{Name: "other", Key: hub.key, Listen: hub.Address}); err == nil || !strings.Contains(err.Error(), hub.Address) {
		t.Errorf("a port in use: got %v", err)
	}
	if err := hub.SetMembers([]transport.Member{newParty("hub", false).Member}); err == nil {
		t.Error("a list with another key under our name was taken")
	}
}

// BenchmarkStream sends through one stream, beside a bare libp2p stream between default hosts.
func BenchmarkStream(b *testing.B) {
	hub, east, west := newParty("hub", true), newParty("east", false), newParty("west", false)
	startAll(b, hub, east, west)
	server := applicationHost(newParty("", false).key, must(loopback.Address()))
	defer server.Close()
	bare := applicationHost(newParty("", false).key, "")
	defer bare.Close()
	server.SetStreamHandler("/bare", func(s network.Stream) {
		_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, s, make([]byte, 256<<10))
	})
	bare.Peerstore().AddAddrs(server.ID(), server.Addrs(), time.Hour)
	for _, c := range []struct {
		name   string
		stream io.Writer
	}{
		{"bare", must(bare.NewStream(b.Context(), server.ID(), "/bare"))},
		{"direct", east.reach(b, hub)},
		{"relayed", east.reach(b, west)},
	} {
		b.Run(c.name, func(b *testing.B) {
			block := make([]byte, 1<<20)
			b.SetBytes(int64(len(block)))
			for b.Loop() {
				must(c.stream.Write(block))
			}
		})
	}
}
