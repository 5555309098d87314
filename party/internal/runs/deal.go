package runs

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/group"
	"github.com/witan-fhe/witan/party/internal/keyring"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/protocol/deal"
	"github.com/witan-fhe/witan/schemes"
)

// dealWidth is how many deals a holder receives at once.
const dealWidth = 4

// dealing is one distribution of Shamir shares and mask keys. Each sender's
// deals derive from its seed, so it keeps none of them. If the seed is stored, a
// holder can ask again after either has restarted.
type dealing struct {
	deal.Dealing
	// seed returns a copy of this node's own, for the caller to erase.
	seed     func() (keyring.Seed, error)
	from, to *group.Group
	// senders give every holder half of a mask key, and the pieces that they deal.
	senders []string
	keys    []dealtKey
	// checked makes the deals of a proved keyset, which need none of the above but to.
	checked func(holder string) ([]byte, error)
}

// dealtKey is one keyset in a dealing.
type dealtKey struct {
	ev *schemes.Evaluator
	// dealers is empty for a new key that all members are always needed for. Each
	// then keeps its own part as its share.
	dealers []string
	// joint says that the dealers' secrets are shares of one key. Otherwise each
	// dealer's is a key by itself, and the new key is simply their sum.
	joint bool
	// old is the keyset whose shares are dealt, or nil for a new key.
	old *keyring.Keyset
	// slot is where the new share belongs.
	slot keyring.Slot
}

func (r *Runner) storedSeed(slot keyring.Slot) func() (keyring.Seed, error) {
	return func() (keyring.Seed, error) { return r.ring.Seed(slot) }
}

// dealingTo describes a dealing to all members of g.
func dealingTo(g *group.Group, id digest) deal.Dealing {
	return deal.Dealing{ID: id, Sharing: protocol.Sharing{Holders: points(g, g.Names()), Threshold: g.Threshold}}
}

func (r *Runner) makeDeal(dl *dealing, holder string) (*deal.Deal, error) {
	if dl.checked != nil {
		signed, err := dl.checked(holder)
		return &deal.Deal{Pieces: [][]byte{signed}}, err
	}
	seed, err := dl.seed()
	if err != nil {
		return nil, err
	}
	defer seed.Erase()
	l := &deal.Deal{Mask: dl.MaskHalf(seed.Key, holder), Pieces: make([][]byte, len(dl.keys))}
	for i, key := range dl.keys {
		if slices.Contains(key.dealers, r.Self) {
			if l.Pieces[i], err = r.makePiece(dl, key, seed, holder); err != nil {
				l.Erase()
				return nil, err
			}
		}
	}
	return l, nil
}

func (r *Runner) makePiece(dl *dealing, key dealtKey, seed keyring.Seed, holder string) ([]byte, error) {
	self := dl.from.Point(r.Self)
	encoded, dealers := seed.Secret, []int{self}
	if key.joint {
		dealers = points(dl.from, key.dealers)
	}
	if key.old != nil {
		old, err := r.ring.Secrets(key.old.Slot, key.old.Dealing)
		if err != nil {
			return nil, err
		}
		defer clear(old.Share)
		encoded = old.Share
	}
	secret, err := key.ev.ImportSecretKey(encoded)
	if err != nil {
		return nil, err
	}
	defer secret.Free()
	return dl.Piece(seed.Key, key.slot, secret, dealers, self, dl.to.Point(holder))
}

// offer serves a dealing until withdraw is called.
func (r *Runner) offer(dl *dealing) (withdraw func()) {
	r.mu.Lock()
	r.dealings[dl.ID] = dl
	r.mu.Unlock()
	r.News.Fire()
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.dealings, dl.ID)
	}
}

// offered finds a dealing that is under way, or one that the holder was away for.
func (r *Runner) offered(id digest, holder string) (*dealing, error) {
	r.mu.Lock()
	dl := r.dealings[id]
	r.mu.Unlock()
	if dl != nil {
		return dl, nil
	}
	for _, k := range r.ring.Keysets() {
		if k.Dealing == id && slices.Contains(k.Owed, holder) {
			ev, err := r.evaluator(k.Slot.Name, k.Parties)
			return r.newKeyDealing(r.group.Load(), k, ev), err
		} else if k.Dealing == id {
			return nil, driver.ErrErased
		}
	}
	return nil, driver.ErrAbsent
}

func (r *Runner) serveDeal(holder string, id digest, send func([]byte) error) error {
	dl, err := r.offered(id, holder)
	if err != nil {
		return err
	}
	if !dl.to.Has(holder) {
		return driver.ErrForbidden
	}
	l, err := r.makeDeal(dl, holder)
	if err != nil {
		r.Log.Error("could not make a deal", "holder", holder, "error", err)
		return errors.New("it could not make the deal")
	}
	defer l.Erase()
	return dl.Seal(l, r.Self, holder, dl.to.Members[dl.to.Point(holder)-1].Seal, r.Sign, send)
}

// takeDeal adds a sender's pieces to the receivers, one for each key, and returns its half of their mask key.
func (t *task) takeDeal(ctx context.Context, dl *dealing, sender string, receivers []*protocol.Receiver) (half [32]byte, err error) {
	self, from := t.r.Self, dl.from.Point(sender)
	if sender == self {
		own, err := t.r.makeDeal(dl, self)
		if err != nil {
			return half, err
		}
		defer own.Erase()
		for i := 0; i < len(own.Pieces) && err == nil; i++ {
			if own.Pieces[i] != nil {
				err = receivers[i].Add(from, own.Pieces[i])
			}
		}
		return half, err
	}
	sizes := map[int]int{}
	for i, key := range dl.keys {
		if slices.Contains(key.dealers, sender) {
			sizes[i] = dl.Sharing.PieceSize(key.ev.Setting().Preset, from, dl.to.Point(self))
		}
	}
	return t.fetchDeal(ctx, dl, sender, sizes, func(key int, piece []byte) error { return receivers[key].Add(from, piece) })
}

// fetchDeal passes take each piece of another member's deal, and then erases it. sizes
// has the pieces' lengths, by the index of their key. It returns the sender's half of their mask key.
func (t *task) fetchDeal(ctx context.Context, dl *dealing, sender string, sizes map[int]int, take func(key int, piece []byte) error) ([32]byte, error) {
	c, keys := driver.Contribution{Author: sender, Sizes: []int{deal.MaxEnvelope}}, slices.Sorted(maps.Keys(sizes))
	for _, key := range keys {
		c.Sizes = append(c.Sizes, sizes[key]+deal.TagSize)
	}
	var opened deal.Opened
	defer clear(opened.Mask[:])
	c.Take = func(part int, data []byte) (err error) {
		if part == 0 {
			opened, err = dl.Open(data, sender, t.r.Self, t.Verify, t.r.cfg.Open)
			return err
		}
		defer clear(data)
		piece, err := opened.Piece(keys[part-1], data)
		if err != nil {
			return err
		}
		return take(keys[part-1], piece)
	}
	err := t.TakeDeal(ctx, dl.ID, c)
	return opened.Mask, err
}

// receiveDeals adds up this node's deals, and stores its new secrets.
func (t *task) receiveDeals(ctx context.Context, dl *dealing) error {
	r, self := t.r, t.r.Self
	if !slices.ContainsFunc(dl.keys, func(key dealtKey) bool { return !r.ring.Holds(key.slot, dl.ID) }) {
		return nil
	}
	receivers := make([]*protocol.Receiver, len(dl.keys))
	for i, key := range dl.keys {
		if len(key.dealers) == 0 {
			continue
		}
		var err error
		if receivers[i], err = protocol.NewReceiver(key.ev, points(dl.from, key.dealers), dl.Sharing, dl.to.Point(self)); err != nil {
			return err
		}
		defer receivers[i].Free()
	}

	var mu sync.Mutex
	halves, missing := map[string][32]byte{}, map[string]bool{}
	defer clear(halves)
	for _, name := range dl.senders {
		missing[name] = true
	}
	ctx, stop := t.Watch(ctx, &driver.Wait{What: "the dealing of shares", Status: func() ([]string, time.Time) {
		mu.Lock()
		defer mu.Unlock()
		return t.r.likeliest(slices.Collect(maps.Keys(missing))), time.Time{}
	}})
	defer stop()
	err := t.FromEach(ctx, len(dl.senders), dealWidth, func(ctx context.Context, i int) error {
		sender := dl.senders[i]
		half, err := t.takeDeal(ctx, dl, sender, receivers)
		if err != nil {
			return err
		}
		t.Move()
		mu.Lock()
		defer mu.Unlock()
		halves[sender] = half
		delete(missing, sender)
		return nil
	})
	for i := 0; i < len(dl.keys) && err == nil; i++ {
		err = r.keepShare(dl, dl.keys[i].slot, receivers[i], halves)
	}
	return err
}

// likeliest narrows those who have yet to answer to the ones who are down, if any are.
func (r *Runner) likeliest(names []string) []string {
	names = lists.Without(names, r.Self)
	if down := slices.DeleteFunc(slices.Clone(names), r.Mesh.Up); len(down) > 0 {
		return down
	}
	return names
}

func (r *Runner) keepShare(dl *dealing, slot keyring.Slot, sum *protocol.Receiver, halves map[string][32]byte) (err error) {
	var seed keyring.Seed // A member who was away has none.
	defer seed.Erase()
	if sum == nil || slot == firstOf(slot) {
		if seed, err = dl.seed(); err != nil {
			return err
		}
	}
	s := keyring.Secrets{Share: seed.Secret}
	if sum != nil {
		share, err := sum.Secret()
		if err != nil {
			return err
		}
		defer share.Free()
		if s.Share, err = share.Export(); err != nil {
			return err
		}
		defer clear(s.Share)
	}
	if slot == firstOf(slot) {
		rand.Read(safeguard.Kept("a random recipient key", s.Recipient[:]))
		s.Masks = map[string][32]byte{}
		defer clear(s.Masks)
		for _, name := range lists.Without(dl.to.Names(), r.Self) {
			s.Masks[name] = dl.MaskKey(seed.Key, r.Self, name, halves[name])
		}
	}
	return r.ring.Keep(slot, dl.ID, s)
}
