package engine

import (
	"math/bits"
	"slices"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// extension is the constants that take digits to the primes of a target.
type extension struct {
	source   kernels.Source // all but the polynomials and their state
	digits   []backend.Basis
	weights  []kernels.Factor
	primes   backend.Basis // of all digits
	widest   int           // the most primes in a digit
	unscaled bool          // the sources' factors are all 1
	grouped  map[grouping]groups
}

// extension returns the constants of a lift. With transformed, they also undo the
// factor N of an inverse transform.
func (r *ring) extension(target backend.Basis, digits []backend.Basis, pre, scale backend.Scalars, transformed bool) *extension {
	key := r.key(liftTable, uint64(target), uint64(flag(transformed)), uint64(len(digits)), uint64(len(pre)))
	for _, digit := range digits {
		key = append(key, uint64(digit))
	}
	return cached(r.b, append(append(key, pre...), scale...), func() *extension {
		e := &extension{digits: slices.Clone(digits), grouped: map[grouping]groups{}}
		for _, digit := range digits {
			e.primes |= digit
			e.widest = max(e.widest, digit.Len())
		}
		e.unscaled, e.weights = e.widest == 1 && pre == nil, r.weights(target, digits, e.widest+1, scale)
		e.source = kernels.Source{
			Digits: table(r.b, digits), Primes: uint64(e.primes), DigitCount: uint32(len(digits)),
			Pre: table(r.b, r.sourceFactors(digits, pre, transformed)), Weights: table(r.b, e.weights), WeightStride: uint64(e.widest + 1),
		}
		return e
	})
}

// sourceFactors returns pre·(Q/q)⁻¹ mod q, for each prime q of each digit Q.
func (r *ring) sourceFactors(digits []backend.Basis, pre backend.Scalars, transformed bool) []kernels.Factor {
	factors := make([]kernels.Factor, len(r.p.Primes))
	for _, digit := range digits {
		for i := range digit.All() {
			q := r.p.Primes[i]
			value := backend.MulMod(pre.At(i), backend.InvMod(r.p.Product(digit&^(1<<i), q), q), q)
			if transformed {
				value = backend.MulMod(value, r.inverseN[i], q)
			}
			factors[i] = factor(value, q)
		}
	}
	return factors
}

// weights returns −scale·Q and then each scale·Q/q, for each digit Q and target prime.
func (r *ring) weights(target backend.Basis, digits []backend.Basis, stride int, scale backend.Scalars) []kernels.Factor {
	weights := make([]kernels.Factor, 0, len(digits)*target.Len()*stride)
	for _, digit := range digits {
		for t := range target.All() {
			q := r.p.Primes[t]
			times := func(primes backend.Basis) uint64 { return backend.MulMod(scale.At(t), r.p.Product(primes, q), q) }
			weights = append(weights, factor(negate(times(digit), q), q))
			for i := range digit.All() {
				weights = append(weights, factor(times(digit&^(1<<i)), q))
			}
			weights = weights[:len(weights)+stride-1-digit.Len()]
		}
	}
	return weights
}

// grouping says how many targets a block of lift_many takes, and whether a digit's own primes are among them.
type grouping struct {
	width   int
	skipOwn bool
}

// groups is the table of lift_many, with count groups for each digit.
type groups struct {
	table kernels.Address
	count int
}

func (r *ring) groups(e *extension, target backend.Basis, g grouping) groups {
	if known, ok := e.grouped[g]; ok {
		return known
	}
	wanted := func(digit backend.Basis) backend.Basis {
		if g.skipOwn {
			return target &^ digit
		}
		return target
	}
	out := groups{count: 1}
	for _, digit := range e.digits {
		out.count = max(out.count, ceilDiv(wanted(digit).Len(), g.width))
	}
	all := make([]kernels.Targets, len(e.digits)*out.count)
	for d, digit := range e.digits {
		targets := wanted(digit)
		for n := range targets.Len() { // Dealt out in turn, each group has primes of all sizes, and takes about as long.
			t, group := targets.At(n), &all[d*out.count+n%ceilDiv(targets.Len(), g.width)]
			r.addTarget(group, digit, t, e.weights[(d*target.Len()+target.Rank(t))*(e.widest+1):])
		}
	}
	if out.table = table(r.b, all); r.b.err == nil {
		e.grouped[g] = out
	}
	return out
}

// addTarget appends prime t to a group of the digit's targets. extend.cuh explains the constants.
func (r *ring) addTarget(group *kernels.Targets, digit backend.Basis, t int, weights []kernels.Factor) {
	q, column := r.p.Primes[t], int(group.Count)
	raised := func(w kernels.Factor) uint64 { return backend.MulMod(w.Value, 1<<32%q, q) }
	group.Digit, group.Count, group.Sources = uint64(digit), group.Count+1, uint32(digit.Len())
	group.Targets[column] = kernels.Target{Q: q, Overflow: raised(weights[0]), Inverse: uint32(-inverseWord(q)), Prime: uint32(t)}
	for n := range group.Rows {
		i := digit.At(min(n, digit.Len()-1))
		if group.Rows[n].Row = kernels.Address(i); n >= digit.Len() {
			continue
		}
		shift := bits.LeadingZeros64(r.p.Primes[i])
		fraction, _ := bits.Div64(1<<27, 0, r.p.Primes[i]<<shift)
		group.Rows[n].Fraction, group.Rows[n].Shift = uint32(fraction), uint32(shift)
		w := raised(weights[1+n])
		for in := range 8 {
			for out := range 8 {
				group.Weights[n/4][out/4][4*(2*column+out%2)+n%4][out/2%2] |= w >> (8 * out) & 0xff << (8 * in)
			}
			w = backend.MulMod(w, 256%q, q)
		}
	}
}

// inverseWord inverts an odd number modulo 2^32. Each Newton step doubles the correct bits, from 3.
func inverseWord(g uint64) uint64 {
	x := g
	for range 4 {
		x *= 2 - g*x
	}
	return x
}
