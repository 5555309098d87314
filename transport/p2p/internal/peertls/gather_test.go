package peertls

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/sec"
)

type counting struct {
	net.Conn
	writes int
}

func (c *counting) Write(p []byte) (int, error) {
	c.writes++
	return c.Conn.Write(p)
}

func TestALargeWriteLeavesWholeInFewCalls(t *testing.T) {
	key, id := newKey()
	otherKey, _ := newKey()
	near, far := net.Pipe()
	defer near.Close()
	must(0, near.SetDeadline(time.Now().Add(time.Minute))) // A record that stays behind blocks the reader.
	socket, dialed := &counting{Conn: far}, make(chan sec.SecureConn)
	go func() { dialed <- must(must(New(otherKey)).SecureOutbound(t.Context(), near, id)) }()
	writer, reader := must(must(New(key)).SecureInbound(t.Context(), socket, "")), <-dialed
	for _, size := range []int{16 * maxRecord, 1, maxRecord, maxRecord + 1, maxRecord + 22, maxRecord + 23, 4 * maxRecord, 4*maxRecord + 12} {
		sent, got := make([]byte, size), make([]byte, size)
		rand.Read(sent)
		socket.writes = 0
		var writing sync.WaitGroup
		writing.Go(func() { must(writer.Write(sent)) })
		must(io.ReadFull(reader, got))
		if writing.Wait(); !bytes.Equal(got, sent) || socket.writes > 2 {
			t.Errorf("%d bytes took %d writes, and arrived whole: %t", size, socket.writes, bytes.Equal(got, sent))
		}
	}
}
