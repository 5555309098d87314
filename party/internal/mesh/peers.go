package mesh

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/witan-fhe/witan/transport"
)

var errCut = errors.New("cut off by a simulated partition")

// PeerStatus is what a node knows of its connection to one peer.
type PeerStatus struct {
	Name    string
	Address string
	Up      bool
	// Err says why the last try to reach a peer that is down failed, if there was one.
	Err error
	// Software is the peer's version, once there has been a link to it.
	Software string
	// Sent and Received count bytes while they move, so they show progress
	// inside a large chunk.
	Sent, Received int64
	// Streams counts the open transfers.
	Streams int
}

// peer is the state of one other member. The mesh's mutex guards it.
type peer struct {
	name           string
	sent, received atomic.Int64
	slots          chan struct{} // one token for each transfer that we opened
	delivering     sync.Mutex    // held while a handler has one of its messages

	up       bool
	session  uint64
	software string
	err      error
	broken   bool            // the last link or dial failed
	cut      bool            // by SetCut
	removed  bool            // by SetMembers
	vouchers map[string]bool // the hubs that say it is up
	isHub    bool            // we keep a link to it

	link    *link
	dialing bool   // a goroutine is trying to make a link
	greeted bool   // our hello is out and not yet answered
	dials   uint64 // numbers our hellos
	links   uint64 // counts the links made
	queue   []outgoing
	queued  int
	inbound int // its streams that we are serving
	streams map[*Stream]bool
}

// Peers returns the status of every other member, the combiner first.
func (m *Mesh) Peers() []PeerStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make([]PeerStatus, 0, len(m.peers))
	for _, member := range m.members {
		if p := m.peers[member.Name]; p != nil {
			all = append(all, PeerStatus{
				Name: p.name, Address: member.Address, Up: p.up, Err: p.err, Software: p.software,
				Sent: p.sent.Load(), Received: p.received.Load(), Streams: len(p.streams),
			})
		}
	}
	return all
}

// Up reports whether a peer can be reached now.
func (m *Mesh) Up(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peers[name]
	return p != nil && p.up
}

// SetMembers changes the members or their addresses. During a resharing, give
// the old and the new members together.
func (m *Mesh) SetMembers(members []transport.Member, combiner string) error {
	members = slices.Clone(members)
	if indexOf(members, m.config.Self) < 0 {
		return fmt.Errorf("%s: %w", m.config.Self, transport.ErrNotMember)
	}
	if i := indexOf(members, combiner); i > 0 {
		first := members[i]
		copy(members[1:i+1], members[:i])
		members[0] = first
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.config.Transport.SetMembers(members); err != nil {
		return err
	}
	m.members = members
	for name, p := range m.peers {
		if indexOf(members, name) < 0 {
			p.removed = true
			m.sever(p, transport.ErrNotMember)
			delete(m.peers, name)
		}
	}
	grown := false
	for _, member := range members {
		if m.peers[member.Name] == nil && member.Name != m.config.Self {
			grown = true
			m.peers[member.Name] = &peer{
				name:     member.Name,
				slots:    make(chan struct{}, maxStreams),
				vouchers: make(map[string]bool),
				streams:  make(map[*Stream]bool),
			}
		}
	}
	m.chooseHubs()
	// What the hubs said of the newcomers before now was ignored: ask again.
	for _, p := range m.peers {
		if grown && p.isHub && p.link != nil {
			p.link.post(frameKeep, nil)
		}
	}
	return nil
}

func indexOf(members []transport.Member, name string) int {
	return slices.IndexFunc(members, func(m transport.Member) bool { return m.Name == name })
}

// chooseHubs wants links to the listening members in order, up to and
// including the second one that is not known to be away.
func (m *Mesh) chooseHubs() {
	if !m.started {
		return
	}
	noneListens := !slices.ContainsFunc(m.members, func(x transport.Member) bool { return x.Address != "" })
	found := 0
	for _, member := range m.members {
		isHub := found < hubCount && (noneListens || member.Address != "")
		p := m.peers[member.Name]
		if isHub && (p == nil || !p.broken) {
			found++
		}
		if p == nil || p.isHub == isHub {
			continue
		}
		p.isHub = isHub
		switch {
		case p.link == nil:
			m.connect(p)
		case isHub:
			p.link.post(frameKeep, nil)
		default:
			p.link.post(frameRelease, nil)
			m.forgetVouches(p)
		}
	}
}

// refresh tells the handlers if the peer's state has changed.
func (m *Mesh) refresh(p *peer) {
	m.announce(p, p.link != nil || len(p.vouchers) > 0 && !p.broken && !p.cut)
}

func (m *Mesh) announce(p *peer, up bool) {
	if p.up == up {
		return
	}
	if p.up = up; up {
		p.err = nil
		m.config.Log.Info("peer is online", "peer", p.name)
	} else {
		p.queue, p.queued = nil, 0
		m.config.Log.Info("peer is offline", "peer", p.name)
	}
	for _, h := range m.handlers {
		if h.Peer != nil {
			m.emit(func() { h.Peer(p.name, up) })
		}
	}
}

// fail records that the link to a peer broke or could not be made.
func (m *Mesh) fail(p *peer, err error) {
	if m.ctx.Err() != nil {
		return
	}
	if !p.broken && !p.removed {
		m.config.Log.Info("no connection to a peer; trying again", "peer", p.name, "reason", err)
	}
	p.err, p.broken = err, true
	m.detach(p)
	m.refresh(p)
	m.chooseHubs()
	m.connect(p)
}

// sever is fail, and also aborts the transfers with the peer.
func (m *Mesh) sever(p *peer, err error) {
	for s := range p.streams {
		s.cancel(err)
	}
	m.fail(p, err)
}

// setKept records whether a peer uses us as its hub, and tells those who do.
func (m *Mesh) setKept(p *peer, kept bool) {
	changed := p.link.kept != kept
	p.link.kept = kept
	news := presence{name: p.name}
	if kept {
		news.session = p.session
	}
	for _, other := range m.peers {
		if other == p || other.link == nil || !other.link.kept {
			continue
		}
		if changed {
			other.link.post(framePresence, news.encode())
		}
		if kept {
			p.link.post(framePresence, presence{other.name, other.session}.encode())
		}
	}
}

// hear takes a hub's word on a third member. A false word can only cost a
// failed dial or a delay, since every link authenticates its own ends.
func (m *Mesh) hear(hub *peer, news presence) {
	p := m.peers[news.name]
	if p == nil || p == hub || !hub.isHub {
		return
	}
	if news.session == 0 {
		delete(p.vouchers, hub.name)
		m.refresh(p)
		return
	}
	p.vouchers[hub.name] = true
	if p.link == nil && p.session != news.session {
		m.announce(p, false)
		p.session = news.session
		p.broken = p.broken && (p.isHub || p.cut)
	}
	m.refresh(p)
	m.connect(p)
}

func (m *Mesh) forgetVouches(hub *peer) {
	for _, p := range m.peers {
		if p.vouchers[hub.name] {
			delete(p.vouchers, hub.name)
			m.refresh(p)
		}
	}
}

// learnAddress follows a member that says it listens elsewhere now.
func (m *Mesh) learnAddress(name, address string) {
	i := indexOf(m.members, name)
	if i < 0 || address == "" || m.members[i].Address == address {
		return
	}
	members := slices.Clone(m.members)
	members[i].Address = address
	if err := m.config.Transport.SetMembers(members); err != nil {
		m.config.Log.Warn("ignoring a peer's new address", "peer", name, "error", err)
		return
	}
	m.members = members
	m.config.Log.Info("peer moved", "peer", name, "address", address)
	if moved := m.config.Moved; moved != nil {
		m.emit(func() { moved(name, address) })
	}
}

// outgoing is a message that waits for its link.
type outgoing struct {
	channel string
	payload []byte
	due     time.Time
}

// size includes the bookkeeping, so that empty messages fill a queue too.
func (o outgoing) size() int { return len(o.payload) + 64 }
