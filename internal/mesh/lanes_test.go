package mesh

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestLargeTransfersTakeTurns(t *testing.T) {
	simulate(t, 2, 1, func(g *group) {
		const asked = 5 * laneCount
		g.serve = func(_ context.Context, _ string, header []byte, s *Stream) error {
			return s.Send(make([]byte, laneChunk-len(header)))
		}
		var served atomic.Int64
		first := make(chan *Stream, asked+1)
		ask := func(header []byte) {
			s, err := g.nodes[1].channel.Open(g.Context(), "p0", header)
			if err != nil {
				g.Fatal(err)
			}
			go func() {
				if _, err := s.Recv(make([]byte, laneChunk)); err == nil {
					served.Add(1)
					first <- s
				}
			}()
		}
		expect := func(after time.Duration, want int64) {
			g.Helper()
			time.Sleep(after)
			if synctest.Wait(); served.Load() != want {
				g.Fatalf("%d transfers were served, want %d", served.Load(), want)
			}
		}
		for range asked {
			ask(nil)
		}
		expect(time.Millisecond, laneCount)
		(<-first).Close()
		expect(time.Millisecond, laneCount+1)
		ask([]byte("a small one"))
		expect(time.Millisecond, laneCount+2)
		expect(laneLease, 2*laneCount+2)
		expect(laneWait-laneLease, asked+1)
	})
}
