package backend

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Linear multiplies a ciphertext by a plaintext matrix, in baby steps and giant
// steps. It is doubly hoisted: all baby steps share one decomposition, and nothing
// is divided by P, the product of Special, until it must be.
//
// Over Src's primes and Special, a rotation r takes a pair (x₀, x₁), of which x₁ is
// over Src's primes only, to
//
//	r(x₀, x₁) = σ(x₀ + Σ_d y_d·Key[0][d], Σ_d y_d·Key[1][d]),   y_d = Lift(x₁ modulo Digits[d]),
//
// and ⌊x/D⌉ is (x − Lift(x modulo D))/D. Then
//
//	u_b = Baby[b](P·Src[0], Src[1]),        or P·Src for the identity,
//	v_g = Σ_b diagonal(Index[g][b])·u_b,
//	w_g = Giant[g](v_g[0], ⌊v_g[1]/P⌉),     or v_g for the identity,
//	Dst = ⌊Σ_g w_g / (P·R)⌉,
//
// where R is the product of those primes of Src that Dst lacks: the division rescales too.
// If Src has further pairs, each takes all baby steps too, and b counts on through those.
//
// A Src whose coefficients are far below P needs no digits, and says so by being over
// Special too. Its baby steps have the one digit y₀ = Src[1], and "Src's primes" are the others.
type Linear struct {
	// Dst is two polynomials, and Src one or more pairs. They do not overlap.
	Dst, Src Polys
	// Digits partition Src's primes.
	Digits  []Basis
	Special Basis
	// Baby and Giant hold from one to MaxSteps rotations each. At most one giant step
	// is the identity, and if Chained, only the first.
	Baby, Giant []Step
	// Chained nests the giant steps by Horner's rule, so that they can share a key:
	// v_g also includes w_(g+1), and Dst is ⌊w_0 / (P·R)⌉.
	Chained bool
	// Diagonals are over Src's primes and Special.
	Diagonals Diagonals
	// Index has a diagonal's number, or −1 for none, by giant step and then by b.
	Index [][]int
}

// Primes are those of Src outside Special.
func (op *Linear) Primes() Basis { return op.Src.Basis &^ op.Special }

// Small reports whether Src needs no digits.
func (op *Linear) Small() bool { return op.Src.Basis.Covers(op.Special) }

// BabyDigits counts the digits of a baby step.
func (op *Linear) BabyDigits() int {
	if op.Small() {
		return 1
	}
	return len(op.Digits)
}

// Rotations counts the u_b.
func (op *Linear) Rotations() int { return op.Src.Count / 2 * len(op.Baby) }

// MaxSteps is the most baby steps, and the most giant steps, of a Linear.
const MaxSteps = 64

// Step is a rotation σ: X → X^Galois, with its key as KeySwitch takes it, but for a
// first half that is always stored. Galois 1 without a key is the identity. Only a
// baby step of a small Src has a key for Galois 1.
type Step struct {
	Galois uint64
	Key    [2]Operand
}

// Identity reports whether the step changes nothing.
func (s *Step) Identity() bool { return s.Galois == 1 && !s.Key[0].Present() && !s.Key[1].Present() }

// Diagonals are polynomials in X^Run, as are all whose slots have period N/(2·Run).
// Their entries come in runs of Run equal ones, so Run of them share the room of one:
// entry j of diagonal t is entry j − j mod Run + t mod Run of Polys[t / Run]. With
// Run 1, they are plain polynomials.
type Diagonals struct {
	Polys Polys
	// Run is a power of two, at most MaxRun.
	Run int
}

// MaxRun is the most diagonals in the room of one.
const MaxRun = 1 << MinLogN

// CheckInterleave checks the arguments of Interleave.
func (p *Params) CheckInterleave(dst Diagonals, first int, src Polys) error {
	if err := cmp.Or(p.checkDiagonals(dst, 0), p.CheckView(src, dst.Polys.Basis)); err != nil {
		return err
	}
	if room := dst.Polys.Count * dst.Run; first < 0 || first > room-src.Count {
		return fmt.Errorf("backend: %d diagonals from number %d do not fit the room for %d", src.Count, first, room)
	}
	return nil
}

// CheckLinear checks the argument of Linear.
func (p *Params) CheckLinear(op Linear) error {
	basis := op.Src.Basis
	if op.Small() {
		basis = op.Primes()
	}
	if !basis.Covers(op.Dst.Basis) {
		return fmt.Errorf("backend: a product over primes %#x lacks some of %#x", basis, op.Dst.Basis)
	}
	err := cmp.Or(p.CheckView(op.Dst, 0), p.CheckView(op.Src, 0), checkLength("polynomials", op.Dst.Count, 2),
		checkLength("polynomials", op.Src.Count, op.Src.Count/2*2), p.checkDigits(op.Digits, basis, op.Special),
		p.checkDiagonals(op.Diagonals, basis|op.Special), checkLength("rows of diagonals", len(op.Index), len(op.Giant)))
	for kind, steps := range [][]Step{op.Baby, op.Giant} {
		digits, small := []int{op.BabyDigits(), len(op.Digits)}[kind], kind == 0 && op.Small()
		if len(steps) < 1 || len(steps) > MaxSteps {
			return fmt.Errorf("backend: %d baby or giant steps, outside 1 to %d", len(steps), MaxSteps)
		}
		for i := range steps {
			if err = cmp.Or(err, p.checkGalois(steps[i].Galois)); steps[i].Galois != 1 || small {
				err = cmp.Or(err, p.checkKey(&steps[i].Key, digits, basis|op.Special), p.CheckView(steps[i].Key[0].Polys, 0))
			} else if !steps[i].Identity() {
				return errors.New("backend: the identity takes no key")
			}
		}
	}
	for g, step := range op.Giant {
		if step.Galois == 1 && g > 0 && (op.Chained || slices.ContainsFunc(op.Giant[:g], func(s Step) bool { return s.Galois == 1 })) {
			return fmt.Errorf("backend: giant step %d cannot be the identity", g)
		}
	}
	for _, row := range op.Index {
		err = cmp.Or(err, checkLength("diagonals in a row", len(row), op.Rotations()))
		for _, t := range row {
			if room := op.Diagonals.Polys.Count * op.Diagonals.Run; t < -1 || t >= room {
				return cmp.Or(err, fmt.Errorf("backend: there is no diagonal %d among %d", t, room))
			}
		}
	}
	return err
}

func (p *Params) checkDiagonals(d Diagonals, basis Basis) error {
	if d.Run < 1 || d.Run > MaxRun || d.Run&(d.Run-1) != 0 {
		return fmt.Errorf("backend: a run of %d entries is not a power of two up to %d", d.Run, MaxRun)
	}
	return p.CheckView(d.Polys, basis)
}
