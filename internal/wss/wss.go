// Package wss reaches a listening member by secure WebSocket, which is what web
// proxies and strict firewalls let through. It is only an outer wrapping: the
// members authenticate each other and encrypt again inside it.
package wss

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/net/http/httpproxy"
)

// ErrWrongKey reports that something other than the member answered at its address.
var ErrWrongKey = errors.New("what answers there does not hold the member's key")

// ServerConfig returns a TLS configuration whose certificate is signed by, and
// for, the member's own key.
func ServerConfig(key ed25519.PrivateKey) (*tls.Config, error) {
	template := &x509.Certificate{NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
	}, nil
}

// Proxy returns the proxy that HTTPS_PROXY and NO_PROXY now prescribe for
// HOST:PORT, or nil. Loopback addresses never have one.
func Proxy(address string) (*url.URL, error) {
	proxy, err := httpproxy.FromEnvironment().ProxyFunc()(&url.URL{Scheme: "https", Host: address})
	if err != nil {
		return nil, errors.New("HTTPS_PROXY is not a valid URL") // The value may hold a password.
	}
	return proxy, nil
}

// Dial connects to the member with the given key at HOST:PORT, through the
// proxy if there is one, which then also resolves the name.
func Dial(ctx context.Context, address string, key ed25519.PublicKey) (net.Conn, error) {
	proxy, err := Proxy(address)
	if err != nil {
		return nil, err
	}
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	stop := func() bool { return true }
	dialer := websocket.Dialer{
		Proxy:           http.ProxyURL(proxy),
		ReadBufferSize:  64 << 10,
		WriteBufferSize: 64 << 10,
		TLSClientConfig: &tls.Config{
			MinVersion:         tls.VersionTLS12,
			InsecureSkipVerify: true, //nolint:gosec // VerifyConnection does it.
			VerifyConnection:   func(s tls.ConnectionState) error { return verify(s.PeerCertificates, host, key) },
		},
		// The library heeds a context's deadline in its handshake, but not its cancellation.
		NetDialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			c, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, network, address)
			if err == nil {
				stop = context.AfterFunc(ctx, func() { _ = c.Close() })
			}
			return c, err
		},
	}
	socket, response, err := dialer.DialContext(ctx, (&url.URL{Scheme: "wss", Host: address}).String(), nil)
	stop()
	if response != nil {
		_ = response.Body.Close()
	}
	if err != nil && proxy != nil {
		return nil, fmt.Errorf("through the proxy %s: %w", proxy.Host, err)
	} else if err != nil {
		return nil, err
	}
	return &conn{Conn: socket.NetConn(), socket: socket}, nil
}

// verify accepts the member's key, or a certificate that this machine trusts
// for the host, which is what an inspecting proxy presents.
func verify(chain []*x509.Certificate, host string, key ed25519.PublicKey) error {
	if key.Equal(chain[0].PublicKey) {
		return nil
	}
	options := x509.VerifyOptions{DNSName: host, Intermediates: x509.NewCertPool()}
	for _, c := range chain[1:] {
		options.Intermediates.AddCert(c)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return ErrWrongKey
	}
	return nil
}

// conn reads and writes a WebSocket's binary messages as one stream of bytes.
type conn struct {
	net.Conn // for addresses, read deadlines and Close
	socket   *websocket.Conn
	message  io.Reader
}

func (c *conn) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 {
		if c.message == nil {
			if _, c.message, err = c.socket.NextReader(); err != nil {
				return 0, err
			}
		}
		if n, err = c.message.Read(p); errors.Is(err, io.EOF) {
			c.message = nil
		} else if err != nil {
			return n, err
		}
	}
	return n, nil
}

func (c *conn) Write(p []byte) (int, error) {
	if err := c.socket.WriteMessage(websocket.BinaryMessage, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// SetWriteDeadline tells the socket, which sets its own deadline on each write.
func (c *conn) SetWriteDeadline(t time.Time) error { return c.socket.SetWriteDeadline(t) }

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
