package script_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/script"
)

// Steps of a random script. A, B and C become earlier values, and K a number.
var steps = []string{
	"A + B", "A - B", "A * B", "A * B + C", "A * A", "-A", "A * K", "A + K", "K - A", "A / 8", "A / 3",
	"sum(A)", "dot(A, B)", "A[-1]", "rotate(A, 3)", "rotate(A, -70)", "concat([A[1:], A[0]]) if len(A) > 1 else A",
	"A * [i % 3 - 1 for i in range(len(A))]", "matvec([A, B], [K, C[0]])", "polynomial(A, [1, -2, 0, 1])", "polynomial(A, [K, 0.25, -0.5])",
	"inverse(A * A + 1)", "sqrt(A * A + 2)", "sigmoid(A / 16)", "sign(A)", "abs(A)", "A > B", "A <= K", "max(A, B)", "min(A, K)",
	"max(A[:3])", "select(A > K, B, C)",
}

// randomScript returns a script, and synthetic files for it.
func randomScript(random *rand.Rand) (text string, files []string) {
	length := []int{1, 3, 16, 100, 130, 300}[random.IntN(6)]
	var lines []string
	for i, party := range members {
		lo, hi := []float64{0, -1, -50, 2}[random.IntN(4)], []float64{3, 10, 1000}[random.IntN(3)]
		kind := random.IntN(3)
		lines = append(lines, fmt.Sprintf(`v%d = column("c%d", "%s", min=%g, max=%g, records=%d%s)`,
			i, i, party, lo, hi, length, []string{"", ", decimals=2", ", real=True"}[kind]))
		file := fmt.Sprint("c", i)
		for range length {
			x := min(max(lo+(1.2*random.Float64()-0.1)*(hi-lo), lo), hi)
			file += "\n" + strconv.FormatFloat(x, 'f', []int{0, 2, 12}[kind], 64)
		}
		files = append(files, file)
	}
	for range 2 + random.IntN(7) {
		recent := func() string { return fmt.Sprint("v", len(lines)-1-random.IntN(min(len(lines), 4))) }
		constant := []string{"2", "(-3)", "0.5", "1.75", "0", "0.001", "1000"}[random.IntN(7)]
		step := strings.NewReplacer("A", recent(), "B", recent(), "C", recent(), "K", constant).Replace(steps[random.IntN(len(steps))])
		lines = append(lines, fmt.Sprintf("v%d = %s", len(lines), step))
	}
	return fmt.Sprintf("%s\nrelease('last', v%d)\nrelease('other', v%d)", strings.Join(lines, "\n"), len(lines)-1, len(lines)-2), files
}

// WITAN_SEEDS sets the number of scripts.
func TestRandomScriptsAgreeOrAreRefused(t *testing.T) {
	count, refused := 80, 0
	if more, err := strconv.Atoi(os.Getenv("WITAN_SEEDS")); err == nil {
		count = more
	}
	for seed := range count {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			source, files := randomScript(rand.New(rand.NewPCG(uint64(seed), 0)))
			defer func() {
				if t.Failed() {
					t.Log(source)
				}
			}()
			program, err := load(t, script.Args{Text: source}, files...)
			var promised *compute.Plan
			if err == nil {
				promised, err = plan(t, program)
			}
			if errors.Is(err, compute.ErrNoRoom) {
				refused++
				t.Log(err)
				return
			} else if err != nil {
				t.Fatal(err)
			}
			compare(t, program, promised)
		})
	}
	if t.Logf("%d of %d were refused", refused, count); refused > count/4 {
		t.Error("too many were refused for the test to mean much")
	}
}

func compare(t *testing.T, program compute.Program, promised *compute.Plan) {
	plain, err := compute.RunPlain(t.Context(), members, program)
	if err != nil {
		t.Fatal(err)
	}
	group.Inspect = group.CheckNoise(t)
	defer func() { group.Inspect = nil }()
	encrypted, err := group.Run(t.Context(), true, program)
	if err != nil {
		t.Fatal(err)
	}
	got, want := numbersIn(t, text(t, encrypted["bob"])), numbersIn(t, text(t, plain))
	for _, release := range promised.Releases {
		if len(got[release.Name]) != release.Len {
			t.Fatalf("%s has %d values, want %d", release.Name, len(got[release.Name]), release.Len)
		}
		for i, x := range got[release.Name] {
			if y := want[release.Name][i]; !(math.Abs(x-y) <= release.Precision) {
				t.Fatalf("%s[%d] is %g, want %g within %g", release.Name, i, x, y, release.Precision)
			}
		}
	}
}
