package driver

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/party/internal/mesh"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/rounds"
)

const (
	// stallLimit is how long a transfer may bring nothing before it is opened anew.
	stallLimit = 30 * time.Second
	// retryPause follows a failed transfer, unless its peer comes up first.
	retryPause = 250 * time.Millisecond
)

// errBroken marks the failure of a transfer for which no member is to blame.
var errBroken = errors.New("the transfer broke")

// transferError sets a peer's answer apart from a failure of the network.
func transferError(err error) error {
	if err == nil || errors.As(err, new(*mesh.RemoteError)) {
		return err
	}
	return fmt.Errorf("%w: %w", errBroken, err)
}

// answered reports whether a peer refused a request with that error.
func answered(err, answer error) bool {
	remote, ok := errors.AsType[*mesh.RemoteError](err)
	return ok && strings.Contains(remote.Text, answer.Error())
}

// download is the receiving end of one transfer.
type download struct {
	stream *mesh.Stream
	stall  *time.Timer
}

// download opens a transfer, and lets receive read from it.
func (d *Driver) download(ctx context.Context, from string, q Request, moved func(), receive func(*download) error) error {
	stream, err := d.channel.Open(ctx, from, wire.Message.MustMarshal(q))
	if err != nil {
		return transferError(err)
	}
	defer stream.Close()
	stall := time.AfterFunc(stallLimit, stream.Close)
	defer stall.Stop()
	// Several transfers may share a slow link, so a whole chunk can take longer than a job's timeout.
	stream.OnMove(throttle(func() {
		if stall.Reset(stallLimit); moved != nil {
			moved()
		}
	}))
	return receive(&download{stream, stall})
}

// next returns one chunk, as the sender framed it.
func (in *download) next(buffer []byte) ([]byte, error) {
	in.stall.Reset(stallLimit)
	chunk, err := in.stream.Recv(buffer)
	if errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%w: %w", errTruncated, err)
	}
	return chunk, transferError(err)
}

// readSome fills part, and passes each chunk to arrived, which may be nil. If the transfer ends first, the error wraps io.EOF.
func (in *download) readSome(part []byte, arrived func(chunk []byte)) (n int, err error) {
	for n < len(part) {
		chunk, err := in.next(part[n:n:len(part)])
		if err != nil {
			return n, err
		}
		if len(chunk) == 0 {
			return n, errTruncated
		}
		if n += len(chunk); arrived != nil {
			arrived(chunk)
		}
	}
	return n, nil
}

func (in *download) read(part []byte) error {
	_, err := in.readSome(part, nil)
	return err
}

// readHashing is read, but also hashes the chunks on another goroutine as they arrive. Unless
// it fails, the part must not change until hash, which waits for that, has returned.
func (in *download) readHashing(part []byte) (hash func() digest, err error) {
	var hashing sync.WaitGroup
	h, chunks := sha256.New(), make(chan []byte, len(part)/chunkSize+1)
	hashing.Go(func() {
		for chunk := range chunks {
			h.Write(chunk)
		}
	})
	_, err = in.readSome(part, func(chunk []byte) { chunks <- chunk })
	if close(chunks); err != nil {
		hashing.Wait()
	}
	return func() digest { hashing.Wait(); return digest(h.Sum(nil)) }, err
}

// persist repeats a transfer from a peer for as long as that breaks.
func (d *Driver) persist(ctx context.Context, peer string, transfer func() error) error {
	for {
		err := transfer()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !errors.Is(err, errBroken) {
			return err
		}
		d.Pause(ctx, peer)
	}
}

// Pause waits before another try at a transfer from one of peers.
func (d *Driver) Pause(ctx context.Context, peers ...string) {
	down := slices.DeleteFunc(slices.Clone(peers), d.Mesh.Up)
	d.News.Until(ctx, retryPause, func() bool { return slices.ContainsFunc(down, d.Mesh.Up) })
}

// Order describes a blob to fetch.
type Order struct {
	// Label is that of the blob's run, or just its scope.
	Label  string
	Digest digest
	// Sizes are those of the parts. If it is nil, there is one of at most Limit bytes.
	Sizes []int
	Limit int
	// Sources are asked in turn. The first is expected to have the blob.
	Sources []string

	// step is the one that the transfer serves, if any, and moved reports its progress.
	step  rounds.Step
	moved func()
}

func (t *Task) request(kind requestKind, step rounds.Step, from int) Request {
	return Request{Kind: kind, Roster: t.session.id, Label: step.Label, Attempt: step.Attempt, Round: uint8(step.Round), From: uint32(from)}
}

// blobRequest asks for the parts of a blob from the given one on.
func (t *Task) blobRequest(o Order, from int) Request {
	q := t.request(WantBlob, o.step, from)
	q.Label, q.Digest = o.Label, o.Digest
	return q
}

// partial is a blob whose first parts have arrived.
type partial struct {
	parts  [][]byte
	hashes []digest
}

// partials keeps broken transfers, for a later fetch to resume.
type partials struct {
	mu     sync.Mutex
	broken map[digest]*partial
}

const maxPartials = 16

func (ps *partials) take(id digest) *partial {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.broken[id]
	delete(ps.broken, id)
	if p == nil {
		return new(partial)
	}
	return p
}

func (ps *partials) keep(id digest, p *partial) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.broken == nil || len(ps.broken) >= maxPartials {
		ps.broken = map[digest]*partial{}
	}
	if len(p.parts) > 0 {
		ps.broken[id] = p
	}
}

// Fetch returns a blob from the cache, or from the first source that has it. It
// asks each source once, and does not store what it gets.
func (t *Task) Fetch(ctx context.Context, o Order) (*cache.Blob, error) {
	if b := t.early.take(ctx, o.Digest); o.fits(b) {
		return b, nil
	}
	return t.fetch(ctx, o)
}

// fits reports whether a blob, which may be nil, has the parts that were ordered.
func (o Order) fits(b *cache.Blob) bool {
	return b != nil && (o.Sizes == nil && len(b.Parts) == 1 || slices.Equal(b.Sizes(), o.Sizes))
}

func (t *Task) fetch(ctx context.Context, o Order) (*cache.Blob, error) {
	d := t.d
	if b := d.Cache.Get(ctx, cache.ScopeOf(o.Label), o.Digest); o.fits(b) {
		return b, nil
	}
	got := t.partials.take(o.Digest)
	for i, source := range o.Sources {
		if source == d.Self || slices.Index(o.Sources, source) < i {
			continue
		}
		q, resumed := t.blobRequest(o, len(got.parts)), len(got.parts) > 0
		q.Wait = i == 0
		err := d.download(ctx, source, q, o.moved, func(in *download) error { return got.fill(in, o) })
		if err == nil && cache.DigestOf(got.hashes) == o.Digest {
			return &cache.Blob{Parts: got.parts, Digest: o.Digest}, nil
		}
		if err == nil || errors.Is(err, errTruncated) {
			// A cheater can sign the digest of a blob of another shape, which an honest source then sends.
			if got = new(partial); !resumed && !t.Wary {
				d.Misbehaved(source, fmt.Errorf("asked for %x: %w", o.Digest[:8], errMismatch))
			}
		}
		if ctx.Err() != nil {
			break
		}
	}
	t.partials.keep(o.Digest, got)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, errUnavailable
}

// fill adds the missing parts.
func (got *partial) fill(in *download, o Order) error {
	if o.Sizes == nil {
		// The limit may be far above the size, so the buffer grows with what arrives.
		part := make([]byte, 0, min(o.Limit, 4*chunkSize))
		for {
			n, err := in.readSome(part[len(part):min(cap(part), o.Limit)], nil)
			if part = part[:len(part)+n]; errors.Is(err, io.EOF) || err == nil && len(part) == o.Limit {
				break
			}
			if err != nil {
				return err
			}
			part = append(make([]byte, 0, min(2*len(part), o.Limit)), part...)
		}
		*got = partial{[][]byte{part}, []digest{sha256.Sum256(part)}}
		return nil
	}
	var hashes []func() digest
	defer func() {
		for _, hash := range hashes {
			got.hashes = append(got.hashes, hash())
		}
	}()
	for _, size := range o.Sizes[min(len(got.parts), len(o.Sizes)):] {
		part := make([]byte, size)
		hash, err := in.readHashing(part)
		if err != nil {
			return err
		}
		got.parts, hashes = append(got.parts, part), append(hashes, hash)
	}
	return nil
}

// Obtain is Fetch that keeps trying, among all members, until the task's
// timeout; it then names the first source. It stores what it gets.
func (t *Task) Obtain(ctx context.Context, o Order, w Wait) (*cache.Blob, error) {
	b, err := t.await(ctx, o, w)
	if err != nil {
		return nil, err
	}
	return b, t.d.Cache.Put(cache.ScopeOf(o.Label), b, false)
}

// await is Obtain, but stores nothing.
func (t *Task) await(ctx context.Context, o Order, w Wait) (*cache.Blob, error) {
	w.Status = func() ([]string, time.Time) { return o.Sources[:1], time.Time{} }
	ctx, stop := t.Watch(ctx, &w)
	defer stop()
	o.moved = t.Move
	everywhere := o
	everywhere.Sources = slices.Concat(o.Sources, t.session.group.Combiners, t.session.group.Members)
	for {
		b, err := t.Fetch(ctx, everywhere)
		if !errors.Is(err, errUnavailable) {
			return b, err
		}
		t.d.Pause(ctx, everywhere.Sources...)
	}
}

// Lacks reports whether a member answers that it does not have a blob.
func (t *Task) Lacks(ctx context.Context, member string, o Order) bool {
	if !t.d.News.Until(ctx, serveWait, func() bool { return t.d.Mesh.Up(member) }) {
		return false
	}
	read := func(in *download) error { return in.read(make([]byte, 1)) }
	return answered(t.d.download(ctx, member, t.blobRequest(o, len(o.Sizes)), nil, read), ErrAbsent)
}
