package chain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/compute/internal/circuit"
	"github.com/witan-fhe/witan/jobs/compute/internal/graph"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/bfv"
)

type ciphertext = schemes.Ciphertext

// A Party is one node's side of a chain.
type Party struct {
	*Chain
	ev     *schemes.Evaluator
	key    *schemes.PublicKey
	secret *[32]byte
	values map[*vector]graph.Numbers
}

// NewParty reads the inputs of the member self, each once. Its masks derive from secret,
// which is nil unless the chain HasMasks and self is an owner.
func (c *Chain) NewParty(ctx context.Context, self string, b *schemes.Backend, key *schemes.PublicKey, secret *[32]byte) (*Party, error) {
	ev, err := schemes.NewEvaluator(b, c.Setting)
	if err != nil {
		return nil, err
	}
	own := lists.Filter(c.vectors, func(v *vector) bool {
		return c.Owners[v.place] == self || v.owner == "" && c.Setting.Proved // A verifier needs the public factors.
	})
	var nodes []*graph.Node
	for _, v := range own {
		if v.node != nil {
			nodes = append(nodes, v.node)
		}
	}
	known, err := graph.Evaluate(ctx, nodes, nil)
	party := &Party{c, ev, key, secret, map[*vector]graph.Numbers{}}
	for _, v := range own {
		if party.values[v] = known[v.node]; v.source != nil && err == nil {
			party.values[v], err = v.source.Read(self)
		}
	}
	return party, err
}

// residues returns the elements of one of the party's vectors, modulo a prime.
func (p *Party) residues(v *vector, prime uint64) func(i int) uint64 {
	if v.isMultiplier() {
		return func(int) uint64 { return v.draw(p.secret, prime) }
	}
	values := p.values[v]
	return func(i int) uint64 { return values.Residue(i, prime) }
}

// slots returns the product of the party's factors in each row of a link, and zero in the unused slots.
func (p *Party) slots(l *link, place int) []uint64 {
	slots := make([]uint64, l.lanes*l.height)
	for _, piece := range l.pieces {
		constant := l.sign(piece)
		for _, f := range piece.factors[place] {
			if f.stride == 0 {
				constant = backend.MulMod(constant, p.residues(f.vector, l.prime)(f.start), l.prime)
			}
		}
		for i := range piece.count {
			slots[l.slot(piece.lane, piece.offset+i)] = constant
		}
		for _, f := range piece.factors[place] {
			if f.stride == 0 {
				continue
			}
			element := p.residues(f.vector, l.prime)
			for i := range piece.count {
				slot := &slots[l.slot(piece.lane, piece.offset+i)]
				*slot = backend.MulMod(*slot, element(f.start+f.stride*(piece.row+i)), l.prime)
			}
		}
	}
	return slots
}

// encrypt encrypts slots as like describes, truncated to the sums of the shape's lanes if that is.
func (p *Party) encrypt(s *shape, like schemes.Meta, slots []uint64, w *protocol.Witness) (*ciphertext, error) {
	pt, err := bfv.Encode(p.ev, factors(like), slots)
	if err != nil {
		return nil, err
	}
	defer pt.Free()
	ct, err := p.ev.EncryptWithSeed(pt, p.key, &w.Seed)
	if err != nil || !like.Truncated() {
		return ct, err
	}
	defer ct.Free()
	count, stride := s.opened()
	return p.ev.Truncate(ct, count, stride)
}

// multiply returns a link's product at a place, which is truncated at the last. With proofs, it adds the factor to kept.
func (p *Party) multiply(l *link, place int, sources []*ciphertext, kept *[]*schemes.Plaintext) (*ciphertext, error) {
	source := sources[l.source]
	pt, err := bfv.Encode(p.ev, factors(source.Meta()), p.slots(l, place))
	if err != nil {
		return nil, err
	}
	if p.Setting.Proved {
		*kept = append(*kept, pt)
	} else {
		defer pt.Free()
	}
	if l.end == nil {
		return p.ev.MulPlain(source, pt)
	}
	count, stride := l.opened()
	return p.ev.MulTruncated(source, pt, count, stride)
}

// hide adds a fresh encryption of zero to a product, which it frees, and lowers that to a level.
// Without it, anyone who has the hop's source could divide that out, and read the factors.
func (p *Party) hide(s *shape, product *ciphertext, level int, w *protocol.Witness) (*ciphertext, error) {
	defer product.Free()
	zero, err := p.encrypt(s, product.Meta(), nil, w)
	if err != nil {
		return nil, err
	}
	defer zero.Free()
	if safeguard.Removed("an encryption of zero in each hop") {
		if zero, err = p.ev.Unpack(zero.Meta(), make([]byte, zero.Meta().Size())); err != nil {
			return nil, err
		}
	}
	hidden, err := p.ev.Add(product, zero)
	if err != nil {
		return nil, err
	}
	defer hidden.Free()
	return p.ev.Lower(hidden, level)
}

// Batches returns the number of batches.
func (c *Chain) Batches() int { return len(c.batches) }

// Pass makes the ciphertexts that Passed describes, from those of the owner before.
func (p *Party) Pass(ctx context.Context, batch, place int, sources []*ciphertext) ([]*ciphertext, []*protocol.Witness, error) {
	links := p.batches[batch][place]
	return circuit.Give(ctx, len(links), func(i int, w *protocol.Witness) (*ciphertext, error) {
		l := links[i]
		if place == 0 {
			return p.encrypt(l.shape, l.passed[0], p.slots(l, 0), w)
		}
		product, err := p.multiply(l, place, sources, &w.Factors)
		if err != nil {
			return nil, err
		}
		return p.hide(l.shape, product, l.passed[place].Level(), w)
	})
}

// Gather has the last owner add its products of one batch to their deliveries.
func (p *Party) Gather(ctx context.Context, batch int, sources []*ciphertext) error {
	byEnd := map[*end][]*link{}
	for _, l := range p.batches[batch][len(p.Owners)-1] {
		byEnd[l.end] = append(byEnd[l.end], l)
	}
	return circuit.InParallel(len(p.ends), func(i int) error {
		for _, l := range byEnd[p.ends[i]] {
			if err := errors.Join(p.gather(l, sources), ctx.Err()); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *Party) gather(l *link, sources []*ciphertext) error {
	d := l.delivery
	if l.lone {
		slots := p.slots(l, 0)
		for i, x := range d.slots {
			slots[i] = (slots[i] + x) % l.prime
		}
		d.slots = slots
		return nil
	}
	product, err := p.multiply(l, len(p.Owners)-1, sources, &d.factors)
	if err != nil {
		return err
	}
	return p.add(&d.gathered, product)
}

// add adds a ciphertext, which it takes over, to a total that may be nil.
func (p *Party) add(total **ciphertext, ct *ciphertext) (err error) {
	before := *total
	if *total = ct; before != nil {
		*total, err = p.ev.Add(before, ct)
		circuit.FreeAll([]*ciphertext{before, ct})
	}
	return err
}

// Deliver makes the ciphertexts that Delivered describes, once the batch is gathered.
func (p *Party) Deliver(ctx context.Context, batch int) ([]*ciphertext, []*protocol.Witness, error) {
	return circuit.Give(ctx, len(p.deliveries[batch]), func(i int, w *protocol.Witness) (*ciphertext, error) {
		d := p.deliveries[batch][i]
		if d.end.lone {
			return p.encrypt(d.end.shape, d.meta, d.slots, w)
		}
		w.Factors, d.factors = d.factors, nil
		return p.hide(d.end.shape, d.gathered, d.meta.Level(), w)
	})
}

// Receive takes over the deliveries that the last owner has signed after a batch, and adds them to
// the ends. Flooding follows their Metas, so it refuses any others than the planned ones.
func (p *Party) Receive(batch int, cts []*ciphertext) (err error) {
	deliveries := p.deliveries[batch]
	if !slices.EqualFunc(deliveries, cts, func(d *delivery, ct *ciphertext) bool { return d.meta == ct.Meta() }) {
		circuit.FreeAll(cts)
		return fmt.Errorf("%w: a chain ended in other ciphertexts than the %d planned", schemes.ErrMismatch, len(deliveries))
	}
	for i, d := range deliveries {
		d.free()
		err = errors.Join(err, p.add(&d.end.ct, cts[i]))
	}
	return err
}

func (d *delivery) free() {
	d.gathered.Free()
	circuit.FreeAll(d.factors)
}

// Free frees the ends, and what has been gathered for them.
func (c *Chain) Free() {
	for _, e := range c.ends {
		e.ct.Free()
	}
	for _, d := range slices.Concat(c.deliveries...) {
		d.free()
	}
}

// Withheld reports that the opening's check has failed, so that it must stay encrypted.
func (o *Opening) Withheld() bool {
	return o.guarded.Withheld() && !safeguard.Removed("opening a chain only after its check")
}

// Ends returns the ciphertexts to decrypt, and their description.
func (o *Opening) Ends() ([]schemes.Meta, []*ciphertext) {
	return lists.Map(o.ends, func(e *end) schemes.Meta { return e.meta }), lists.Map(o.ends, func(e *end) *ciphertext { return e.ct })
}

// Decode sets the results of the opening's outputs from the plaintexts of its ends.
func (o *Opening) Decode(plaintexts []*schemes.Plaintext) error {
	if len(plaintexts) != len(o.ends) {
		return fmt.Errorf("%w: a release gave %d plaintexts for %d ciphertexts", schemes.ErrMismatch, len(plaintexts), len(o.ends))
	}
	for i, e := range o.ends {
		means := make([]uint64, e.lanes*e.height)
		if err := bfv.Decode(plaintexts[i], means); err != nil {
			return err
		}
		for lane, s := range e.sums {
			s.value = backend.MulMod(means[e.slot(lane, 0)], uint64(e.height), e.prime)
		}
	}
	for _, finish := range o.finish {
		finish()
	}
	return nil
}
