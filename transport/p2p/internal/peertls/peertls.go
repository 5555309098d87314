// Package peertls secures the connection between two members. It speaks libp2p's
// TLS handshake (https://github.com/libp2p/specs/blob/master/tls/tls.md), and
// departs from libp2p's implementation in two ways. It insists on a hybrid
// post-quantum key exchange. And it does not depend on either side's clock: a
// peer is known by its key and signs its own certificate, whose dates therefore
// prove nothing.
package peertls

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	libp2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
)

// ID names the handshake when two hosts agree on one.
const ID protocol.ID = libp2ptls.ID

// ErrWrongKey reports that something other than the member answered at its address.
var ErrWrongKey = errors.New("what answers there does not hold the member's key")

// Undated returns a template for a certificate that is valid by any clock. Its
// last day is the one that RFC 5280, section 4.1.2.5, gives for "no expiry".
func Undated(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
}

type transport struct {
	self     peer.ID
	identity *libp2ptls.Identity
}

// New returns the handshake of the peer with the given key.
func New(key crypto.PrivKey) (sec.SecureTransport, error) {
	self, err := peer.IDFromPrivateKey(key)
	if err != nil {
		return nil, err
	}
	identity, err := libp2ptls.NewIdentity(key, libp2ptls.WithCertTemplate(Undated("peer")))
	return transport{self, identity}, err
}

func (transport) ID() protocol.ID { return ID }

func (t transport) SecureInbound(ctx context.Context, raw net.Conn, expected peer.ID) (sec.SecureConn, error) {
	return t.handshake(ctx, raw, expected, tls.Server)
}

func (t transport) SecureOutbound(ctx context.Context, raw net.Conn, expected peer.ID) (sec.SecureConn, error) {
	return t.handshake(ctx, raw, expected, tls.Client)
}

// handshake accepts any peer if expected is empty, as it is for a listener.
func (t transport) handshake(ctx context.Context, raw net.Conn, expected peer.ID, side func(net.Conn, *tls.Config) *tls.Conn) (sec.SecureConn, error) {
	c := &conn{self: t.self, under: gathering{Conn: raw}}
	config, _ := t.identity.ConfigForPeer(expected)
	config.CurvePreferences = []tls.CurveID{tls.X25519MLKEM768}
	// Agreeing on the stream multiplexer here saves a round trip.
	config.NextProtos = append([]string{yamux.ID}, config.NextProtos...)
	config.VerifyPeerCertificate = func(chain [][]byte, _ [][]*x509.Certificate) (err error) {
		if c.remoteKey, err = keyIn(chain); err != nil {
			return err
		}
		if c.remote, err = peer.IDFromPublicKey(c.remoteKey); err == nil && expected != "" && c.remote != expected {
			return ErrWrongKey
		}
		return err
	}
	c.Conn = side(&c.under, config)
	if err := c.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return c, nil
}

// keyIn returns the key that vouches for a certificate, by all of libp2p's checks but that of the dates.
func keyIn(chain [][]byte) (crypto.PubKey, error) {
	if len(chain) != 1 {
		return nil, errors.New("a peer must show exactly one certificate")
	}
	certificate, err := x509.ParseCertificate(chain[0])
	if err != nil {
		return nil, err
	}
	always := Undated("")
	certificate.NotBefore, certificate.NotAfter = always.NotBefore, always.NotAfter
	return libp2ptls.PubKeyFromCertChain([]*x509.Certificate{certificate})
}

type conn struct {
	*tls.Conn
	self, remote peer.ID
	remoteKey    crypto.PubKey

	writing sync.Mutex
	under   gathering
}

func (c *conn) LocalPeer() peer.ID             { return c.self }
func (c *conn) RemotePeer() peer.ID            { return c.remote }
func (c *conn) RemotePublicKey() crypto.PubKey { return c.remoteKey }

func (c *conn) ConnState() network.ConnectionState {
	if c.ConnectionState().NegotiatedProtocol != yamux.ID {
		return network.ConnectionState{}
	}
	return network.ConnectionState{StreamMultiplexer: yamux.ID, UsedEarlyMuxerNegotiation: true}
}
