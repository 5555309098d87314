package mesh

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"github.com/witan-fhe/witan/transport"
)

// hoarding stands for a relay: it takes all that the other end writes, whether or not anyone reads.
type hoarding struct {
	transport.Transport
	taken chan byte
}

type hoarded struct {
	transport.Stream
	taken chan byte
}

func (h *hoarding) Dial(ctx context.Context, name string) (transport.Stream, error) {
	s, err := h.Transport.Dial(ctx, name)
	taken := h.taken
	if err != nil || taken == nil {
		return s, err
	}
	go func() {
		defer close(taken)
		for buffer := make([]byte, 1<<10); ; {
			n, err := s.Read(buffer)
			for _, b := range buffer[:n] {
				taken <- b
			}
			if err != nil {
				return
			}
		}
	}()
	return hoarded{s, taken}, nil
}

func (h hoarded) Read(p []byte) (int, error) {
	b, open := <-h.taken
	if !open {
		return 0, io.EOF
	}
	p[0] = b
	return 1, nil
}

func TestARelayHoldsNoMoreThanTheWindow(t *testing.T) {
	const window = 2 * minWindow
	simulate(t, 3, 1, func(g *group) {
		chunk := bytes.Repeat([]byte("0123456789"), window/2)
		g.serve = func(_ context.Context, _ string, _ []byte, s *Stream) error { return s.Send(chunk) }
		relay := new(hoarding)
		_ = g.nodes[1].Close()
		opener := g.start(1, func(c *Config) { relay.Transport, c.Transport = c.Transport, relay })
		g.settle()
		for peer, relayed := range map[string]bool{"p0": false, "p2": true} {
			relay.taken = make(chan byte, 2*len(chunk))
			s, err := opener.channel.Open(WithWindow(g.Context(), window), peer, nil)
			if err != nil {
				g.Fatal(err)
			}
			if synctest.Wait(); len(relay.taken) == window != relayed {
				g.Errorf("%d bytes from %s are under way", len(relay.taken), peer)
			}
			got, _ := s.Recv(make([]byte, len(chunk)))
			if _, err := s.Recv(nil); !bytes.Equal(got, chunk) || !errors.Is(err, io.EOF) {
				g.Errorf("pulled %d bytes from %s, then %v", len(got), peer, err)
			}
			s.Close()
		}
	})
}
