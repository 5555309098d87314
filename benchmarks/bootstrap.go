package benchmarks

import (
	"context"
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/testkit"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/ckks"
)

// BootstrapSet is B16, the parameters of HEonGPU's published bootstrapping, on a ring
// of the given degree; tests take a small one. Its secret is uniform ternary, where
// HEonGPU's has weight 192 and so less noise.
func BootstrapSet(logN int) Set {
	// It has five digits too, but fills each up to the size of P. So a lower level has fewer.
	set := peerSet("B16", logN, 0x1p40, slices.Concat(bits(1, 60), bits(9, 40), bits(3, 39), bits(8, 60), bits(4, 56)), bits(5, 61), 7, 7)
	// The slim order ends on the primes that the regular one spends last, so those are not reserved.
	set.Preset().Inner().Bootstrap = &rlwe.Bootstrap{
		Reserved: 12, ToSlots: 4, Reduction: 8, ToCoefficients: 3, Babies: 16, Shift: 9, SlimShift: 6,
	}
	return set
}

// bootstrapping is a row before it is measured.
type bootstrapping struct {
	Row
	set       Set
	threshold int
	options   ckks.BootstrapOptions
}

func bootstrappings(peer Set) []bootstrapping {
	own := Set{Name: schemes.BootstrapPreset, Scheme: schemes.CKKS, Preset: func() *schemes.Preset {
		return must(schemes.PresetByName(schemes.BootstrapPreset))
	}}
	row := func(set Set, operation string, threshold, parties int, o ckks.BootstrapOptions) bootstrapping {
		o.Weight = threshold * rlwe.SparseWeight
		return bootstrapping{Row: Row{Kind: "bootstrap", Set: set.Name, Operation: operation, Parties: parties}, set: set, threshold: threshold, options: o}
	}
	return []bootstrapping{
		row(peer, "bootstrap", 1, 1, ckks.BootstrapOptions{Passes: 1}),
		row(peer, "bootstrap_slim", 1, 1, ckks.BootstrapOptions{Passes: 1, Slim: true}),
		row(own, "bootstrap", 3, 4, ckks.BootstrapOptions{Passes: 1}),
		row(own, "bootstrap_iterated", 3, 4, ckks.BootstrapOptions{}),
	}
}

// measureBootstrap adds the rows of kind bootstrap.
func (report *Report) measureBootstrap(ctx context.Context, b backend.Backend, o Options) {
	for _, op := range bootstrappings(BootstrapSet(backend.MaxLogN)) {
		if !o.keeps(op.Name()) {
			continue
		}
		if o.begin(op.set); report.attempt(ctx, op.Row, func() { op.measure(b, o) }) {
			report.Rows = append(report.Rows, op.Row)
		}
	}
}

func (op *bootstrapping) measure(b backend.Backend, o Options) {
	f := op.prepare(b, o.Memory)
	defer f.whole.end()
	defer f.row.end()
	op.time(f.fixture, f.call, o)
	out := own(&f.whole, must(f.call.run()).(*schemes.Ciphertext))
	op.Precision, op.Levels = f.precision(out), f.levelsLeft(out)
	op.Note = fmt.Sprintf("%.1f bits, %d levels left, passes: %d", op.Precision, op.Levels, f.passes)
	if op.Checked = !o.SkipCheck; op.Checked {
		oracle := op.prepare(oracleFor(b), 0)
		defer oracle.whole.end()
		calls := map[*fixture]call{f.fixture: f.call, oracle.fixture: oracle.call}
		compare(operation{op.Row, func(f *fixture) call { return calls[f] }}, f.fixture, oracle.fixture)
	}
}

// bootstrapFixture is a group with its keys, and a ciphertext of want at the lowest level.
type bootstrapFixture struct {
	*fixture
	parties *testkit.Group
	plan    *ckks.Bootstrapping
	want    *schemes.Plaintext
	passes  int
	call    call
}

// prepare refuses keys of more than memory bytes, unless that is 0.
func (op *bootstrapping) prepare(b backend.Backend, memory int64) *bootstrapFixture {
	ev := must(schemes.NewEvaluator(schemes.BackendOf(b), schemes.Setting{Preset: op.set.Preset(), Parties: op.Parties}))
	f := &bootstrapFixture{fixture: &fixture{Set: op.set, Evaluator: ev, ring: ev.Inner()}}
	f.plan = must(ckks.NewBootstrapping(ev.Setting(), op.options))
	for _, level := range f.plan.Galois() { // every key is read at least once
		f.call.floor.rows += len(f.ring.Digits(level)) * f.ring.Extended(level).Len()
	}
	if need := 2 * 8 * int64(f.call.floor.rows) * int64(f.ring.N); memory > 0 && need > memory {
		check(&backend.MemoryError{Needed: need, Free: memory})
	}
	if err := catch(func() { f.fill(op) }); err != nil {
		f.row.end()
		f.whole.end()
		check(err)
	}
	return f
}

func (f *bootstrapFixture) fill(op *bootstrapping) {
	g := own(&f.whole, must(testkit.NewOn(f.Evaluator, op.Parties, uint64(op.Parties))))
	if op.threshold < op.Parties {
		check(g.Share(protocol.Sharing{Holders: g.Participants, Threshold: op.threshold}))
	}
	check(g.MakePublicKey())
	check(g.MakeBootstrappingKeys(f.plan))
	draw := func(r *rand.Rand) complex128 { return complex(2*r.Float64()-1, 2*r.Float64()-1) }
	values, bound := filled(f.fixture, f.ring.N/2, 1, draw), math.Sqrt2
	if op.options.Slim {
		for i, v := range values {
			values[i], bound = complex(real(v), 0), 1
		}
	}
	m := must(f.Setting().CKKS(bound, f.plan.OutputLevel()))
	f.parties, f.want = g, own(&f.whole, must(ckks.EncodeComplex(f.Evaluator, m, values)))
	fresh := own(&f.row, must(f.EncryptWithSeed(f.want, g.Keys.Public, g.Seed())))
	ct := own(&f.whole, must(f.Lower(fresh, f.plan.InputLevel())))
	f.passes = f.plan.Passes(ct.Meta())
	bootstrapper := own(&f.whole, must(ckks.NewBootstrapper(f.Evaluator, f.plan)))
	f.call.run = func() (result, error) { return bootstrapper.Bootstrap(ct, &g.Keys) }
	f.row.end()
}

// precision is −log₂ of the mean distance of the slots from those that were encrypted.
func (f *bootstrapFixture) precision(ct *schemes.Ciphertext) float64 {
	distance, mean := make([]complex128, f.ring.N/2), 0.0
	difference := own(&f.row, must(f.SubPlain(ct, f.want)))
	check(ckks.DecodeComplex(own(&f.row, must(f.Decrypt(difference, f.parties.Whole))), distance))
	for _, d := range distance {
		mean += cmplx.Abs(d) / float64(len(distance))
	}
	return -math.Log2(mean)
}

// levelsLeft counts the products that fit before the next bootstrapping, and keep the values.
func (f *bootstrapFixture) levelsLeft(ct *schemes.Ciphertext) (levels int) {
	for least := f.precision(ct) / 2; ct.Meta().Level() > f.plan.InputLevel(); levels++ {
		ct = own(&f.row, must(f.Rescale(own(&f.row, must(f.MulReal(ct, 1))))))
		if f.precision(ct) < least {
			break
		}
	}
	return levels
}
