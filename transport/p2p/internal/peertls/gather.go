package peertls

import (
	"net"
	"sync"
	"sync/atomic"
)

// gathering lies under a TLS connection, which writes each record of 16 kB by itself. It joins
// the records of one large write, which saves most system calls, and most frames of a relayed connection.
type gathering struct {
	net.Conn
	// expected is the length of the plaintext that is being written, or zero.
	expected atomic.Int64
	// held has the records so far. Package tls orders the calls of Write.
	held *[]byte
}

// maxRecord is the most plaintext in a record (RFC 8446, section 5.1).
const maxRecord = 1 << 14

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Write holds records back until they are as long as the plaintext. Each is longer
// than its part of that, so none is left behind when the large write returns.
func (g *gathering) Write(record []byte) (int, error) {
	expected := int(g.expected.Load())
	if g.held == nil {
		if expected == 0 {
			return g.Conn.Write(record)
		}
		g.held = buffers.Get().(*[]byte)
	}
	held := g.held
	if *held = append(*held, record...); len(*held) < expected {
		return len(record), nil
	}
	g.expected.Store(0)
	_, err := g.Conn.Write(*held)
	g.held, *held = nil, (*held)[:0]
	if buffers.Put(held); err != nil {
		return 0, err
	}
	return len(record), nil
}

func (c *conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if len(p) > maxRecord {
		c.under.expected.Store(int64(len(p)))
		defer c.under.expected.Store(0)
	}
	return c.Conn.Write(p)
}
