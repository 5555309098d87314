package mesh

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/witan-fhe/witan/transport"
)

// hoarding stands for a relay or a connection's queue: it takes all that the other end writes, whether or not anyone reads.
type hoarding struct {
	transport.Transport
	taken atomic.Int64
}

type hoarded struct {
	transport.Stream
	pieces chan []byte
	piece  []byte
}

func (h *hoarding) Dial(ctx context.Context, name string) (transport.Stream, error) {
	s, err := h.Transport.Dial(ctx, name)
	if err != nil {
		return nil, err
	}
	pieces := make(chan []byte, 1<<10)
	go func() {
		defer close(pieces)
		for buffer := make([]byte, writeSlice); ; {
			n, err := s.Read(buffer)
			if err != nil {
				return
			}
			h.taken.Add(int64(n))
			pieces <- bytes.Clone(buffer[:n])
		}
	}()
	return &hoarded{Stream: s, pieces: pieces}, nil
}

func (h *hoarded) Read(p []byte) (int, error) {
	if len(h.piece) == 0 {
		if h.piece = <-h.pieces; h.piece == nil {
			return 0, io.EOF
		}
	}
	n := copy(p, h.piece)
	h.piece = h.piece[n:]
	return n, nil
}

// underWay has p1 open so many transfers of a chunk from a peer, and returns the bytes that come before it reads any.
// It then reads them all.
func (g *group) underWay(ctx context.Context, peer string, transfers, size int) int64 {
	chunk, begin, queue := bytes.Repeat([]byte("0123456789"), size/10), make(chan struct{}), new(hoarding)
	g.serve = func(_ context.Context, _ string, _ []byte, s *Stream) error {
		<-begin
		return s.Send(chunk)
	}
	_ = g.nodes[1].Close()
	opener := g.start(1, func(c *Config) { queue.Transport, c.Transport = c.Transport, queue })
	g.settle()
	streams := make([]*Stream, transfers)
	for i := range streams {
		var err error
		if streams[i], err = opener.channel.Open(ctx, peer, nil); err != nil {
			g.Fatal(err)
		}
	}
	synctest.Wait()
	queue.taken.Store(0)
	close(begin)
	synctest.Wait()
	taken, buffer := queue.taken.Load(), make([]byte, len(chunk))
	for _, s := range streams {
		got, _ := s.Recv(buffer)
		if _, err := s.Recv(nil); !bytes.Equal(got, chunk) || !errors.Is(err, io.EOF) {
			g.Errorf("pulled %d bytes from %s, then %v", len(got), peer, err)
		}
		s.Close()
	}
	return taken
}

func TestARelayHoldsNoMoreThanTheWindow(t *testing.T) {
	const window, size = 2 * minWindow, 10 * minWindow
	simulate(t, 3, 1, func(g *group) {
		ctx := WithWindow(g.Context(), window)
		if relayed, direct := g.underWay(ctx, "p2", 1, size), g.underWay(ctx, "p0", 1, size); relayed != window || direct < size {
			g.Errorf("%d bytes were under way through the relay, and %d from the hub", relayed, direct)
		}
	})
}

func TestTheTransfersThatANodeServesShareOneWindow(t *testing.T) {
	const size = 4_000_000
	simulate(t, smallGroup+1, 1, func(g *group) {
		many, lone := g.underWay(g.Context(), "p0", 16, size), g.underWay(g.Context(), "p0", 1, size)
		if many > servedBytes || many < servedBytes/2 || lone < size {
			g.Errorf("%d bytes of many transfers were under way, and %d of a lone one", many, lone)
		}
	})
}
