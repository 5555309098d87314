package protocol

import (
	"errors"
	"fmt"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/schemes"
)

var errNoCiphertexts = errors.New("no ciphertexts")

// input is a borrowed ciphertext, and the Meta that a protocol gives its result.
type input struct {
	value  *rlwe.Value[schemes.Meta]
	q      backend.Basis
	c0, c1 backend.Polys
	result schemes.Meta
}

// newInputRound starts a round on ciphertexts, if the twin finds room for each.
func newInputRound(ev *schemes.Evaluator, a Attempt, name string, twin func(schemes.Meta) (schemes.Meta, error), cts []*schemes.Ciphertext) (*Round, []input, error) {
	if len(cts) == 0 {
		return nil, nil, errNoCiphertexts
	}
	inputs, arguments := make([]input, len(cts)), make([]uint64, len(cts))
	for i, ct := range cts {
		if ct == nil {
			return nil, nil, rlwe.ErrFreed
		}
		v := ct.Inner()
		if err := ev.Inner().Holds(v.Ring, v.Polys); err != nil {
			return nil, nil, err
		}
		if ev.Setting().Proved && !v.Meta.Setting().Proved {
			return nil, nil, fmt.Errorf("%w: the noise bound of %v does not allow for cheaters", schemes.ErrMismatch, v.Meta)
		}
		result, err := twin(v.Meta.WithParties(len(a.Participants)))
		if err != nil {
			return nil, nil, err
		}
		inputs[i] = input{v, v.Polys.Basis, v.Polys.At(0), v.Polys.At(1), result}
		kept := inputs[i].kept()
		arguments[i] = uint64(v.Meta.Level()) | uint64(kept.Count)<<16 | uint64(kept.Stride)<<40
	}
	r, err := newRound(ev, a, name, arguments...)
	if err == nil {
		r.flooded = len(cts)
	}
	return r, inputs, err
}

// kept is the coefficients that may be opened.
func (in *input) kept() rlwe.Truncation { return in.result.Inner().Kept }

// alive stops w if the owner has freed the ciphertext.
func (in *input) alive(w *rlwe.Work) *input {
	w.Fail(w.Holds(in.value.Ring, in.value.Polys))
	return in
}

// opening is the share sᵢ·c₁ + flooding noise, added after the Lagrange weight and as wide as the ciphertext's bound demands.
func (in *input) opening(section int) relation {
	return relation{
		terms:    []term{times(backend.Of(in.c1), false)},
		noises:   []noise{flooding("flooding", section, in.value.Meta.FloodBits())},
		borrowed: []*backend.Polys{&in.value.Polys},
	}
}

// stateEncrypted appends two sections, which encrypt a relation under a recipient's key (b, a)
// with the encryption secret u of that index: (relation + u·b, u·a + e). The first is truncated.
func (r *Round) stateEncrypted(q backend.Basis, count int, rel relation, kept rlwe.Truncation, key *rlwe.Key, index int) {
	u, a := secret{encryptionSecret, index}, key.Second()
	if count > 1 {
		a.Repeat = count
	}
	rel.terms, rel.borrowed = append(rel.terms, term{secret: u, public: backend.Of(key.B.Polys)}), append(rel.borrowed, &key.B.Polys)
	r.state(q, count, rel)
	r.truncate(kept)
	r.state(q, count, relation{terms: []term{{secret: u, public: a}}, noises: freshError(len(r.relations)), borrowed: rel.borrowed})
}

// keyFor returns the inside of a public key, if that serves the round's ring up to a level.
func (r *Round) keyFor(public *schemes.PublicKey, level int) (*rlwe.Key, error) {
	if public == nil {
		return nil, rlwe.ErrFreed
	}
	key := public.Inner()
	if err := r.ring().Holds(key.Ring, key.B.Polys); err != nil {
		return nil, err
	}
	if key.Level < level {
		return nil, fmt.Errorf("%w: a public key was made for level %d, but level %d needs it", schemes.ErrMissingKey, key.Level, level)
	}
	return key, nil
}

// phase is the terms of c₀ plus the addends.
func (in *input) phase(w *rlwe.Work, addends []backend.Polys) []backend.Term {
	return append(w.Terms(addends...), backend.Term{X: backend.Of(in.c0)})
}

// Decryption opens ciphertexts to whoever sees the aggregate: Outcome.Plaintexts.
// It opens every slot, or of a truncated ciphertext only the kept coefficients, which are
// then all that a share has. It works at each ciphertext's own level; lower
// them to [schemes.Meta.ForRelease] first, for the fewest bytes. The share is
//
//	sᵢ·c₁ + flooding noise.
func Decryption(ev *schemes.Evaluator, a Attempt, cts ...*schemes.Ciphertext) (*Round, error) {
	r, inputs, err := newInputRound(ev, a, "a decryption", schemes.Meta.Release, cts)
	if err != nil {
		return nil, err
	}
	for i := range inputs {
		r.state(inputs[i].q, 1, inputs[i].opening(i))
		r.truncate(inputs[i].kept())
	}
	r.Inner().Finalize = func(w *rlwe.Work, addends [][]backend.Polys) *Outcome {
		o := &Outcome{Plaintexts: make([]*schemes.Plaintext, len(inputs))}
		for i := range inputs {
			in := inputs[i].alive(w)
			polys := w.Open(in.phase(w, addends[i]), in.q, w.Space(in.result.Level(), in.result.Prime(), in.result.Inner()), in.kept())
			o.Plaintexts[i] = new(schemes.Plaintext)
			*o.Plaintexts[i].Inner() = rlwe.Value[schemes.Meta]{Meta: in.result, Ring: w.Ring, Polys: polys}
		}
		return o
	}
	return r, nil
}

// KeySwitch re-encrypts ciphertexts for recipients, and opens them to nobody else.
// Outcome.Ciphertexts holds all of them for the first recipient, then all for the
// second, and so on; each recipient calls [schemes.Evaluator.Decrypt]. The caller
// must have verified whose keys these are. For a key (b, a) and a small, fresh u, the share is
//
//	(sᵢ·c₁ + u·b + flooding noise, u·a + e).
//
// Of a truncated ciphertext, the first half has only the kept coefficients. Digests and fingerprints
// of such a share are safe to publish, however few those are, since they are of a ciphertext.
func KeySwitch(ev *schemes.Evaluator, a Attempt, recipients []*schemes.PublicKey, cts ...*schemes.Ciphertext) (*Round, error) {
	r, inputs, err := newInputRound(ev, a, "a key switch", schemes.Meta.Release, cts)
	if err != nil {
		return nil, err
	}
	if len(recipients) == 0 {
		return nil, errors.New("no recipients")
	}
	for _, recipient := range recipients {
		for _, in := range inputs {
			key, err := r.keyFor(recipient, in.result.Level())
			if err != nil {
				return nil, err
			}
			section := len(r.relations)
			r.stateEncrypted(in.q, 1, in.opening(section), in.kept(), key, safeguard.Kept("encryption secret per ciphertext", section/2))
		}
	}
	r.flooded *= len(recipients)
	r.Inner().Finalize = func(w *rlwe.Work, addends [][]backend.Polys) *Outcome {
		o := new(Outcome)
		for pair := range len(addends) / 2 {
			in := inputs[pair%len(inputs)].alive(w)
			ct := w.New(in.q, 2)
			w.Set(ct.At(0), in.phase(w, addends[2*pair])...)
			w.Set(ct.At(1), w.Terms(addends[2*pair+1]...)...)
			o.Ciphertexts = append(o.Ciphertexts, newCiphertext(w.Ring, in.result, ct))
		}
		return o
	}
	return r, nil
}
