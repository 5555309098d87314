// Package p2p connects the members of a group over libp2p.
//
// One listening member is enough. It takes plain TCP and secure WebSocket on
// one port, and relays between the members that only dial out; relayed
// connections are encrypted from end to end. Members connect directly where
// they can, and through HTTPS_PROXY where that is set and NO_PROXY does not
// exempt the address. Every connection runs TLS 1.3 with a hybrid post-quantum
// key exchange, and only members are admitted. Nothing is discovered or
// announced: the only addresses ever dialed are the members' own.
package p2p

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multistream"

	"github.com/witan-fhe/witan/transport"
	"github.com/witan-fhe/witan/transport/link"
	"github.com/witan-fhe/witan/transport/p2p/internal/peertls"
)

// protocolID never changes, so that nodes of any two versions get far enough
// to name their difference.
const protocolID protocol.ID = "/witan/stream/1"

// Config describes the local member.
type Config struct {
	// Name is the local member's name in the list given to SetMembers.
	Name string
	// Key is the secret half of that member's key. It is not needed with Host.
	Key ed25519.PrivateKey
	// Listen is the HOST:PORT to accept connections on, or empty to dial out
	// only. If HOST is neither localhost nor an IP address of this machine,
	// the port is opened on all interfaces.
	Listen string
	// Host, if set, is the application's own libp2p host, used in place of Key
	// and Listen. The member's key must be [HostKey] of it. The host keeps its
	// own listeners, limits and other peers, and is left open by Close; only
	// members reach this transport and its relay. A host carries one transport.
	// It must prefer TLS to Noise, as it does by default: a connection that TLS
	// does not secure is refused. It dials in its own way, without HTTPS_PROXY.
	// Two such hosts connect only if their clocks agree to within an hour.
	Host host.Host
	// Speed slows the member's connections down, for simulations. It does not apply to Host.
	Speed link.Speed
}

// HostKey returns the member key that belongs to an application's host, whose
// identity must be an Ed25519 key, as it is by default.
func HostKey(h host.Host) (ed25519.PublicKey, error) { return keyOf(h.ID()) }

func keyOf(id peer.ID) (ed25519.PublicKey, error) {
	key, err := id.ExtractPublicKey()
	if err != nil || key.Type() != crypto.Ed25519 {
		return nil, errors.New("the libp2p host's identity is not an Ed25519 key")
	}
	return key.Raw()
}

type endpoint struct {
	name     string
	host     host.Host
	ownHost  bool
	listens  bool
	roster   *roster
	incoming chan *stream
	changed  chan struct{} // connections or members changed
	notifiee network.Notifiee
	ctx      context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup
	closing  sync.Once

	mu           sync.Mutex
	relay        io.Closer
	streams      map[*stream]bool
	reservations map[network.Conn]*reservation
	lastUsed     map[peer.ID]time.Time
	dialing      map[peer.ID]int // the calls of Dial that are under way
}

// New returns the transport of one member. It admits nobody until SetMembers.
func New(config Config) (transport.Transport, error) {
	if err := peertls.CheckHybrid(); err != nil {
		return nil, err
	}
	e := &endpoint{
		name:         config.Name,
		host:         config.Host,
		ownHost:      config.Host == nil,
		listens:      config.Listen != "",
		roster:       new(roster),
		incoming:     make(chan *stream),
		changed:      make(chan struct{}, 1),
		streams:      make(map[*stream]bool),
		reservations: make(map[network.Conn]*reservation),
		lastUsed:     make(map[peer.ID]time.Time),
		dialing:      make(map[peer.ID]int),
	}
	if e.ownHost {
		var err error
		if e.host, err = newHost(config, e.roster); err != nil {
			return nil, err
		}
	} else if slices.Contains(e.host.Mux().Protocols(), protocolID) {
		return nil, errors.New("the libp2p host already carries a witan node")
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	wake := func(_ network.Network, c network.Conn) {
		if m, ok := e.roster.byID(c.RemotePeer()); ok && m.listens() {
			e.wake()
		}
	}
	e.notifiee = &network.NotifyBundle{ConnectedF: wake, DisconnectedF: wake}
	e.host.Network().Notify(e.notifiee)
	e.host.SetStreamHandler(protocolID, e.handle)
	e.host.SetStreamHandler(securityID, tellSecurity)
	e.tasks.Go(e.stayReachable)
	e.tasks.Go(e.tidy)
	return e, nil
}

func (e *endpoint) SetMembers(members []transport.Member) error {
	list, err := parseMembers(members)
	if err != nil {
		return err
	}
	self := slices.IndexFunc(list, func(m member) bool { return m.Name == e.name })
	if self < 0 || list[self].id != e.host.ID() {
		return fmt.Errorf("the group has no member %s with this node's key", e.name)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		return transport.ErrClosed
	}
	if e.relay == nil && (e.listens || list[self].listens()) {
		if e.relay, err = newRelay(e.host, e.roster); err != nil {
			return err
		}
	}
	for _, gone := range e.roster.replace(list[self], slices.Concat(list[:self], list[self+1:])) {
		delete(e.lastUsed, gone)
		e.tasks.Go(func() { e.expel(gone) })
	}
	e.wake()
	return nil
}

// expel ends all that a former member has open here.
func (e *endpoint) expel(id peer.ID) {
	e.host.ConnManager().Unprotect(id, string(protocolID))
	if e.ownHost {
		_ = e.host.Network().ClosePeer(id)
	}
	e.closeStreams(func(s *stream) bool { return s.raw.Conn().RemotePeer() == id })
}

func (e *endpoint) closeStreams(doomed func(*stream) bool) {
	var streams []*stream
	e.mu.Lock()
	for s := range e.streams {
		if doomed(s) {
			streams = append(streams, s)
		}
	}
	e.mu.Unlock()
	for _, s := range streams {
		_ = s.Close()
	}
}

func (e *endpoint) Dial(ctx context.Context, name string) (transport.Stream, error) {
	if e.ctx.Err() != nil {
		return nil, transport.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m, ok := e.roster.byName(name)
	if !ok {
		return nil, fmt.Errorf("%s: %w", name, transport.ErrNotMember)
	}
	e.countDial(m.id, 1)
	defer e.countDial(m.id, -1)
	conn, err := e.connect(ctx, m)
	if err != nil {
		return nil, err
	}
	raw, err := conn.NewStream(ctx)
	if err != nil && e.ownHost && relayed(conn) && conn.IsClosed() {
		// Either end may just have closed the connection as idle.
		if conn, err = e.connect(ctx, m); err != nil {
			return nil, err
		}
		raw, err = conn.NewStream(ctx)
	}
	if e.aboutClocks(err) {
		return nil, e.explain(m, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s hung up, and may not have this party in its group: %w", name, err)
	}
	if err := raw.SetProtocol(protocolID); err != nil {
		_ = raw.Reset()
		return nil, fmt.Errorf("opening a stream to %s: %w", name, err)
	}
	// The protocol's name goes out with the first bytes, which saves a round trip.
	s, err := e.track(raw, multistream.NewMSSelect(raw, protocolID))
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (e *endpoint) countDial(id peer.ID, change int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.dialing[id] += change; e.dialing[id] == 0 {
		delete(e.dialing, id)
	}
}

func (e *endpoint) handle(raw network.Stream) {
	s, err := e.track(raw, raw)
	if err != nil {
		return
	}
	if e.checkSecurity(e.ctx, raw.Conn()) != nil {
		_ = s.Close()
		return
	}
	select {
	case e.incoming <- s:
	case <-e.ctx.Done():
	}
}

// track admits a stream with a member, and resets any other.
func (e *endpoint) track(raw network.Stream, rw io.ReadWriter) (*stream, error) {
	e.mu.Lock()
	m, isMember := e.roster.byID(raw.Conn().RemotePeer())
	s := &stream{rw, raw, m.Name, e}
	var err error
	switch {
	case e.ctx.Err() != nil:
		err = transport.ErrClosed
	case !isMember:
		err = transport.ErrNotMember
	default:
		e.streams[s], e.lastUsed[m.id] = true, time.Now()
	}
	e.mu.Unlock()
	if err != nil {
		_ = raw.Reset()
		return nil, err
	}
	e.host.ConnManager().Protect(m.id, string(protocolID))
	return s, nil
}

func (e *endpoint) Accept(ctx context.Context) (string, transport.Stream, error) {
	select {
	case s := <-e.incoming:
		return s.remote, s, nil
	case <-e.ctx.Done():
		return "", nil, transport.ErrClosed
	case <-ctx.Done():
		return "", nil, ctx.Err()
	}
}

func (e *endpoint) Close() (err error) {
	e.closing.Do(func() {
		e.mu.Lock()
		e.cancel()
		relay := e.relay
		e.mu.Unlock()
		e.host.RemoveStreamHandler(protocolID)
		e.host.RemoveStreamHandler(securityID)
		e.host.Network().StopNotify(e.notifiee)
		if relay != nil {
			err = relay.Close()
		}
		if e.ownHost {
			err = errors.Join(err, e.host.Close())
		}
		for _, id := range e.roster.replace(member{}, nil) {
			e.expel(id)
		}
		e.tasks.Wait()
	})
	return err
}

type stream struct {
	io.ReadWriter
	raw    network.Stream
	remote string
	owner  *endpoint
}

// Read is where a dialer may first learn that its certificate was refused, since
// its part of a TLS 1.3 handshake ends before the other side has checked that.
func (s *stream) Read(p []byte) (int, error) {
	n, err := s.ReadWriter.Read(p)
	if s.owner.aboutClocks(err) {
		err = errClocks
	}
	return n, err
}

// Close resets, since a plain close would leave a writer at the other end waiting.
func (s *stream) Close() error {
	s.owner.mu.Lock()
	delete(s.owner.streams, s)
	s.owner.mu.Unlock()
	return s.raw.Reset()
}
