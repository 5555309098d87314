//go:build cuda || emulate

package engine

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/internal/backend"
)

// large reports whether to run sizes that take the emulator minutes.
func large() bool { return !testing.Short() && (onCard || os.Getenv("WITAN_LONG") != "") }

// tunings force each way that the engine has to compute the same thing.
var tunings = map[string]tuning{
	"default":  defaultTuning,
	"integers": defaultTuning, // on a card with slow FP64
	"fused":    {stripWork: math.MaxInt, redrawWork: math.MaxInt, keptTenths: 10, fineChunks: 1 << 20, shareWarps: 1 << 20, busyWarps: 1 << 20, scratchBytes: 256 << 20, bounceBytes: 8 << 20, tableBytes: 4 << 20},
	"apart":    {denseBlocks: 1 << 20, manyBlocks: 1 << 20, spreadWork: 1024, shareWarps: 1 << 20, keptBytes: 64 << 10, fewTiles: 1 << 20, smallBlocks: 1 << 20, busyBlocks: 1 << 20, busyWarps: 1 << 20, scratchBytes: 1, bounceBytes: 512 << 10, tableBytes: 4 << 20},
	"large":    {scratchBytes: 256 << 20, bounceBytes: 8 << 20, tableBytes: 4 << 20},
}

func TestOperationsEqualTheCPU(t *testing.T) {
	for logN := backend.MinLogN; logN <= backend.MaxLogN; logN++ {
		// Each degree has its own rounds of the column pass, but a few primes show them.
		widths, rounds := edgeWidths, 24>>(logN-backend.MinLogN)
		if large() {
			rounds = max(4*rounds, 3)
		} else if rounds < 6 {
			widths, rounds = []int{61, 58, 50}, 1
		}
		p := newParams(t, logN, widths...)
		for name, tuning := range tunings {
			slow := name == "integers"
			t.Run(fmt.Sprintf("logN=%d/%s", logN, name), func(t *testing.T) {
				// The emulator takes each larger degree in only some of the ways.
				if !onCard && !large() && logN > 9 && (logN == 16 || slow || (name == "default") != (logN%2 == 0)) {
					t.Skip("slow; WITAN_LONG=1 runs it")
				}
				t.Parallel()
				b := newTwin(t)
				b.tuning, b.limits.SlowDoubles = tuning, slow
				r := newRandom(t, b, p, uint64(name[0]))
				for i := range rounds * len(operations) {
					if err := r.run(i); err != nil {
						t.Fatalf("operation %d (%s): %v", i, operations[i%len(operations)].name, err)
					}
				}
			})
		}
	}
}

func TestTheMostPrimes(t *testing.T) {
	r := newRandom(t, newTwin(t), newParams(t, 8, slices.Repeat([]int{61, 50, 61, 47}, backend.MaxPrimes/4)...), 1)
	for i := range 3 * len(operations) {
		if err := r.run(i); err != nil {
			t.Fatalf("operation %d: %v", i, err)
		}
	}
}

func TestBadInputIsRefusedAndForgotten(t *testing.T) {
	r := newRandom(t, newTwin(t), newParams(t, 9, 61, 50, -16), 1)
	p := r.polys(r.p.All(), 2)
	packed := make([]byte, r.p.PackedSize(p.Basis, p.Count))
	for _, at := range []int{0, len(packed) / 2, len(packed) - 8} {
		copy(packed[at:], slices.Repeat([]byte{0xff}, 8))
		if err := r.ring.Unpack(p, packed); !errors.Is(err, backend.ErrUnreduced) {
			t.Errorf("ones at byte %d gave %v", at, err)
		}
		clear(packed)
		if err := r.ring.Unpack(p, packed); err != nil {
			t.Error(err)
		}
	}
	for _, value := range []float64{math.NaN(), math.Inf(-1), 1e300} {
		values := make([]float64, p.Count*r.p.N)
		values[len(values)-1] = value
		if err := r.ring.Encode(p, backend.Reals{Values: values, Scale: 0x1p90, Slots: true}); !errors.Is(err, errNotFinite) {
			t.Errorf("encoding %g gave %v", value, err)
		}
	}
	for value, want := range map[float64]error{4: nil, -4.000001: backend.ErrTooLarge, math.Inf(1): backend.ErrTooLarge, math.NaN(): backend.ErrTooLarge} {
		values := make([]float64, p.Count*r.p.N)
		values[r.p.N+6], values[r.p.N+7] = 3, value
		if err := r.ring.Encode(p, backend.Reals{Values: values, Scale: 1, Slots: true, MaxSquare: 25}); !errors.Is(err, want) {
			t.Errorf("encoding 3%+gi within 5 gave %v", value, err)
		}
	}
	for excess, want := range []error{nil, backend.ErrUnreduced} {
		words := make([]uint64, p.Count*len(r.p.Primes)*r.p.N)
		words[len(words)-1] = r.p.Primes[2] - 1 + uint64(excess)
		if err := r.ring.WriteSlots(p, words); !errors.Is(err, want) {
			t.Errorf("a slot of q%+d gave %v", excess-1, err)
		}
	}
}

func TestForeignAndFreedBuffersAreRefused(t *testing.T) {
	r := newRandom(t, open(t, 0), newParams(t, 8, 50), 1)
	p, foreign := r.polys(1, 1), newRandom(t, open(t, 0), r.p, 1).polys(1, 1)
	if err := r.ring.NTT(p, foreign); err == nil || !strings.Contains(err.Error(), "another backend") {
		t.Errorf("a foreign buffer gave %v", err)
	}
	p.Free()
	if err := r.ring.NTT(p, p); err == nil || !strings.Contains(err.Error(), "freed") {
		t.Errorf("a freed buffer gave %v", err)
	}
}
