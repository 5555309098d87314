package threshold

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/internal/testkit"
	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/schemes"
)

func TestAnyThresholdComputesWithReloadedKeys(t *testing.T) {
	for preset, participants := range map[string][]int{"n14": {1, 3}, "n14-i": everyone} {
		w, ctx := newWorld(t, preset), t.Context()
		for _, party := range everyone {
			w.keys[party].Close()
			w.keys[party] = testkit.Must(LoadKey(w.config(preset, party), w.saved[party]))
		}
		w.succeed(participants, func(s *Session, l *link) error {
			p := s.key.Setting().Preset
			ev := testkit.Must(s.key.Evaluator(
				testkit.Must(s.Relinearization(ctx, p.TopLevel())), testkit.Must(s.Galois(ctx, p.TopLevel(), p.Rotation(-1), p.Conjugation()))))
			in := testkit.Must(s.Encrypt(ctx, plaintext(s.key)))
			product := testkit.Must(ev.Relinearize(testkit.Must(ev.Mul(in[1], in[3]))))
			pt, err := s.Release(ctx, testkit.Must(ev.Rotate(testkit.Must(s.Refresh(ctx, product)), -1)), 3, 1)
			if l.self != 2 && err == nil {
				w.wantSlots(pt, 0, 3, 300, 0)
			} else if pt != nil {
				t.Error("party 2 reads a result that is not for it")
			}
			return err
		})
	}
}

func TestAnAbsentPartyIsReportedAndLeftOut(t *testing.T) {
	w := newWorld(t, "n13")
	ct := w.inputs()[3]
	errs := w.play(everyone, func(s *Session, l *link) error {
		if l.self == 3 {
			return nil
		}
		_, err := s.Release(t.Context(), ct, 1)
		if _, again := s.Refresh(t.Context(), ct); !errors.Is(again, err) || len(l.steps) != 2 {
			t.Errorf("a session went on after an error: %v", again)
		}
		return err
	})
	for _, err := range errs[1:3] {
		if absent, ok := errors.AsType[*LinkError](err); !ok || absent.Party != 3 || !errors.Is(err, errGone) {
			t.Errorf("the absent party is not reported: %v", err)
		}
	}
	w.succeed([]int{1, 2}, func(s *Session, l *link) error {
		pt, err := s.Release(t.Context(), ct, 2)
		if l.self == 2 && err == nil {
			w.wantSlots(pt, 3, 30)
		}
		return err
	})
}

// silent is a network on which nobody answers.
type silent struct{ giveUp context.CancelFunc }

func (silent) Send(context.Context, int, []byte) error { return nil }
func (s silent) Receive(ctx context.Context, _, _ int) ([]byte, error) {
	s.giveUp()
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestANewKeyNeedsEveryMember(t *testing.T) {
	w := blankWorld(t, "n13")
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := NewKey(ctx, w.config("n13", 1), silent{cancel}); !errors.Is(err, context.Canceled) || w.saved[1] != nil {
		t.Errorf("a party alone got: %v", err)
	}
	full := errors.New("the disk is full")
	w.keys[3].config.Save = func([]byte) error { return full }
	errs := w.play(everyone, func(s *Session, _ *link) error { return s.makeKey(t.Context()) })
	if errs[1] == nil || errs[2] == nil || !errors.Is(errs[3], full) {
		t.Errorf("a key that one party could not save gave %v", errs)
	}
}

func TestFloodsAreCountedBeforeTheyLeave(t *testing.T) {
	w := newWorld(t, "n13")
	ct := w.inputs()[1]
	release := func(s *Session, _ *link) error {
		_, err := s.Release(t.Context(), ct, 1, 2)
		return err
	}
	w.succeed([]int{1, 2}, release)
	if got := w.keys[1].flooded; got != 2 {
		t.Errorf("a release to two recipients counts %d", got)
	}
	if got := testkit.Must(LoadKey(w.config("n13", 1), w.saved[1])).flooded; got < 2 {
		t.Errorf("a restart rewinds the count to %d", got)
	}

	w.keys[1].flooded = w.keys[1].state.Reserved
	w.keys[1].config.Save = func([]byte) error { return os.ErrPermission }
	w.wantStopped(w.play([]int{1, 2}, release), 1, 2)

	// Parties 1 and 2 could each give as many in sessions with party 3 alone.
	w.keys[1].flooded, w.keys[1].config.Save = 1<<19-1, w.config("n13", 1).Save
	errs := w.play([]int{1, 2}, release)
	if w.wantStopped(errs, 1, 2); !errors.Is(errs[1], ErrBudget) {
		t.Errorf("a spent budget gave %v", errs[1])
	}
}

// The files in testdata are keys in the first stored format. Never make them anew.
func TestKeysOfVersion1StillRelease(t *testing.T) {
	w := blankWorld(t, "n13")
	for _, party := range []int{1, 2} {
		w.keys[party] = testkit.Must(LoadKey(w.config("n13", party), testkit.Must(os.ReadFile(fmt.Sprintf("testdata/version1-party%d.key", party)))))
	}
	w.succeed([]int{1, 2}, func(s *Session, _ *link) error {
		pt, err := s.Release(t.Context(), testkit.Must(s.Encrypt(t.Context(), plaintext(s.key)))[2], 1, 2)
		if err == nil {
			w.wantSlots(pt, 2, 20)
		}
		return err
	})
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	w, ctx := newWorld(t, "n13"), t.Context()
	k, saved, ct := w.keys[1], w.saved[1], w.inputs()[1]
	want := func(says string, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
	for says, change := range map[string]func(*Config){
		"outside 2 to the 3":   func(c *Config) { c.Threshold = 4 },
		"Ed25519 private key":  func(c *Config) { c.Identity = nil },
		"lacks Save":           func(c *Config) { c.Save = nil },
		"n99":                  func(c *Config) { c.Preset = "n99" },
		"member 3 is repeated": func(c *Config) { c.Members[2] = c.Members[1] },
		"not among":            func(c *Config) { c.Members = c.Members[1:] },
		"another identity":     func(c *Config) { c.Identity = w.keys[2].config.Identity },
		"other members":        func(c *Config) { c.Threshold = 3 },
	} {
		c := w.config("n13", 1)
		change(&c)
		_, err := LoadKey(c, saved)
		want(says, err)
	}
	flipped := slices.Clone(saved)
	flipped[len(flipped)/2] ^= 1
	for says, data := range map[string][]byte{"damaged": flipped, "malformed": saved[:100], "version 2": wire.Format(2).MustMarshal([]byte{})} {
		_, err := LoadKey(*k.config, data)
		want(says, err)
	}
	for says, participants := range map[string][]int{"at least 2": {1}, "include party 1": {2, 3}, "repeated": {1, 1}, "outside 1 to 3": {1, 4}} {
		_, err := k.Session(silent{}, participants...)
		want(says, err)
	}
	session := func() *Session { return testkit.Must(k.Session(silent{}, 1, 2)) }
	_, err := session().Release(ctx, ct, 3)
	want("recipients [3]", err)
	_, err = session().Refresh(ctx, nil)
	want("is nil", err)
	_, err = session().Encrypt(ctx, nil)
	want("is nil", err)

	// The noise bounds of a Setting without proofs do not allow for cheaters.
	unproved := &Key{self: 1, ev: testkit.Must(schemes.NewEvaluator(nil, schemes.Setting{Preset: k.ev.Setting().Preset, Parties: 3}))}
	_, err = session().Encrypt(ctx, plaintext(unproved))
	want("Setting", err)
	if printed := fmt.Sprintf("%v %#v %x", k, k, k); printed != "(key) (key) (key)" {
		t.Error("a key prints")
	}
}

// A careful program erases its copy of the identity once the key is loaded.
func TestAKeyKeepsItsOwnCopyOfTheIdentity(t *testing.T) {
	w := newWorld(t, "n14")
	ct, c := w.inputs()[1], w.config("n14", 1)
	w.keys[1] = testkit.Must(LoadKey(c, w.saved[1]))
	clear(c.Identity)
	errs := w.play([]int{1, 2}, func(s *Session, _ *link) error {
		_, err := s.Refresh(t.Context(), ct)
		return err
	})
	if err := errors.Join(errs[:]...); err != nil {
		t.Errorf("the refresh failed: %v", err)
	}
	if _, err := LoadKey(w.config("n14", 1), w.saved[1]); err != nil {
		t.Errorf("the key is lost: %v", err)
	}
	// The members' public identities are all that it takes to try a seed of zeros.
	copy(c.Identity[ed25519.SeedSize:], c.Members[0])
	if _, err := LoadKey(c, w.saved[1]); err == nil {
		t.Error("anyone can open the saved key")
	}
}

// Package fmt calls no method of a private field, and prints what a pointer holds if the verb does not suit it.
func TestNoVerbPrintsASecret(t *testing.T) {
	k := newWorld(t, "n13").keys[1]
	for _, verb := range []string{"%v", "%+v", "%s", "%q"} {
		printed := fmt.Sprintf(strings.Repeat(verb, 3), k, testkit.Must(k.Session(silent{})), struct{ key *Key }{k})
		for _, secret := range [][]byte{k.state.Share[len(k.state.Share)-32:], k.state.Opening[:], k.config.Identity.Seed()} {
			if strings.Contains(printed, strings.Trim(fmt.Sprintf("%d", secret), "[]")) {
				t.Errorf("%s prints a secret", verb)
			}
		}
	}
}
