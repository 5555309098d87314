package p2p

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/multiformats/go-multistream"

	"github.com/witan-fhe/witan/transport/p2p/internal/peertls"
	"github.com/witan-fhe/witan/transport/p2p/internal/wss"
)

const (
	relayCount  = 2 // relays that a member stays connected to
	retryPeriod = time.Second
	tidyPeriod  = 15 * time.Second
	idleTimeout = time.Minute
	renewPeriod = time.Hour
	// idleCircuits is how many relayed connections a whole group leaves open without a stream. Each holds
	// buffers at its relay, and a dealing connects every pair. Up to 16 members have room for all their pairs.
	idleCircuits = 256
)

// connect returns a connection to a member, dialing if there is none. With a
// listening member it also takes a place at its relay, so whoever hears from
// that member that we are there can reach us.
func (e *endpoint) connect(ctx context.Context, m member) (network.Conn, error) {
	conn := e.bestConn(m.id)
	if conn == nil {
		var err error
		if conn, err = e.dial(ctx, m); err != nil {
			return nil, err
		}
	}
	if err := e.checkSecurity(ctx, conn); err != nil {
		return nil, fmt.Errorf("refusing the connection with %s: %w", m.Name, err)
	}
	if m.listens() && !relayed(conn) {
		e.reserve(ctx, conn)
	}
	return conn, nil
}

// bestConn prefers a direct connection, and then the newest: after a member
// lost power, an older one is dead without our knowing it yet.
func (e *endpoint) bestConn(id peer.ID) (best network.Conn) {
	for _, c := range e.host.Network().ConnsToPeer(id) {
		if !c.IsClosed() && !c.Stat().Limited && (best == nil || relayed(best) || !relayed(c)) {
			best = c
		}
	}
	return best
}

func relayed(c network.Conn) bool { return hasProtocol(c.RemoteMultiaddr(), ma.P_CIRCUIT) }

func (e *endpoint) dial(ctx context.Context, m member) (network.Conn, error) {
	addresses, err := e.routes(m)
	if err != nil {
		return nil, err
	}
	if e.ownHost {
		for _, old := range e.host.Peerstore().Addrs(m.id) {
			if !ma.Contains(addresses, old) {
				e.host.Peerstore().SetAddr(m.id, old, 0)
			}
		}
	}
	e.host.Peerstore().AddAddrs(m.id, addresses, peerstore.TempAddrTTL)
	// libp2p would wait up to five minutes before it tried a failed address again.
	if s, ok := e.host.Network().(*swarm.Swarm); ok {
		s.Backoff().Clear(m.id)
	}
	conn, err := e.host.Network().DialPeer(ctx, m.id)
	if err != nil {
		return nil, e.explain(m, err)
	}
	if e.ownHost && relayed(conn) {
		e.shedCircuits(idleCircuits / e.roster.size())
	}
	return conn, nil
}

// shedCircuits closes the relayed connections that this member dialed, and on which it neither has a stream nor is
// opening one, except those used last. If the peer is just opening a stream on one, that breaks and is tried again.
func (e *endpoint) shedCircuits(keep int) {
	used := func(c network.Conn) time.Time {
		return slices.MaxFunc([]time.Time{c.Stat().Opened, e.lastUsed[c.RemotePeer()]}, time.Time.Compare)
	}
	conns := e.host.Network().Conns()
	e.mu.Lock()
	idle := slices.DeleteFunc(conns, func(c network.Conn) bool {
		return !relayed(c) || c.Stat().Direction != network.DirOutbound || c.Stat().NumStreams > 0 || e.dialing[c.RemotePeer()] > 0
	})
	slices.SortFunc(idle, func(a, b network.Conn) int { return used(b).Compare(used(a)) })
	e.mu.Unlock()
	for _, c := range idle[min(keep, len(idle)):] {
		_ = c.Close()
	}
}

// routes lists a member's own address, if any, and the relays that we can use.
func (e *endpoint) routes(m member) (addresses []ma.Multiaddr, err error) {
	if m.listens() && !e.ownHost {
		addresses = append(addresses, m.tcp)
	} else if m.listens() {
		proxy, err := wss.Proxy(m.Address)
		if err != nil {
			return nil, err
		}
		if proxy == nil {
			addresses = append(addresses, m.tcp)
		}
		addresses = append(addresses, webAddress(m))
	}
	relays := e.relays()
	for _, relay := range relays[:min(len(relays), relayCount+1)] {
		if relay != m.id {
			addresses = append(addresses, ma.StringCast("/p2p/"+relay.String()+"/p2p-circuit"))
		}
	}
	return addresses, nil
}

// relays lists the listening members that we are directly connected to, in order.
func (e *endpoint) relays() (ids []peer.ID) {
	for _, m := range e.roster.listeners() {
		if c := e.bestConn(m.id); c != nil && !relayed(c) {
			ids = append(ids, m.id)
		}
	}
	return ids
}

// explain picks from libp2p's list of failures the one that an operator can act on.
func (e *endpoint) explain(m member, err error) error {
	failed, dialed := errors.AsType[*swarm.DialError](err)
	switch {
	case errors.Is(err, peertls.ErrWrongKey) || errors.As(err, new(sec.ErrPeerIDMismatch)):
		err = peertls.ErrWrongKey
	case errors.Is(err, multistream.ErrNotSupported[protocol.ID]{}) && strings.Contains(err.Error(), "security protocol"):
		err = errNotPostQuantum
	case e.aboutClocks(err):
		err = errClocks
	case dialed && !m.listens():
		return fmt.Errorf("%s does not listen, and no listening member has a way to it", m.Name)
	case dialed:
		// The WebSocket's failure says more than that of plain TCP, which a firewall may have cut.
		for _, attempt := range failed.DialErrors {
			if hasProtocol(attempt.Address, ma.P_CIRCUIT) {
				continue
			}
			if err = attempt.Cause; hasProtocol(attempt.Address, ma.P_WS) {
				break
			}
		}
	}
	if !m.listens() {
		return fmt.Errorf("cannot reach %s: %w", m.Name, err)
	}
	return fmt.Errorf("cannot reach %s at %s: %w", m.Name, m.Address, err)
}

// reservation is our place at a relay, which lasts as long as the connection.
type reservation struct {
	mu    sync.Mutex
	renew time.Time
}

// reserve does not fail: without a place, the relay's own member is still reachable.
func (e *endpoint) reserve(ctx context.Context, conn network.Conn) {
	e.mu.Lock()
	r := e.reservations[conn]
	if r == nil {
		r = new(reservation)
		e.reservations[conn] = r
	}
	e.mu.Unlock()

	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(r.renew) {
		return
	}
	ctx = network.WithNoDial(ctx, "reservation")
	if _, err := client.Reserve(ctx, e.host, peer.AddrInfo{ID: conn.RemotePeer()}); err == nil {
		r.renew = time.Now().Add(renewPeriod)
	} else if ctx.Err() == nil {
		r.renew = time.Now().Add(retryPeriod)
	}
}

func (e *endpoint) wake() {
	select {
	case e.changed <- struct{}{}:
	default:
	}
}

// stayReachable keeps connections to the first listening members that answer,
// since a member that only dials out is reachable in no other way.
func (e *endpoint) stayReachable() {
	for {
		found, wait := 0, tidyPeriod
		for _, m := range e.roster.listeners() {
			if found == relayCount || e.ctx.Err() != nil {
				break
			}
			if conn, err := e.connect(e.ctx, m); err == nil && !relayed(conn) {
				found++
			} else {
				wait = retryPeriod
			}
		}
		if wait == retryPeriod && !e.sleep(nil, retryPeriod/20) {
			return
		}
		if !e.sleep(e.changed, wait) {
			return
		}
	}
}

func (e *endpoint) sleep(wake <-chan struct{}, d time.Duration) bool {
	select {
	case <-wake:
	case <-time.After(d):
	case <-e.ctx.Done():
	}
	return e.ctx.Err() == nil
}

// tidy closes idle connections, and tries to replace relayed ones by direct ones.
func (e *endpoint) tidy() {
	for e.sleep(nil, tidyPeriod) {
		e.closeIdle(time.Now().Add(-idleTimeout))
		for _, m := range e.roster.listeners() {
			if c := e.bestConn(m.id); c != nil && relayed(c) {
				_, _ = e.dial(network.WithForceDirectDial(e.ctx, "member listens"), m) // The relay serves meanwhile.
			}
		}
	}
}

// closeIdle closes the connections that have no stream and were last used
// before the given time, except those that keep a member reachable.
func (e *endpoint) closeIdle(before time.Time) {
	e.mu.Lock()
	maps.DeleteFunc(e.reservations, func(c network.Conn, _ *reservation) bool { return c.IsClosed() })
	lastUsed := maps.Clone(e.lastUsed)
	e.mu.Unlock()
	if !e.ownHost {
		return
	}
	relays := e.relays()
	relays = relays[:min(len(relays), relayCount)]
	for _, c := range e.host.Network().Conns() {
		id, stat := c.RemotePeer(), c.Stat()
		// Whoever dialed us directly knows whether it still needs us as a relay.
		needed := !relayed(c) && (stat.Direction == network.DirInbound || slices.Contains(relays, id))
		if !needed && stat.NumStreams == 0 && stat.Opened.Before(before) && lastUsed[id].Before(before) {
			_ = c.Close()
		}
	}
}
