package runs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/party/internal/keyring"
	"github.com/witan-fhe/witan/schemes"
)

// maxMessage is above the engine's own bound for the old and new members of the
// largest group together.
const maxMessage = 2 << 20

// message is a small message between drivers. It has one purpose, and the
// fields of the others are empty.
type message struct {
	// Engine is for the engine whose roster has the id Roster.
	Roster *digest `cbor:"1,keyasint,omitempty"`
	Engine []byte  `cbor:"2,keyasint,omitempty"`
	// Reserved is how many floods the sender has reserved.
	Reserved *keyring.Count `cbor:"3,keyasint,omitempty"`
	// Recalled is what the receiver once told the sender in Reserved.
	Recalled *keyring.Count `cbor:"4,keyasint,omitempty"`
	// Owed says that the sender keeps a deal for the receiver, who was away.
	Owed *keyring.Slot `cbor:"5,keyasint,omitempty"`
	// Stored answers Owed, once the share is on disk.
	Stored *keyring.Slot `cbor:"6,keyasint,omitempty"`
	// Working names a job on which the sender is computing by itself.
	Working *digest `cbor:"7,keyasint,omitempty"`
}

// send drops a message to a peer that is down: all are repeated when it comes up.
func (d *Driver) send(to string, m message) {
	data := wire.MustMarshal(m)
	if d.channel.Send(to, data) == nil {
		d.meter.sent(len(data), false)
	}
}

func (d *Driver) receive(from string, payload []byte) {
	ctx, leave, err := d.enter(context.Background())
	if err != nil {
		return
	}
	defer leave()
	var m message
	if err := wire.Unmarshal(payload, maxMessage, &m); err != nil {
		d.misbehaved(from, err)
		return
	}
	switch {
	case m.Roster != nil:
		if s := d.session(*m.Roster); s != nil {
			s.receive(from, m.Engine)
		}
	case !d.group.Load().has(from):
	case m.Reserved != nil:
		d.witness(from, *m.Reserved)
	case m.Recalled != nil:
		err = d.recall(from, *m.Recalled)
	case m.Owed != nil:
		d.claimDeal(from, *m.Owed)
	case m.Stored != nil:
		err = d.ring.Delivered(*m.Stored, from)
	case m.Working != nil:
		d.heardWorking(from, *m.Working)
	default:
		d.misbehaved(from, errors.New("an empty message"))
	}
	if err != nil && ctx.Err() == nil {
		d.cfg.Log.Error("could not store a peer's news", "peer", from, "error", err)
	}
}

func (d *Driver) peer(name string, up bool) {
	if up {
		// These go ahead of any request for a share, so that a node restored from
		// a backup knows its count before it adds to it.
		d.budget.forget(name)
		for _, count := range d.ring.Witnessed(name) {
			d.send(name, message{Recalled: &count})
		}
		for _, k := range d.ring.Keysets() {
			if slices.Contains(k.Owed, name) {
				d.send(name, message{Owed: &k.Slot})
			}
		}
	}
	d.net.Lock()
	d.up[name] = up
	for _, s := range d.sessions {
		s.peer(name, up)
	}
	d.net.Unlock()
	d.news.fire()
}

// budget is the network side of the flooding count (rule 4). A backup would
// rewind a count kept only at home, so a node tells its reservations to those
// who get its shares, and they remind it whenever it connects.
type budget struct {
	mu      sync.Mutex
	told    map[string]keyring.Count
	heard   map[digest]map[string]uint64 // not yet on disk
	writing bool
}

func (b *budget) forget(peer string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.told, peer)
}

// spend counts floods before they are made, and tells the witnesses.
func (d *Driver) spend(keyset digest, floods int, witnesses []string) error {
	count, err := d.ring.Spend(keyset, uint64(floods))
	if err != nil {
		return err
	}
	b := &d.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.told == nil {
		b.told = map[string]keyring.Count{}
	}
	for _, name := range witnesses {
		if name != d.cfg.Self && b.told[name] != count {
			b.told[name] = count
			d.send(name, message{Reserved: &count})
		}
	}
	return nil
}

func (d *Driver) knows(keyset digest) bool {
	return slices.ContainsFunc(d.ring.Keysets(), func(k keyring.Keyset) bool { return k.ID == keyset })
}

// witness stores a peer's reservation in the background, together with any
// others that arrive while the disk is busy.
func (d *Driver) witness(from string, c keyring.Count) {
	if !d.knows(c.Keyset) {
		return
	}
	b := &d.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.heard == nil {
		b.heard = map[digest]map[string]uint64{}
	}
	if b.heard[c.Keyset] == nil {
		b.heard[c.Keyset] = map[string]uint64{}
	}
	b.heard[c.Keyset][from] = max(b.heard[c.Keyset][from], c.Reserved)
	if !b.writing {
		b.writing = d.background(d.writeWitnessed)
	}
}

func (d *Driver) writeWitnessed(context.Context) {
	b := &d.budget
	for {
		b.mu.Lock()
		heard := maps.Clone(b.heard)
		clear(b.heard)
		b.writing = len(heard) > 0
		b.mu.Unlock()
		if len(heard) == 0 {
			return
		}
		for keyset, reserved := range heard {
			if err := d.ring.Witness(keyset, reserved); err != nil {
				d.cfg.Log.Error("could not store the peers' flooding counts", "error", err)
			}
		}
	}
}

func (d *Driver) recall(from string, c keyring.Count) error {
	if !d.knows(c.Keyset) {
		return nil
	}
	rewound, err := d.ring.Recall(c)
	if rewound {
		d.cfg.Log.Warn("the flooding count was behind, as after a restore from backup, and has been moved forward",
			"peer", from, "floods", d.ring.Floods(c.Keyset))
		d.changed()
	}
	return err
}

// claimDeal answers a dealer who keeps a deal from a ceremony that this node missed.
func (d *Driver) claimDeal(dealer string, slot keyring.Slot) {
	if _, err := schemes.PresetByName(slot.Preset); err != nil || slot != d.slot(d.Generation(), slot.Preset) {
		return
	}
	if k, usable := d.ring.Keyset(slot); usable && d.ring.Holds(slot, k.Dealing) {
		d.send(dealer, message{Stored: &slot})
		return
	}
	d.ceremonyFor(slot)
}
