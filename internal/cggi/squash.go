package cggi

import (
	"context"
	"math/big"
	"slices"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
)

// Squashes is how many squashed ciphertexts carry count bits or nibbles. Bits go two to each.
func (k Kind) Squashes(count int) int {
	if k == Bit {
		return (count + 1) / 2
	}
	return count
}

// CodeBits says that the phase of a squashed ciphertext is a multiple of Q/2^CodeBits, its code, plus noise.
const CodeBits = 5

// pairCodes are those of the two bits of each index. The negation of a code
// stands half a turn away, so a pair needs no padding.
var pairCodes = [4]uint8{1, 2, 1<<CodeBits - 1, 1<<CodeBits - 2}

// Decode returns the count values that the codes of their squashed ciphertexts
// stand for. It reports false if those are not such codes.
func (k Kind) Decode(codes []uint8, count int) ([]uint8, bool) {
	if len(codes) != k.Squashes(count) {
		return nil, false
	}
	if k != Bit {
		return slices.Clone(codes), !slices.ContainsFunc(codes, func(c uint8) bool { return c > 15 })
	}
	values := make([]uint8, 0, count+1)
	for _, code := range codes {
		pair := slices.Index(pairCodes[:], code)
		if pair < 0 {
			return nil, false
		}
		values = append(values, uint8(pair&1), uint8(pair>>1))
	}
	return values[:count], true
}

// Squashed is values under S, with noise of the variance Noise.Squash. The
// phase of ciphertext k is Bodies[k] plus the constant coefficient of Masks[k]·S.
// The other coefficients of the bodies are dropped, since their phases would
// show the rotation, hence the noise of its input, and in time s.
type Squashed struct {
	Ring *Ring
	// Kind is Bit or Nibble, and Count the number of values.
	Kind  Kind
	Count int
	// Masks has Kind.Squashes(Count) polynomials over both primes, in evaluation form.
	Masks backend.Polys
	// Bodies has a residue for each ciphertext and prime, as [backend.Ring.Dot] orders them.
	Bodies []uint64
}

// Free releases the masks.
func (s *Squashed) Free() {
	s.Masks.Free()
	s.Masks = backend.Polys{}
}

// Batch is how many rotations go in one call: enough to fill a GPU, and on a CPU
// few enough that a cancellation is soon seen.
func (r *Ring) Batch() int {
	if r.Main.Backend.Name() == "cpu" {
		return 256
	}
	return 8192
}

// Squash bootstraps bits or nibbles to the ring of S. The caller has checked that each can be rotated.
func (r *Ring) Squash(ctx context.Context, keys *Keys, kind Kind, src backend.Samples) (Squashed, error) {
	out := Squashed{Ring: r, Kind: kind, Count: src.Count}
	count, each := kind.Squashes(src.Count), 1
	if kind == Bit {
		each = 2
	}
	w := r.Using(keys, SwitchKey, RotationKey, SquashKey)
	w.stepIn(SquashKey, func(wide *Work) {
		out.Masks = wide.New(wide.basis, count)
		table := wide.Written(squashTable(kind))
		for from, step := 0, r.Batch()/8; from < count; from += step {
			to := min(from+step, count)
			wide.Fail(ctx.Err())
			wide.Step(func(w *Work) {
				narrow := w.toSquash(kind, src.Slice(from*each, min(to*each, src.Count)))
				w.stepIn(SquashKey, func(w *Work) { out.Bodies = append(out.Bodies, w.squash(out.Masks.Slice(from, to), narrow, table)...) })
			})
		}
	})
	if err := w.End(); err != nil {
		return Squashed{}, err
	}
	return out, nil
}

// toSquash returns samples under s whose phases lie mid-way in an entry of squashTable.
func (w *Work) toSquash(kind Kind, src backend.Samples) backend.Samples {
	sums := make([]backend.Combination, src.Count)
	for k := range sums {
		sums[k] = backend.Combination{To: k, Terms: []backend.Weighted{{From: k, Weight: 1}}}
		if kind == Nibble {
			sums[k].Constant = Nibble.Word(1) / 2
		}
	}
	if kind == Nibble {
		return w.Switched(src, sums)
	}
	// A rotation costs a twentieth of a squash. It gives a pair's first bit as ±1/8, and its second as ±1/4.
	tables := slices.Concat(slices.Repeat([]uint64{w.ring.Residue(Eighth)}, w.N), slices.Repeat([]uint64{w.ring.Residue(2 * Eighth)}, w.N))
	table, picks := make([]int, src.Count), make([]backend.Pick, src.Count)
	pairs := make([]backend.Combination, Bit.Squashes(src.Count))
	for k := range table {
		table[k], picks[k] = k%2, backend.Pick{To: k, From: k}
		pair := &pairs[k/2]
		pair.To, pair.Terms, pair.Constant = k/2, append(pair.Terms, sums[k].Terms...), pair.Constant+2*Eighth
	}
	rotated, weighted := w.Temp(w.basis, src.Count*(w.ring.Rank+1)), w.TempSamples(src.Count)
	w.Rotate(rotated, w.Switched(src, sums), w.Written(tables), table, 0)
	w.Extract(weighted, rotated, picks)
	return w.Switched(weighted, pairs)
}

// squashTable returns the residues of the table that takes half a turn to codes.
func squashTable(kind Kind) []uint64 {
	codes := pairCodes[:2]
	if kind == Nibble {
		codes = []uint8{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	}
	ring := Release()
	step := ring.Integer(new(big.Int).Rsh(rlwe.Product(ring.Q), CodeBits))
	var table []uint64
	for i, q := range ring.Q {
		for _, code := range codes {
			table = append(table, slices.Repeat([]uint64{backend.MulMod(step[i], uint64(code), q)}, ring.N/len(codes))...)
		}
	}
	return table
}

// squash rotates the table by each sample, sets the masks, and returns the bodies.
func (w *Work) squash(masks backend.Polys, src backend.Samples, table backend.Polys) []uint64 {
	rotated := w.Temp(w.basis, 2*src.Count)
	w.Do(func() error {
		return w.torus.Rotate(backend.Rotation{Dst: rotated, Src: src, Key: w.keys.rotations[SquashKey], Tables: table, Table: make([]int, src.Count)})
	})
	w.Do(func() error { return w.Ops.NTT(masks, rotated.Every(1, 2)) })
	return Constants(w.Work, w.forward(rotated.Every(0, 2)), w.Set(w.Temp(w.basis, 1), backend.Term{}))
}

// Constants returns the constant coefficient of x[k]·y, for each k and prime of
// x. Both are in evaluation form, and y is one polynomial.
func Constants(w *rlwe.Work, x, y backend.Polys) []uint64 {
	out := make([]uint64, x.Count*x.Basis.Len())
	w.Do(func() error { return w.Ops.Dot(out, x, backend.Of(y)) })
	for rank := range x.Basis.Len() {
		q := w.Ring.Ring.Primes[x.Basis.At(rank)]
		inverse := backend.InvMod(uint64(w.N), q)
		for k := rank; k < len(out); k += x.Basis.Len() {
			out[k] = backend.MulMod(out[k], inverse, q)
		}
	}
	return out
}

// Rerandomized returns s plus encryptions of zero under key, the public key of
// S, with masks that are scratch memory of w. The seed is public, so that every
// node computes the same, and must not have been known when s was fixed.
func (s *Squashed) Rerandomized(w *rlwe.Work, key *rlwe.Key, seed *[32]byte) Squashed {
	out, basis, count := *s, s.Masks.Basis, s.Masks.Count
	draw := func(d backend.Distribution, purpose string) []backend.Noise {
		return []backend.Noise{rlwe.Draw(d, rlwe.Derive(seed, purpose), 0)}
	}
	pair := w.Pair(key)
	u := w.Eval(w.Temp(basis, count), backend.Form{Noise: draw(backend.Ternary, "zero's ephemeral")})
	out.Masks = w.Eval(w.Temp(basis, count), backend.Form{
		Terms: append(rlwe.Terms(s.Masks), rlwe.Times(u, pair.At(1))), Noise: draw(backend.Error, "zero's mask noise"),
	})
	w.Eval(u, backend.Form{Terms: []backend.Term{rlwe.Times(u, pair.At(0))}, Noise: draw(backend.Error, "zero's body noise")})
	out.Bodies = Constants(w, u, w.Set(w.Temp(basis, 1), backend.Term{}))
	for k, body := range s.Bodies {
		out.Bodies[k] = (out.Bodies[k] + body) % w.Q[k%len(w.Q)]
	}
	return out
}

// Code is the multiple of Q/2^CodeBits nearest to a phase, which has a residue
// for each prime. The rest is how far the phase lies from it, with Q as the unit.
func Code(phase []uint64) (code uint8, rest float64) {
	q := Release().Q
	high := backend.MulMod((phase[1]+q[1]-phase[0]%q[1])%q[1], backend.InvMod(q[0]%q[1], q[1]), q[1])
	x := new(big.Int).Mul(new(big.Int).SetUint64(high), new(big.Int).SetUint64(q[0]))
	x.Add(x, new(big.Int).SetUint64(phase[0]))
	step := new(big.Int).Rsh(rlwe.Product(q), CodeBits)
	nearest := new(big.Int).Rsh(step, 1)
	nearest.Add(nearest, x).Div(nearest, step)
	rest, _ = x.Sub(x, step.Mul(step, nearest)).Float64()
	return uint8(nearest.Uint64() % (1 << CodeBits)), rest / (float64(q[0]) * float64(q[1]))
}
