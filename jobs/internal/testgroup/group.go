// Package testgroup runs programs encrypted inside one process, for tests. It
// is a compute.Collective over package testkit: it uses the real protocols,
// with every member taking part and no network.
package testgroup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/tfhe"
)

// Group holds the members' keys, which last from one run to the next. It does
// one run at a time.
type Group struct {
	Members []string
	// Inspect, if set, is shown each ciphertext that is released, and all that its
	// recipients get to see.
	Inspect func(ct *schemes.Ciphertext, pt *schemes.Plaintext, recipients []string)
	// InspectHop, if set, is shown each ciphertext of a hop, as it is sent.
	InspectHop func(hop compute.Hop, packed []byte)
	// LocalBootstrap and Proofs are those of the Setting under which Run plans.
	LocalBootstrap, Proofs bool
	// InspectParcel, if set, is shown each parcel by its sender. Several may call it at once.
	InspectParcel func(p compute.Parcel, content []byte)
	// SameSecrets gives a member the same secret for a step in every job, as a node has after a restart.
	SameSecrets bool
	// Refreshes and Rounds count refreshed ciphertexts and collective calls.
	Refreshes, Rounds int
	// Measured counts the ciphertexts that CheckBounds has seen.
	Measured int

	opening func(*schemes.Ciphertext)
	keysets map[*schemes.Preset]*keyset
}

// New returns a group that has no keys yet.
func New(members ...string) *Group {
	return &Group{Members: members, keysets: map[*schemes.Preset]*keyset{}}
}

// Run plans and runs a program at every member, and returns each one's result.
// Under trustCombiner only the first member evaluates.
func (g *Group) Run(ctx context.Context, trustCombiner bool, program compute.Program) (map[string]any, error) {
	setting := compute.Setting{Members: g.Members, Threshold: len(g.Members), TrustCombiner: trustCombiner, LocalBootstrap: g.LocalBootstrap, Proofs: g.Proofs}
	plan, err := compute.NewPlan(ctx, setting, program)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	results := map[string]any{}
	return results, g.Each(ctx, trustCombiner, func(ctx context.Context, node compute.Node) error {
		result, err := compute.Run(ctx, plan, node)
		mu.Lock()
		defer mu.Unlock()
		results[node.Self] = result
		return err
	})
}

// Each calls do for all members at once, and returns the first error.
func (g *Group) Each(ctx context.Context, trustCombiner bool, do func(context.Context, compute.Node) error) error {
	tasks, ctx := errgroup.WithContext(ctx)
	room := &room{Group: g}
	for i, name := range g.Members {
		tasks.Go(func() error {
			return do(ctx, compute.Node{Self: name, Collective: &member{room: room, index: i, evaluates: i == 0 || !trustCombiner}})
		})
	}
	return tasks.Wait()
}

// room is where the members of one run meet.
type room struct {
	*Group
	mu   sync.Mutex
	next *meeting
}

type meeting struct {
	calls   []call
	arrived int
	over    chan struct{}
	outcome any
	err     error
}

// call is what a member brings to a meeting. All must bring the same agenda.
type call struct {
	agenda string
	cts    []*schemes.Ciphertext
	packed [][]byte       // TFHE inputs
	bits   *tfhe.Squashed // TFHE values to release
}

type member struct {
	*room
	index     int
	evaluates bool
	// sources are the ciphertexts of the latest hop that this member has read.
	sources []*schemes.Ciphertext
}

// meet waits for all members, and has the last one act for them.
func meet[T any](ctx context.Context, m *member, c call, act func([]call) (T, error)) (outcome T, err error) {
	m.mu.Lock()
	if m.next == nil {
		m.next = &meeting{calls: make([]call, len(m.Members)), over: make(chan struct{})}
	}
	now := m.next
	now.calls[m.index] = c
	if now.arrived++; now.arrived == len(m.Members) {
		m.next = nil
		m.Rounds++
		if slices.ContainsFunc(now.calls, func(other call) bool { return other.agenda != c.agenda }) {
			now.err = errors.New("the members made different calls")
		} else {
			now.outcome, now.err = act(now.calls)
		}
		close(now.over)
	}
	m.mu.Unlock()
	select {
	case <-now.over:
	case <-ctx.Done():
		// A member that fails after a meeting must not undo it for the others.
		m.mu.Lock()
		defer m.mu.Unlock()
		if now.arrived < len(m.Members) {
			now.arrived--
			return outcome, ctx.Err()
		}
	}
	outcome, _ = now.outcome.(T)
	return outcome, now.err
}

func (m *member) KeyHolders() int { return len(m.Members) }
func (m *member) Evaluates() bool { return m.evaluates }

func (m *member) Keys(ctx context.Context, needs compute.Needs) (*schemes.Keys, error) {
	agenda := fmt.Sprint("keys", needs.Preset.Name(), needs.Relinearization, needs.Galois, needs.Sparse)
	return meet(ctx, m, call{agenda: agenda}, func([]call) (*schemes.Keys, error) { return m.provide(needs) })
}

// give meets with the local party's input, if it has one of the parts. Each must pass its proof, if it is to have one.
func give[T any](ctx context.Context, m *member, agenda string, parts []compute.Part, own compute.Own,
	act func(byOwner [][]*schemes.Ciphertext) (T, error),
) (outcome T, err error) {
	c := call{agenda: agenda}
	for _, part := range parts {
		if part.Owner != m.Members[m.index] {
			continue
		}
		var witnesses []*protocol.Witness
		if c.cts, witnesses, err = own(); err == nil {
			err = m.prove(part, c.cts, witnesses)
		}
		if err != nil {
			return outcome, err
		}
	}
	return meet(ctx, m, c, func(calls []call) (T, error) {
		var byOwner [][]*schemes.Ciphertext
		for _, part := range parts {
			byOwner = append(byOwner, calls[slices.Index(m.Members, part.Owner)].cts)
		}
		return act(byOwner)
	})
}

func (m *member) Sum(ctx context.Context, step int, owners []string, inputs []protocol.Input, own compute.Own) ([]*schemes.Ciphertext, error) {
	metas := compute.Part{Inputs: inputs}.Metas()
	parts := lists.Map(owners, func(owner string) compute.Part {
		party := 1 + slices.Index(m.Members, owner)
		return compute.Part{Owner: owner, Inputs: lists.Map(inputs, func(in protocol.Input) protocol.Input { return in.Of(party) })}
	})
	return m.copies(give(ctx, m, fmt.Sprint("sum", step, parts), parts, own, func(byOwner [][]*schemes.Ciphertext) ([]*schemes.Ciphertext, error) {
		return m.keysetOf(metas[0]).sum(metas, byOwner)
	}))
}

func (m *member) Inputs(ctx context.Context, step int, parts []compute.Part, own compute.Own) ([][]*schemes.Ciphertext, error) {
	shared, err := give(ctx, m, fmt.Sprint("inputs", step, parts), parts, own, func(byOwner [][]*schemes.Ciphertext) ([][]*schemes.Ciphertext, error) {
		return byOwner, nil
	})
	given := make([][]*schemes.Ciphertext, len(shared))
	for i := range shared {
		given[i], err = m.copies(shared[i], err)
	}
	return given, err
}

func (m *member) Refresh(ctx context.Context, step int, batch compute.Batch) ([]*schemes.Ciphertext, error) {
	return m.copies(meet(ctx, m, call{agenda: fmt.Sprint("refresh", step, batch.Metas), cts: batch.Ciphertexts}, func(calls []call) ([]*schemes.Ciphertext, error) {
		cts, err := m.agreed(calls)
		if err != nil {
			return nil, err
		}
		m.Refreshes += len(cts)
		return m.keysetOf(batch.Metas[0]).refresh(cts)
	}))
}

func (m *member) Unattended(_ context.Context, _ int, work func() error) error { return work() }

func (m *member) Release(ctx context.Context, step int, batch compute.Batch, recipients []string) ([]*schemes.Plaintext, error) {
	agenda := fmt.Sprint("release", step, batch.Metas, recipients)
	opened, err := meet(ctx, m, call{agenda: agenda, cts: batch.Ciphertexts}, func(calls []call) (map[string][]*schemes.Plaintext, error) {
		cts, err := m.agreed(calls)
		if err != nil {
			return nil, err
		}
		opened, err := m.keysetOf(batch.Metas[0]).decrypt(cts, recipients)
		for i, ct := range cts {
			if m.Inspect != nil && err == nil {
				m.Inspect(ct, opened[recipients[0]][i], recipients)
			}
		}
		return opened, err
	})
	return opened[m.Members[m.index]], err
}

// agreed returns the first member's ciphertexts, if all who evaluate have the same bits.
func (g *Group) agreed(calls []call) ([]*schemes.Ciphertext, error) {
	for _, c := range calls[1:] {
		for i, ct := range c.cts {
			ours, err := calls[0].cts[i].Pack()
			theirs, other := ct.Pack()
			if err = errors.Join(err, other); err != nil || !bytes.Equal(ours, theirs) {
				return nil, errors.Join(errors.New("the members computed different ciphertexts"), err)
			}
		}
	}
	for _, ct := range calls[0].cts {
		if g.opening != nil {
			g.opening(ct)
		}
	}
	return calls[0].cts, nil
}

// copies gives a member ciphertexts of its own to free.
func (m *member) copies(cts []*schemes.Ciphertext, err error) ([]*schemes.Ciphertext, error) {
	if err != nil || !m.evaluates {
		return nil, err
	}
	own := make([]*schemes.Ciphertext, len(cts))
	for i, ct := range cts {
		if own[i], err = m.keysetOf(ct.Meta()).Lower(ct, ct.Meta().Level()); err != nil {
			return nil, err
		}
	}
	return own, nil
}
