package mesh

import (
	"context"
	"sync"
	"time"
)

// A connection queues megabytes for a peer that reads more slowly than we write. So
// a node serves only a few large transfers at a time, and its memory does not grow
// with the number of members who ask at once.
const (
	laneCount = 8
	// laneChunk is the smallest chunk that makes a transfer a large one.
	laneChunk = 64 << 10
	// A transfer keeps its lane for laneLease at most, so that a stalled peer holds
	// up nobody for long, and goes without one after laneWait, so that none starves.
	laneLease = 2 * time.Second
	laneWait  = 5 * time.Second
)

// AwaitTurn waits until a chunk of that size may be sent. Send does so too; a
// handler calls it first if it would otherwise hold a buffer while it waits.
func (s *Stream) AwaitTurn(size int) {
	if s.needsLane && size >= laneChunk {
		s.needsLane = false
		s.conn.mesh.takeLane(s.ctx)
	}
}

// takeLane waits for a lane, which is given back when ctx ends.
func (m *Mesh) takeLane(ctx context.Context) {
	patience := time.NewTimer(laneWait)
	defer patience.Stop()
	select {
	case m.lanes <- struct{}{}:
		leave := sync.OnceFunc(func() { <-m.lanes })
		lease := time.AfterFunc(laneLease, leave)
		context.AfterFunc(ctx, func() {
			lease.Stop()
			leave()
		})
	case <-patience.C:
	case <-ctx.Done():
	}
}
