package chain

import (
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/jobs/compute/internal/circuit"
	"github.com/witan-fhe/witan/jobs/compute/internal/graph"
	"github.com/witan-fhe/witan/schemes"
)

// batchBytes is about the most that the owners pass on at a time. A longer chain
// goes in several batches, so that no node holds more of it than one.
var batchBytes = 32 << 20

// A sum is one residue that a chain opens.
type sum struct {
	prime uint64
	terms []term
	value uint64 // set at its recipients, once it is opened
}

// An Opening is the sums that are decrypted together, for the same recipients.
type Opening struct {
	To []string
	// guarded is one of its outputs, which all have the same IfZero or none.
	guarded *graph.Output
	sums    []*sum
	ends    []*end
	// finish sets the outputs' results from the sums.
	finish []func()
}

// A Chain computes the exact outputs of one release, in one pass of ciphertexts through the owners.
type Chain struct {
	Setting schemes.Setting
	// Owners are in the order of their hops.
	Owners []string
	// Openings are in the order of their decryption, the checks first.
	Openings []*Opening
	// HasMasks says that the owners need secret random numbers.
	HasMasks bool

	members []string
	vectors []*vector
	checks  map[*graph.Output]*graph.Output
	// batches holds the links of each batch, by the place of their owner.
	batches [][][]*link
	ends    []*end
	// deliveries holds what the last owner sends after each batch.
	deliveries [][]*delivery
}

// A shape describes the ciphertexts that carry the sums of one opening modulo one prime.
type shape struct {
	prime         uint64
	lanes, height int
	// passed describes what each owner but the last passes on. The last adds up
	// ciphertexts that product describes.
	passed  []schemes.Meta
	product schemes.Meta
	// lone says that there is one owner. It works the sums out in the clear, and encrypts them as a product.
	lone bool
}

// An end is a ciphertext that is opened, with a sum in each lane. It is the sum of its deliveries.
type end struct {
	*shape
	sums   []*sum
	chunks int // how many products it adds up
	meta   schemes.Meta
	ct     *schemes.Ciphertext
}

// A delivery is a ciphertext in which the last owner sends the sum of some of an end's products. It has
// all of them, unless there are proofs: one of those needs its sources, so it covers a single batch.
type delivery struct {
	end   *end
	links []*link
	meta  schemes.Meta

	// At the last owner, gathered is the sum so far, or at a lone one slots is. With proofs, factors has the links'.
	gathered *schemes.Ciphertext
	slots    []uint64
	factors  []*schemes.Plaintext
}

// A piece is some rows of a term, at an offset in a lane. It has the term's factors by the place of their owner.
type piece struct {
	factors                  [][]factor
	negated                  bool
	lane, offset, row, count int
}

// A link is one owner's product of a ciphertext that it was passed, and its factors in some
// pieces. The first owner encrypts its factors instead.
type link struct {
	*shape
	source int // the place of that ciphertext in its batch
	pieces []piece
	// The last owner's link is added to an end, by way of a delivery.
	end      *end
	delivery *delivery
}

// sign returns −1 for a piece that the link subtracts, and else 1.
func (l *link) sign(p piece) uint64 {
	if p.negated && l.end != nil {
		return l.prime - 1
	}
	return 1
}

// placeOf returns the place of a factor's owner. Public factors fall to the last, so
// that more of the earlier owners' ciphertexts are alike, and are sent once.
func (c *Chain) placeOf(owner string) int {
	if owner == "" {
		return len(c.Owners) - 1
	}
	return slices.Index(c.Owners, owner)
}

// slot returns where a lane has its value of that offset; see [schemes.Meta.Truncate].
func (s *shape) slot(lane, offset int) int {
	if s.lanes == 1 {
		return offset
	}
	half := s.lanes / 2
	return lane/half*half*s.height + lane%half + offset*half
}

// chunks returns how many ciphertexts a sum of so many rows takes a lane of.
func (s *shape) chunks(rows int) int { return max(rows-1, 0)/s.height + 1 }

func (s *sum) rows() (rows int) {
	for _, t := range s.terms {
		rows += t.rows
	}
	return rows
}

// layOut puts the sums in the ciphertexts of the chain's setting.
func (c *Chain) layOut(budget *graph.Budget) error {
	c.ends = nil
	for _, o := range c.Openings {
		byPrime := map[uint64][]*sum{}
		for _, s := range o.sums {
			byPrime[s.prime] = append(byPrime[s.prime], s)
		}
		o.ends = nil
		for _, prime := range slices.Sorted(maps.Keys(byPrime)) {
			for _, sums := range c.byHeight(o, byPrime[prime]) {
				ends, err := c.newEnds(budget, prime, sums, o.guarded.Modulus != 0)
				if err != nil {
					return err
				}
				o.ends = append(o.ends, ends...)
			}
		}
		c.ends = append(c.ends, o.ends...)
	}
	if err := c.addLinks(budget); err != nil {
		return err
	}
	return c.addDeliveries()
}

// newEnds gives each sum a lane that is as high as the longest needs, or else a whole ciphertext.
// Sums that may be cut take lower lanes in several chunks instead, if that leaves fewer slots empty; see heights.go.
func (c *Chain) newEnds(budget *graph.Budget, prime uint64, sums []*sum, cut bool) (ends []*end, err error) {
	slots, longest := c.Setting.Preset.N(), max(slices.Max(lists.Map(sums, (*sum).rows)), 1)
	withLanes := func(lanes int) (*shape, error) {
		s := &shape{prime: prime, lone: len(c.Owners) == 1, lanes: lanes, height: slots / lanes}
		if budget.Spend(s.chunks(longest)*len(c.Owners)*graph.RegisterWork) != nil {
			return nil, ErrUnsuited
		}
		return s, s.chooseLevels(c.Setting, len(c.Owners), s.chunks(longest))
	}
	s, err := withLanes(min(graph.CeilPow2(len(sums)), max(slots/graph.CeilPow2(longest), 1)))
	if err != nil {
		return nil, err
	}
	if cut && !s.lone {
		s = s.cutFiner(len(sums), longest, withLanes)
	}
	for lanes := range slices.Chunk(sums, s.lanes) {
		e := &end{shape: s, sums: lanes, chunks: s.chunks(slices.Max(lists.Map(lanes, (*sum).rows)))}
		if budget.Spend(e.chunks*graph.RegisterWork) != nil {
			return nil, ErrUnsuited
		}
		ends = append(ends, e)
	}
	return ends, nil
}

// pieces cuts the terms of an end's sums into chunks of one ciphertext each.
func (c *Chain) pieces(e *end) [][]piece {
	chunks := make([][]piece, e.chunks)
	for lane, s := range e.sums {
		// The long terms come first, so that they are cut at the same rows in every sum.
		at, terms := 0, slices.Clone(s.terms)
		slices.SortStableFunc(terms, func(a, b term) int { return b.rows - a.rows })
		for _, t := range terms {
			factors := c.byPlace(t.factors)
			for row := 0; row < t.rows; {
				p := piece{factors, t.negated, lane, at % e.height, row, min(t.rows-row, e.height-at%e.height)}
				chunks[at/e.height] = append(chunks[at/e.height], p)
				at, row = at+p.count, row+p.count
			}
		}
	}
	return chunks
}

// byPlace returns each owner's factors, in a fixed order.
func (c *Chain) byPlace(factors []factor) [][]factor {
	rest, own := slices.Clone(factors), make([][]factor, len(c.Owners))
	slices.SortFunc(rest, func(a, b factor) int { return cmp.Or(a.place-b.place, compareFactors(a, b)) })
	for len(rest) > 0 {
		place, n := rest[0].place, 1
		for n < len(rest) && rest[n].place == place {
			n++
		}
		own[place], rest = rest[:n:n], rest[n:]
	}
	return own
}

func compareFactors(a, b factor) int {
	return cmp.Or(a.id-b.id, a.start-b.start, a.stride-b.stride)
}

// addLinks lists every owner's products, batch by batch. Those that several ends need are made once.
func (c *Chain) addLinks(budget *graph.Budget) error {
	type identity struct {
		*shape
		place, source int
		factors       string
	}
	var made map[identity]int
	chunks, last, bytes := lists.Map(c.ends, c.pieces), len(c.Owners)-1, batchBytes
	var batch [][]*link
	begin := func() {
		batch, made, bytes = make([][]*link, len(c.Owners)), map[identity]int{}, 0
		c.batches = append(c.batches, batch)
	}
	most := math.MaxInt // links of one owner in a batch
	if c.Setting.Proved {
		bits := slices.Max(lists.Map(c.ends, func(e *end) int64 { return circuit.InputBits(e.product, 2) }))
		most = int(max(circuit.RunBits/bits, 1))
	}
	for chunk := range slices.MaxFunc(c.ends, func(a, b *end) int { return a.chunks - b.chunks }).chunks {
		// The links of one chunk share their sources and their secrets, so they stay together if they can.
		if bytes >= batchBytes || len(batch[last])+len(c.ends) > most {
			begin()
		}
		for i, e := range c.ends {
			if chunk >= e.chunks {
				continue
			}
			if len(batch[last]) == most {
				begin()
			}
			pieces, source := chunks[i][chunk], -1
			if budget.Spend(len(pieces)*len(c.Owners)*visitWork) != nil {
				return ErrUnsuited
			}
			for place := range last {
				id := identity{e.shape, place, source, describe(pieces, place)}
				if _, ok := made[id]; !ok {
					made[id], bytes = len(batch[place]), bytes+e.passed[place].Size()
					batch[place] = append(batch[place], &link{shape: e.shape, source: source, pieces: pieces})
				}
				source = made[id]
			}
			batch[last] = append(batch[last], &link{shape: e.shape, source: source, pieces: pieces, end: e})
		}
	}
	return nil
}

// addDeliveries groups the last owner's links, and derives the Metas of the deliveries and the ends.
func (c *Chain) addDeliveries() error {
	byEnd, last := map[*end][]*delivery{}, len(c.Owners)-1
	c.deliveries = make([][]*delivery, len(c.batches))
	var current map[*end]*delivery
	for i, batch := range c.batches {
		after := len(c.batches) - 1
		if each := c.Setting.Proved && last > 0; each || i == 0 {
			if current = map[*end]*delivery{}; each {
				after = i
			}
		}
		for _, l := range batch[last] {
			if l.delivery = current[l.end]; l.delivery == nil {
				l.delivery = &delivery{end: l.end}
				current[l.end], byEnd[l.end], c.deliveries[after] = l.delivery, append(byEnd[l.end], l.delivery), append(c.deliveries[after], l.delivery)
			}
			l.delivery.links = append(l.delivery.links, l)
		}
	}
	for _, e := range c.ends {
		metas, total, err := e.endMetas(lists.Map(byEnd[e], func(d *delivery) int { return len(d.links) }))
		if e.meta = total; err != nil {
			return err
		}
		for i, d := range byEnd[e] {
			d.meta = metas[i]
		}
	}
	return nil
}

// describe returns a text that is the same for two lists of pieces only if an owner has the same plaintext for them.
func describe(pieces []piece, place int) string {
	var text []byte
	put := func(numbers ...int) {
		for _, n := range numbers {
			text = binary.AppendVarint(text, int64(n))
		}
	}
	for _, p := range pieces {
		put(p.lane, p.offset, p.count, len(p.factors[place]))
		for _, f := range p.factors[place] {
			put(f.id, f.start+f.stride*p.row, f.stride)
		}
	}
	return string(text)
}
