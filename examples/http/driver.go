package main

// The driver: it tells the engine of events, and carries out its effects.
//
// All parties take part in every run, under one combiner that stores a certificate
// before it sends it. So no run can finish twice, and Done never replaces an
// outcome. A driver with a threshold or with several combiners must allow for that.

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
)

type party struct {
	name      string
	directory *directory
	store     store

	ctx       context.Context
	stop      context.CancelCauseFunc
	work      sync.WaitGroup
	listener  net.Listener
	server    http.Server
	client    http.Client
	published atomic.Pointer[chan struct{}] // closed whenever a blob is added

	mu     sync.Mutex
	engine *rounds.Engine
	timer  *time.Timer
	tasks  map[string]*task
	shares map[rounds.Digest][]byte // our own, by attempt
}

func newParty(name string, identity ed25519.PrivateKey, d *directory, st store, listener net.Listener) (*party, error) {
	engine, err := rounds.New(rounds.Config{
		Group: d.group, Self: name, Now: time.Now,
		Sign: func(message []byte) []byte { return ed25519.Sign(identity, message) },
	})
	if err != nil {
		return nil, err
	}
	// HTTP has no lasting connection to watch, so every peer counts as up.
	for _, member := range d.group.Members {
		engine.PeerUp(member)
	}
	p := &party{
		name: name, directory: d, store: st, listener: listener, engine: engine,
		client: http.Client{Transport: new(http.Transport), Timeout: requestTimeout},
		tasks:  map[string]*task{}, shares: map[rounds.Digest][]byte{},
	}
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	p.server = http.Server{Handler: p.routes(), ReadTimeout: requestTimeout}
	p.published.Store(new(make(chan struct{})))
	p.timer = time.AfterFunc(time.Hour, func() { p.event((*rounds.Engine).Tick) })
	return p, nil
}

func (p *party) serve() { p.work.Go(func() { p.stop(p.server.Serve(p.listener)) }) }

func (p *party) close() {
	p.mu.Lock()
	p.stop(nil)
	p.timer.Stop()
	p.mu.Unlock()
	_ = p.server.Close()
	_ = p.listener.Close()
	p.work.Wait()
	p.client.CloseIdleConnections()
}

// run takes part in one run, and returns its outcome and that outcome's digest.
// The run stays open afterwards, to help any peer that is behind.
func (p *party) run(ctx context.Context, t *task) (*protocol.Outcome, rounds.Digest, error) {
	var err error
	if t.spec.Pin, err = p.store.get("pin-" + t.spec.Label); err != nil {
		return nil, rounds.Digest{}, err
	}
	if t.spec.Certificate, err = p.store.get("certificate-" + t.spec.Label); err != nil {
		return nil, rounds.Digest{}, err
	}
	t.done = make(chan *rounds.Certificate, 1)
	p.event(func(e *rounds.Engine) {
		p.tasks[t.spec.Label] = t
		p.must(e.Start(t.spec))
	})
	select {
	case c := <-t.done:
		outcome, err := p.finalize(t, c)
		return outcome, c.Outcome(), err
	case <-p.ctx.Done():
		return nil, rounds.Digest{}, fmt.Errorf("%s: %w", p.name, context.Cause(p.ctx))
	case <-ctx.Done():
		return nil, rounds.Digest{}, ctx.Err()
	}
}

// must stops the party if err is not nil, and reports whether it may go on.
func (p *party) must(err error) bool {
	if err != nil {
		p.stop(err)
	}
	return err == nil
}

// event is the only way to the engine.
func (p *party) event(tell func(*rounds.Engine)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	tell(p.engine)
	for _, effect := range p.engine.Effects() {
		if p.ctx.Err() != nil {
			return // after a failed write, nothing more may be sent
		}
		p.carryOut(effect)
	}
	if at, ok := p.engine.Deadline(); ok && p.ctx.Err() == nil {
		p.timer.Reset(time.Until(at))
	}
}

// carryOut writes to the store at once, and does the rest in the background. It
// needs no case for Keep, since inputs are stored before their run starts, nor
// for Wanted, since runs stay open.
func (p *party) carryOut(effect rounds.Effect) {
	switch f := effect.(type) {
	case rounds.Send:
		p.work.Go(func() { p.post(f.To, f.Message) })

	case rounds.MakeShare:
		t := p.tasks[f.Label]
		p.work.Go(func() {
			if share, err := p.makeShare(t, f); p.must(err) {
				p.event(func(e *rounds.Engine) {
					p.shares[f.Attempt] = share
					e.Shared(f.Step, sha256.Sum256(share))
				})
			}
		})

	case rounds.Pin:
		p.must(p.store.put("pin-"+f.Label, f.Record))

	case rounds.Reveal:
		_, err := p.publish(p.shares[f.Attempt])
		p.must(err)

	case rounds.Collect:
		t := p.tasks[f.Label]
		p.work.Go(func() { p.must(p.collect(t, f)) })

	case rounds.Prove:
		t, share := p.tasks[f.Label], p.shares[f.Attempt]
		p.work.Go(func() {
			if proof, err := t.prove(f.Claim, share); p.must(err) {
				p.event(func(e *rounds.Engine) { p.must(e.Proved(f.Step, proof)) })
			}
		})

	case rounds.Verify:
		t := p.tasks[f.Label]
		p.work.Go(func() {
			if verdict, err := p.verify(t, f); p.must(err) {
				p.event(func(e *rounds.Engine) { e.Verified(f.Step, verdict) })
			}
		})

	case rounds.Drop:
		delete(p.shares, f.Attempt)

	case rounds.Done:
		if p.must(p.store.put("certificate-"+f.Label, f.Certificate.Bytes())) {
			p.tasks[f.Label].done <- f.Certificate
		}

	case rounds.Failed:
		p.stop(f.Err)
	}
}
