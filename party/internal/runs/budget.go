package runs

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/party/internal/keyring"
)

// budget is the network side of the flooding count (rule 4). A backup would
// rewind a count kept only at home, so a node tells its reservations to those
// who get its shares, and they remind it whenever it connects.
//
// The count must bound the runs under a key, whoever takes part in them. Every
// attempt has a combiner, so the combiner counts it too, and the other members
// keep up with that count: when they connect, and each time that it reserves more.
// Members who do not listen hear of each other's counts through one who does, so
// that a restart does not open a link between every pair.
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

// spend counts an attempt's floods before this node makes or combines them.
func (t *task) spend(keyset digest, floods int, combiner string, participants []string) error {
	if floods == 0 || safeguard.Removed("counting floods") {
		return nil
	}
	if t.Wary {
		// Cheaters need only one honest member for an attempt, and can keep it from the others' counts.
		// So each member's count must stand for the floods of all the n - t + 1 honest ones.
		floods *= len(t.Members) - t.group.Threshold + 1
	}
	r := t.r
	before := keyring.Count{Keyset: keyset, Reserved: r.ring.Floods(keyset)}
	count, err := r.ring.Spend(keyset, uint64(floods))
	if err != nil {
		return err
	}
	b := &r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.told == nil {
		b.told = map[string]keyring.Count{}
	}
	witnesses := []string{combiner}
	if combiner == r.Self {
		witnesses = lists.Without(t.Members, combiner)
	}
	for _, name := range witnesses {
		if b.told[name] == count {
			continue
		}
		b.told[name] = count
		r.notify(name, notice{Reserved: &count})
		if combiner == r.Self && !slices.Contains(participants, name) {
			r.notify(name, notice{Reached: &before})
		}
	}
	return nil
}

// listens reports whether a member can combine.
func (r *Runner) listens(member string) bool {
	return slices.Contains(r.group.Load().Listeners(), member)
}

// tellCounts lets a member who was away catch up with this node's counts.
func (r *Runner) tellCounts(member string) {
	for _, k := range r.ring.Keysets() {
		if floods := r.ring.Floods(k.ID); floods > 0 {
			r.notify(member, notice{Reached: &keyring.Count{Keyset: k.ID, Reserved: floods}})
		}
	}
}

// suspectJump is a rise of the count that the log notes. A single member's word must raise the count, since
// it may be the only honest one who knows. If it lied, the group needs its name, or it will spend the next keyset too.
const suspectJump = keyring.MaxFloods / 16

func (r *Runner) reach(from, heardFrom string, c keyring.Count) error {
	if !r.knows(c.Keyset) {
		return nil
	}
	if c.Reserved == 0 {
		r.tellCounts(from)
		return nil
	}
	own := r.ring.Floods(c.Keyset)
	if c.Reserved > own+suspectJump {
		log := r.Log
		if r.listens(from) && r.group.Load().Has(heardFrom) {
			log = log.With("says_it_is_from", heardFrom)
		}
		log.Warn("a member reports a far higher flooding count than this node's, which takes it over", "peer", from, "own", own, "reported", c.Reserved)
	}
	if min(c.Reserved, keyring.MaxFloods) > own && r.listens(r.Self) && !r.listens(from) {
		for _, name := range lists.Without(r.group.Load().Names(), r.Self, from) {
			r.notify(name, notice{Reached: &c, HeardFrom: from})
		}
	}
	defer r.Changed()
	return r.ring.Reach(c.Keyset, c.Reserved)
}

func (r *Runner) knows(keyset digest) bool {
	return slices.ContainsFunc(r.ring.Keysets(), func(k keyring.Keyset) bool { return k.ID == keyset })
}

// witness stores a peer's reservation in the background, together with any
// others that arrive while the disk is busy.
func (r *Runner) witness(from string, c keyring.Count) {
	if !r.knows(c.Keyset) {
		return
	}
	b := &r.budget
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
		b.writing = r.Background(r.writeWitnessed)
	}
}

func (r *Runner) writeWitnessed(context.Context) {
	b := &r.budget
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
			if err := r.ring.Witness(keyset, reserved); err != nil {
				r.Log.Error("could not store the peers' flooding counts", "error", err)
			}
		}
	}
}

func (r *Runner) recall(from string, c keyring.Count) error {
	if !r.knows(c.Keyset) {
		return nil
	}
	rewound, err := r.ring.Recall(c)
	if rewound {
		r.Log.Warn("the flooding count was behind, as after a restore from backup, and has been moved forward",
			"peer", from, "floods", r.ring.Floods(c.Keyset))
		r.Changed()
	}
	return err
}
