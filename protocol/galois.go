package protocol

import (
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/schemes"
)

// Galois makes a key for each element, Outcome.Keys.Galois, that serves every
// level up to the given one. The elements come from [schemes.Preset.Rotation] and
// the like. The keys of one round share their memory, so make a few at a time.
//
// For element g and digit d, with its own common polynomial a and gadget w_d, the share is
//
//	−σ⁻¹(sᵢ)·a + P·w_d·sᵢ + e,   where σ is X → X^g.
func Galois(ev *schemes.Evaluator, a Attempt, level int, elements ...uint64) (*Round, error) {
	digits, err := keyDigits(ev, level)
	if err != nil {
		return nil, err
	}
	if len(elements) == 0 {
		return nil, errors.New("no Galois elements")
	}
	elements = slices.Clone(elements)
	order := uint64(2 * ev.Setting().Preset.N())
	inverses := make([]uint64, 0, len(elements)*len(digits)) // one for each polynomial
	for i, g := range elements {
		if g%2 == 0 || g == 1 || g >= order || slices.Index(elements, g) != i {
			return nil, fmt.Errorf("the Galois element %d is repeated, or not an odd number from 3 to %d", g, order-1)
		}
		for range digits {
			inverses = append(inverses, inverseElement(g, order))
		}
	}
	r, err := newRound(ev, a, "Galois keys", append([]uint64{uint64(level)}, elements...)...)
	if err != nil {
		return nil, err
	}
	r.state(r.ring().Extended(level), len(inverses), relation{
		terms:  []term{{public: r.quickCommon(0), galois: inverses, negate: true}, gadget(r.ring(), digits)},
		noises: freshError(0),
	})
	r.Inner().Finalize = func(w *rlwe.Work, addends [][]backend.Polys) *Outcome {
		all := rlwe.Share(total(w, addends[0]))
		defer all.Release()
		common, keys := *r.quickCommon(0).Uniform, make(map[uint64]*schemes.EvaluationKey, len(elements))
		for i, g := range elements {
			key := new(schemes.EvaluationKey)
			r.setKey(key.Inner(), g, level, all.Part(i*len(digits), (i+1)*len(digits)))
			key.Inner().Common = common
			key.Inner().Common.First = uint64(i * len(digits))
			keys[g] = key
		}
		return &Outcome{Keys: schemes.Keys{Galois: keys}}
	}
	return r, nil
}

// inverseElement is the inverse of an odd g modulo order, a power of two up to 2²⁴.
func inverseElement(g, order uint64) uint64 {
	inverse := g // right to three bits, and each of Newton's steps doubles them
	for range 3 {
		inverse *= 2 - g*inverse
	}
	return inverse % order
}

// keyDigits returns the digits of an evaluation key. With one special prime each
// is one prime (method I); with several, that many primes (method II).
func keyDigits(ev *schemes.Evaluator, level int) ([]backend.Basis, error) {
	preset := ev.Setting().Preset
	if !preset.HasEvaluationKeys() {
		return nil, fmt.Errorf("%w: preset %s has no evaluation keys", schemes.ErrNoRoom, preset.Name())
	}
	if level < 0 || level > preset.KeyLevel() {
		return nil, fmt.Errorf("level %d is outside 0 to %d of preset %s", level, preset.KeyLevel(), preset.Name())
	}
	return ev.Inner().Digits(level), nil
}
