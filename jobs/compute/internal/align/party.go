package align

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gtank/ristretto255"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/safeguard"
)

// A Parcel is bytes that one owner gives to others. They need not be kept from any member.
type Parcel struct {
	From string
	To   []string
	Size int
	// Derived promises that every pass of the job computes the same bytes, with no fresh
	// randomness. The sender then need not have them on its disk before it signs them.
	Derived bool
}

// A Delivery is parcels that travel at the same time, at most one from each owner.
type Delivery struct {
	Owners  []string
	Parcels []Parcel
	// Percent says how much of the alignment's work lies before it.
	Percent int
	// Shares marks a step of a computation on additive shares, which is no part of an alignment.
	Shares bool
}

// Post carries out a delivery with the group. It calls own for the local party's
// parcel, and returns the contents of those that are for it, with nil for the others.
type Post func(d Delivery, own func() ([]byte, error)) ([][]byte, error)

// batch is how many points one parcel holds: 8 MB, and about ten seconds of one core. Only tests change it.
var batch = 1 << 18

// A party is one member's side of an alignment. Self is -1 at a member that is no owner.
type party struct {
	*Alignment
	ctx    context.Context
	post   Post
	self   int
	secret *[32]byte
	a, b   *ristretto255.Scalar
	// done and left count the powers that all owners have taken, and at most have yet to take.
	done, left int
}

// Run aligns together with the other members. Secret is an owner's randomness, which must be the same after a restart.
func (a *Alignment) Run(ctx context.Context, self string, members []string, secret *[32]byte, post Post) (err error) {
	p := &party{Alignment: a, ctx: ctx, post: post, self: slices.Index(a.Owners, self), secret: secret, left: a.powers()}
	if err := p.bindSecret(); err != nil {
		return err
	}
	var ids []ID
	var order []int
	var own source
	if p.self >= 0 {
		if ids, err = a.read(p.self); err != nil {
			return err
		}
		// Anybody can tell which other owners have the id at a place in this list, so its order must say nothing.
		p.a, p.b, order = exponent(p.secret, "a"), exponent(p.secret, "b"), p.shuffle("a secret order of ids", 0, a.length(p.self))
		own = hashed(a.padded(p.self, ids, p.secret), order)
	}
	sets, lookup, err := p.tours(own)
	if err != nil {
		return err
	}
	union, err := p.merge(sets, members)
	if err != nil {
		return err
	}
	labels, err := p.publish(union)
	if err != nil || p.self < 0 {
		return err
	}
	rows, err := p.lookUp(ids, order, lookup, labels)
	a.RowOf = map[string][]int32{self: rows}
	return err
}

// bindSecret makes the party's secret depend on every owner's. A node that returns to an older copy of its disk has its secret again,
// and may not know that it has used it. If it then shuffled the same ids in another order, their owner could work the shuffle out.
func (p *party) bindSecret() error {
	d := Delivery{Owners: p.Owners}
	for _, owner := range p.Owners {
		d.Parcels = append(d.Parcels, Parcel{From: owner, To: lists.Without(p.Owners, owner), Size: nonceSize})
	}
	var own [nonceSize]byte
	if p.self >= 0 {
		own = rlwe.Derive(p.secret, "a nonce")
	}
	nonces, err := p.post(d, func() ([]byte, error) { return own[:], nil })
	if err == nil && p.self >= 0 {
		nonces[p.self] = own[:]
		p.secret = bound(p.secret, nonces)
	}
	return err
}

const nonceSize = 32

func bound(secret *[32]byte, nonces [][]byte) *[32]byte {
	all := safeguard.Kept("an alignment's secrets depend on every owner's", sha256.Sum256(slices.Concat(nonces...)))
	return new(rlwe.Derive(secret, string(all[:])))
}

// shuffle returns a secret permutation. Its purpose is also the name of its safeguard.
func (p *party) shuffle(purpose string, index, length int) []int {
	if p.self < 0 {
		return nil
	}
	order := random(p.secret, purpose, index).Perm(length)
	if safeguard.Removed(purpose) {
		slices.Sort(order)
	}
	return order
}

// tours takes all lists round the owners at once. At stage s, the list of owner i is with owner i + s.
// It returns every set at the first owner, and its own lookup at each.
func (p *party) tours(own source) (sets []points, lookup points, err error) {
	n := len(p.Owners)
	// move has each list's holder raise it, and returns the lists that come here, by their owners.
	move := func(stage int, list source, power *ristretto255.Scalar, toFirst bool) ([]points, error) {
		parcels := make([]Parcel, n)
		for i := range parcels {
			to := (i + stage + 1) % n
			if toFirst {
				to = 0
			}
			parcels[i] = Parcel{From: p.Owners[(i+stage)%n], To: p.Owners[to : to+1], Size: p.length(i)}
		}
		return p.pass(parcels, list, power, pointSize)
	}
	if sets, err = move(0, own, p.a, false); err != nil {
		return nil, nil, err
	}
	var both *ristretto255.Scalar
	if p.self >= 0 {
		both = ristretto255.NewScalar().Multiply(p.a, p.b)
	}
	lookups := sets
	for stage := 1; stage < n; stage++ {
		held := (p.self - stage + 2*n) % n
		if lookups, err = move(stage, lookups[held].inOrder(nil), both, false); err != nil {
			return nil, nil, err
		}
		order := p.shuffle("shuffling a set of ids", stage, p.length(held))
		if sets, err = move(stage, sets[held].inOrder(order), p.a, stage == n-1); err != nil {
			return nil, nil, err
		}
	}
	return sets, lookups[max(p.self, 0)], nil
}

// pass delivers lists in batches. The parcels' sizes count elements here. The local party's is list raised to a power.
func (p *party) pass(parcels []Parcel, list source, power *ristretto255.Scalar, size int) ([]points, error) {
	got := make([]points, len(parcels))
	for from := 0; ; from += batch {
		d, mine := Delivery{Owners: p.Owners, Percent: 100 * p.done / (p.done + p.left)}, 0
		var places []int
		for i, parcel := range parcels {
			if count := min(parcel.Size-from, batch); count > 0 {
				d.Parcels, places = append(d.Parcels, Parcel{From: parcel.From, To: parcel.To, Size: count * size}), append(places, i)
				if p.done, p.left = p.done+count, p.left-count; p.self >= 0 && parcel.From == p.Owners[p.self] {
					mine = count
				}
			}
		}
		if places == nil {
			return got, nil
		}
		contents, err := p.post(d, func() ([]byte, error) { return raise(p.ctx, list, from, from+mine, power, size) })
		if err != nil {
			return nil, err
		}
		for k, i := range places {
			if contents[k] != nil {
				got[i] = append(slices.Grow(got[i], parcels[i].Size*size-len(got[i])), contents[k]...)
			}
		}
	}
}

// merge has the first owner drop the duplicates among the sets, and tell every member how many rows that leaves.
func (p *party) merge(sets []points, members []string) (union points, err error) {
	var all [][pointSize]byte
	for _, set := range sets {
		for i := range set.len() {
			all = append(all, [pointSize]byte(set.at(i)))
		}
	}
	if p.self == 0 {
		slices.SortFunc(all, func(x, y [pointSize]byte) int { return bytes.Compare(x[:], y[:]) })
		for _, point := range slices.Compact(all) {
			union = append(union, point[:]...)
		}
	}
	d := Delivery{Owners: p.Owners, Parcels: []Parcel{{From: p.Owners[0], To: members, Size: 4}}, Percent: 100 * p.done / (p.done + p.left)}
	told, err := p.post(d, func() ([]byte, error) { return binary.BigEndian.AppendUint32(nil, uint32(union.len())), nil })
	if err != nil {
		return nil, err
	}
	p.Rows = int(binary.BigEndian.Uint32(told[0]))
	if p.Rows < slices.Max(p.Declared) || p.Rows > p.MostRows() || p.self == 0 && p.Rows != union.len() {
		return nil, fmt.Errorf("%s reported %d rows, which the parties' ids cannot make", p.Owners[0], p.Rows)
	}
	p.left -= len(p.Owners) * (p.MostRows() - p.Rows)
	return union, nil
}

// publish takes the union through the owners in turn, and returns the rows' labels at each.
func (p *party) publish(union points) ([]byte, error) {
	order := p.shuffle("shuffling the union of ids", 0, p.Rows)
	for i, owner := range p.Owners {
		to, size := p.Owners, labelSize
		if i+1 < len(p.Owners) {
			to, size = p.Owners[i+1:i+2], pointSize
		}
		got, err := p.pass([]Parcel{{From: owner, To: to, Size: p.Rows}}, union.inOrder(order), p.b, size)
		if err != nil {
			return nil, err
		}
		union = got[0]
	}
	return union, nil
}

// lookUp finds the row of each id. Place k of the lookup belongs to entry order[k] of the padded list, which begins with the ids.
func (p *party) lookUp(ids []ID, order []int, lookup points, labels []byte) ([]int32, error) {
	rows, places := slices.Repeat([]int32{-1}, len(ids)), make([]int, 0, len(ids))
	for k, i := range order {
		if i < len(ids) && ids[i] != (ID{}) {
			places = append(places, k)
		}
	}
	own, err := raise(p.ctx, lookup.inOrder(places), 0, len(places), p.b, labelSize)
	if err != nil {
		return nil, err
	}
	wanted := make(map[[labelSize]byte]int, len(places))
	for j, k := range places {
		wanted[[labelSize]byte(own[j*labelSize:])] = order[k]
	}
	found := 0
	for row := range p.Rows {
		if i, ok := wanted[[labelSize]byte(labels[row*labelSize:])]; ok && rows[i] < 0 {
			rows[i], found = int32(row), found+1
		}
	}
	if found != len(places) {
		return nil, errors.New("the aligned rows lack some of this party's ids, so a party has not followed the protocol")
	}
	return rows, nil
}
