package driver

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/party/internal/mesh"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/rounds"
)

const (
	// chunkSize is the most that is sent at once, so that progress shows on a slow link.
	chunkSize  = 256 << 10
	maxRequest = 1 << 10
	// serveWait is how long a request may wait for what it overtook on the way.
	serveWait = 5 * time.Second
)

type requestKind uint8

// What a request can ask for.
const (
	WantBlob  requestKind = iota + 1 // Digest, from the cache of Label's scope
	WantShare                        // of a step; only its combiner may ask
	WantDeal                         // the asker's own, of the dealing Digest
	WantReply                        // to the question Digest about a step; only its combiner may ask
)

// Request opens a transfer. All bulk data is pulled, so a node only ever
// receives what it expects, into buffers whose sizes it derived itself.
type Request struct {
	Kind   requestKind `cbor:"1,keyasint"`
	Digest digest      `cbor:"2,keyasint"`
	// Roster, Label, Attempt and Round name the step that the transfer serves.
	Roster  digest `cbor:"3,keyasint"`
	Label   string `cbor:"4,keyasint"`
	Attempt digest `cbor:"5,keyasint"`
	Round   uint8  `cbor:"6,keyasint"`
	// From is the first part to send: a broken transfer resumes there.
	From uint32 `cbor:"7,keyasint"`
	// Wait says that the blob may be a moment late at its source.
	Wait bool `cbor:"8,keyasint"`
}

func (q *Request) step() rounds.Step {
	return rounds.Step{Label: q.Label, Attempt: q.Attempt, Round: int(q.Round)}
}

func decodeRequest(header []byte) (q Request, err error) {
	if err := wire.Message.Unmarshal(header, maxRequest, &q); err != nil {
		return q, err
	}
	switch {
	case q.Kind < WantBlob || q.Kind > WantReply:
		err = errors.New("a request of an unknown kind")
	case q.Kind != WantDeal && !cache.ValidScope(cache.ScopeOf(q.Label)):
		err = errors.New("a request with a malformed label")
	case (q.Kind == WantShare || q.Kind == WantReply) && (q.Round < 1 || q.Round > rounds.MaxRounds):
		err = errors.New("a request for a round that no run has")
	}
	return q, err
}

// Serve answers a peer's request for a transfer.
func (d *Driver) Serve(ctx context.Context, from string, header []byte, stream *mesh.Stream) error {
	ctx, leave, err := d.Enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	// Only a driver that closes needs to break a transfer that is stuck in Send.
	defer context.AfterFunc(d.ctx, stream.Close)()
	q, err := decodeRequest(header)
	if err != nil {
		d.Misbehaved(from, err)
		return err
	}
	s, scope := d.Session(q.Roster), cache.ScopeOf(q.Label)
	progress := func() {
		if s != nil {
			s.served(q.step(), from)
		}
	}
	// What has been sent can lie in queues for longer than a job's timeout, so it also counts that the peer reads.
	stream.OnMove(throttle(progress))
	report := throttle(progress)
	send := func(data []byte) error {
		for len(data) > 0 {
			n := min(len(data), chunkSize)
			if err := stream.Send(data[:n]); err != nil {
				return err
			}
			data = data[n:]
			d.Sent(n, !cache.IsJob(scope))
			report()
		}
		return nil
	}

	switch {
	case q.Kind == WantDeal:
		d.News.Until(ctx, serveWait, func() bool {
			err = d.Deal(from, q.Digest, send)
			return !errors.Is(err, ErrAbsent)
		})
		return err
	case !d.MayRead(from, scope):
		return ErrForbidden
	case q.Kind == WantBlob:
		if err = d.serveBlob(ctx, q, send); err == nil {
			progress() // A witness fetches many small proofs, and takes its time over each.
		}
		return err
	case s == nil:
		return ErrAbsent
	}
	var share *cache.Blob
	if q.Kind == WantShare {
		share, err = s.Revealed(ctx, q.step(), from)
	} else if a := s.attemptAt(q.step()); a != nil {
		share, err = a.reply(ctx, q, from)
	} else {
		err = ErrAbsent
	}
	if errors.Is(err, ErrForbidden) {
		d.Misbehaved(from, errors.New("it asked for a share of an attempt that another member combines"))
	}
	if err != nil {
		return err
	}
	return sendParts(share, q.From, send)
}

// served notes that a transfer to a member has moved. If its run has ended here, the
// task's next ones wait for the member meanwhile, so it is their progress too.
func (s *Session) served(step rounds.Step, member string) {
	s.do(func(e *rounds.Engine) {
		e.Progress(step, member, false)
		if own := s.runs[step.Label]; own == nil || own.certificate == nil {
			return
		}
		for label, r := range s.runs {
			if r.certificate == nil && cache.ScopeOf(label) == cache.ScopeOf(step.Label) {
				e.Progress(rounds.Step{Label: label}, member, false)
			}
		}
	})
}

func sendParts(b *cache.Blob, from uint32, send func([]byte) error) error {
	if uint64(from) > uint64(len(b.Parts)) {
		return ErrAbsent
	}
	for _, part := range b.Parts[from:] {
		if err := send(part); err != nil {
			return err
		}
	}
	return nil
}

// readSize is how much of a file a transfer holds. It is small, since a combiner serves every member at once.
// It must divide chunkSize: a receiver who does not know a blob's size has room for a multiple of that.
const readSize = chunkSize / 4

var chunks = sync.Pool{New: func() any { return new([readSize]byte) }}

func (d *Driver) serveBlob(ctx context.Context, q Request, send func([]byte) error) error {
	var (
		held  *cache.Blob
		file  *os.File
		sizes []int
	)
	find := func() bool {
		if held = d.Cache.Held(cache.ScopeOf(q.Label), q.Digest); held == nil {
			file, sizes = d.Cache.File(cache.ScopeOf(q.Label), q.Digest)
		}
		return held != nil || file != nil
	}
	if !find() && (!q.Wait || !d.News.Until(ctx, serveWait, find)) {
		return ErrAbsent
	}
	if held != nil {
		return sendParts(held, q.From, send)
	}
	defer file.Close()
	buffer := chunks.Get().(*[readSize]byte)
	defer chunks.Put(buffer)
	for i, left := range sizes {
		if uint64(i) < uint64(q.From) {
			if _, err := file.Seek(int64(left), io.SeekCurrent); err != nil {
				return ErrAbsent
			}
			continue
		}
		for left > 0 {
			n, err := io.ReadFull(file, buffer[:min(left, readSize)])
			if err != nil {
				return ErrAbsent
			}
			if err := send(buffer[:n]); err != nil {
				return err
			}
			left -= n
		}
	}
	return nil
}

// throttle passes on a few calls a second, and none for a transfer that is
// over in a moment. The result is for one goroutine. f may be nil.
func throttle(f func()) func() {
	last := time.Now()
	return func() {
		if f != nil && time.Since(last) > 200*time.Millisecond {
			last = time.Now()
			f()
		}
	}
}
