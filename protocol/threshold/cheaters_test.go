package threshold

// Party 3 is the cheater in all these tests.

import (
	"bytes"
	"crypto/hpke"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/internal/testkit"
	"github.com/witan-fhe/witan/protocol"
)

// at returns a lie that changes the messages of one step.
func at(step string, change func(to int, body []byte) []byte) func(string, int, []byte) []byte {
	return func(now string, to int, body []byte) []byte {
		if now == step {
			return change(to, body)
		}
		return body
	}
}

func flipMiddle(_ int, body []byte) []byte {
	body[len(body)/2] ^= 1
	return body
}

func cutShort(_ int, body []byte) []byte { return body[:len(body)/2] }

func TestAFalseMessageNamesItsAuthor(t *testing.T) {
	w := newWorld(t, "n13")
	ct := w.inputs()[1]
	for name, lie := range map[string]func(string, int, []byte) []byte{
		"proof":       at("the proofs", flipMiddle),
		"short proof": at("the proofs", cutShort),
		"short root":  at("the first roots", cutShort),
		"late share":  at("the shares", func(_ int, body []byte) []byte { testkit.Spoil(body); return body }),
	} {
		t.Run(name, func(t *testing.T) {
			w.T = t
			w.wantNamed(w.play(everyone, func(s *Session, l *link) error {
				if l.self == 3 {
					l.lie = lie
				}
				_, err := s.Refresh(t.Context(), ct)
				return err
			}), 1, 2)
		})
	}
}

// The cheater commits to the false share, and gives the proof of the true one.
func TestAFalseShareOfRound1GetsNoRound2(t *testing.T) {
	w, ctx := newWorld(t, "n14"), t.Context()
	for _, spoil := range []func([]byte) []byte{
		func(share []byte) []byte { testkit.Spoil(share); return share },
		func(share []byte) []byte { return bytes.Repeat([]byte{0xff}, len(share)) },
		func(share []byte) []byte { return share[1:] },
	} {
		errs := w.play(everyone, func(s *Session, l *link) error {
			if l.self != 3 {
				_, err := s.Relinearization(ctx, 1)
				return err
			}
			a := testkit.Must(s.begin(ctx, "the relinearization key", 1))
			r, self := testkit.Must(protocol.Relinearization(s.key.ev, a, 1)), testkit.Must(protocol.Join(a, 3, s.key.secret, s.key.state.MaskKeys))
			_, err := s.round(ctx, r, self, spoil(testkit.Must(s.share(r, self))), map[int]protocol.Roots{})
			return err
		})
		w.wantNamed(errs, 1, 2)
		if roots := strings.Count(strings.Join(w.links[1].steps, "\n"), "the first roots"); roots != 2 {
			t.Errorf("party 1 began round 2")
		}
	}
}

func TestAFalseMaskIsNamedByThePeerWhoSharesIt(t *testing.T) {
	w := newWorld(t, "n13")
	ct := w.inputs()[1]
	w.keys[3].state.MaskKeys[1] = [32]byte{1}
	errs := w.play(everyone, func(s *Session, _ *link) error {
		_, err := s.Release(t.Context(), ct, 1, 2)
		return err
	})
	w.wantNamed(errs, 1)
	if err := errs[2]; !errors.Is(err, protocol.ErrFalseAggregate) || errors.As(err, new(*CheatError)) || !strings.Contains(err.Error(), "[1 3]") {
		t.Errorf("party 2 cannot know which of the two lies, but got: %v", err)
	}
}

func TestAnInputNeedsItsOwnersProof(t *testing.T) {
	w, ctx := newWorld(t, "n13"), t.Context()
	ct := w.inputs()[1]
	earlier := w.links[1].sent[3][2]
	for _, input := range [][]byte{earlier[:len(earlier)-64], earlier[:10], bytes.Repeat([]byte{0xff}, ct.Meta().Size())} {
		w.wantNamed(w.play(everyone, func(s *Session, l *link) error {
			if l.self != 3 {
				_, err := s.Encrypt(ctx, plaintext(s.key))
				return err
			}
			testkit.Must(s.begin(ctx, "the inputs", testkit.Must(ct.Meta().MarshalBinary())))
			_, err := s.reveal(ctx, "the inputs", 1<<20, input)
			return err
		}), 1, 2)
	}
}

func TestARevealedMessageIsTheCommittedOne(t *testing.T) {
	w := blankWorld(t, "n13")
	w.wantNamed(w.play(everyone, func(s *Session, l *link) error {
		if l.self == 3 {
			l.lie = at("words", flipMiddle)
		}
		_, err := s.reveal(t.Context(), "words", 5, []byte("hello"))
		return err
	}), 1, 2)
}

func TestAFalseDealNamesItsDealer(t *testing.T) {
	for name, wellSealed := range map[string]bool{"not on its polynomial": true, "its deal": false} {
		w, holderKey := blankWorld(t, "n13"), make(chan []byte, 1)
		errs := w.play(everyone, func(s *Session, l *link) error {
			switch l.self {
			case 1: // This only shows the cheater's lie the key that party 1 sends it.
				l.lie = at("the keys for deals", func(to int, body []byte) []byte {
					if to == 3 {
						holderKey <- body
					}
					return body
				})
			case 3:
				l.lie = at("the deals", func(to int, body []byte) []byte {
					if to != 1 {
						return body
					} else if !wellSealed {
						return flipMiddle(to, body)
					}
					key, info := testkit.Must(kem.NewPublicKey(<-holderKey)), fmt.Appendf(nil, "witan/threshold/deal %x 3", s.view)
					deal := make([]byte, len(body)-len(testkit.Must(hpke.Seal(key, kdf, aead, info, nil))))
					deal[0] = 1
					return testkit.Must(hpke.Seal(key, kdf, aead, info, deal))
				})
			}
			return s.makeKey(t.Context())
		})
		w.wantNamed(errs, 1)
		if w.wantStopped(errs, 2); !strings.Contains(fmt.Sprint(errs[1]), name) || w.saved[1] != nil || w.saved[2] != nil {
			t.Errorf("want %q and no saved key, got %v", name, errs[1])
		}
	}
}

func TestAMisroutedDealNamesNobody(t *testing.T) {
	w := blankWorld(t, "n13")
	w.wantStopped(w.play(everyone, func(s *Session, l *link) error {
		if l.self == 2 {
			l.route = func(step string, to int) int {
				if step == "the deals" {
					return 4 - to
				}
				return to
			}
		}
		return s.makeKey(t.Context())
	}), 1, 3)
}

func TestTwoViewsGetNoShare(t *testing.T) {
	w := newWorld(t, "n13")
	ct := w.inputs()[1]
	w.wantStopped(w.play(everyone, func(s *Session, l *link) error {
		if l.self == 3 {
			l.lie = at("the first roots", func(to int, body []byte) []byte { return bytes.Repeat([]byte{byte(to)}, len(body)) })
		}
		_, err := s.Refresh(t.Context(), ct)
		return err
	}), 1, 2)
}

func TestOtherArgumentsGetNoShare(t *testing.T) {
	w := newWorld(t, "n13")
	in := w.inputs()
	for _, release := range []func(s *Session, self int) error{
		func(s *Session, self int) error { return second(s.Release(t.Context(), in[self], 1)) },
		func(s *Session, self int) error {
			return second(s.Release(t.Context(), in[1], slices.Compact([]int{1, self})...))
		},
	} {
		errs := w.play([]int{1, 3}, func(s *Session, l *link) error { return release(s, l.self) })
		if w.wantStopped(errs, 1); !errors.Is(errs[1], ErrOutOfStep) {
			t.Errorf("got %v", errs[1])
		}
	}
}

func second[T any](_ T, err error) error { return err }

func TestAReplayedSessionGetsNoShare(t *testing.T) {
	w := newWorld(t, "n13")
	ct := w.inputs()[1]
	refresh := func(s *Session, _ *link) error { return second(s.Refresh(t.Context(), ct)) }
	w.succeed([]int{1, 3}, refresh)
	recorded := w.links[3].sent[1]
	w.wantStopped(w.play([]int{1, 3}, func(s *Session, l *link) error {
		if l.self == 1 {
			err := refresh(s, l)
			if len(l.steps) != 2 {
				t.Errorf("party 1 answered a replay with %q", l.steps)
			}
			return err
		}
		for _, message := range recorded {
			l.pipes[[2]int{3, 1}] <- message
		}
		return nil
	}), 1)
}
