// Package mesh turns a transport's streams into messages, bulk transfers and
// news of who is there.
//
// Small messages to a peer share one stream, its link; every bulk transfer has
// a stream of its own, so none holds up a message. A node keeps links only to
// the first two listening members that it can reach, its hubs, which tell it
// who else is up. Other links open when a message needs them and close when
// idle. So traffic to and from the combiner is cheap at any size of group,
// while a message from all to all costs a connection for every pair.
//
// Messages arrive in order and at most once. Whenever some may have been lost,
// the peer is reported down and then up again: that is the time to resend.
package mesh

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/witan-fhe/witan/transport"
)

// Bounds on what one peer can make a node hold.
const (
	// MaxMessage bounds a message's payload, in bytes.
	MaxMessage = 8 << 20
	// maxQueue bounds the bytes of messages that wait for one peer.
	maxQueue = 64 << 20
	// maxHeader bounds the header of a transfer.
	maxHeader = 60 << 10
	// maxChunk bounds a chunk; the receiver's buffer bounds it further.
	maxChunk = 1 << 30
	// maxStreams bounds the transfers open to one peer; Open waits for room.
	// It stays below the 64 that an application's libp2p host allows by default.
	maxStreams = 48
)

const (
	hubCount         = 2
	handshakeTimeout = 30 * time.Second
	idleTimeout      = time.Minute
	firstRetry       = 20 * time.Millisecond
	slowestRetry     = time.Second
)

// ErrDown reports that a peer cannot be reached now. An up event will follow
// when it can.
var ErrDown = errors.New("not connected")

// Config describes the local end of a mesh.
type Config struct {
	// Transport belongs to the mesh from now on, and is closed with it.
	Transport transport.Transport
	// Self names the local member.
	Self string
	// Members lists the group in its order, Self included. If none has an
	// address, all count as listening.
	Members []transport.Member
	// Combiner names the listening member to prefer as a hub.
	Combiner string
	// Group must be equal at both ends of a link. It should outlast resharing.
	Group string
	// Software is this program's version, for peers to show.
	Software string
	// Moved, if set, learns that a member announced another address than the
	// one in Members. The mesh already uses it; the caller may store it.
	Moved func(member, address string)
	// Log may be nil.
	Log *slog.Logger
}

// Handler receives what arrives on a channel. Any field may be nil.
type Handler struct {
	// Message owns its payload. Calls for one peer come one at a time and in
	// order, and hold up that peer's messages on all channels until they return.
	Message func(from string, payload []byte)
	// Stream serves one transfer on a goroutine of its own, and may block. Its
	// ctx ends when the mesh closes or the opener leaves. When it returns, the
	// opener reads io.EOF, or a *RemoteError with the text of the error.
	Stream func(ctx context.Context, from string, header []byte, s *Stream) error
	// Peer reports that a peer came up or went down. All peers start down.
	// Calls come one at a time and must be brief; they may call Send.
	Peer func(name string, up bool)
}

// Mesh is one node's connections to its group. It is safe for concurrent use.
type Mesh struct {
	config  Config
	session uint64 // tells this process from the member's earlier ones
	idle    time.Duration
	ctx     context.Context
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	wake    chan struct{} // an event is queued

	sent, received atomic.Int64
	delay          atomic.Int64
	served         atomic.Int64 // the transfers that peers have open here

	mu       sync.Mutex
	started  bool
	members  []transport.Member // the combiner first
	peers    map[string]*peer
	handlers map[string]Handler
	events   []func()
}

// New returns a mesh that is silent until Start.
func New(config Config) (*Mesh, error) {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	m := &Mesh{
		config:   config,
		session:  rand.Uint64() | 1, //nolint:gosec // Only has to differ between starts.
		idle:     idleTimeout,
		wake:     make(chan struct{}, 1),
		peers:    make(map[string]*peer),
		handlers: make(map[string]Handler),
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	if err := m.SetMembers(config.Members, config.Combiner); err != nil {
		m.cancel()
		return nil, err
	}
	return m, nil
}

// Channel is a named share of a mesh, so that its users need not know of each other.
type Channel struct {
	mesh *Mesh
	name string
}

// Channel registers the handler of a channel, whose name has at most 255 bytes.
// What arrives for a channel before it is registered is dropped, so call it
// before Start. A later handler replaces an earlier one, and is told of the
// peers that are up.
func (m *Mesh) Channel(name string, h Handler) *Channel {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.handlers[name] = h
	for _, p := range m.peers {
		if p.up && h.Peer != nil {
			m.emit(func() { h.Peer(p.name, true) })
		}
	}
	return &Channel{m, name}
}

// Start begins to accept and to dial. Call it once.
func (m *Mesh) Start() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.started = true
	m.spawn(m.acceptAll)
	m.spawn(m.deliverEvents)
	m.chooseHubs()
}

// Close closes the transport and waits for all handlers to return, so no
// handler may call it. Messages still queued are lost.
func (m *Mesh) Close() error {
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	err := m.config.Transport.Close()
	m.tasks.Wait()
	return err
}

// Send queues a message and never blocks. The caller must not change the
// payload afterwards. A message to a peer that is down is dropped with ErrDown,
// which a caller that resends on up events can ignore. Self is not a peer.
func (c *Channel) Send(to string, payload []byte) error {
	if len(payload) > MaxMessage {
		return fmt.Errorf("a message of %d bytes for %s is over the limit of %d", len(payload), to, MaxMessage)
	}
	m := c.mesh
	m.mu.Lock()
	defer m.mu.Unlock()
	p, err := m.reachable(to)
	if err != nil {
		return err
	}
	if p.queued+len(payload) > maxQueue {
		m.fail(p, errors.New("it does not take its messages"))
		return fmt.Errorf("%s: %w", to, ErrDown)
	}
	next := outgoing{channel: c.name, payload: payload}
	if delay := m.delay.Load(); delay > 0 {
		next.due = time.Now().Add(time.Duration(delay))
	}
	p.queue = append(p.queue, next)
	p.queued += next.size()
	if p.link != nil {
		signal(p.link.wake)
	}
	m.connect(p)
	return nil
}

// Bytes returns all that this node has sent and received, framing included.
func (m *Mesh) Bytes() (sent, received int64) { return m.sent.Load(), m.received.Load() }

// SetDelay holds back every later message and every new transfer by d. It is
// for simulations; zero ends it.
func (m *Mesh) SetDelay(d time.Duration) { m.delay.Store(int64(d)) }

// SetCut severs this node from exactly the named peers, as a partition would.
// It is for simulations; no names heal it.
func (m *Mesh) SetCut(names ...string) {
	cut := make(map[string]bool, len(names))
	for _, name := range names {
		cut[name] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.peers {
		if p.cut = cut[p.name]; p.cut {
			m.sever(p, errCut)
		}
	}
}

func (m *Mesh) reachable(name string) (*peer, error) {
	p := m.peers[name]
	switch {
	case m.ctx.Err() != nil:
		return nil, transport.ErrClosed
	case p == nil:
		return nil, fmt.Errorf("%s: %w", name, transport.ErrNotMember)
	case !p.up:
		return nil, fmt.Errorf("%s: %w", name, ErrDown)
	}
	return p, nil
}

// spawn runs a task that Close waits for. The caller holds the mutex.
func (m *Mesh) spawn(task func()) {
	if m.ctx.Err() == nil {
		m.tasks.Go(task)
	}
}

// emit queues a call to a handler. The caller holds the mutex.
func (m *Mesh) emit(event func()) {
	m.events = append(m.events, event)
	signal(m.wake)
}

func (m *Mesh) deliverEvents() {
	for {
		select {
		case <-m.wake:
		case <-m.ctx.Done():
			return
		}
		m.mu.Lock()
		events := m.events
		m.events = nil
		m.mu.Unlock()
		for _, event := range events {
			if m.ctx.Err() == nil {
				event()
			}
		}
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// pause waits for d, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
