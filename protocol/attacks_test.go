package protocol_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	. "github.com/witan-fhe/witan/internal/testkit"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/bfv"
)

// This file has attacks on shares, and attacks_inputs_test.go those on inputs and hops.

// begin has every participant join a new attempt, and make its share and its prover.
func begin(g *Proved, first builder) (*Transcript, map[int]*protocol.Participant) {
	a, joined := g.Attempt(), map[int]*protocol.Participant{}
	for _, party := range a.Participants {
		joined[party] = Must(g.Join(a, party))
	}
	return g.Begin(Must(first(a)), joined, nil), joined
}

func decryptionOf(g *Proved, cts ...*schemes.Ciphertext) builder {
	return func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Decryption(g.Evaluator, a, cts...) }
}

// polynomial returns the one with those integer coefficients, and then zeros.
func polynomial(g *Proved, basis backend.Basis, coefficients ...float64) backend.Polys {
	ops, values := g.Inner().Ops, make([]float64, g.Preset.N())
	copy(values, coefficients)
	p := Must(ops.Alloc(basis, 1, backend.OnDevice))
	Check(ops.Encode(p, backend.Reals{Values: values, Scale: 1}))
	return p
}

// shift adds a form to the first polynomial of a part that is a whole section.
func shift(g *Proved, r *protocol.Round, parts [][]byte, part int, form backend.Form) {
	w, section := g.Inner().Begin(), r.Inner().Sections[part]
	p := w.Temp(section.Basis, section.Count)
	w.Unpack(p, parts[part], section.Kept)
	form.Terms = append(form.Terms, plus(p.At(0)))
	w.Eval(p.At(0), form)
	w.Pack(parts[part], p, section.Kept)
	Check(w.End())
}

// liars returns who is named in a round without masks: those whose proofs fail, or whose shares contradict those.
func liars(t *Transcript) (named []int) {
	v := t.Verifier()
	defer v.Close()
	for _, party := range slices.Sorted(maps.Keys(t.Shares)) {
		if err := v.Verify(party, t.Roots[party], t.Proofs[party]); errors.Is(err, protocol.ErrFalseProof) {
			named = append(named, party)
		} else if Check(err); !bytes.Equal(Must(v.Claimed(t.Proofs[party])), Must(v.Fingerprint(t.Shares[party]))) {
			named = append(named, party)
		}
	}
	return named
}

// passes reports whether the cheaters get a round accepted, whose shares they alter after seeing all. They prove
// the altered shares if their provers can, and else the true ones. It fails t unless a refusal names just them.
func passes(t *testing.T, g *Proved, first builder, cheaters []int, alter func(*Transcript)) (*Transcript, bool) {
	t.Helper()
	for _, pretend := range []bool{true, false} {
		round, _ := begin(g, first)
		for _, p := range round.Provers {
			Must(p.Commit())
		}
		alter(round)
		for i := 0; pretend && i < len(cheaters); i++ {
			round.Provers[cheaters[i]].Pretend(round.Shares[cheaters[i]])
		}
		if err := round.Prove(); pretend && errors.Is(err, protocol.ErrUnprovable) {
			continue
		} else {
			Check(err)
		}
		err := round.Verify()
		if named := liars(round); err != nil && !slices.Equal(named, cheaters) {
			t.Errorf("%v names %v, but the cheaters are %v", err, named, cheaters)
		}
		return round, err == nil
	}
	panic("unreachable")
}

func TestAFalseShareNamesItsAuthor(t *testing.T) {
	g := NewProved(Preset("n14"), 2, 2)
	_, recipient, err := g.NewKeyPair(g.Seed(), g.Preset.TopLevel())
	Check(err)
	rounds, _ := provedRounds(g, recipient)
	for name, first := range rounds {
		round, ok := passes(t, g, first, []int{2}, func(round *Transcript) { Spoil(round.Shares[2][round.Round.Parts()-1]) })
		if ok {
			t.Fatalf("%s: a false share was accepted", name)
		}
		// With the fingerprint of its false share, the cheater gets the sum right, and the proof wrong.
		v := round.Verifier()
		copy(round.Proofs[2], Must(v.Fingerprint(round.Shares[2])))
		if err := round.Verify(); !errors.Is(err, protocol.ErrFalseProof) || !slices.Equal(liars(round), []int{2}) {
			t.Errorf("%s: a forged fingerprint gave %v, and named %v", name, err, liars(round))
		}
	}
}

func TestErrorsInTwoSharesDoNotCancel(t *testing.T) {
	g := NewProved(Preset("n13"), 2, 2)
	_, ct := g.Integers(g.BFV())
	offset := rlwe.Uniform(*g.Seed(), 0)
	alter := func(round *Transcript) {
		shift(g, round.Round, round.Shares[1], 0, backend.Form{Terms: []backend.Term{{X: offset}}})
		shift(g, round.Round, round.Shares[1], 1, backend.Form{Terms: []backend.Term{{X: offset, Negate: true}}})
	}
	if _, ok := passes(t, g, decryptionOf(g, ct, ct), []int{1}, alter); ok {
		t.Error("opposite errors in two shares were accepted")
	}
}

func TestLongRoundsTakeMoreCongruences(t *testing.T) {
	defer protocol.ShortenRuns()()
	for _, threshold := range []int{3, 2} {
		g := NewProved(Preset("n13"), 3, threshold)
		_, ct := g.Integers(g.BFV())
		round, _ := begin(g, decryptionOf(g, ct, ct, ct))
		Check(round.Prove())
		Check(round.Verify())
		round, _ = begin(g, decryptionOf(g, ct, ct, ct))
		Spoil(round.Shares[3][2])
		Check(round.Prove())
		if err := round.Verify(); !errors.Is(err, protocol.ErrFalseAggregate) {
			t.Errorf("%d of 3: a false share in the last run of claims gave %v", threshold, err)
		}
	}
}

// A ring of degree N modulo a prime q maps onto the one modulo X^(N/8) − ζ, for a 16th root of unity ζ. A coefficient
// of the image combines eight of the original with the powers of ζ. So eight small numbers can cancel it, and
// a polynomial whose image is zero vanishes at an eighth of the roots. In an honest encryption under such a key,
// the image of c₀ is that of its error alone, which gives away that error and then the input.
func TestColludersCannotChooseTheKeysNoise(t *testing.T) {
	g := NewProved(Preset("n13"), 3, 3)
	ring, n := g.Inner(), g.Preset.N()
	q, basis := ring.Q[0], ring.Extended(ring.Top())
	var powers [8]uint64
	for k := range powers {
		powers[k] = backend.PowMod(ring.Ring.Psi(0), uint64(k*n/8), q)
	}
	// Meet in the middle: sums has every combination of four numbers up to ±17 with the first four powers.
	type combination struct {
		value   uint64
		numbers [4]int8
	}
	all := []combination{{}}
	for k := range 4 {
		shorter := all
		all = nil
		for x := int8(-17); x <= 17; x++ {
			step := backend.MulMod(q+uint64(x), powers[k], q)
			for _, c := range shorter {
				c.value, c.numbers[k] = (c.value+step)%q, x
				all = append(all, c)
			}
		}
	}
	sums := make(map[uint64][4]int8, len(all))
	for _, c := range all {
		sums[backend.MulMod(c.value, powers[4], q)] = c.numbers
	}

	round, ok := passes(t, g, func(a protocol.Attempt) (*protocol.Round, error) { return protocol.PublicKey(g.Evaluator, a) }, []int{2, 3}, func(round *Transcript) {
		round.Add()
		b := Must(g.Coefficients(1, plus(round.Finalize().Keys.Public.Inner().B.Polys)))
		halves := [2][]float64{make([]float64, n), make([]float64, n)}
		for j := range n / 8 {
			var target uint64
			for k, power := range powers {
				target = (target + backend.MulMod(uint64(float64(q)-b[j+k*n/8]), power, q)) % q
			}
			for _, c := range all {
				if upper, ok := sums[(target+q-c.value)%q]; ok {
					for k, x := range append(c.numbers[:], upper[:]...) {
						halves[0][j+k*n/8], halves[1][j+k*n/8] = float64(x/2), float64(x-x/2)
					}
					break
				}
			}
		}
		for i, half := range halves {
			shift(g, round.Round, round.Shares[2+i], 0, backend.Form{Terms: rlwe.Terms(polynomial(g, basis, half...))})
		}
		round.Add()
	})
	values := make([]uint64, n)
	Check(ring.Ops.Read(values, round.Finalize().Keys.Public.Inner().B.Over(1)))
	if zeros := n - len(slices.DeleteFunc(values, func(x uint64) bool { return x == 0 })); zeros < n/8 {
		t.Fatalf("the colluders made only %d of the key's %d values zero", zeros, n)
	} else if ok {
		t.Errorf("a key was accepted that is zero at %d of %d roots", zeros, n)
	}
}

func TestAShareIsOfTheCommittedKey(t *testing.T) {
	for _, threshold := range []int{3, 2} {
		g := NewProved(Preset("n13"), 3, threshold)
		_, ct := g.Integers(g.BFV())
		honest, key, opening := g.Secrets[3], g.Commitments, g.Openings[3]
		g.Openings[3] = protocol.NewOpening()
		g.Secrets[3] = Must(protocol.Part(g.Evaluator, g.Openings[3], key.Signs, 3, 3))
		if threshold < 3 { // Another opening of the same V is another share.
			w := g.Inner().Begin()
			masks := [2]backend.Polys{}
			for i, o := range []*protocol.Opening{opening, g.Openings[3]} {
				masks[i] = w.Temp(honest.Inner().Poly.Basis, 1)
				w.Unpack(masks[i], Must(protocol.CommitShare(g.Evaluator, key.Reference, o, honest)).Hidden, rlwe.Truncation{})
			}
			*g.Secrets[3].Inner() = *honest.Inner()
			g.Secrets[3].Inner().Poly = w.Set(w.New(masks[0].Basis, 1), plus(honest.Inner().Poly), plus(masks[0]), minus(masks[1]))
			Check(w.End())
		}
		round, _ := begin(g, decryptionOf(g, ct))
		if err := round.Prove(); err == nil && round.Verify() == nil {
			t.Errorf("%d of 3: a share of another key was accepted", threshold)
		} else {
			wantError(t, err, protocol.ErrUnprovable, "")
		}

		// A party that has lost track of its share gives no proof, which would name it.
		g.Openings[3] = opening
		a := g.Attempt()
		statement := Must(Must(protocol.Decryption(g.Evaluator, a, ct)).Statement(key))
		wantError(t, errorOf(statement.NewProver(Must(g.Join(a, 3)), opening)), protocol.ErrUnprovable, "not the one that it committed to")
	}
}

func TestBothHalvesOfARefreshHoldOneMask(t *testing.T) {
	g := NewProved(Preset("n14"), 2, 2)
	values, ct := g.Integers(g.BFV())
	one := Must(bfv.Encode(g.Evaluator, g.BFV(), []uint64{1}))
	round, ok := passes(t, g, func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Refresh(g.Evaluator, a, ct) }, []int{1}, func(round *Transcript) {
		shift(g, round.Round, round.Shares[1], 1, backend.Form{Lift: g.Inner().Embed(one.Inner().Polys, ct.Inner().Polys.Basis, false)})
	})
	values[0]++
	if Expect(t, "the altered refresh", Must(g.Release(round.Finalize().Ciphertexts[0])), values); ok {
		t.Error("a refresh that adds 1 to a slot was accepted")
	}
}

func TestBothRoundsOfRelinearizationUseOneSecret(t *testing.T) {
	g := NewProved(Preset("n14"), 2, 2)
	first, joined := begin(g, func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Relinearization(g.Evaluator, a, 1) })
	Check(first.Prove())
	Check(first.Verify())
	joined[2].ChangeEphemeral()
	second := g.Begin(first.Finalize().Next, joined, first)
	Check(second.Prove())
	if named := liars(second); !slices.Equal(named, []int{2}) {
		t.Errorf("another ephemeral secret in round 2 names %v", named)
	}
}

func TestAProverAnswersOneChallenge(t *testing.T) {
	g := NewProved(Preset("n13"), 3, 2)
	_, ct := g.Integers(g.BFV())
	round, joined := begin(g, decryptionOf(g, ct))
	p := round.Provers[2]
	if _, err := p.Prove([32]byte{2}); err == nil {
		t.Error("a proof came before the commitments")
	}
	Must(p.Commit())
	root, proof := Must(p.Project([32]byte{1})), Must(p.Prove([32]byte{2}))
	if root != Must(p.Project([32]byte{1})) || !bytes.Equal(proof, Must(p.Prove([32]byte{2}))) {
		t.Error("a repeated stage gave another answer")
	}
	if errorOf(p.Project([32]byte{3})) == nil || errorOf(p.Prove([32]byte{3})) == nil {
		t.Error("a prover answered a second challenge")
	}
	if errorOf(round.Statement.NewProver(joined[2], g.Openings[2])) == nil {
		t.Error("a participant began a second proof")
	}
	joined[3].Close()
	if errorOf(round.Provers[3].Commit()) == nil {
		t.Error("a prover outlived its participant")
	}
	if shown := fmt.Sprintf("%v %#v %x", p, g.Openings[2], protocol.NewWitness()); shown != "(prover) (opening) (witness)" {
		t.Errorf("secrets print as %.100s", shown)
	}
}

func TestAProofServesOneAggregateAndNoFieldCanChange(t *testing.T) {
	g := NewProved(Preset("n14"), 2, 2)
	round, _ := begin(g, func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Relinearization(g.Evaluator, a, 0) })
	Check(round.Prove())
	v, roots, proof := round.Verifier(), round.Roots[1], round.Proofs[1]
	fingerprint, commitment := len(Must(v.Claimed(proof))), g.Preset.PolynomialSize(0)
	// The fields are the fingerprint, two roots, the commitment to the ephemeral secret, and the proof proper.
	for _, at := range []int{0, fingerprint - 8, fingerprint - 1, fingerprint, fingerprint + 32, fingerprint + 64, fingerprint + 64 + commitment, len(proof) - 1} {
		altered := slices.Clone(proof)
		altered[at] ^= 1
		for _, data := range [][]byte{altered, proof[:at]} {
			wantError(t, v.Verify(1, roots, data), protocol.ErrFalseProof, "")
		}
	}
	unreduced := slices.Clone(proof)
	copy(unreduced[fingerprint+64:], bytes.Repeat([]byte{255}, 8))
	wantError(t, v.Verify(1, roots, unreduced), protocol.ErrFalseProof, "unreduced")
	wantError(t, v.Verify(1, roots, append(slices.Clone(proof), 0)), protocol.ErrFalseProof, "")
	wantError(t, v.Verify(1, protocol.Roots{Commit: roots.Project, Project: roots.Project}, proof), protocol.ErrFalseProof, "")
	wantError(t, v.Verify(1, protocol.Roots{Commit: roots.Commit, Project: roots.Commit}, proof), protocol.ErrFalseProof, "")
	wantError(t, v.Verify(2, roots, proof), protocol.ErrFalseProof, "")
	wantError(t, errorOf(v.Fingerprint(round.Aggregate[1:])), protocol.ErrMalformed, "parts")

	Spoil(round.Aggregate[0])
	if round.Verify() == nil {
		t.Error("the proofs served another aggregate")
	}
}

func TestNobodyChoosesTheSignsOfItsPart(t *testing.T) {
	g := NewProved(Preset("n13"), 2, 2)
	part := func(signs byte, party int) []float64 {
		return Must(g.Coefficients(1, plus(Must(protocol.Part(g.Evaluator, g.Openings[1], [32]byte{signs}, party, 2)).Inner().Poly)))
	}
	first := part(1, 1)
	for _, other := range [][]float64{part(2, 1), part(1, 2)} {
		agreement := 0.0
		for j := range first {
			if agreement += first[j] * other[j]; math.Abs(first[j]) != math.Abs(other[j]) || math.Abs(first[j]) > 1 {
				t.Fatalf("coefficient %d is %g, and with other signs %g", j, first[j], other[j])
			}
		}
		if math.Abs(agreement) > 5*Norm(first) {
			t.Errorf("the signs of two parts agree in %g more places than not", agreement)
		}
	}
}

func TestWhatHasNoProofSaysSo(t *testing.T) {
	g := NewProved(Preset("n14"), 2, 2)
	wantError(t, errorOf(Must(protocol.SparseKeys(g.Evaluator, g.Attempt())).Statement(g.Commitments)), protocol.ErrNotCovered, "sparse")
	key := Must(protocol.PublicKey(g.Evaluator, g.Attempt()))
	wantError(t, errorOf(key.Statement(&protocol.Commitments{})), schemes.ErrMissingKey, "no commitment of party 1")

	plain := New(g.Preset, 2, 2)
	_, reals := plain.Reals(plain.CKKS())
	_, integers := plain.Integers(plain.BFV())
	wantError(t, errorOf(Must(protocol.Refresh(plain.Evaluator, g.Attempt(), reals)).Statement(g.Commitments)), protocol.ErrNotCovered, "refresh")
	wantError(t, errorOf(protocol.NewInputs(plain.Evaluator, plain.Keys.Public, []protocol.Input{{Meta: reals.Meta()}})), protocol.ErrNotCovered, "CKKS")
	wantError(t, errorOf(protocol.NewInputs(plain.Evaluator, plain.Keys.Public, []protocol.Input{{Meta: integers.Meta()}})), schemes.ErrMismatch, "Proved")
	wantError(t, errorOf(Must(protocol.PublicKey(plain.Evaluator, g.Attempt())).Statement(g.Commitments)), schemes.ErrMismatch, "Proved")
	moved := Must(g.Unpack(integers.Meta(), Must(integers.Pack())))
	wantError(t, errorOf(protocol.Decryption(g.Evaluator, g.Attempt(), moved)), schemes.ErrMismatch, "does not allow for cheaters")
}

// integer is the constant x modulo every prime.
func integer(g *Proved, x float64) backend.Scalars {
	whole, _ := big.NewFloat(x).Int(nil)
	return g.Inner().Integer(whole)
}
