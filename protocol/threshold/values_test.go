package threshold

import (
	"context"
	"errors"
	"testing"

	"github.com/witan-fhe/witan/internal/testkit"
	"github.com/witan-fhe/witan/schemes"
)

// made is what one party has from a session.
type made struct {
	relinearization, galois *EvaluationKeys
	inputs                  map[int]*Ciphertext
}

// makeValues has parties 1 and 2 make inputs, and keys for products and for the rotation by one.
func (w *world) makeValues() (by [3]made) {
	w.succeed([]int{1, 2}, func(s *Session, l *link) error {
		p, ctx := s.key.Setting().Preset, w.Context()
		by[l.self] = made{
			testkit.Must(s.Relinearization(ctx, p.TopLevel())),
			testkit.Must(s.Galois(ctx, p.TopLevel(), p.Rotation(1))),
			testkit.Must(s.Encrypt(ctx, plaintext(s.key))),
		}
		return nil
	})
	return by
}

// Party 1 restarts, and must still compute the same bytes as party 2.
func TestEveryOperationWorksOnStoredValues(t *testing.T) {
	w := newWorld(t, "n14")
	by, before := w.makeValues(), w.keys[1]
	w.keys[1] = testkit.Must(LoadKey(w.config("n14", 1), w.saved[1]))
	for _, keys := range []**EvaluationKeys{&by[1].relinearization, &by[1].galois} {
		*keys = testkit.Must(w.keys[1].LoadEvaluationKeys(testkit.Must(before.StoreEvaluationKeys(*keys))))
	}
	by[1].inputs[2] = testkit.Must(w.keys[1].LoadCiphertext(testkit.Must(before.StoreCiphertext(by[1].inputs[2]))))
	w.succeed([]int{1, 2}, func(s *Session, l *link) error {
		own := by[l.self]
		ev, a, b := testkit.Must(s.key.Evaluator(own.relinearization, own.galois)), own.inputs[1], own.inputs[2]
		m := plaintext(s.key).Meta()
		plain, constant := testkit.Must(ev.Encode(m, []uint64{1, 4})), testkit.Must(ev.EncodeCoefficients(m, []uint64{3}))
		must := testkit.Must[*Ciphertext]
		for _, c := range []struct {
			ct   *Ciphertext
			want []uint64
		}{
			{must(ev.Sub(must(ev.MulInteger(must(ev.Add(a, b)), 2)), a)), []uint64{5, 50, 0}},
			{must(ev.SubPlain(must(ev.AddPlain(must(ev.MulPlain(b, plain)), constant)), plain)), []uint64{4, 79, 3}},
			{must(ev.Lower(must(ev.AddInteger(must(ev.SumSlots(a, 1, 2)), 7)), a.Meta().Level()-1)), []uint64{18, 17, 7}},
			{must(ev.Polynomial(b, []int64{1, 0, 1})), []uint64{5, 401, 1}},
		} {
			if pt := testkit.Must(s.Release(t.Context(), c.ct, 1)); l.self == 1 {
				w.wantSlots(pt, c.want...)
			}
		}
		return nil
	})
}

func TestOnlyThisPartysOwnValuesAreUsed(t *testing.T) {
	w, other := newWorld(t, "n14"), newWorld(t, "n14") // These have the same members and identities.
	by, foreign, k := w.makeValues(), other.makeValues()[1], w.keys[1]
	ev, own := testkit.Must(k.Evaluator()), by[1].inputs[1]
	session := func() *Session { return testkit.Must(k.Session(gone{}, 1, 2)) }
	storedKeys := func(k *Key, keys *EvaluationKeys) []byte { return testkit.Must(k.StoreEvaluationKeys(keys)) }
	altered := storedKeys(k, by[1].galois)
	altered[len(altered)/2] ^= 1
	closed := testkit.Must(LoadKey(w.config("n14", 1), w.saved[1]))
	closed.Close()
	for name, err := range map[string]error{
		"a peer's evaluation keys":             second(k.LoadEvaluationKeys(storedKeys(w.keys[2], by[2].galois))),
		"a peer's ciphertext":                  second(k.LoadCiphertext(testkit.Must(w.keys[2].StoreCiphertext(by[2].inputs[1])))),
		"altered evaluation keys":              second(k.LoadEvaluationKeys(altered)),
		"evaluation keys as a ciphertext":      second(k.LoadCiphertext(storedKeys(k, by[1].galois))),
		"another key's stored evaluation keys": second(k.LoadEvaluationKeys(storedKeys(other.keys[1], foreign.galois))),
		"another key's evaluation keys":        second(k.Evaluator(by[1].galois, foreign.relinearization)),
		"another key's first operand":          second(ev.Add(foreign.inputs[1], own)),
		"another key's second operand":         second(ev.Add(own, foreign.inputs[1])),
		"another key's ciphertext to store":    second(k.StoreCiphertext(foreign.inputs[1])),
		"another key's ciphertext to refresh":  second(session().Refresh(t.Context(), foreign.inputs[1])),
		"another key's ciphertext to release":  second(session().Release(t.Context(), foreign.inputs[1], 1)),
		"empty evaluation keys":                second(k.Evaluator(new(EvaluationKeys))),
		"a ciphertext for a closed key":        second(closed.StoreCiphertext(own)),
	} {
		if !errors.Is(err, ErrForeign) {
			t.Errorf("it accepts %s: %v", name, err)
		}
	}
	if _, err := k.LoadEvaluationKeys(testkit.Must(by[2].relinearization.inner.Relinearization.MarshalBinary())); err == nil {
		t.Error("it accepts a bare evaluation key")
	}
	if _, err := ev.Rotate(own, 1); !errors.Is(err, schemes.ErrMissingKey) {
		t.Errorf("a rotation without its key gave %v", err)
	}
}

// gone is a network without peers.
type gone struct{ silent }

func (gone) Receive(context.Context, int, int) ([]byte, error) { return nil, errGone }
