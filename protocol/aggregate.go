package protocol

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/rlwe"
)

// ErrIncomplete reports a sum or fingerprint that still lacks a share or a part.
var ErrIncomplete = errors.New("incomplete")

// Aggregate is the running sum of a round's shares. Its memory is at most one
// share, whatever the number of parties. It is safe for concurrent use.
type Aggregate struct {
	round *Round
	sums  []partSum
}

type partSum struct {
	mu    sync.Mutex
	polys backend.Polys
	added []int
	freed bool
}

// NewAggregate returns an empty sum.
func (r *Round) NewAggregate() *Aggregate {
	return &Aggregate{round: r, sums: make([]partSum, len(r.parts))}
}

// Add adds a part of a participant's share. It is safe on any bytes, and leaves
// the sum as it was after ErrMalformed. It ignores a part that it already has
// from that participant.
func (a *Aggregate) Add(from, part int, packed []byte) error {
	r := a.round
	if !slices.Contains(r.attempt.Participants, from) {
		return fmt.Errorf("%w: party %d is not a participant", ErrMalformed, from)
	}
	if err := r.checkPart(part, packed); err != nil {
		return err
	}
	w := r.ring().Begin()
	share := unpack(w, w.Temp(r.basis(part), r.parts[part].count), packed, r.kept(part))
	sum := &a.sums[part]
	sum.mu.Lock()
	defer sum.mu.Unlock()
	switch {
	case sum.freed:
		w.Fail(rlwe.ErrFreed)
	case w.Failed() || slices.Contains(sum.added, from):
		return w.End()
	case len(sum.added) == 0:
		w.Keep(share)
		sum.polys = share
	default:
		w.Set(sum.polys, w.Terms(sum.polys, share)...)
	}
	if !w.Failed() {
		sum.added = append(sum.added, from)
	}
	return w.End()
}

// Pack writes a part of the sum into dst, of length PartSize. It returns
// ErrIncomplete, with who is missing, until every participant has been added.
func (a *Aggregate) Pack(part int, dst []byte) error {
	r := a.round
	if err := r.checkPart(part, dst); err != nil {
		return err
	}
	sum := &a.sums[part]
	sum.mu.Lock()
	defer sum.mu.Unlock()
	if sum.freed {
		return rlwe.ErrFreed
	}
	if len(sum.added) < len(r.attempt.Participants) {
		missing := lists.Without(r.attempt.Participants, sum.added...)
		return fmt.Errorf("%w: part %d of %s lacks the shares of parties %v", ErrIncomplete, part, r.name, missing)
	}
	w := r.ring().Begin()
	w.Pack(dst, sum.polys, r.kept(part))
	return w.End()
}

// FreePart returns the memory of one part, which can no longer be used.
func (a *Aggregate) FreePart(part int) {
	if part >= 0 && part < len(a.sums) {
		sum := &a.sums[part]
		sum.mu.Lock()
		defer sum.mu.Unlock()
		sum.polys.Free()
		sum.polys, sum.freed = backend.Polys{}, true
	}
}

// Free returns all memory. A second call, or one on nil, does nothing.
func (a *Aggregate) Free() {
	if a != nil {
		for part := range a.sums {
			a.FreePart(part)
		}
	}
}
