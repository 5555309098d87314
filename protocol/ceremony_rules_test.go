package protocol_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/cggi"
	"github.com/witan-fhe/witan/internal/rlwe"
	. "github.com/witan-fhe/witan/internal/testkit"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/tfhe"
)

// meeting is a ceremony that a test takes round by round.
type meeting struct {
	*Group
	ev      *tfhe.Evaluator
	attempt protocol.Attempt
	parties []*protocol.Participant
	round   *protocol.Round
	number  int
}

func meet(ev *tfhe.Evaluator) *meeting {
	m := &meeting{Group: Must(NewOn(ev.Release(), ev.Setting().Parties, 1)), ev: ev, number: 1}
	m.attempt = m.Attempt()
	for _, party := range m.Participants {
		m.parties = append(m.parties, Must(m.Join(m.attempt, party)))
	}
	m.round = Must(protocol.Ceremony(ev, m.attempt))
	return m
}

func makePart(p *protocol.Participant, r *protocol.Round, part int) ([]byte, error) {
	packed := make([]byte, r.PartSize(part))
	return packed, p.Make(r, part, packed)
}

// answers returns each party's share of the round, and their sum.
func (m *meeting) answers() (shares []share, sum share) {
	shares = Each(make([]share, len(m.parties)), func(int) share { return make(share, m.round.Parts()) })
	var wait sync.WaitGroup
	for part := range m.round.Parts() {
		wait.Go(func() {
			for i, p := range m.parties {
				shares[i][part] = Must(makePart(p, m.round, part))
			}
		})
	}
	wait.Wait()
	return shares, add(m.attempt, m.round, shares...)
}

func (s share) part(i int) ([]byte, error) { return s[i], nil }

func (m *meeting) finish(sum share) *protocol.Outcome {
	o := Must(m.round.Finalize(sum.part))
	m.round.Free()
	m.round, m.number = o.Next, m.number+1
	return o
}

// Rules 1 and 5.
func TestACeremonyAnswersOneChainOfAggregates(t *testing.T) {
	ev := tfheEvaluator(junkBackend(), "gate", 4, 2)
	m := meet(ev)
	p, first := m.parties[0], m.round
	shares, sum := m.answers()
	if again, _ := m.answers(); !slices.EqualFunc(again[0], shares[0], bytes.Equal) {
		t.Error("a resend has other bytes")
	}
	rival := Must(protocol.Ceremony(ev, m.attempt))
	wantError(t, errorOf(makePart(p, rival, 0)), schemes.ErrMismatch, "already answered")
	rival = Must(rival.Finalize(shares[1].part)).Next
	wantError(t, errorOf(makePart(p, rival, 0)), schemes.ErrMismatch, "only the participant that answered round 1")

	wantError(t, errorOf(first.Finalize(sum.with(0, nil).part)), protocol.ErrMalformed, "part 0")
	m.finish(sum)
	for _, err := range []error{errorOf(first.Finalize(shares[1].part)), errorOf(makePart(p, first, 0))} {
		if err == nil {
			t.Fatal("a round that has passed was used again")
		}
	}
	wantError(t, errorOf(makePart(Must(m.Join(m.attempt, 1)), m.round, 0)), schemes.ErrMismatch, "only the participant")
	wantError(t, errorOf(m.round.Skip()), schemes.ErrMismatch, "cannot be skipped")

	_, sum = m.answers()
	m.finish(sum)
	shares, _ = m.answers()
	if _, err := m.round.Finalize(shares[0].part); err == nil {
		t.Error("values that are no squares were taken for key bits")
	}

	Check(m.Share(protocol.Sharing{Holders: m.Participants, Threshold: 2}))
	a := m.Attempt()
	wantError(t, errorOf(makePart(Must(m.Join(a, 1)), Must(protocol.Ceremony(ev, a)), 0)), schemes.ErrMismatch, "not a Shamir share")
	a.Participants = []int{1, 2, 3}
	wantError(t, errorOf(protocol.Ceremony(ev, a)), schemes.ErrMismatch, "3 participants")
}

// inspector checks the rounds under the helper key, with every party's part of that key.
type inspector struct {
	*testing.T
	*meeting
	w    *rlwe.Work
	own  backend.Polys // the first party's part
	key  backend.Polys
	seen map[float64]string
}

// fresh fails if the values, taken a polynomial at a time, have been seen before.
func (in *inspector) fresh(what string, values []float64) {
	for k, polynomial := range slices.Collect(slices.Chunk(values, in.w.N)) {
		mark := 0.0
		for j, value := range polynomial {
			mark += value * math.Sin(float64(j))
		}
		what := fmt.Sprintf("%s %d of round %d", what, k, in.number)
		if earlier, repeated := in.seen[mark]; repeated {
			in.Errorf("%s repeats %s", what, earlier)
		}
		in.seen[mark] = what
	}
}

// remainder returns what is left of the sum of the terms once the multiples of basis/p are taken out.
func (in *inspector) remainder(basis backend.Basis, count int, terms ...backend.Term) []float64 {
	for i := range terms {
		terms[i].Scale = in.w.Integer(big.NewInt(protocol.HelperPrime))
	}
	values := coefficients(in.w.Ring, basis, count, terms...)
	return Each(values, func(i int) float64 { return values[i] / protocol.HelperPrime })
}

func (in *inspector) noise(cts backend.Polys) []float64 {
	return in.remainder(cts.Basis, cts.Count/2, plus(cts.Every(0, 2)), rlwe.Times(cts.Every(1, 2), in.key))
}

// encryptions checks that ciphertexts have every party's noise, and second halves of their own (rule 2).
func (in *inspector) encryptions(cts backend.Polys) {
	noise := in.noise(cts)
	wantDeviation(in.T, "the noise of an encryption", noise, math.Sqrt(float64(len(in.parties))*(10.5+1.0/12)), 0.05)
	in.fresh("noise", Each(noise, func(i int) float64 { return math.Round(noise[i]) }))
	in.fresh("common polynomial", coefficients(in.w.Ring, 1, cts.Count/2, plus(cts.Every(1, 2))))
}

// opening checks the flooding of the first party's share (rule 4), and returns the masks in it.
func (in *inspector) opening(cts backend.Polys, packed []byte, slots bool) []uint64 {
	w, count := in.w, cts.Count/2
	bare := w.Divide(w.Temp(w.At(1), count), w.Set(w.Temp(cts.Basis, count), rlwe.Times(cts.Every(1, 2), in.own)))
	hiding := w.Set(w.Temp(bare.Basis, count), plus(unpacked(w, bare.Basis, packed)), minus(bare))
	flood := in.remainder(hiding.Basis, count, plus(hiding))
	bits, _ := protocol.Widths(len(in.parties))
	wantDeviation(in.T, "the flooding", flood, math.Ldexp(1, bits)/math.Sqrt(3)/w.Size(cts.Basis&^bare.Basis), 0.05)
	t, masks := w.Plain(protocol.HelperPrime), make([]uint64, count*w.N)
	Check(w.Ops.Read(masks, w.Eval(w.Temp(t, count), backend.Form{Lift: w.Extract(hiding, t), Coefficients: !slots})))
	return masks
}

func signed(masks []uint64) []float64 {
	values := make([]float64, len(masks))
	for i, mask := range masks {
		values[i] = float64(int64((mask+protocol.HelperPrime/2)%protocol.HelperPrime) - protocol.HelperPrime/2)
	}
	return values
}

func (in *inspector) inspect(own share) {
	params, n := in.ev.Inner().Params, len(in.parties)
	switch r := in.round; in.number {
	case 1:
		in.fresh("common polynomial", coefficients(in.w.Ring, 1, len(in.w.Q), backend.Term{X: r.Common(0)}))
	case 2:
		in.encryptions(r.Ciphertexts())
	case 3:
		product := r.Ciphertexts().Slice(0, 2)
		wantDeviation(in.T, "the noise of the squares", in.noise(product), productNoise(n), 0.1)
		// Rule 6: the product of a pair would show whether its bits are equal.
		pairs := signed(in.opening(product, own[0], true))[params.Dimension+params.Length():][:params.Dimension/2]
		wantDeviation(in.T, "the masks of the pairs", pairs, protocol.HelperPrime/math.Sqrt(12), 1)
	case 5, 6, 7:
		cts := r.Products(in.w)
		defer cts.Release()
		switch {
		case in.number == 5:
			in.encryptions(r.Ciphertexts())
		case in.number == 6 && params.Tables:
			wantDeviation(in.T, "the noise of z²", in.noise(cts.Polys), math.Sqrt2*productNoise(n), 0.1)
		default:
			wantDeviation(in.T, "the noise of products", in.noise(cts.Polys), productNoise(n), 0.1)
		}
		masks := signed(in.opening(cts.Polys, own[0], false))
		_, bits := protocol.Widths(n)
		wantDeviation(in.T, "the masks", masks, math.Ldexp(1, bits)/math.Sqrt(3), 0.05)
		for _, mask := range masks {
			if in.seen[mask] != "" {
				in.Fatalf("a mask of round %d has served before", in.number)
			}
			in.seen[mask] = "a mask"
		}
	}
}

// Rules 2, 4 and 6, and the noise that ceremonyDistance assumes.
func TestWhatACeremonyOpensIsFloodedAndMasked(t *testing.T) {
	for preset, parties := range map[string]int{"lut": 2, "gate": 16} {
		t.Run(fmt.Sprint(preset, "/", parties), func(t *testing.T) {
			m := meet(tfheEvaluator(junkBackend(), preset, 16, parties))
			in := &inspector{T: t, meeting: m, w: m.round.Inner().Ring.Begin(), seen: map[float64]string{}}
			var keys []backend.Polys
			for _, p := range m.parties {
				keys = append(keys, m.round.HelperSecret(in.w, p))
				in.fresh("helper secret", coefficients(in.w.Ring, 1, 1, plus(keys[len(keys)-1])))
			}
			in.own, in.key = keys[0], in.w.Set(in.w.Temp(keys[0].Basis, 1), rlwe.Terms(keys...)...)
			wantDeviation(t, "the helper key", coefficients(in.w.Ring, 1, 1, plus(in.key)), math.Sqrt(float64(parties)*2/3), 0.05)
			for m.number <= 7 {
				if m.round.Skippable() {
					in.inspect(share{Must(makePart(m.parties[0], m.round, 0))})
					m.round, m.number = Must(m.round.Skip()), m.number+1
					continue
				}
				shares, sum := m.answers()
				in.inspect(shares[0])
				m.finish(sum)
			}
			Check(in.w.End())
		})
	}
}

// Rule 2.
func TestEachCeremonyHasRandomnessOfItsOwn(t *testing.T) {
	m := meet(tfheEvaluator(junkBackend(), "gate", 4, 1))
	other := m.Attempt()
	ring := m.round.Inner().Ring
	common := func(r *protocol.Round) []float64 { return coefficients(ring, 1, 1, backend.Term{X: r.Common(0)}) }
	if protocol.CeremonySeed(other) == protocol.CeremonySeed(m.attempt) || slices.Equal(common(m.round), common(Must(protocol.Ceremony(m.ev, other)))) {
		t.Error("two attempts have the same common polynomials")
	}
	// Two participants with one secret, in one attempt, differ by their private seeds alone.
	twin := Must(protocol.Join(m.attempt, 1, m.Secrets[1], nil))
	for m.round != nil {
		shares, sum := m.answers()
		for part := range shares[0] {
			if bytes.Equal(shares[0][part], Must(makePart(twin, m.round, part))) {
				t.Errorf("part %d of round %d does not depend on the private seed", part, m.number)
			}
		}
		m.finish(sum)
	}
}

// Rule 7, with the top bit of a word modulo 2^32 among the lies.
func TestEveryRoundOfACeremonyIsChecked(t *testing.T) {
	m := meet(tfheEvaluator(junkBackend(), "gate", 4, 2))
	sizes, follower := protocol.CeremonySizes(m.ev.Setting().Preset), Must(protocol.Ceremony(m.ev, m.attempt))
	var made, followed []protocol.KeyPart
	for m.round != nil {
		shares, sum := m.answers()
		if size := len(slices.Concat(sum...)); size != sizes[m.number-1] {
			t.Errorf("round %d has %d bytes, but %d were announced", m.number, size, sizes[m.number-1])
		}
		if err := check(m.round, 0, sum, shares); err != nil {
			t.Fatalf("round %d: %v", m.number, err)
		}
		last, tries := len(sum)-1, 1
		if len(sum[last]) < 100<<10 {
			tries = 32
		}
		lie := sum.with(last, slices.Clone(sum[last]))
		if lie[last][3] ^= 0x80; m.round.NewFingerprint([32]byte{}).Add(last, lie[last]) != nil {
			lie[last] = make([]byte, len(lie[last])) // the residue was no longer reduced
		}
		for challenge := range tries {
			if err := check(m.round, byte(challenge), lie, shares); !errors.Is(err, protocol.ErrFalseAggregate) {
				t.Errorf("round %d: a false aggregate gives %v", m.number, err)
			}
		}
		if follower.Skippable() {
			follower = Must(follower.Skip())
		} else {
			o := Must(follower.Finalize(sum.part))
			follower, followed = o.Next, append(followed, o.Parts...)
		}
		made = append(made, m.finish(sum).Parts...)
	}
	if m.number-1 != len(sizes) || follower != nil {
		t.Errorf("%d rounds, but %d were announced", m.number-1, len(sizes))
	}
	layout := m.ev.Inner().Parts()
	if len(followed) != 1 || layout[followed[0].Index].Key != cggi.PublicKey || !bytes.Equal(followed[0].Bodies, made[0].Bodies) {
		t.Errorf("a node that skips has %d parts, and not just the key that encrypts", len(followed))
	}
}

func TestOnlyTheCombinerNeedsTheProducts(t *testing.T) {
	const combiner = 2
	m := meet(tfheEvaluator(junkBackend(), "lut", 4, 2))
	wantError(t, errorOf(protocol.CeremonyLedBy(m.ev, m.attempt, 3)), schemes.ErrMismatch, "must take part")
	// Each party has two ceremonies with one seed. Their keys must be the same, although one party never sees the led one's products.
	led, twins := make([]*protocol.Round, 2), make([]*protocol.Participant, 2)
	for i, p := range m.parties {
		led[i], twins[i] = Must(protocol.CeremonyLedBy(m.ev, m.attempt, combiner)), Must(m.Join(m.attempt, i+1))
		*rlwe.SeedBytes(twins[i].Inner()) = *rlwe.SeedBytes(p.Inner())
	}
	var skipped []int
	for m.round != nil {
		shares := Each(make([]share, 2), func(i int) share {
			return Each(make(share, m.round.Parts()), func(part int) []byte { return Must(makePart(twins[i], led[i], part)) })
		})
		sum, place := add(m.attempt, led[0], shares...), m.number-1
		_, usual := m.answers()
		want := m.finish(usual).Parts
		for i, r := range led {
			if r.Needless(i + 1) {
				led[i], skipped = Must(r.Skip()), append(skipped, place)
				continue
			}
			o := Must(r.Finalize(sum.part))
			if led[i] = o.Next; !reflect.DeepEqual(o.Parts, want) {
				t.Errorf("party %d has other keys after round %d", i+1, place+1)
			}
		}
	}
	if want := protocol.CeremonyProducts(m.ev.Setting().Preset); len(want) != 2 || !slices.Equal(skipped, want) {
		t.Errorf("the rounds %v were needless, and %v open products", skipped, want)
	}
}

// watched is a backend that knows which of its buffers have not been overwritten with zeros.
type watched struct {
	backend.Backend
	written map[backend.Buffer]bool
}

func (b *watched) Ring(p *backend.Params) (backend.Ring, error) {
	ring, err := b.Backend.Ring(p)
	return watchedOps{ring, b}, err
}

type watchedOps struct {
	backend.Ring
	owner *watched
}

func (r watchedOps) Alloc(basis backend.Basis, count int, place backend.Place) (backend.Polys, error) {
	p, err := r.Ring.Alloc(basis, count, place)
	if r.owner.written != nil {
		r.owner.written[p.Buf] = true
	}
	return p, err
}

func (r watchedOps) Eval(dst backend.Polys, form backend.Form) error {
	if len(form.Terms)+len(form.Noise) == 0 && form.Lift == nil && dst.Count*dst.Basis.Len() == dst.Buf.Rows() {
		delete(r.owner.written, dst.Buf)
	}
	return r.Ring.Eval(dst, form)
}

func TestAPartyKeepsNoSecretOfACeremonyButItsShamirShare(t *testing.T) {
	HoldCollector(t)
	b := &watched{Backend: junkBackend()}
	m := meet(tfheEvaluator(b, "lut", 4, 1))
	p := m.parties[0]
	before, _ := b.Memory()
	for m.round != nil {
		var sum share
		for part := range m.round.Parts() {
			sum = append(sum, Must(makePart(p, m.round, part))) // this also computes what is public
			b.written = map[backend.Buffer]bool{}
			Must(makePart(p, m.round, part))
			if len(b.written) != 1 {
				t.Errorf("part %d of round %d leaves %d buffers unerased besides the share", part, m.number, len(b.written)-1)
			}
			b.written = nil
		}
		m.finish(sum)
	}
	if after, _ := b.Memory(); after != before {
		t.Errorf("the ceremony still holds %d bytes", after-before)
	}

	sharing := protocol.Sharing{Holders: []int{1}, Threshold: 1}
	receiver := Must(protocol.NewReceiver(m.Evaluator, m.Participants, sharing, 1))
	Check(receiver.Add(1, Must(p.Deal(sharing, 1))))
	share := Must(receiver.Secret())
	p.Close()
	m.Free()
	if *rlwe.SeedBytes(p.Inner()) != [32]byte{} || errorOf(p.Deal(sharing, 1)) == nil {
		t.Error("the private seed outlives Close")
	}
	if live, _ := b.Memory(); live != int64(8*share.Inner().Poly.Buf.Rows()*m.Setting().Preset.N()) {
		t.Errorf("%d bytes are live, which is not just the share", live)
	}
}

func TestAnAbandonedCeremonyReturnsItsMemory(t *testing.T) {
	HoldCollector(t)
	for _, rounds := range []int{1, 4} {
		b := junkBackend()
		m := meet(tfheEvaluator(b, "gate", 4, 1))
		before, _ := b.Memory()
		for range rounds {
			_, sum := m.answers()
			m.finish(sum)
		}
		m.answers()
		m.round.Free()
		if after, _ := b.Memory(); after != before || errorOf(makePart(m.parties[0], m.round, 0)) == nil {
			t.Errorf("after %d rounds, %d bytes stay", rounds, after-before)
		}
	}
}
