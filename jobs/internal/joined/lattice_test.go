package joined

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
)

type wholeSteps struct{}

func (wholeSteps) Steps(x float64) *big.Int { return big.NewInt(int64(x)) }
func (wholeSteps) Value(x *big.Int) float64 { return float64(x.Int64()) }
func (wholeSteps) Suits(float64) bool       { return true }

func TestALatticeFindsEveryModulusThatFewValuesMiss(t *testing.T) {
	random, uneven := rand.New(rand.NewPCG(3, 4)), 0
	const trials = 400
	for range trials {
		column, step := make([]float64, 12+random.IntN(20)), 1+random.IntN(12)
		for i := range column {
			column[i] = float64(step*random.IntN(10) - 30)
		}
		for range random.IntN(9) {
			column[random.IntN(len(column))] += float64(random.IntN(6))
		}
		want := false
		for modulus := 2; modulus < 200; modulus++ {
			classes := make([]int, modulus)
			for _, x := range column {
				classes[(int(x)%modulus+modulus)%modulus]++
			}
			off := len(column) - slices.Max(classes)
			want = want || 0 < off && off <= fewUneven
		}
		r := &Records{Counts: slices.Repeat([]bool{true}, len(column)), Values: [][]float64{column}}
		l := r.lattice(&Query{Scales: []Scale{wholeSteps{}}}, 0, true)
		if (l.coarser != nil) != want {
			t.Fatalf("%v: the coarser lattice is %v", column, l.coarser)
		} else if want {
			uneven++
		}
		// On a grid that fits the lattice, no value needs rounding.
		g := newGrid(r, 0).fitted(r, 0, l)
		for _, x := range column {
			if steps := (x - g.origin) / g.step; math.Abs(steps-math.Round(steps)) > 1e-5 || math.Abs(steps) > gridSize+0.5 {
				t.Fatalf("%v: %g is %f steps from the origin", column, x, steps)
			}
		}
	}
	if uneven < trials/10 || uneven > trials*9/10 {
		t.Errorf("%d of %d columns are uneven, which tests little", uneven, trials)
	}
}
