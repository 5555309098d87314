package protocol_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	. "github.com/witan-fhe/witan/internal/testkit"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
)

// sparseSecret reads z out of the key from it, with the whole secret key.
func sparseSecret(g *Group, from *rlwe.Key) backend.Polys {
	w := from.Ring.Begin()
	phase := w.Set(w.Temp(from.B.Basis, 1), plus(from.B.At(0)), backend.Term{X: backend.Of(g.Whole.Inner().Poly), Y: from.Second()})
	small := w.Divide(w.Temp(w.At(0), 1), w.Set(w.Temp(w.At(0)|w.Special(), 1), plus(phase)))
	z := w.Eval(w.New(from.B.Basis, 1), backend.Form{Lift: &backend.Lift{Src: small}})
	Check(w.End())
	return z
}

func sumOfSizes(values []float64) (total int) {
	for _, x := range values {
		total += int(math.Abs(x))
	}
	return total
}

func TestSparseKeysSwitchToAndFromOneSecret(t *testing.T) {
	for _, size := range [][2]int{{1, 1}, {4, 4}, {5, 3}} {
		g := New(Preset(schemes.BootstrapPreset), size[0], size[1])
		Check(g.MakeSparseKeys())
		to, from, s := g.Keys.ToSparse.Inner(), g.Keys.FromSparse.Inner(), backend.Of(g.Whole.Inner().Poly)
		ring, z := to.Ring, sparseSecret(g, from)
		if want := ring.At(0) | 1<<len(ring.Q); to.B.Basis != want || to.B.Count != 1 || from.B.Basis != ring.Extended(ring.Top()) {
			t.Fatalf("the keys are over the primes %b and %b", to.B.Basis, from.B.Basis)
		}
		// Parts that overlap may cancel, two at a time.
		weight := sumOfSizes(Must(g.Coefficients(ring.At(0), plus(z))))
		if h := 32 * size[1]; to.Weight != h || from.Weight != h || weight > h || weight < h*2/3 || weight%2 != 0 {
			t.Errorf("%v: the secret has weight %d, and the keys say %d and %d", size, weight, to.Weight, from.Weight)
		}
		all := map[string][]float64{
			"to": Must(g.Coefficients(to.B.Basis, plus(to.B.Polys), backend.Term{X: backend.Of(z), Y: to.Second()},
				backend.Term{X: s, Scale: ring.MinusRatio(to.B.Basis&ring.Special(), 0)})),
		}
		u := uniformity{g, map[uint64]string{}}
		u.check(t, "a", to.B.Basis, backend.Term{X: to.Second()})
		for b, element := range ring.SparseRotations() {
			unrotated := backend.Operand{Polys: s.Polys, Galois: []uint64{backend.PowMod(element, uint64(ring.N-1), uint64(2*ring.N))}}
			all[fmt.Sprint("from (", element, ")")] = Must(g.Coefficients(ring.At(2)|ring.Special(), plus(from.B.At(b)),
				backend.Term{X: unrotated, Y: from.Second().At(b)}, backend.Term{X: backend.Of(z), Scale: ring.MinusRatio(ring.Special(), 0)}))
			u.check(t, fmt.Sprint("a′ of ", element), to.B.Basis, backend.Term{X: from.Second().At(b)})
		}
		for name, errors := range all {
			if deviation := Norm(errors) / math.Sqrt(float64(len(errors)*size[1])); math.Abs(deviation-3.24) > 0.7 {
				t.Errorf("%v: each party's error in the key %s the sparse secret has deviation %g", size, name, deviation)
			}
		}
	}
}

// What is left after removing all participants but one.
func TestAPartOfASparseSecretHasWeight32AndIsFresh(t *testing.T) {
	g, seen := New(Preset("n14"), 1, 1), map[string]bool{}
	a := g.Attempt()
	for range 8 {
		p := Must(protocol.Join(a, 1, g.Secrets[1], nil))
		r := Must(protocol.SparseKeys(g.Evaluator, a))
		z := sparseSecret(g, Must(g.Round(r, map[int]*protocol.Participant{1: p})).Keys.FromSparse.Inner())
		part := Must(g.Coefficients(1, plus(z)))
		if sumOfSizes(part) != 32 || slices.Min(part) != -1 || slices.Max(part) != 1 || seen[fmt.Sprint(part)] {
			t.Fatalf("a part is not a fresh one of weight 32: %v", part)
		}
		seen[fmt.Sprint(part)] = true
	}
}

func pairKeys(self, parties int, salt byte) map[int][32]byte {
	keys := map[int][32]byte{}
	for _, other := range Points(parties) {
		keys[other] = [32]byte{byte(min(self, other)), byte(max(self, other)), salt}
	}
	return keys
}

// Rule 3, also where every party is needed. A share that is shown whole, and its
// fingerprint, are then uniform to anyone who lacks a mask key.
func TestSparseSharesAreAlwaysMasked(t *testing.T) {
	g := New(Preset("n14"), 3, 3)
	a := g.Attempt()
	r := Must(protocol.SparseKeys(g.Evaluator, a))
	for part := range r.Parts() {
		wantError(t, Must(protocol.Join(a, 2, g.Secrets[2], nil)).Make(r, part, make([]byte, r.PartSize(part))), schemes.ErrMissingKey, "mask keys")
	}
	var sent [2][]backend.Polys
	for i := range sent {
		p := Must(protocol.Join(a, 2, g.Secrets[2], pairKeys(2, 3, byte(i))))
		*rlwe.SeedBytes(p.Inner()) = [32]byte{2}
		sent[i] = shares(g, p, r)
	}
	u := uniformity{g, map[uint64]string{}}
	for k, p := range sent[0] {
		u.check(t, fmt.Sprint("the mask on polynomial ", k), p.Basis, plus(p), minus(sent[1][k]))
	}
}

func TestNoSparsePartOutlivesItsShare(t *testing.T) {
	HoldCollector(t)
	g := New(Preset("n14"), 2, 2)
	a := g.Attempt()
	p, r := Must(protocol.Join(a, 1, g.Secrets[1], pairKeys(1, 2, 0))), Must(protocol.SparseKeys(g.Evaluator, a))
	before, _ := g.Backend.Memory()
	for part := range r.Parts() {
		Check(p.Make(r, part, make([]byte, r.PartSize(part))))
	}
	if after, _ := g.Backend.Memory(); after != before {
		t.Errorf("making a share left %d bytes behind", after-before)
	}
	if p.Close(); p.Make(r, 0, make([]byte, r.PartSize(0))) == nil {
		t.Error("the part can still be derived after Close")
	}
	wantError(t, errorOf(protocol.SparseKeys(New(Preset("n13"), 2, 2).Evaluator, a)), schemes.ErrNoRoom, "no evaluation keys")
}
