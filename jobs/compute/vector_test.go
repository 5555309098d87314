package compute_test

import (
	"fmt"
	"math"
	"math/big"
	"testing"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/jobs/compute"
)

type vector = compute.Vector

func TestPlainOperations(t *testing.T) {
	for name, test := range map[string]struct {
		build func(v vector) vector
		want  []float64
	}{
		"arithmetic": {func(v vector) vector { return v.Mul(v).Sub(v.Sum()).Scale(2).Shift(1) }, []float64{-39, -33, -23, -9, 9, 31}},
		"fold":       {func(v vector) vector { return v.Fold(3).Concat(v.Fold(2)) }, []float64{5, 7, 9, 9, 12}},
		"row sums":   {func(v vector) vector { return v.RowSums(3).Add(v.RowSums(2)) }, []float64{9, 9, 13, 22, 26, 26}},
		"rotate":     {func(v vector) vector { return v.Rotate(2).Concat(v.Rotate(-7).Slice(0, 2)) }, []float64{3, 4, 5, 6, 1, 2, 6, 1}},
		"tile":       {func(v vector) vector { return v.Slice(1, 4).Tile(5) }, []float64{2, 3, 4, 2, 3}},
		"polynomial": {func(v vector) vector { return v.Polynomial(1, 0, -1, 0.5) }, []float64{0.5, 1, 5.5, 17, 38.5, 73}},
	} {
		t.Run(name, func(t *testing.T) {
			program := valueOf(func(m *compute.Machine) vector { return test.build(given(m, 0, 6, 1, 2, 3, 4, 5, 6)) })
			near(t, must(compute.RunPlain(t.Context(), members, program))(t).(compute.Result).Reals(), test.want, 1e-11)
		})
	}
}

// The lengths lie on both sides of a row and of a ciphertext, in both schemes.
func TestEveryLengthInBothSchemes(t *testing.T) {
	withoutChains(t)
	operations := map[string]func(m *compute.Machine, x, y vector) vector{
		"product": func(_ *compute.Machine, x, y vector) vector { return x.Mul(y).Sub(x).Shift(3) },
		"sum":     func(_ *compute.Machine, x, y vector) vector { return x.Shift(2).Mul(y.Shift(1)).Shift(1).Sum() },
		"centre":  func(_ *compute.Machine, x, y vector) vector { return x.Sub(y.Sum()).Sum() },
		"rotate":  func(_ *compute.Machine, x, y vector) vector { return x.Rotate(7).Add(y.Rotate(-130)) },
		"concat":  func(_ *compute.Machine, x, y vector) vector { return x.Concat(y.Sum(), y) },
		"slice":   func(_ *compute.Machine, x, _ vector) vector { return x.Slice(x.Len()/2, min(x.Len()/2+3, x.Len())) },
		"fold":    func(_ *compute.Machine, x, y vector) vector { return x.Concat(y).Fold(x.Len()) },
		"row sums": func(_ *compute.Machine, x, y vector) vector {
			return x.Concat(y).RowSums(x.Len() & -x.Len())
		},
		"public": func(m *compute.Machine, x, _ vector) vector {
			c := m.Const(3, 0, -2).Tile(x.Len())
			x = x.Add(m.Const(1, 2).Tile(x.Len())).Mul(m.Const(2).Tile(x.Len())).Sub(m.Const(5).Tile(x.Len()))
			return c.Sub(x.Mul(c)).Concat(x.Sum().Mul(c).Sub(c).Sum())
		},
	}
	for name, operation := range operations {
		for _, length := range []int{1, 5, 64, 128, 200, 256, 600} {
			t.Run(fmt.Sprint(name, length), func(t *testing.T) {
				agree(t, valueOf(func(m *compute.Machine) vector {
					return operation(m, ints(m, "x", length, -9, 9, "ann", "bob"), ints(m, "y", length, 0, 99, "cy"))
				}))
				agree(t, releasing(func(m *compute.Machine) compute.Output {
					return compute.Output{Value: operation(m, reals(m, "x", length, -9, 9, "ann", "bob"), reals(m, "y", length, 0, 99, "cy")), Tolerance: 0.1}
				}))
			})
		}
	}
}

func TestPureSumsNeedNoEvaluationKey(t *testing.T) {
	for _, bits := range []int{1, 24, 62, 120, 250} {
		t.Run(fmt.Sprint(bits), func(t *testing.T) {
			top := math.Ldexp(1, bits)
			plan, _ := agree(t, valueOf(func(m *compute.Machine) vector {
				in := compute.Input{Name: "x", Owners: members, Len: 1200, Min: -top, Max: top}
				return m.BigInts(in, func(owner string) (values []*big.Int, _ error) {
					for random := stream("x", owner); len(values) < in.Len; {
						x, _ := big.NewFloat(top * []float64{1, -1, 2*random.Float64() - 1}[len(values)%3]).Int(nil)
						values = append(values, x.Sub(x, big.NewInt(int64(x.Sign()*(len(values)%2)))))
					}
					return values, nil
				})
			}))
			if plan.Keys != nil || plan.Presets[0] != "n13" {
				t.Errorf("the plan has presets %v and keys %v", plan.Presets, plan.Keys)
			}
		})
	}
}

func TestWideProductsAreExact(t *testing.T) {
	withoutChains(t)
	agree(t, valueOf(func(m *compute.Machine) vector {
		x := ints(m, "x", 40, -1e15, 1e15, members...)
		return x.Polynomial(7, 0, -3, 0, 1).Sum()
	}))
}

func TestDeepProductsAreRefreshed(t *testing.T) {
	for name, input := range map[string]func(*compute.Machine) vector{
		"exact": func(m *compute.Machine) vector { return ints(m, "x", 9, -1, 1, "ann") },
		"real":  func(m *compute.Machine) vector { return given(m, -1, 1, 1, -1, 0.99999) },
		"large": func(m *compute.Machine) vector { return given(m, -1, 1, 1, 1, 1).Tile(4096).Sum().Scale(1.0 / 4096) },
	} {
		t.Run(name, func(t *testing.T) {
			plan, _ := agree(t, releasing(func(m *compute.Machine) compute.Output {
				x := input(m)
				for range 16 {
					x = x.Mul(x)
				}
				return compute.Output{Value: x, Tolerance: 1e-3}
			}))
			if plan.Refreshes == 0 {
				t.Error("nothing was refreshed")
			}
		})
	}
}

func TestLongChainsArePlanned(t *testing.T) {
	must(compute.NewPlan(t.Context(), setting, valueOf(func(m *compute.Machine) vector {
		x, one := counts(m, 1), m.Const(1)
		for range 130_000 {
			x = x.Add(one).Sub(one)
		}
		return x
	})))(t)
}

func TestFunctions(t *testing.T) {
	each := func(f func(float64) float64, values []float64) (results []float64) {
		for _, x := range values {
			results = append(results, f(x))
		}
		return results
	}
	signed, positive := []float64{-100, -31, -0.1, 0.1, 0.11, 7, 100}, []float64{0.5, 0.6, 3, 77, 500}
	for name, test := range map[string]struct {
		build     func(*compute.Machine) vector
		want      []float64
		tolerance float64
	}{
		"inverse": {
			func(m *compute.Machine) vector { return given(m, 0.5, 500, positive...).Scale(-1).Inverse() },
			each(func(x float64) float64 { return -1 / x }, positive), 1e-6,
		},
		"sqrt": {func(m *compute.Machine) vector { return given(m, 0, 500, positive...).Sqrt() }, each(math.Sqrt, positive), 1e-5},
		"sqrt near zero": {
			func(m *compute.Machine) vector { return given(m, 0, 1, 0, 1e-8, 1e-7, 1e-6, 4e-6).Sqrt() },
			[]float64{0, 1e-4, 3.16e-4, 1e-3, 2e-3}, 2e-4,
		},
		"sign": {
			func(m *compute.Machine) vector { return given(m, -100, 100, signed...).Sign(0.1) },
			[]float64{-1, -1, -1, 1, 1, 1, 1}, 1e-6,
		},
		"abs":      {func(m *compute.Machine) vector { return given(m, -100, 100, signed...).Abs(0.1) }, each(math.Abs, signed), 1e-5},
		"smallest": {func(m *compute.Machine) vector { return given(m, 0, 1e6, 5, 999998, 4, 17).Smallest(1) }, []float64{4}, 0.1},
		"largest":  {func(m *compute.Machine) vector { return given(m, 0, 1e6, 5, 999998, 999999, 0, 17).Largest(1) }, []float64{999999}, 0.1},
		"greater integers": {func(m *compute.Machine) vector {
			in := compute.Input{Name: "x", Owners: members[1:2], Len: 4, Max: 1 << 44}
			x := m.Ints(in, func(string) ([]int64, error) { return []int64{0, 1e13, 1e13 + 1, 1 << 44}, nil })
			return x.Greater(m.Const(1e13), 0)
		}, []float64{0, 0, 1, 1}, 1e-6},
		"approximate": {
			func(m *compute.Machine) vector { return given(m, 0.5, 500, positive...).Approximate(math.Log, 255) },
			each(math.Log, positive), 1e-6,
		},
	} {
		t.Run(name, func(t *testing.T) {
			program := valueOf(test.build)
			near(t, must(compute.RunPlain(t.Context(), members, program))(t).(compute.Result).Reals(), test.want, test.tolerance)
			plan, _ := agree(t, program)
			t.Log(plan.Presets, plan.KeySwitches, plan.Refreshes, plan.Releases[0].Precision)
		})
	}
}

// Presets that refresh after every two products split a long series in their own way. Odd and even series lack half of the baby steps.
func TestLongSeriesTakeFewRefreshes(t *testing.T) {
	all := rlwe.Catalog
	shallow := lists.Filter(all(), func(p *rlwe.Params) bool { return p.Name != "n15" })
	rlwe.Catalog = func() []*rlwe.Params { return shallow }
	t.Cleanup(func() { rlwe.Catalog = all })
	for _, c := range []struct {
		f            func(float64) float64
		degree, most int64
	}{
		{func(x float64) float64 { return 1 / (1.1 + x) }, 32, 8},
		{func(x float64) float64 { return 1 / (1.01 + x) }, 100, 11},
		{func(x float64) float64 { return math.Tanh(6 * x) }, 127, 10},
		{math.Abs, 62, 6},
	} {
		plan, got := agree(t, valueOf(func(m *compute.Machine) vector {
			return given(m, -1, 1, -1, -0.3, 0.9, 1).Approximate(c.f, int(c.degree))
		}))
		near(t, got.Reals(), lists.Map([]float64{-1, -0.3, 0.9, 1}, c.f), 0.01)
		if plan.Refreshes > c.most {
			t.Errorf("degree %d took %d refreshes", c.degree, plan.Refreshes)
		}
	}
}

func TestSeriesTakeTheLeastDepth(t *testing.T) {
	for _, degree := range []int{1, 2, 3, 4, 7, 8, 15, 16, 31, 47, 63} {
		plan, _ := agree(t, valueOf(func(m *compute.Machine) vector {
			return reals(m, "x", 20, -1, 1, "ann").Approximate(func(x float64) float64 { return 1 / (1.1 + x) }, degree)
		}))
		if plan.Refreshes > 0 && plan.Presets[0] == "n15" {
			t.Errorf("degree %d took %d refreshes", degree, plan.Refreshes)
		}
	}
}
