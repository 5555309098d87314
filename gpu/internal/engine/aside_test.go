//go:build cuda || emulate

package engine

import (
	"slices"
	"testing"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/cpu"
	"github.com/witan-fhe/witan/internal/testkit"
)

// overtaking counts the operations that run aside. On the emulator it runs them before all that they may overtake on a card.
type overtaking struct {
	kernels.Driver
	queued, held []func() error
	asides       int
}

func (d *overtaking) Launch(l kernels.Launch, args []byte) error {
	if onCard {
		return d.Driver.Launch(l, args)
	}
	args = slices.Clone(args)
	d.held = append(d.held, func() error { return d.Driver.Launch(l, args) })
	return nil
}

func (d *overtaking) Flush(aside bool) error {
	if aside {
		d.asides++
		d.queued, d.held = d.held, d.queued
	}
	d.queued, d.held = append(d.queued, d.held...), nil
	return d.Driver.Flush(aside)
}

func (d *overtaking) Sync() error {
	for _, launch := range append(d.queued, d.held...) {
		testkit.Check(launch())
	}
	d.queued, d.held = nil, nil
	return d.Driver.Sync()
}

func TestFormsThatRunAsideEqualTheCPU(t *testing.T) {
	driver := &overtaking{Driver: openDriver(t)}
	device := New(driver, Options{})
	defer func() { testkit.Check(device.Close()) }()
	p, rounds := newParams(t, 8, 61, 50), 150
	if onCard {
		p, rounds = newParams(t, 14, 61, 50), 600
	}
	var results [2][][]uint64
	for side, b := range []backend.Backend{device, cpu.New()} {
		r := newRandom(t, b, p, 1)
		fresh := func() backend.Polys { return testkit.Must(r.ring.Alloc(p.All(), 1, backend.OnDevice)) }
		scale, values := slices.Repeat(backend.Scalars{3}, 2), make([]backend.Polys, 6)
		for i := range values {
			values[i] = fresh()
			testkit.Check(r.ring.Eval(values[i], backend.Form{}))
		}
		for range rounds {
			for range 1 + r.IntN(4) {
				at := r.Perm(len(values))
				dst, x := values[at[0]], values[at[1]]
				form := backend.Form{Terms: []backend.Term{{X: backend.Of(x)}}, Noise: []backend.Noise{{Stream: r.stream(), Distribution: backend.Flood, Bits: 40}}}
				switch r.IntN(8) {
				case 0:
					testkit.Check(r.ring.NTT(dst, x))
					continue
				case 1: // The new memory is what an earlier form may still read.
					dst.Free()
					dst = fresh()
					values[at[0]] = dst
				case 2: // A table is uploaded, and the next forms use it.
					scale = slices.Repeat(backend.Scalars{r.Uint64N(1 << 40)}, 2)
				case 3, 4: // So is the scratch memory of a lift.
					dst.Free()
					form.Lift = &backend.Lift{Src: fresh(), Terms: []backend.Term{{X: backend.Of(x)}}}
					dst = fresh()
					values[at[0]] = dst
				}
				form.Terms[0].Scale, form.Followed = scale, r.oneIn(4)
				if testkit.Check(r.ring.Eval(dst, form)); form.Lift != nil {
					form.Lift.Src.Free()
				}
			}
			testkit.Check(b.Sync())
			for _, v := range values {
				words := make([]uint64, 2*p.N)
				testkit.Check(r.ring.Read(words, v))
				results[side] = append(results[side], []uint64{words[0], words[len(words)-1]})
			}
		}
	}
	if !slices.EqualFunc(results[0], results[1], slices.Equal) {
		t.Error("the results differ")
	}
	if driver.asides < rounds/10 {
		t.Errorf("only %d forms ran aside", driver.asides)
	}
}
