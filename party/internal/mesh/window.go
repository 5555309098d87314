package mesh

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/witan-fhe/witan/transport"
)

// A connection queues megabytes for a peer that reads more slowly than we write, and a relay does so for each
// pair. That would grow with the group. The opener of a transfer writes one byte, a credit, for each step that
// it has read. That shows the handler its progress, and if the transfer has a window, the handler is never more than that ahead.
const (
	// In a group of more than smallGroup members every transfer has one. Those that a
	// node serves share servedBytes, so a lone one is not held back, and each has at least a step.
	smallGroup  = 9
	servedBytes = 16 << 20
	minWindow   = 4 << 10
	// maxStep fits one frame of libp2p's.
	maxStep = 60 << 10
)

// stepOf accepts zero, for a transfer without a window.
func stepOf(window int) int {
	if window <= 0 {
		return writeSlice
	}
	return min(max(window, minWindow)/2, maxStep)
}

type windowKey struct{}

// WithWindow limits the transfers that are opened under the context, if they pass a relay, to so many bytes under way each.
func WithWindow(ctx context.Context, bytes int) context.Context {
	return context.WithValue(ctx, windowKey{}, bytes)
}

// windowTo returns the window of a transfer from a peer, or zero for none. The caller holds the mutex.
func (m *Mesh) windowTo(ctx context.Context, p *peer) int {
	direct := m.members[indexOf(m.members, p.name)].Address != "" || p.link != nil && p.link.kept
	if bytes, limited := ctx.Value(windowKey{}).(int); limited && !direct {
		return max(bytes, minWindow)
	} else if len(m.members) > smallGroup {
		return servedBytes
	}
	return 0
}

// crediting is the opener's end of a transfer.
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

// credited is the handler's end. Its Read takes in the credits.
type credited struct {
	transport.Stream
	window int
	moved  func()
	// served counts the transfers that the node serves.
	served *atomic.Int64
	// owed counts the steps that have been begun and not yet credited, and room is what is left of the last.
	owed        atomic.Int64
	room        int
	paid, ended chan struct{}
}

// credit puts a transfer that a peer opened under its window. The caller must set moved, and call Read once.
func (m *Mesh) credit(s transport.Stream, window int) *credited {
	m.served.Add(1)
	return &credited{Stream: s, window: window, served: &m.served, paid: make(chan struct{}, 1), ended: make(chan struct{})}
}

func (c *credited) Write(p []byte) (written int, err error) {
	if c.window <= 0 {
		return c.Stream.Write(p)
	}
	step := stepOf(c.window)
	for written < len(p) && err == nil {
		for c.room == 0 {
			if window := min(int64(c.window), servedBytes/max(c.served.Load(), 1)); c.owed.Load() < max(window/int64(step), 1) {
				c.owed.Add(1)
				c.room = step
				break
			}
			select {
			case <-c.paid:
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

// Read returns when the stream ends, or with a byte that is a credit for nothing.
func (c *credited) Read(p []byte) (int, error) {
	defer close(c.ended)
	defer c.served.Add(-1)
	for {
		if _, err := io.ReadFull(c.Stream, p[:1]); err != nil {
			return 0, err
		}
		if c.window > 0 && c.owed.Add(-1) < 0 {
			return 1, nil
		}
		signal(c.paid)
		c.moved()
	}
}
