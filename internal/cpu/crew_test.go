package cpu

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/witan-fhe/witan/internal/backend"
)

func TestCrewRunsEveryTaskOnce(t *testing.T) {
	c := &crew{workers: 5}
	var callers sync.WaitGroup
	for caller := range 6 {
		callers.Go(func() {
			for n := range 200 {
				counts := make([]int, (n+caller)%23)
				c.each(len(counts), func(task int) { counts[task]++ })
				for task, count := range counts {
					if count != 1 {
						t.Errorf("task %d of %d ran %d times", task, len(counts), count)
					}
				}
			}
		})
	}
	callers.Wait()
}

// Tasks that wait for each other end only if every worker has taken one.
func TestCrewUsesEveryWorker(t *testing.T) {
	c := &crew{workers: 7}
	for range 50 {
		var all sync.WaitGroup
		var passed atomic.Int64
		all.Add(c.workers)
		c.each(c.workers, func(int) { all.Done(); all.Wait(); passed.Add(1) })
		if passed.Load() != 7 {
			t.Fatalf("the loop returned after %d of 7 tasks", passed.Load())
		}
	}
}

func TestSharedRowsGiveTheSameBits(t *testing.T) {
	for _, unit := range InstructionSets()[:len(InstructionSets())-1] {
		for logN, workers := range map[int]int{11: 5, 12: 16, 13: 16, 14: 64, 15: 11, 16: 64} {
			t.Run(fmt.Sprint(unit, "/", logN), func(t *testing.T) {
				primes := primesBelow(logN, 50, 61, 40, 55)
				alone := newFixture(t, Options{Instructions: unit, Workers: 1}, logN, primes)
				shared := newFixture(t, Options{Instructions: unit, Workers: workers, Junk: true}, logN, primes)
				if shared.shares(3) == 1 {
					t.Fatal("rows are not shared")
				}
				src, key := alone.fill(0b0111, 2), backend.Operand{Uniform: &backend.Stream{First: 3}}
				var words [2][]uint64
				for side, f := range []fixture{alone, shared} {
					dst := f.alloc(0b0111, 4)
					f.must(f.Eval(dst.At(0), backend.Form{Terms: []backend.Term{{X: backend.Of(src), Y: key}}, Noise: []backend.Noise{{Distribution: backend.Error}}}))
					f.must(f.Eval(dst.At(1), backend.Form{Lift: &backend.Lift{Src: src.Over(0b011)}, Noise: []backend.Noise{{Distribution: backend.Flood, Bits: 70}}}))
					f.must(f.KeySwitch(backend.KeySwitch{
						Dst: [2]backend.Polys{dst.At(2), dst.At(3)}, Src: src.At(0), Key: [2]backend.Operand{key, key},
						Digits: []backend.Basis{0b011, 0b100}, Special: 0b1000, Add: [2]backend.Polys{src.At(1)}, Galois: 5,
					}))
					words[side] = make([]uint64, 12*f.n)
					f.must(f.Read(words[side], dst))
				}
				if !slices.Equal(words[0], words[1]) {
					t.Fatal("the results differ")
				}
			})
		}
	}
}
