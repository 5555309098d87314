//go:build cuda || emulate

package engine

import (
	"errors"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/testkit"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/ckks"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// megabytes returns a call that allocates so many MiB.
func megabytes(t *testing.T, b *Backend) func(int) (backend.Polys, error) {
	ring := must(b.Ring(newParams(t, 14, 50)))
	return func(size int) (backend.Polys, error) { return ring.Alloc(1, 8*size, backend.OnDevice) }
}

func TestThePoolGrowsOnDemandUpToItsLimit(t *testing.T) {
	b := open(t, 10<<20)
	alloc := megabytes(t, b)
	if _, held := b.Memory(); held != 0 {
		t.Fatalf("a new backend holds %d bytes", held)
	}
	first := must(alloc(6))
	_, err := alloc(5)
	if full, ok := errors.AsType[*backend.MemoryError](err); !ok || full.Needed != 5<<20 || full.Free != 4<<20 {
		t.Fatalf("beyond the limit: %v", err)
	}
	first.Free()
	first.Free()
	second := must(alloc(9)) // only if the idle block is given back
	defer second.Free()
	if live, held := b.Memory(); live != 9<<20 || held != live {
		t.Errorf("%d bytes live and %d held", live, held)
	}
}

func TestShrinkingScratchReusesLargerBlocks(t *testing.T) {
	b := New(openDriver(t), Options{})
	defer b.Close()
	for size := 64; size >= 32; size-- {
		if err := b.do(nil, func() { b.borrow(size << 17) }); err != nil {
			t.Fatal(err)
		}
		if _, held := b.Memory(); held != 8<<20 {
			t.Fatalf("after scratch of 8 down to %d/8 MiB, %d bytes are held", size, held)
		}
	}
	kept := must(megabytes(t, b)(5))
	defer kept.Free()
	if live, _ := b.Memory(); live != 5<<20 {
		t.Errorf("a buffer of 5 MiB keeps %d bytes", live)
	}
}

func TestScratchWastesNothingNearTheLimit(t *testing.T) {
	b := open(t, 16<<20)
	must(megabytes(t, b)(12)).Free()
	if err := b.do(nil, func() { b.borrow(4 << 20); b.borrow(10 << 20) }); err != nil {
		t.Error(err)
	}
}

func TestAFullCardGivesNeededAndFreeBytes(t *testing.T) {
	b := open(t, 0)
	alloc := megabytes(t, b)
	_, err := alloc(1 << 20)
	if full, ok := errors.AsType[*backend.MemoryError](err); !ok || full.Needed != 1<<40 || full.Free <= 0 {
		t.Fatalf("a terabyte gave %v", err)
	}
	must(alloc(1)).Free()
}

func TestLostBuffersAreReclaimed(t *testing.T) {
	alloc := megabytes(t, open(t, 4<<20))
	for range 6 {
		if _, err := alloc(3); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnOperationThatCannotFitLeavesTheBackendUsable(t *testing.T) {
	b := newTwin(t)
	r := newRandom(t, b, newParams(t, 9, 61, 50, 40), 1)
	dst, src := r.polys(3, 2), r.polys(3, 1)
	op := backend.KeySwitch{Dst: [2]backend.Polys{dst.At(0), dst.At(1)}, Src: src, Digits: []backend.Basis{1, 2}, Special: 4}
	op.Key = [2]backend.Operand{r.plainOperand(7, 2), r.plainOperand(7, 2)}
	// Each limit makes the operation fail at a later step.
	failures := 0
	for b.device.limit = 1; r.ring.KeySwitch(op) != nil; b.device.limit += 4096 {
		if failures++; failures > 20 {
			b.device.limit += 64 << 10
		}
		if failures > 200 {
			t.Fatal(r.ring.KeySwitch(op))
		}
	}
	if b.device.limit = 0; failures == 0 {
		t.Error("the limit stopped nothing")
	}
}

func TestMemoryStaysFlat(t *testing.T) {
	b := open(t, 0)
	r := newRandom(t, b, newParams(t, 8, 61, 50, 47, 30), 1)
	period := 100
	if large() {
		period = 1000
	}
	var held, free [11]int64
	for round := range held {
		r = newRandom(t, b, r.p, 1)
		for i := range period {
			if err := r.run(i); err != nil {
				t.Fatal(err)
			}
		}
		var live int64
		if live, held[round] = b.Memory(); live != 0 {
			t.Fatalf("%d bytes are live", live)
		}
		free[round] = b.driver.Available()
	}
	t.Logf("after every %d operations: %d bytes held, %d free on the device", period, held, free)
	if slices.Max(held[:]) != held[1] { // The draws that the first round keeps take blocks that the second needs again.
		t.Errorf("the pool grew: %d", held)
	}
}

func TestTheTableCacheIsBounded(t *testing.T) {
	b := newTwin(t)
	r := newRandom(t, b, newParams(t, 8, 61, 50), 1)
	const tableCacheBytes = 4 << 20
	b.tuning.tableBytes = tableCacheBytes
	p, only := r.polys(3, 1), make([]backend.Basis, 32<<10)
	for i := range 3 * tableCacheBytes / (8 * len(only)) {
		only[0], only[1] = backend.Basis(1+i%3), backend.Basis(i)
		if err := r.ring.Eval(p, backend.Form{Terms: []backend.Term{{Scale: backend.Scalars{2, 3}, Only: only}}}); err != nil {
			t.Fatal(err)
		}
	}
	if _, held := b.Memory(); held > tableCacheBytes+2*tableSlabBytes {
		t.Errorf("%d bytes are held", held)
	}
}

func TestManyGoroutinesShareABackend(t *testing.T) {
	b, p := newTwin(t), newParams(t, 9, 61, 50, 47, 30)
	var all sync.WaitGroup
	for seed := range uint64(8) {
		r := newRandom(t, b, p, seed)
		all.Go(func() {
			for i := range 3 * len(operations) {
				if err := r.run(i); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
}

func TestUsedNoiseIsErased(t *testing.T) {
	b := open(t, 0)
	b.junk = false
	r := newRandom(t, b, newParams(t, 9, 61, 50), 1)
	dst := must(r.ring.Alloc(3, 3, backend.OnDevice))
	defer dst.Free()
	noise := []backend.Noise{{Distribution: backend.Error}, {Distribution: backend.Flood, Bits: 70}}
	for _, form := range []backend.Form{
		{Noise: noise}, {Noise: noise, Coefficients: true}, {Noise: noise, Terms: []backend.Term{{X: backend.Of(dst)}}},
		{Lift: &backend.Lift{Src: backend.Unstored(3, 3), Noise: noise}},
		{Lift: &backend.Lift{Src: backend.Unstored(3, 3), Noise: noise, Coefficients: true}, Coefficients: true},
	} {
		if err := r.ring.Eval(dst, form); err != nil {
			t.Fatal(err)
		}
		scratch := map[int64]int{sizeClass(3 * 17 * 512): 3 * 17 * 512 / 8, sizeClass(3 * 2 * 8 * 512): 3 * 2 * 512}
		if len(b.device.idle) == 0 {
			t.Fatal("no scratch memory was used")
		}
		for size, idle := range b.device.idle {
			for _, m := range idle {
				var copied kernels.Memory
				err := b.do(nil, func() {
					copied = b.reserve(8 * scratch[size])
					launch(b, fillLaunch(scratch[size]), &kernels.FillArgs{Dst: copied.Address, Src: m.Address, Words: uint64(scratch[size])})
					b.wait()
				})
				if err != nil || slices.Max(copied.Host) != 0 {
					t.Errorf("a block of %d bytes is not erased, or %v", size, err)
				}
			}
		}
	}
}

func TestAClosedBackendRefusesWork(t *testing.T) {
	b := open(t, 0)
	ring := must(b.Ring(newParams(t, 8, 50)))
	p := must(ring.Alloc(1, 1, backend.OnDevice))
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	if err := ring.NTT(p, p); !errors.Is(err, errClosed) {
		t.Errorf("got %v", err)
	}
	p.Free()
}

func TestDefaultGaloisKeysSpillToTheHost(t *testing.T) {
	preset, limit := must(schemes.PresetByName("n15")), int64(4<<20)
	if onCard {
		if testing.Short() {
			t.Skip("makes gigabytes of keys")
		}
		preset, limit = benchmarkPreset(t, "C16"), 1<<30
	}
	b := open(t, limit)
	ev := must(schemes.NewEvaluator(schemes.BackendOf(b), schemes.Setting{Preset: preset, Parties: 2}))
	g := must(testkit.NewOn(ev, 2, 1))
	defer g.Free()
	if err := g.MakePublicKey(); err != nil {
		t.Fatal(err)
	}
	for _, element := range preset.DefaultElements() {
		if err := g.MakeGaloisKeys(preset.TopLevel(), element); err != nil {
			t.Fatal(err)
		}
	}
	t.Logf("%d keys: %d bytes on the device and %d on the host", len(g.Keys.Galois), b.device.held, b.host.held)
	if b.host.held == 0 || b.device.held > limit {
		t.Fatal("the keys did not move to the host")
	}
	ct := must(g.Seal(ckks.Encode(ev, must(ev.Setting().CKKS(1, preset.TopLevel())), []float64{0.5, 0.25})))
	total := must(ev.SumSlots(ct, 1, ct.Meta().Slots(), &g.Keys))
	values := make([]float64, 8)
	if err := ckks.Decode(must(ev.Decrypt(total, g.Whole)), values); err != nil || math.Abs(values[7]-0.75) > 1e-3 {
		t.Errorf("the slots sum to %v, error %v", values, err)
	}
}
