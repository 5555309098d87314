package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/witan-fhe/witan/party/internal/printable"
)

var errStreamClosed = errors.New("the transfer was closed")

// RemoteError is the error with which a peer's handler ended a transfer.
type RemoteError struct {
	Peer string
	Text string
}

func (e *RemoteError) Error() string { return e.Peer + " ended the transfer: " + e.Text }

// Stream is one bulk transfer: the handler sends chunks, and the opener receives them.
// Nothing is buffered for certain, so Send may block until the opener calls Recv. A stream
// has no deadline of its own: end its context, or Close it, when progress stops.
type Stream struct {
	conn   *conn
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   func() // releases all that the stream holds; runs once
	end    error  // what Recv returns after the last chunk
	moved  atomic.Pointer[func()]
}

// OnMove has f called, by one goroutine at a time, whenever the opener has read some more. At the
// handler's end that can be long after Send, and after the handler has returned.
func (s *Stream) OnMove(f func()) { s.moved.Store(&f) }

func (s *Stream) move() {
	if f := s.moved.Load(); f != nil {
		(*f)()
	}
}

// Open begins a transfer to a peer, whose Handler.Stream gets the header. It
// does not wait for the handler. The stream lives until ctx ends or it is
// closed, and the caller must call Close.
func (c *Channel) Open(ctx context.Context, to string, header []byte) (*Stream, error) {
	if len(header) > maxHeader {
		return nil, fmt.Errorf("a header of %d bytes for %s is over the limit of %d", len(header), to, maxHeader)
	}
	m := c.mesh
	if !pause(ctx, time.Duration(m.delay.Load())) {
		return nil, ctx.Err()
	}
	m.mu.Lock()
	p, err := m.reachable(to)
	if err != nil {
		m.mu.Unlock()
		return nil, err
	}
	window := m.windowTo(ctx, p)
	m.mu.Unlock()
	select {
	case p.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-m.ctx.Done():
		return nil, m.ctx.Err()
	}
	stream, err := m.config.Transport.Dial(ctx, to)
	if err != nil {
		<-p.slots
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.fail(p, err)
		return nil, fmt.Errorf("%s: %w: %w", to, ErrDown, err)
	}
	stream = &crediting{Stream: stream, step: stepOf(window)}
	s := m.newStream(ctx, &conn{stream, m, p}, func() { <-p.slots })
	opening := hello{Version: version, Group: m.config.Group, Channel: c.name, Header: header, Window: window}
	if err := s.conn.writeHello(opening); err != nil {
		return nil, s.broke(err)
	}
	return s, nil
}

func (m *Mesh) newStream(ctx context.Context, c *conn, release func()) *Stream {
	s := &Stream{conn: c}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.done = sync.OnceFunc(func() {
		c.close()
		m.mu.Lock()
		delete(c.peer.streams, s)
		m.mu.Unlock()
		release()
	})
	m.mu.Lock()
	c.peer.streams[s] = true
	m.mu.Unlock()
	context.AfterFunc(s.ctx, s.done)
	return s
}

// serve runs the handler of a transfer that a peer opened.
func (m *Mesh) serve(c *conn, opening hello) {
	paced := m.credit(c.stream, opening.Window)
	c = &conn{paced, m, c.peer}
	s := m.newStream(m.ctx, c, func() {})
	paced.moved = s.move
	// The opener sends nothing but credits after its hello, so a read ends only when it has left.
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		_, err := io.ReadFull(c, make([]byte, 1))
		_ = s.broke(cmp.Or(err, errMalformed))
	})
	m.mu.Lock()
	handle := m.handlers[opening.Channel].Stream
	m.mu.Unlock()
	err := errors.New("nothing here takes transfers on that channel")
	if handle != nil {
		err = handle(s.ctx, c.peer.name, opening.Header, s)
	}
	if s.ctx.Err() != nil {
		return
	}
	var verdict []byte
	if err != nil {
		verdict = []byte(err.Error() + " ") // never empty, which would mean success
	}
	if c.writeFrame(frameEnd, verdict[:min(len(verdict), maxText)]) != nil {
		s.Close()
	}
}

// Send writes one chunk, and keeps no reference to it.
func (s *Stream) Send(chunk []byte) error {
	if len(chunk) > maxChunk {
		return fmt.Errorf("a chunk of %d bytes is over the limit of %d", len(chunk), maxChunk)
	}
	if err := s.conn.writeFrame(frameChunk, chunk); err != nil {
		return s.broke(err)
	}
	return nil
}

// Recv reads the next chunk into buf and returns the part that it filled. A
// chunk larger than cap(buf) is refused unread. After the other end's last
// chunk Recv returns io.EOF; a transfer that was cut short never does.
func (s *Stream) Recv(buf []byte) ([]byte, error) {
	if s.end != nil {
		return nil, s.end
	}
	kind, size, err := readHead(s.conn)
	switch {
	case err != nil:
	case kind == frameEnd:
		var text []byte
		if text, err = readBody(s.conn, size, maxText); err != nil {
			break
		}
		if s.end = io.EOF; size > 0 {
			s.end = &RemoteError{s.conn.peer.name, printable.Text(string(text[:size-1]))}
		}
		return nil, s.end
	case kind != frameChunk:
		err = errMalformed
	case size > cap(buf):
		err = fmt.Errorf("%w: a chunk of %d bytes where at most %d fit", errMalformed, size, cap(buf))
	default:
		have := 0
		for n := 0; have < size && err == nil; have += n {
			if n, err = s.conn.Read(buf[have:size]); n > 0 {
				s.move()
			}
		}
		if have == size {
			return buf[:size], nil
		}
	}
	return nil, s.broke(err)
}

// Close aborts the transfer, unless it is complete. Any goroutine may call it.
func (s *Stream) Close() {
	s.cancel(errStreamClosed)
	s.done()
}

// broke ends the stream, and returns the first cause of that with the peer's name.
func (s *Stream) broke(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	s.cancel(err)
	s.done()
	return fmt.Errorf("transfer with %s: %w", s.conn.peer.name, context.Cause(s.ctx))
}
