package threshold

import (
	"cmp"
	"maps"

	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/bfv"
)

// Evaluator computes on one key's ciphertexts, with noise bounds that allow for cheaters. Its methods are those of
// [schemes.Evaluator] and package bfv, less the ones that take a ciphertext, a key or a bound on the caller's word.
// It is safe for concurrent use.
type Evaluator struct {
	key  *Key
	keys *schemes.Keys
}

// Evaluator returns one that borrows some evaluation keys. Of two for the same operation it uses the later.
// The participants of a session must use the same ones, or their results differ.
func (k *Key) Evaluator(keys ...*EvaluationKeys) (*Evaluator, error) {
	all := &schemes.Keys{Galois: map[uint64]*schemes.EvaluationKey{}}
	for _, some := range keys {
		inner, err := k.unwrapKeys(some)
		if err != nil {
			return nil, err
		}
		all.Relinearization = cmp.Or(inner.Relinearization, all.Relinearization)
		maps.Copy(all.Galois, inner.Galois)
	}
	return &Evaluator{k, all}, nil
}

// operand is short for the ciphertexts of package schemes.
type operand = *schemes.Ciphertext

// apply runs an operation that takes a ciphertext and one argument.
func apply[T any](e *Evaluator, operation func(operand, T) (operand, error), ct *Ciphertext, argument T) (*Ciphertext, error) {
	inner, err := e.key.unwrap(ct)
	if err != nil {
		return nil, err
	}
	return e.key.wrap(operation(inner, argument))
}

// combine runs an operation on two ciphertexts.
func (e *Evaluator) combine(operation func(a, b operand) (operand, error), a, b *Ciphertext) (*Ciphertext, error) {
	inner, err := e.key.unwrap(b)
	if err != nil {
		return nil, err
	}
	return apply(e, operation, a, inner)
}

// Encode puts values, each below the prime, into slots. The Meta comes from [schemes.Setting.BFV].
func (e *Evaluator) Encode(m schemes.Meta, values []uint64) (*schemes.Plaintext, error) {
	return bfv.Encode(e.key.ev, m, values)
}

// EncodeCoefficients is Encode for coefficients, so that a product is a convolution modulo X^N + 1.
func (e *Evaluator) EncodeCoefficients(m schemes.Meta, values []uint64) (*schemes.Plaintext, error) {
	return bfv.EncodeCoefficients(e.key.ev, m, values)
}

// Add returns a + b.
func (e *Evaluator) Add(a, b *Ciphertext) (*Ciphertext, error) { return e.combine(e.key.ev.Add, a, b) }

// Sub returns a − b.
func (e *Evaluator) Sub(a, b *Ciphertext) (*Ciphertext, error) { return e.combine(e.key.ev.Sub, a, b) }

// Mul returns a·b, slot by slot, of degree 2.
func (e *Evaluator) Mul(a, b *Ciphertext) (*Ciphertext, error) { return e.combine(e.key.ev.Mul, a, b) }

// AddPlain returns a + b.
func (e *Evaluator) AddPlain(a *Ciphertext, b *schemes.Plaintext) (*Ciphertext, error) {
	return apply(e, e.key.ev.AddPlain, a, b)
}

// SubPlain returns a − b.
func (e *Evaluator) SubPlain(a *Ciphertext, b *schemes.Plaintext) (*Ciphertext, error) {
	return apply(e, e.key.ev.SubPlain, a, b)
}

// MulPlain returns a·b, slot by slot.
func (e *Evaluator) MulPlain(a *Ciphertext, b *schemes.Plaintext) (*Ciphertext, error) {
	return apply(e, e.key.ev.MulPlain, a, b)
}

// AddInteger adds k to every slot.
func (e *Evaluator) AddInteger(ct *Ciphertext, k int64) (*Ciphertext, error) {
	return apply(e, e.key.ev.AddInteger, ct, k)
}

// MulInteger multiplies every slot by k.
func (e *Evaluator) MulInteger(ct *Ciphertext, k int64) (*Ciphertext, error) {
	return apply(e, e.key.ev.MulInteger, ct, k)
}

// Lower returns ct at a level no higher than its own, where it computes faster.
func (e *Evaluator) Lower(ct *Ciphertext, level int) (*Ciphertext, error) {
	return apply(e, e.key.ev.Lower, ct, level)
}

// Relinearize takes a product from degree 2 to 1.
func (e *Evaluator) Relinearize(ct *Ciphertext) (*Ciphertext, error) {
	return apply(e, e.key.ev.Relinearize, ct, e.keys)
}

// Automorphism applies X → X^element with that element's key. [schemes.Preset.Conjugation] swaps the two rows of slots.
func (e *Evaluator) Automorphism(ct *Ciphertext, element uint64) (*Ciphertext, error) {
	return apply(e, func(x operand, keys *schemes.Keys) (operand, error) { return e.key.ev.Automorphism(x, element, keys) }, ct, e.keys)
}

// Rotate moves slots to the left, with the key of [schemes.Preset.Rotation].
func (e *Evaluator) Rotate(ct *Ciphertext, steps int) (*Ciphertext, error) {
	return e.Automorphism(ct, e.key.Setting().Preset.Rotation(steps))
}

// SumSlots sets each slot to the sum of count slots, stride apart. [schemes.Evaluator.SumSlots] lists the keys that it needs.
func (e *Evaluator) SumSlots(ct *Ciphertext, stride, count int) (*Ciphertext, error) {
	return apply(e, func(x operand, keys *schemes.Keys) (operand, error) { return e.key.ev.SumSlots(x, stride, count, keys) }, ct, e.keys)
}

// Polynomial returns Σ coefficients[k]·ct^k, slot by slot.
func (e *Evaluator) Polynomial(ct *Ciphertext, coefficients []int64) (*Ciphertext, error) {
	return apply(e, func(x operand, keys *schemes.Keys) (operand, error) {
		return bfv.Polynomial(e.key.ev, x, coefficients, keys)
	}, ct, e.keys)
}
