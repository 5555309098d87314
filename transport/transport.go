// Package transport defines how the members of a group reach each other:
// by authenticated, private byte streams between named members.
//
// Most programs use transport/p2p, which runs over libp2p. Tests and
// simulations use transport/mem. To bring another network, implement
// [Transport] and check it with transport/transporttest.
package transport

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io"
)

var (
	// ErrClosed reports a call on a transport that was closed.
	ErrClosed = errors.New("the transport is closed")
	// ErrNotMember reports a name that is not among the other members.
	ErrNotMember = errors.New("not a member of the group")
)

// Member is one party as the network knows it. Nothing in it is secret.
type Member struct {
	Name string
	// Key is what the member proves to hold when it connects.
	Key ed25519.PublicKey
	// Address is the HOST:PORT where the member accepts connections. It is
	// empty for a member that only dials out.
	Address string
}

// Stream carries bytes in both directions, in order, hidden from all but its
// two ends. One goroutine may read while another writes. A write may block
// until the other end reads.
//
// Close aborts the stream: calls that block at either end return an error, and
// bytes not yet read may be lost. The same happens, within a bounded time,
// when the other end disappears.
type Stream = io.ReadWriteCloser

// Transport is one member's access to the others. It is safe for concurrent
// use. Any member can dial any other, whichever of them listens, and have 50
// streams open to it.
type Transport interface {
	// SetMembers replaces the list of members, which includes the local one.
	// Until the first call nobody is admitted. Streams with members that left
	// are closed. Where a transport must choose among listening members, it
	// prefers the earlier ones.
	SetMembers(members []Member) error

	// Dial makes one try to open a stream to a member; ctx bounds the try and
	// not the stream. The member may learn of the stream, and a refusal may
	// show, only once the dialer has written to it.
	Dial(ctx context.Context, member string) (Stream, error)

	// Accept waits for a stream and names the member that provably opened it.
	Accept(ctx context.Context) (member string, stream Stream, err error)

	// Close ends every stream and goroutine of the transport.
	Close() error
}
