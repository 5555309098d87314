package protocol

import (
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/schemes"
)

// ErrMalformed reports bytes from another party that have the wrong length, or
// hold an unreduced coefficient. They have changed nothing.
var ErrMalformed = errors.New("malformed share")

// Attempt is one try at a run. All of it is public.
type Attempt struct {
	// ID must bind the group, keyset, epoch, run, participants and inputs, and a
	// fresh nonce from every participant. Common polynomials and masks derive from it.
	ID [32]byte
	// Participants are those who send a share, in any order. A party goes by the
	// point of its Shamir share, from 1 up; usually its place in the group.
	Participants []int
}

// sorted returns a with its own, checked list of participants.
func (a Attempt) sorted() (Attempt, error) {
	var err error
	a.Participants, err = sortedPoints(a.Participants, "participants")
	return a, err
}

func sortedPoints(points []int, what string) ([]int, error) {
	if len(points) < 1 || len(points) > schemes.MaxParties {
		return nil, fmt.Errorf("%d %s, outside 1 to %d", len(points), what, schemes.MaxParties)
	}
	points = slices.Clone(points)
	slices.Sort(points)
	for i, x := range points {
		if x < 1 || x > rlwe.MaxPoint || (i > 0 && x == points[i-1]) {
			return nil, fmt.Errorf("among the %s, point %d is repeated or outside 1 to %d", what, x, rlwe.MaxPoint)
		}
	}
	return points, nil
}

// Outcome is what a round yields; each constructor says which field it sets. The caller owns it.
type Outcome struct {
	Keys        schemes.Keys
	Ciphertexts []*schemes.Ciphertext
	Plaintexts  []*schemes.Plaintext
	Parts       []KeyPart
	Released    *Released
	// Next is the run's next round, if it has one.
	Next *Round
}

// Free frees everything in the outcome.
func (o *Outcome) Free() {
	if o == nil {
		return
	}
	o.Keys.Free()
	for _, ct := range o.Ciphertexts {
		ct.Free()
	}
	for _, pt := range o.Plaintexts {
		pt.Free()
	}
	o.Released.free()
	o.Next.Free()
}

// Round is the public side of one round of one attempt: the layout of a share,
// and what to do with the shares' sum. It holds no secret, so a party that does
// not participate can build it too. It borrows the ciphertexts and keys that it
// was built from, and is safe for concurrent use.
type Round struct {
	inner   rlwe.Round[*Participant, *Outcome]
	setting schemes.Setting
	attempt Attempt
	name    string
	// label binds the attempt, the protocol and its public arguments.
	label   [32]byte
	parts   []part
	flooded int
	// previous names the round that a participant must have answered first, if any.
	previous string
	// relations has one entry for each section. Those of a sum are empty, and so are
	// most of a TFHE ceremony, whose shares are no sums of products.
	relations []relation
	// summands describes each owner's ciphertexts, if the round is a sum.
	summands []schemes.Meta
	// alwaysMasked says that even the shares of an additive key need masks.
	alwaysMasked bool
	// ceremony is the TFHE ceremony that the round is a step of, if any.
	ceremony *ceremony
	optional bool
	// onlyFor is the point of the one party that needs the aggregate of such a step, or 0.
	onlyFor int
}

// part is consecutive polynomials of a section.
type part struct{ section, from, count int }

// partBytes is the size up to which a part takes several polynomials.
const partBytes = 2 << 20

func newRound(ev *schemes.Evaluator, a Attempt, name string, arguments ...uint64) (*Round, error) {
	return roundOn(ev.Inner(), ev.Setting(), a, name, arguments...)
}

func roundOn(ring *rlwe.Ring, s schemes.Setting, a Attempt, name string, arguments ...uint64) (*Round, error) {
	a, err := a.sorted()
	if err != nil {
		return nil, err
	}
	r := &Round{setting: s, attempt: a, name: name}
	if len(a.Participants) > r.setting.Parties {
		return nil, fmt.Errorf("%w: %d participants, but the setting has %d parties", schemes.ErrMismatch, len(a.Participants), r.setting.Parties)
	}
	r.Inner().Ring = ring
	r.Inner().Make = r.makeShare
	numbers := append(make([]uint64, 0, 1+len(arguments)+len(a.Participants)), uint64(len(arguments)))
	numbers = append(numbers, safeguard.Kept("binding to the arguments", arguments)...)
	for _, x := range a.Participants {
		numbers = append(numbers, uint64(x))
	}
	id := safeguard.Kept("binding to the attempt", a.ID)
	r.label = rlwe.Derive(&id, string(r.ring().ID[:])+name, numbers...)
	return r, nil
}

// Inner serves witan's own packages.
func (r *Round) Inner() *rlwe.Round[*Participant, *Outcome] { return &r.inner }

func (r *Round) ring() *rlwe.Ring { return r.Inner().Ring }

// state appends polynomials to the share, and says what they are.
func (r *Round) state(basis backend.Basis, count int, rel relation) {
	r.addSection(basis, count, partBytes)
	r.relations[len(r.relations)-1] = rel
}

// truncate has only some coefficients sent of the first polynomial of the last section, which must be one part.
func (r *Round) truncate(kept rlwe.Truncation) {
	sections := r.Inner().Sections
	sections[len(sections)-1].Kept = safeguard.Kept("truncation of shares", kept)
}

// addSection appends polynomials to the share, in parts of at most that many bytes, but at least one each.
func (r *Round) addSection(basis backend.Basis, count, bytes int) {
	d := r.Inner()
	most := max(bytes/r.ring().Ring.PackedSize(basis, 1), 1)
	for from := 0; from < count; from += most {
		r.parts = append(r.parts, part{len(d.Sections), from, min(most, count-from)})
	}
	d.Sections = append(d.Sections, rlwe.Section{Basis: basis, Count: count})
	r.relations = append(r.relations, relation{})
}

// common is the round's uniform polynomials, from the given one on.
func (r *Round) common(from int) backend.Operand {
	return rlwe.Uniform(rlwe.Derive(&r.label, "common"), safeguard.Kept("common polynomial per index", from))
}

// quickCommon is common on the faster stream. Refreshes take it, and so do the evaluation keys under the
// collective secret: drawing is much of their cost, and of every use of a Galois key.
func (r *Round) quickCommon(from int) backend.Operand {
	a := r.common(from)
	a.Uniform.Public = true
	return a
}

// Parts is the number of parts in a share.
func (r *Round) Parts() int { return len(r.parts) }

// PartSize is the length in bytes of a part, or 0 if there is no such part. A
// part is a few polynomials with no header, so it can be sent by itself.
func (r *Round) PartSize(i int) int {
	if i < 0 || i >= len(r.parts) {
		return 0
	}
	return r.ring().PackedSize(r.basis(i), r.parts[i].count, r.kept(i))
}

// Flooded is how many polynomials of a share count against the keyset's flooding budget.
func (r *Round) Flooded() int { return safeguard.Kept("flood count", r.flooded) }

// Free releases what a later round keeps of those before it. A first round holds nothing.
func (r *Round) Free() {
	if r != nil && r.ceremony != nil {
		r.ceremony.abandon(r)
	} else {
		r.releaseHeld()
	}
}

func (r *Round) releaseHeld() {
	if r != nil {
		for i := range r.Inner().Held {
			r.Inner().Held[i].Release()
		}
	}
}

func (r *Round) basis(i int) backend.Basis { return r.Inner().Sections[r.parts[i].section].Basis }

func (r *Round) kept(i int) rlwe.Truncation { return r.Inner().Sections[r.parts[i].section].Kept }

func (r *Round) checkPart(i int, packed []byte) error {
	if i < 0 || i >= len(r.parts) {
		return fmt.Errorf("%w: %s has no part %d", ErrMalformed, r.name, i)
	}
	if len(packed) != r.PartSize(i) {
		return fmt.Errorf("%w: part %d of %s has %d bytes, but should have %d", ErrMalformed, i, r.name, len(packed), r.PartSize(i))
	}
	return nil
}

// checkParts checks the lengths of all parts of a share.
func (r *Round) checkParts(parts [][]byte) error {
	if len(parts) != len(r.parts) {
		return fmt.Errorf("%w: %s has %d parts, not %d", ErrMalformed, r.name, len(r.parts), len(parts))
	}
	for i, part := range parts {
		if err := r.checkPart(i, part); err != nil {
			return err
		}
	}
	return nil
}

// unpack sets dst to bytes of the right length, and returns dst.
func unpack(w *rlwe.Work, dst backend.Polys, packed []byte, kept rlwe.Truncation) backend.Polys {
	w.Do(func() error {
		own := w.Begin()
		own.Unpack(dst, packed, kept)
		err := own.End()
		if errors.Is(err, backend.ErrUnreduced) {
			return fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		return err
	})
	return dst
}

// Finalize turns the sum of all shares into the outcome. It asks aggregate for
// each part in turn, and is done with the bytes before it asks again.
func (r *Round) Finalize(aggregate func(part int) ([]byte, error)) (*Outcome, error) {
	w := r.ring().Begin()
	addends := lists.Map(r.unpackSections(w, aggregate), func(p backend.Polys) []backend.Polys { return []backend.Polys{p} })
	outcome := r.Inner().Finalize(w, addends)
	if err := w.End(); err != nil {
		return nil, err
	}
	return outcome, nil
}

// unpackSections returns the polynomials of each section of a share as scratch memory. It asks for each part in turn.
func (r *Round) unpackSections(w *rlwe.Work, part func(i int) ([]byte, error)) []backend.Polys {
	sections := lists.Map(r.Inner().Sections, func(s rlwe.Section) backend.Polys { return w.Roomy(s.Basis, s.Count) })
	for i, p := range r.parts {
		var packed []byte
		w.Do(func() (err error) {
			if packed, err = part(i); err != nil {
				return err
			}
			return r.checkPart(i, packed)
		})
		unpack(w, sections[p.section].Slice(p.from, p.from+p.count), packed, r.kept(i))
	}
	return sections
}

// total returns the sum of the addends as a result. It adopts a lone scratch addend.
func total(w *rlwe.Work, addends []backend.Polys) backend.Polys {
	first := addends[0]
	if len(addends) == 1 && w.Keep(first) {
		return first
	}
	return w.Set(w.New(first.Basis, first.Count), w.Terms(addends...)...)
}

func newCiphertext(r *rlwe.Ring, m schemes.Meta, polys backend.Polys) *schemes.Ciphertext {
	ct := new(schemes.Ciphertext)
	*ct.Inner() = rlwe.Value[schemes.Meta]{Meta: m, Ring: r, Polys: polys}
	return ct
}

// totals is total for two sections of one shape. With few addends, a GPU takes
// longer to launch a sum than to run it, so both go in one call.
func totals(w *rlwe.Work, first, second []backend.Polys) (backend.Polys, backend.Polys) {
	if len(first) == 1 || len(first) > backend.MaxPairAddends {
		return total(w, first), total(w, second)
	}
	sums := [2]backend.Polys{w.New(first[0].Basis, first[0].Count), w.New(first[0].Basis, first[0].Count)}
	w.Do(func() error { return w.Ops.SumPair(sums, [2][]backend.Polys{first, second}) })
	return sums[0], sums[1]
}
