package main

// The transport has two routes: one takes the engine's messages, and one serves
// shares and aggregates by their digests.

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/witan-fhe/witan/rounds"
)

const requestTimeout = time.Minute

func (p *party) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /messages/{from}", func(w http.ResponseWriter, r *http.Request) {
		data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(p.directory.group.MaxMessage())))
		if err == nil {
			// The engine checks that the message is signed by whom the path names.
			p.event(func(e *rounds.Engine) { err = e.Receive(r.PathValue("from"), data) })
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
	mux.HandleFunc("GET /blobs/{digest}", func(w http.ResponseWriter, r *http.Request) {
		digest, err := hex.DecodeString(r.PathValue("digest"))
		if err != nil || len(digest) != sha256.Size {
			http.NotFound(w, r)
			return
		}
		// The combiner can ask for a share a moment before the engine reveals it.
		for {
			published := *p.published.Load()
			if data, _ := p.store.get(blobName(rounds.Digest(digest))); data != nil {
				w.Header().Set("Content-Type", "application/octet-stream")
				_, _ = w.Write(data)
				return
			}
			select {
			case <-published:
			case <-r.Context().Done():
				return
			}
		}
	})
	return mux
}

func blobName(digest rounds.Digest) string { return fmt.Sprintf("blob-%x", digest) }

// publish stores data where any peer can fetch it.
func (p *party) publish(data []byte) (rounds.Digest, error) {
	digest := sha256.Sum256(data)
	err := p.store.put(blobName(digest), data)
	next := make(chan struct{})
	close(*p.published.Swap(&next))
	return digest, err
}

// post sends a message once. If it is lost, the engine repeats it.
func (p *party) post(to string, message []byte) {
	_, _ = p.request(http.MethodPost, to, "/messages/"+p.name, message, 0)
}

// fetch gets size bytes with the given digest from a peer.
func (p *party) fetch(from string, digest rounds.Digest, size int) ([]byte, error) {
	data, err := p.request(http.MethodGet, from, fmt.Sprintf("/blobs/%x", digest), nil, size)
	if err == nil && (len(data) != size || sha256.Sum256(data) != digest) {
		return nil, fmt.Errorf("%s sent other bytes than were asked for", from)
	}
	return data, err
}

func (p *party) request(method, peer, path string, body []byte, limit int) ([]byte, error) {
	req, err := http.NewRequestWithContext(p.ctx, method, "http://"+p.directory.addresses[peer]+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := p.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(io.LimitReader(resp.Body, int64(limit)))
}
