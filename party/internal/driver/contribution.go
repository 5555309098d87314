package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/party/internal/mesh"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
)

// Contribution is what one member gives to a run: a share, an input or a deal. The
// three travel differently, but every one that a node takes in passes through check.
type Contribution struct {
	Author string
	// Digest is what the author committed to. It is zero for a deal, which is
	// sealed anew for each transfer, and signed instead.
	Digest digest
	// Sizes are the parts' lengths, as the receiver derives them.
	Sizes []int
	// Take validates a part and puts it to use. Its error wraps protocol.ErrMalformed
	// if the bytes are at fault. The caller discards what it took in, unless the whole passes.
	Take func(part int, data []byte) error
}

// ContributionError is the verdict on a contribution that was refused.
type ContributionError struct {
	// Culprit is the author, and Kind is "share", "input" or "deal".
	Culprit, Kind string
	Cause         error
}

func (e *ContributionError) Error() string {
	return fmt.Sprintf("the %s of %s: %v", e.Kind, e.Culprit, e.Cause)
}

func (e *ContributionError) Unwrap() error { return e.Cause }

// source passes the parts of a contribution to take, and returns their digest.
type source func(take func(part int, data []byte) error) (digest, error)

// check takes in a contribution, and returns a *ContributionError if its author is at
// fault. Any other error is this node's own, or the network's.
func (d *Driver) check(kind string, c Contribution, from source) error {
	got, err := from(c.Take)
	if err == nil && got != c.Digest {
		err = errMismatch
	}
	verdict := &ContributionError{Culprit: c.Author, Kind: kind, Cause: err}
	switch {
	case c.Author == d.Self || errors.As(err, new(*ContributionError)):
		return err // The fault is this node's own, or the verdict on another has ended the transfer.
	case errors.Is(err, errMismatch), errors.Is(err, errTruncated), errors.Is(err, protocol.ErrMalformed), errors.Is(err, backend.ErrUnreduced):
		d.Misbehaved(c.Author, verdict)
		return verdict
	case errors.As(err, new(*mesh.RemoteError)):
		return verdict // The author no longer has it, which a restart explains.
	}
	return err
}

// whole is the source of a contribution that is in memory.
func whole(b *cache.Blob) source {
	return func(take func(int, []byte) error) (digest, error) {
		for i, part := range b.Parts {
			if err := take(i, part); err != nil {
				return digest{}, err
			}
		}
		return b.Digest, nil
	}
}

// shareSource streams a share from its author through one buffer. It resumes a
// broken transfer for as long as the attempt lasts.
func (a *Attempt) shareSource(ctx context.Context, step rounds.Step, c Contribution, buffer *[]byte) source {
	d := a.Task.d
	return func(take func(int, []byte) error) (digest, error) {
		if c.Author == d.Self {
			own, err := a.shareFor(ctx, step.Round, d.Self)
			if err != nil {
				return digest{}, err
			}
			return whole(own)(take)
		}
		if *buffer == nil {
			*buffer = make([]byte, slices.Max(c.Sizes))
		}
		var hashes []digest // of the parts that have been taken
		err := d.persist(ctx, c.Author, func() error {
			q := a.Task.request(WantShare, step, len(hashes))
			return d.download(ctx, c.Author, q, func() { a.progress(step, c.Author) }, func(in *download) (err error) {
				for i := len(hashes); i < len(c.Sizes) && err == nil; i++ {
					part := (*buffer)[:c.Sizes[i]]
					hash, broke := in.readHashing(part)
					if err = broke; err == nil {
						err = take(i, part)
						hashes = append(hashes, hash())
					}
				}
				return err
			})
		})
		return cache.DigestOf(hashes), err
	}
}

func (c Contribution) order(spec Spec) Order {
	return Order{Label: spec.Label, Digest: c.Digest, Sizes: c.Sizes, Sources: []string{c.Author}}
}

// TakeInput obtains an owner's input to a finished run of the kind Inputs, from any member.
func (t *Task) TakeInput(ctx context.Context, spec Spec, c Contribution) error {
	b, err := t.Obtain(ctx, c.order(spec), Wait{What: spec.What, Owners: spec.Members})
	if err != nil {
		return err
	}
	return t.d.check("input", c, whole(b))
}

// ErrErased is the final answer to one who asks for a deal too late.
var ErrErased = errors.New("its deals have been erased")

// TakeDeal asks a dealer for this node's deal until it has that, or ErrErased. Part 0 is
// the envelope, whose size is only an upper bound. A broken transfer begins again there.
func (t *Task) TakeDeal(ctx context.Context, dealing digest, c Contribution) error {
	return t.d.check("deal", c, func(take func(int, []byte) error) (digest, error) {
		return digest{}, t.d.persist(ctx, c.Author, func() error {
			err := t.d.download(ctx, c.Author, Request{Kind: WantDeal, Digest: dealing}, t.Move, func(in *download) error {
				part, err := in.next(make([]byte, c.Sizes[0]))
				for i := 1; err == nil; i++ {
					if err = take(i-1, part); err != nil || i == len(c.Sizes) {
						break
					}
					part = make([]byte, c.Sizes[i])
					err = in.read(part)
				}
				return err
			})
			switch {
			case answered(err, ErrErased):
				return fmt.Errorf("%s: %w", c.Author, ErrErased)
			case errors.As(err, new(*mesh.RemoteError)):
				return errBroken // The dealer has yet to reach the dealing.
			}
			return err
		})
	})
}
