package mesh

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/witan-fhe/witan/party/internal/printable"
	"github.com/witan-fhe/witan/transport"
)

// version numbers the whole wire format. The hello frame and its fields 1 and
// 2 stay as they are in every version, so that a mismatch can be named.
const version = 2

// A frame is a kind, a 32-bit big-endian length and that many bytes.
const (
	frameHello    byte = iota + 1 // opens every stream, and answers a link's opening
	frameMessage                  // length of the channel's name, the name, the payload
	frameKeep                     // the sender uses us as its hub
	frameRelease                  // it does so no longer
	framePresence                 // a hub's news of one member
	frameBye                      // the last frame of an idle link
	frameChunk                    // part of a transfer
	frameEnd                      // no more chunks; holds the text of an error, if any

	frameHeadSize = 5
	maxHello      = maxHeader + 4<<10
	maxText       = 1 << 10
	writeSlice    = 256 << 10 // bytes between two counts of progress
)

var errMalformed = errors.New("malformed frame")

// hello opens a link or, with a channel, a transfer.
type hello struct {
	Version  int    `cbor:"1,keyasint"`
	Software string `cbor:"2,keyasint,omitempty"`
	Group    string `cbor:"3,keyasint,omitempty"`
	Session  uint64 `cbor:"4,keyasint,omitempty"`
	Dial     uint64 `cbor:"5,keyasint,omitempty"` // the sender's latest dial of this peer
	Address  string `cbor:"6,keyasint,omitempty"`
	Crossed  bool   `cbor:"7,keyasint,omitempty"` // both dialed at once, and the answerer's dial wins
	Channel  string `cbor:"8,keyasint,omitempty"`
	Header   []byte `cbor:"9,keyasint,omitempty"`
	Window   int    `cbor:"10,keyasint,omitempty"` // of a transfer, in bytes; see WithWindow
}

func decodeHello(data []byte) (hello, error) {
	var stable struct {
		Version  int    `cbor:"1,keyasint"`
		Software string `cbor:"2,keyasint"`
	}
	if cbor.Unmarshal(data, &stable) != nil {
		return hello{}, errMalformed
	}
	h := hello{Version: stable.Version, Software: stable.Software}
	if h.Version == version && (cbor.Unmarshal(data, &h) != nil || len(h.Header) > maxHeader) {
		return hello{}, errMalformed
	}
	h.Software, h.Address = printable.Text(h.Software), printable.Text(h.Address)
	return h, nil
}

// presence says that a member is up in the given session, or with 0 that it is gone.
type presence struct {
	name    string
	session uint64
}

func (p presence) encode() []byte {
	return append(binary.BigEndian.AppendUint64(nil, p.session), p.name...)
}

func decodePresence(data []byte) (presence, error) {
	if len(data) < 8 {
		return presence{}, errMalformed
	}
	return presence{string(data[8:]), binary.BigEndian.Uint64(data)}, nil
}

func decodeMessage(data []byte) (channel string, payload []byte, err error) {
	if len(data) == 0 || len(data) <= int(data[0]) {
		return "", nil, errMalformed
	}
	end := 1 + int(data[0])
	return string(data[1:end]), data[end:], nil
}

func appendHead(dst []byte, kind byte, size int) []byte {
	return binary.BigEndian.AppendUint32(append(dst, kind), uint32(size)) //nolint:gosec // At most maxChunk.
}

func readHead(r io.Reader) (kind byte, size int, err error) {
	var head [frameHeadSize]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, 0, err
	}
	n := binary.BigEndian.Uint32(head[1:])
	if n > maxChunk {
		return 0, 0, errMalformed
	}
	return head[0], int(n), nil
}

// readBody takes memory as bytes arrive, not as the length promises.
func readBody(r io.Reader, size, limit int) ([]byte, error) {
	if size > limit {
		return nil, fmt.Errorf("%w: %d bytes where at most %d fit", errMalformed, size, limit)
	}
	var body []byte
	for len(body) < size {
		have := len(body)
		step := min(size-have, max(have, 64<<10))
		body = slices.Grow(body, step)[:have+step]
		if _, err := io.ReadFull(r, body[have:]); err != nil {
			return nil, err
		}
	}
	return body, nil
}

func readHello(r io.Reader) (hello, error) {
	kind, size, err := readHead(r)
	if err != nil {
		return hello{}, err
	}
	if kind != frameHello {
		return hello{}, errMalformed
	}
	body, err := readBody(r, size, maxHello)
	if err != nil {
		return hello{}, err
	}
	return decodeHello(body)
}

// conn is a transport's stream whose bytes are counted.
type conn struct {
	stream transport.Stream
	mesh   *Mesh
	peer   *peer
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	c.peer.received.Add(int64(n))
	c.mesh.received.Add(int64(n))
	return n, err
}

func (c *conn) write(p []byte) error {
	for len(p) > 0 {
		n, err := c.stream.Write(p[:min(len(p), writeSlice)])
		c.peer.sent.Add(int64(n))
		c.mesh.sent.Add(int64(n))
		if err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}

func (c *conn) writeFrame(kind byte, body []byte) error {
	const joined = 4 << 10 // so that a head never travels in a packet of its own
	n := min(len(body), joined)
	first := appendHead(make([]byte, 0, frameHeadSize+n), kind, len(body))
	if err := c.write(append(first, body[:n]...)); err != nil {
		return err
	}
	return c.write(body[n:])
}

func (c *conn) writeHello(h hello) error {
	body, err := cbor.Marshal(h)
	if err != nil {
		return err
	}
	return c.writeFrame(frameHello, body)
}

// close aborts the stream, after which nothing can be done about an error.
func (c *conn) close() { _ = c.stream.Close() }

// drain waits for the other end to close, which shows that it has read our
// last frame; it gives up on one that goes on sending.
func (c *conn) drain() { _, _ = io.CopyN(io.Discard, c, 4<<20) }
