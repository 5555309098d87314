package bootstrap

import (
	"fmt"
	"math"
	"testing"

	"github.com/witan-fhe/witan/schemes"
)

func TestRangeFollowsTheWeight(t *testing.T) {
	for weight, want := range map[int]int{32: 16, 64: 28, 128: 43, 256: 62, 512: 90} {
		if got := Range(weight); got != want {
			t.Errorf("weight %d has range %d, want %d", weight, got, want)
		}
	}
}

func plan(t *testing.T, parties int, o Options) *Plan {
	t.Helper()
	preset, err := schemes.PresetByName(schemes.BootstrapPreset)
	if err != nil {
		t.Fatal(err)
	}
	p, err := NewPlan(schemes.Setting{Preset: preset, Parties: parties}, o)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// No ciphertext of a test ever reaches the ends of the range, so they are tried in the clear.
func TestReductionHoldsOverTheWholeRange(t *testing.T) {
	for weight := 32; weight <= maxWeight; weight += 32 {
		r, k := plan(t, weight/32, Options{Weight: weight}).reduction, float64(Range(weight))
		_, fixed := r.errors()
		for integer := -k; integer <= k; integer++ {
			for _, fraction := range []float64{-maxFraction, -maxFraction / 3, 0, maxFraction / 2, maxFraction} {
				if math.Abs(integer+fraction) > k {
					continue
				}
				values, _ := r.evaluate(integer + fraction)
				if miss := math.Abs(values[len(values)-1]-math.Sin(2*math.Pi*fraction)) / (2 * math.Pi); miss > fixed {
					t.Fatalf("weight %d: at %g the sine is off by %g, beyond %g", weight, integer+fraction, miss, fixed)
				}
			}
		}
	}
}

// These are the figures of docs/parameters.md.
func TestRoomOfTheRealPreset(t *testing.T) {
	for _, c := range []struct {
		parties int
		options Options
		want    string
	}{
		{2, Options{Weight: 64}, "K 28, 15 keys of 895 MB, 7 passes of 82 switches, depth 6, 27 bits"},
		{4, Options{Weight: 96}, "K 36, 15 keys of 895 MB, 7 passes of 82 switches, depth 6, 25 bits"},
		{4, Options{Weight: 96, Slots: 256}, "K 36, 21 keys of 1460 MB, 6 passes of 44 switches, depth 6, 25 bits"},
		{4, Options{Weight: 96, Slim: true}, "K 36, 15 keys of 828 MB, 7 passes of 70 switches, depth 5, 24 bits"},
		{4, Options{Weight: 128}, "K 43, 15 keys of 895 MB, 8 passes of 84 switches, depth 6, 25 bits"},
		{8, Options{Weight: 256}, "K 62, 15 keys of 893 MB, 8 passes of 84 switches, depth 5, 25 bits"},
		{128, Options{Weight: 512}, "K 90, 15 keys of 893 MB, 10 passes of 86 switches, depth 5, 20 bits"},
	} {
		p := plan(t, c.parties, c.options)
		m, err := p.Setting.CKKS(1, p.InputLevel)
		if err == nil {
			m, err = m.Encrypt()
		}
		out, shifts, _ := p.Twin(m)
		released, _ := out.Release()
		bytes := 0
		for _, level := range p.Galois() {
			bytes += p.Setting.Preset.GaloisKeySize(level)
		}
		got := fmt.Sprintf("K %d, %d keys of %d MB, %d passes of %d switches, depth %d, %d bits", Range(p.Weight), len(p.Galois()), bytes/1e6,
			len(shifts), p.KeySwitches(), out.Depth()-m.Depth(), int(-math.Log2(released.Tolerance())))
		if err != nil || got != c.want {
			t.Errorf("%d parties, %+v: got %q and %v, want %q", c.parties, c.options, got, err, c.want)
		}
	}
}
