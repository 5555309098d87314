package threshold

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/witan-fhe/witan/internal/testkit"
	"github.com/witan-fhe/witan/internal/testpreset"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/bfv"
)

func TestMain(m *testing.M) {
	testpreset.Install(8)
	os.Exit(m.Run())
}

// link is one party's end of a network. A pipe closes when its sender has finished.
type link struct {
	self    int
	pipes   map[[2]int]chan []byte
	session *Session
	// lie, if set, replaces the body of each message, which the party then signs.
	lie func(step string, to int, body []byte) []byte
	// route, if set, is the network's choice of a message's receiver.
	route func(step string, to int) int

	mu    sync.Mutex
	steps []string
	sent  map[int][][]byte
}

var errGone = errors.New("the peer is gone")

func (l *link) Send(_ context.Context, to int, message []byte) error {
	s := l.session
	if l.lie != nil {
		body := l.lie(s.step, to, slices.Clone(message[:len(message)-ed25519.SignatureSize]))
		message = slices.Concat(body, ed25519.Sign(s.key.config.Identity, s.signed(l.self, to, body)))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.steps, l.sent[to] = append(l.steps, s.step), append(l.sent[to], message)
	if l.route != nil {
		to = l.route(s.step, to)
	}
	l.pipes[[2]int{l.self, to}] <- message
	return nil
}

func (l *link) Receive(ctx context.Context, from, _ int) ([]byte, error) {
	select {
	case message, ok := <-l.pipes[[2]int{from, l.self}]:
		if !ok {
			return nil, errGone
		}
		return message, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// world is a 2-of-3 group.
type world struct {
	*testing.T
	keys  map[int]*Key
	saved [4][]byte
	links map[int]*link // of the last session
}

func (w *world) config(preset string, party int) Config {
	identity := func(party int) ed25519.PrivateKey {
		return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{byte(party)}, 32))
	}
	c := Config{Threshold: 2, Preset: preset, Identity: identity(party), Save: func(key []byte) error {
		w.saved[party] = key
		return nil
	}}
	for _, member := range everyone {
		c.Members = append(c.Members, identity(member).Public().(ed25519.PublicKey))
	}
	return c
}

var everyone = []int{1, 2, 3}

// blankWorld has no key yet.
func blankWorld(t *testing.T, preset string) *world {
	w := &world{T: t, keys: map[int]*Key{}}
	for _, party := range everyone {
		w.keys[party] = testkit.Must(blankKey(w.config(preset, party)))
	}
	return w
}

func newWorld(t *testing.T, preset string) *world {
	w := blankWorld(t, preset)
	w.succeed(everyone, func(s *Session, _ *link) error { return s.makeKey(t.Context()) })
	return w
}

// play runs a session, and returns each participant's error.
func (w *world) play(participants []int, body func(*Session, *link) error) (errs [4]error) {
	pipes := map[[2]int]chan []byte{}
	for _, from := range everyone {
		for _, to := range everyone {
			pipes[[2]int{from, to}] = make(chan []byte, 100)
		}
	}
	w.links = map[int]*link{}
	var all sync.WaitGroup
	for _, party := range participants {
		l := &link{self: party, pipes: pipes, sent: map[int][][]byte{}}
		w.links[party], l.session = l, testkit.Must(w.keys[party].Session(l, participants...))
		all.Go(func() {
			errs[party] = body(l.session, l)
			for _, to := range everyone {
				close(pipes[[2]int{party, to}])
			}
		})
	}
	all.Wait()
	return errs
}

func (w *world) succeed(participants []int, body func(*Session, *link) error) {
	w.Helper()
	errs := w.play(participants, body)
	if err := errors.Join(errs[:]...); err != nil {
		w.Fatal(err)
	}
}

// plaintext holds a party's number, and ten times that.
func plaintext(k *Key) *schemes.Plaintext {
	setting := k.ev.Setting()
	return testkit.Must(bfv.Encode(k.ev, testkit.Must(setting.BFV(65537, setting.Preset.TopLevel())), []uint64{uint64(k.self), 10 * uint64(k.self)}))
}

// inputs returns the ciphertexts of everyone's plaintext, as party 1 got them.
func (w *world) inputs() (cts map[int]*Ciphertext) {
	w.succeed(everyone, func(s *Session, l *link) error {
		got, err := s.Encrypt(w.Context(), plaintext(s.key))
		if l.self == 1 {
			cts = got
		}
		return err
	})
	return cts
}

func (w *world) wantSlots(pt *schemes.Plaintext, want ...uint64) {
	got := make([]uint64, len(want))
	if err := bfv.Decode(pt, got); err != nil || !slices.Equal(got, want) {
		w.Errorf("the result is %v (%v), not %v", got, err, want)
	}
}

// wantNamed checks that each of the judges names party 3.
func (w *world) wantNamed(errs [4]error, judges ...int) {
	w.Helper()
	for _, party := range judges {
		if cheat, ok := errors.AsType[*CheatError](errs[party]); !ok || cheat.Party != 3 {
			w.Errorf("party %d does not name the cheater: %v", party, errs[party])
		}
	}
}

// wantStopped checks that each of the parties fails, names nobody, and sends no share.
func (w *world) wantStopped(errs [4]error, parties ...int) {
	w.Helper()
	for _, party := range parties {
		if errs[party] == nil || errors.As(errs[party], new(*CheatError)) {
			w.Errorf("party %d should fail and name nobody, but got: %v", party, errs[party])
		}
		if slices.Contains(w.links[party].steps, "the shares") {
			w.Errorf("party %d revealed its share", party)
		}
	}
}
