package protocol

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/cggi"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/tfhe"
)

// KeyPart is a finished part of the TFHE keys. [tfhe.Keys.Load] takes it, with the [CeremonySeed].
type KeyPart struct {
	// Index is the part's place in the preset's keys.
	Index  int
	Bodies []byte
}

// Ceremony returns the first round of making TFHE keys whose secrets nobody knows.
// It is experimental: the construction has no published proof.
//
// Each round's Outcome.Next is the next, until that is nil, and the later rounds
// yield the keys as Outcome.Parts. Every node builds its own chain of rounds, and
// finalizes each once, on an aggregate that it has checked. A round cannot be
// answered after that. To abandon the ceremony, free the newest round.
//
// One Participant answers all the rounds. It joins with a [NewSecret] on the ring
// of the release key, drawn for this attempt alone, and the sum of those secrets is
// the key of a [Release]. Its shares of the other keys derive from its private
// seed, so they are gone once it is closed.
func Ceremony(ev *tfhe.Evaluator, a Attempt) (*Round, error) { return beginCeremony(ev, a, 0) }

// CeremonyLedBy is a [Ceremony] in which the participant at the given point adds up the shares. It alone then needs the sums
// of the rounds that open the secrets' products, which spares the others a sixth of their downloads; see [Round.Needless].
//
// What those sums add to the keys goes into its own shares of them. No other party's share depends on them, so
// it gains nothing by that: any party can add what it likes to its share of a key, before it has seen another.
func CeremonyLedBy(ev *tfhe.Evaluator, a Attempt, combiner int) (*Round, error) {
	if !slices.Contains(a.Participants, combiner) {
		return nil, fmt.Errorf("%w: the combiner of a TFHE ceremony must take part in it", schemes.ErrMismatch)
	}
	return beginCeremony(ev, a, combiner)
}

func beginCeremony(ev *tfhe.Evaluator, a Attempt, combiner int) (*Round, error) {
	a, err := a.sorted()
	if err != nil {
		return nil, err
	}
	ring := ev.Inner()
	if len(a.Participants) > ring.Parties {
		return nil, fmt.Errorf("%w: %d participants, but the setting has %d parties", schemes.ErrMismatch, len(a.Participants), ring.Parties)
	}
	c := newCeremony(ring.Params)
	c.ring, c.attempt, c.seed, c.combiner = ring, a, CeremonySeed(a), combiner
	handle := schemes.BackendOf(ring.Main.Backend)
	if c.helper, err = schemes.NewEvaluator(handle, schemes.Setting{Preset: helperPreset(), Parties: len(a.Participants)}); err != nil {
		return nil, err
	}
	return c.advance()
}

// CeremonySeed is the public seed of the masks of the keys that an attempt makes.
func CeremonySeed(a Attempt) [32]byte { return rlwe.Derive(&a.ID, "tfhe keys") }

// CeremonySizes lists the bytes of a party's share in each round of a [Ceremony].
func CeremonySizes(preset *tfhe.Preset) []int {
	var sizes []int
	for _, s := range newCeremony(preset.Inner()).steps {
		sizes = append(sizes, s.size)
	}
	return sizes
}

// CeremonyProducts lists the places in [CeremonySizes] of the rounds that open the secrets' products.
func CeremonyProducts(preset *tfhe.Preset) (places []int) {
	for i, s := range newCeremony(preset.Inner()).steps {
		if s.products {
			places = append(places, i)
		}
	}
	return places
}

// ceremony is one node's public state, which belongs to the current round.
type ceremony struct {
	params *cggi.Params
	steps  []step
	// d and zBits are the lengths of s and z, and releaseN that of S.
	d, zBits, releaseN int

	ring    *cggi.Ring
	helper  *schemes.Evaluator
	attempt Attempt
	seed    [32]byte
	// combiner is the point of the party that adds the opened products to its shares. If it is 0, every node adds them to the keys.
	combiner int

	mu      sync.RWMutex // held for reading while a share is made
	current *Round
	write   shareWriter // of the current round
	begun   int         // steps
	skipped bool

	second          *Round
	relinearization *schemes.EvaluationKey
	// ciphertexts is the factors of the squares, then their product, and then the operands.
	ciphertexts backend.Polys
	// scales is 1/2ρ for each key bit, and maskedPairs the opened slots of the pairs.
	scales, maskedPairs []uint64
	products            products
	// totals is the rows that have been opened, with the parties' masks in them.
	totals [tables][][]int64
}

// step is a round of the ceremony.
type step struct {
	build func() (*Round, error)
	size  int
	// optional says that only the evaluation keys depend on the round's aggregate.
	optional bool
	// products says that the round opens products of the secrets.
	products bool
}

func newCeremony(params *cggi.Params) *ceremony {
	c := &ceremony{params: params, d: params.Dimension, zBits: params.Length(), releaseN: cggi.Release().N}
	c.products.halves = map[block]backend.Polys{}
	helper := helperPreset()
	whole, relinearization := helper.PolynomialSize(helper.TopLevel()), helper.GaloisKeySize(helper.TopLevel())
	c.steps = []step{
		{build: c.startRound, size: 2*relinearization + 2*whole},
		{build: c.relinearizationRound, size: relinearization},
		{build: c.squaresRound, size: helper.PolynomialSize(sentLevel)},
		{build: c.blocksRound, size: c.operands().count * whole},
	}
	for _, list := range [][]table{{secrets}, {square, timesZ}, {timesS}} {
		s := step{build: func() (*Round, error) { return c.openingRound(list...) }, optional: list[0] != secrets, products: list[0] != secrets}
		for _, b := range c.opens(list...) {
			s.size += c.polynomials(b.table) * helper.PolynomialSize(sentLevel)
		}
		c.steps = append(c.steps, s)
	}
	c.steps = append(c.steps, c.keySteps()...)
	return c
}

func (c *ceremony) parties() int { return len(c.attempt.Participants) }

var errPassed = errors.New("the ceremony has passed this round, or was abandoned")

// advance makes the next round the current one. After the last it returns nil.
func (c *ceremony) advance() (*Round, error) {
	if c.begun == len(c.steps) {
		c.free()
		return nil, nil
	}
	r, err := c.steps[c.begun].build()
	if err != nil {
		c.free()
		return nil, err
	}
	r.ceremony, r.previous, r.optional = c, "", c.steps[c.begun].optional
	if c.steps[c.begun].products {
		r.onlyFor = c.combiner
	}
	if c.current != nil {
		r.previous = c.current.name
	}
	c.begun++
	c.current, r.name = r, fmt.Sprintf("round %d of the TFHE ceremony", c.begun)
	finalize := r.Inner().Finalize
	r.Inner().Finalize = func(w *rlwe.Work, addends [][]backend.Polys) *Outcome {
		c.mu.Lock()
		defer c.mu.Unlock()
		// A second aggregate would change what a later round's shares answer (rule 1).
		if c.current != r && !safeguard.Removed("one aggregate per round") {
			w.Fail(errPassed)
		}
		if w.Failed() {
			return nil
		}
		o := finalize(w, addends)
		if w.Failed() {
			c.free()
			return nil
		}
		o.Next, err = c.advance()
		w.Fail(err)
		return o
	}
	return r, nil
}

// Skippable reports whether r is a round of a [Ceremony] on whose aggregate neither
// a later share nor the key that encrypts depends.
func (r *Round) Skippable() bool { return r.optional }

// Needless reports whether r is a round of a [CeremonyLedBy] another party, whose aggregate
// the party at this point has no use for. Such a round is Skippable, and skipping it loses nothing.
func (r *Round) Needless(self int) bool { return r.onlyFor != 0 && r.onlyFor != self }

// Skip stands in for Finalize on a Skippable round, for a node that will not evaluate, or for which
// the round is Needless. It returns the next round, or nil after the last. After a round that
// is not needless, the outcomes have only the parts of the key that encrypts.
func (r *Round) Skip() (*Round, error) {
	if !r.optional {
		return nil, fmt.Errorf("%w: %s cannot be skipped", schemes.ErrMismatch, r.name)
	}
	c := r.ceremony
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != r {
		return nil, errPassed
	}
	c.skipped = c.skipped || r.onlyFor == 0
	c.products.free()
	return c.advance()
}

// abandon ends the ceremony, unless it has passed r.
func (c *ceremony) abandon(r *Round) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == r {
		c.free()
	}
}

func (c *ceremony) free() {
	c.freeHelper()
	c.current, c.totals = nil, [tables][][]int64{}
}

// freeHelper frees what is under H.
func (c *ceremony) freeHelper() {
	c.second.releaseHeld()
	c.relinearization.Free()
	c.ciphertexts.Free()
	c.products.free()
}

// shareWriter sets dst to p's polynomials of a section, from the given one on.
type shareWriter func(w *rlwe.Work, p *Participant, dst backend.Polys, section, from int)

// form is p's share of r before masking.
func (c *ceremony) form(w *rlwe.Work, r *Round, p *Participant, dst backend.Polys, section, from int) backend.Form {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.current != r {
		w.Fail(errPassed)
		return backend.Form{}
	}
	c.write(w, p, dst, section, from)
	return backend.Form{Terms: rlwe.Terms(dst)}
}

// underHelper sets c.write for a round under H, in which h is p with its part of that key.
func (c *ceremony) underHelper(write func(w *rlwe.Work, p, h *Participant, dst backend.Polys, section, from int)) {
	c.write = func(w *rlwe.Work, p *Participant, dst backend.Polys, section, from int) {
		h := c.helperOf(w, p)
		defer h.Close()
		write(w, p, h, dst, section, from)
	}
}
