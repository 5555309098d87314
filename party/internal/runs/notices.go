package runs

import (
	"errors"
	"slices"

	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/party/internal/keyring"
)

const maxNotice = 1 << 10

// notice is what members tell each other outside any run. Exactly one field is set.
type notice struct {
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
	// Reached is the sender's flooding count, which the receiver's should not trail.
	// A count of zero asks for the receiver's.
	Reached *keyring.Count `cbor:"8,keyasint,omitempty"`
	// HeardFrom is the member whose count a listener passes on in Reached. It is the listener's word, and only for the log.
	HeardFrom string `cbor:"9,keyasint,omitempty"`
}

func (r *Runner) notify(to string, m notice) { r.Notify(to, wire.Message.MustMarshal(m)) }

// notice acts on a peer's notice. An error means that it is malformed.
func (r *Runner) notice(from string, payload []byte) error {
	var m notice
	err := wire.Message.Unmarshal(payload, maxNotice, &m)
	switch {
	case err != nil || !r.group.Load().Has(from):
		return err
	case m.Reserved != nil:
		r.witness(from, *m.Reserved)
	case m.Recalled != nil:
		err = r.recall(from, *m.Recalled)
	case m.Owed != nil:
		r.claimDeal(from, *m.Owed)
	case m.Stored != nil:
		err = r.ring.Delivered(*m.Stored, from)
	case m.Reached != nil:
		err = r.reach(from, m.HeardFrom, *m.Reached)
	case m.Working != nil:
		r.heardWorking(from, *m.Working)
	default:
		return errors.New("an empty message")
	}
	if err != nil {
		r.Log.Error("could not store a peer's news", "peer", from, "error", err)
	}
	return nil
}

// connected sends what goes ahead of any request for a share, so that a node
// restored from a backup knows its flooding count before it adds to it.
func (r *Runner) connected(name string) {
	r.budget.forget(name)
	for _, count := range r.ring.Witnessed(name) {
		r.notify(name, notice{Recalled: &count})
	}
	if r.listens(name) || r.listens(r.Self) {
		r.tellCounts(name)
	}
	for _, k := range r.ring.Keysets() {
		if slices.Contains(k.Owed, name) {
			r.notify(name, notice{Owed: &k.Slot})
		}
	}
}

// claimDeal answers a dealer who keeps a deal from a ceremony that this node missed.
func (r *Runner) claimDeal(dealer string, slot keyring.Slot) {
	if !r.inUse(slot) {
		return
	}
	if k, usable := r.ring.Keyset(slot); usable && r.ring.Holds(slot, k.Dealing) {
		r.notify(dealer, notice{Stored: &slot})
		return
	}
	r.ceremonyFor(slot)
}
