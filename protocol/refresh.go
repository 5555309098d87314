package protocol

import (
	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/schemes"
)

// Refresh is collective bootstrapping: Outcome.Ciphertexts hold the same values at
// the top level, and for BFV with fresh noise. It works at each ciphertext's own
// level; lower them to [schemes.Meta.ForRefresh] first, for the fewest bytes.
//
// The ciphertext is opened under the sum of private masks Mᵢ, and encrypted again
// with a common polynomial a, less those masks. The share is
//
//	(sᵢ·c₁ − Mᵢ + e, −sᵢ·a + Mᵢ + e′).
//
// For BFV, Mᵢ embeds a uniform plaintext and e floods. For CKKS, Mᵢ is itself
// flooding noise, wide enough to hide message and noise alike, and e floods only
// if the ciphertext is marked by [schemes.Evaluator.Flooding].
func Refresh(ev *schemes.Evaluator, a Attempt, cts ...*schemes.Ciphertext) (*Round, error) {
	r, inputs, err := newInputRound(ev, a, "a refresh", schemes.Meta.Refresh, cts)
	if err != nil {
		return nil, err
	}
	top := r.ring().At(ev.Setting().Preset.TopLevel())
	for i := range inputs {
		in, meta := &inputs[i], inputs[i].value.Meta
		opens := in.opening(2 * i)
		if !meta.Floods() || safeguard.Removed("flooding of a refresh") {
			opens.noises = freshError(2 * i)
		}
		closes := relation{terms: []term{times(r.quickCommon(i), true)}, noises: freshError(2*i + 1), borrowed: opens.borrowed}
		if t := in.result.Prime(); t != 0 {
			opens.plain, closes.plain = plainMask{t, i, true}, plainMask{t, i, false}
		} else {
			mask := flooding("refresh mask", i, meta.MaskBits())
			closes.noises = append(closes.noises, mask)
			mask.negate = true
			opens.noises = append(opens.noises, mask)
			if meta.Floods() {
				r.flooded++ // The mask and the flooding each have their distance.
			}
		}
		r.state(in.q, 1, opens)
		r.state(top, 1, closes)
	}
	r.Inner().Finalize = func(w *rlwe.Work, addends [][]backend.Polys) *Outcome {
		o := &Outcome{Ciphertexts: make([]*schemes.Ciphertext, len(inputs))}
		for i := range inputs {
			in := inputs[i].alive(w)
			masked := w.Temp(in.q, 1)
			lift := &backend.Lift{Src: masked, Terms: in.phase(w, addends[2*i])}
			if t := w.Plain(in.result.Prime()); t != 0 {
				extract := w.Extract(masked, t)
				extract.Terms = lift.Terms
				lift = w.Embed(w.Eval(w.Temp(t, 1), backend.Form{Lift: extract, Coefficients: true, Followed: true}), top, true)
			}
			terms, first, common := w.Terms(addends[2*i+1]...), []backend.Basis{top, 0}, r.quickCommon(i)
			for n := range terms {
				terms[n].Only = first
			}
			common.Repeat = 2
			ct := w.Eval(w.New(top, 2), backend.Form{Terms: append(terms, backend.Term{X: common, Only: []backend.Basis{0, top}}), Lift: lift, Leading: 1})
			o.Ciphertexts[i] = newCiphertext(w.Ring, in.result, ct)
		}
		return o
	}
	return r, nil
}
