package mesh

import (
	"context"
	"io"

	"github.com/witan-fhe/witan/transport"
)

// A relay buffers whatever a sender has written and its receiver has yet to take. When all members
// fetch from one another at once, that would grow with the group. Such transfers therefore have a
// window: the opener writes one byte, a credit, for each half of it that it has read, and
// the handler is never more than the window ahead.
const (
	credits   = 2
	minWindow = 4 << 10
)

type windowKey struct{}

// WithWindow limits the transfers that are opened under the context, if they pass a relay, to so many bytes under way each.
func WithWindow(ctx context.Context, bytes int) context.Context {
	return context.WithValue(ctx, windowKey{}, bytes)
}

// windowTo returns the window of a transfer from a peer, or zero for none. The caller holds the mutex.
func (m *Mesh) windowTo(ctx context.Context, p *peer) int {
	bytes, limited := ctx.Value(windowKey{}).(int)
	if direct := m.members[indexOf(m.members, p.name)].Address != "" || p.link != nil && p.link.kept; direct || !limited {
		return 0
	}
	return max(bytes, minWindow)
}

// crediting is the opener's end of a transfer with a window.
type crediting struct {
	transport.Stream
	step, read int
}

func (c *crediting) Read(p []byte) (int, error) {
	n, err := c.Stream.Read(p)
	if c.read += n; c.read >= c.step && err == nil {
		_, _ = c.Write(make([]byte, c.read/c.step)) // If the stream has broken, the next read says so.
		c.read %= c.step
	}
	return n, err
}

// credited is the handler's end. Its Read takes in credits, and returns only what is none.
type credited struct {
	transport.Stream
	// owed has a token for each step that has been begun and is not yet credited.
	owed       chan struct{}
	ended      chan struct{}
	step, room int
}

func newCredited(s transport.Stream, window int) *credited {
	return &credited{Stream: s, owed: make(chan struct{}, credits), ended: make(chan struct{}), step: max(window, minWindow) / credits}
}

func (c *credited) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		if c.room == 0 {
			select {
			case c.owed <- struct{}{}:
				c.room = c.step
			case <-c.ended:
				return written, io.ErrClosedPipe
			}
		}
		var n int
		n, err = c.Stream.Write(p[written:min(written+c.room, len(p))])
		written, c.room = written+n, c.room-n
	}
	return written, err
}

// Read may be called once.
func (c *credited) Read(p []byte) (int, error) {
	defer close(c.ended)
	for {
		if _, err := io.ReadFull(c.Stream, p[:1]); err != nil {
			return 0, err
		}
		select {
		case <-c.owed:
		default:
			return 1, nil
		}
	}
}
