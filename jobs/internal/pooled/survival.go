package pooled

import (
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/witan-fhe/witan/internal/table"
)

// timeGrid returns 0, the multiples of step below horizon, and horizon.
func timeGrid(step, horizon float64) []table.Number {
	var grid []table.Number
	width, last := table.FromFloat(step), table.FromFloat(horizon)
	for k := new(big.Int); ; k.Add(k, new(big.Int).SetUint64(width.Digits)) {
		t, _ := table.ParseNumber(fmt.Sprintf("%de%d", k, width.Exp))
		if t.Cmp(last) >= 0 {
			return append(grid, last)
		}
		grid = append(grid, t)
	}
}

// lifeTable holds one group's counts at every time of the grid.
type lifeTable struct {
	atRisk, events, censored []int64
}

func survival(a *Args) statistic {
	grid := timeGrid(a.Step, a.Horizon)
	variables := slices.Concat(a.variablesOf(duration, a.Time), a.variablesOf(binary, a.Event), a.variablesOf(compared, a.Groups...))
	groups, names := variables[2:], []string{"all"}
	what := fmt.Sprintf("the numbers of events and of censorings at each of %d times", len(grid))
	if len(groups) > 0 {
		what, names = what+", for "+each(a.Groups), nil
		for _, g := range groups {
			names = append(names, g.term.Text)
		}
	}
	return statistic{
		what:      what,
		variables: variables,
		length:    2 * len(grid) * len(names),
		add: func(sums []total, r *record) bool {
			group := 0
			if len(groups) > 0 {
				if group = r.first(2, len(variables)); group < 0 {
					return false
				}
			}
			at, _ := slices.BinarySearchFunc(grid, r.values[0], table.Number.Cmp)
			cell := 2 * (group*len(grid) + min(at, len(grid)-1))
			if at == len(grid) || r.values[1] != table.One {
				cell++
			}
			sums[cell].add(one)
			return true
		},
		finish: func(sums []*big.Int) (object, error) {
			var n int64
			var curves object
			var tables []lifeTable
			for counts := range slices.Chunk(sums, 2*len(grid)) {
				t := newLifeTable(counts)
				curves = append(curves, names[len(tables)], t.kaplanMeier(grid))
				tables, n = append(tables, t), n+t.atRisk[0]
			}
			if len(groups) == 0 {
				return object{"n", n, "curves", curves}, nil
			}
			return object{"n", n, "curves", curves, "logrank", chiSquareTest(logRank(tables))}, nil
		},
	}
}

func newLifeTable(counts []*big.Int) lifeTable {
	n := len(counts) / 2
	t := lifeTable{make([]int64, n), make([]int64, n), make([]int64, n)}
	var left int64
	for i := n - 1; i >= 0; i-- {
		t.events[i], t.censored[i] = counts[2*i].Int64(), counts[2*i+1].Int64()
		left += t.events[i] + t.censored[i]
		t.atRisk[i] = left
	}
	return t
}

func (t lifeTable) kaplanMeier(grid []table.Number) object {
	times, estimates := []float64{}, []float64{}
	atRisk, events, censored := []int64{}, []int64{}, []int64{}
	estimate := 1.0
	for i, time := range grid {
		if t.events[i]+t.censored[i] == 0 {
			continue
		}
		estimate *= float64(t.atRisk[i]-t.events[i]) / float64(t.atRisk[i])
		times, estimates = append(times, time.Float64()), append(estimates, estimate)
		atRisk, events, censored = append(atRisk, t.atRisk[i]), append(events, t.events[i]), append(censored, t.censored[i])
	}
	return object{"time", times, "at_risk", atRisk, "events", events, "censored", censored, "survival", estimates}
}

// logRank returns the statistic, or NaN, and its degrees of freedom. As in R's
// survdiff, a group with nobody at risk at any event takes no part.
func logRank(tables []lifeTable) (float64, int) {
	k := len(tables)
	excess, variance := make([]float64, k), make([]float64, k*(k+1)/2)
	var exposed []int
	for i := range tables[0].atRisk {
		var atRisk, events float64
		for _, t := range tables {
			atRisk, events = atRisk+float64(t.atRisk[i]), events+float64(t.events[i])
		}
		if events == 0 {
			continue
		}
		weight := float64(events*(atRisk-events)) / max(atRisk-1, 1) / atRisk / atRisk
		for g, t := range tables {
			own := float64(t.atRisk[i])
			if own > 0 && !slices.Contains(exposed, g) {
				exposed = append(exposed, g)
			}
			// The conversions keep a compiler from fusing a product with its sum.
			excess[g] += float64(t.events[i]) - float64(events*own)/atRisk
			variance[triangle(g, g)] += float64(weight * own * (atRisk - own))
			for h, other := range tables[:g] {
				variance[triangle(g, h)] -= float64(weight * own * float64(other.atRisk[i]))
			}
		}
	}
	df := max(len(exposed)-1, 0)
	v := makeMatrix(df, df, func(i, j int) number { return ofFloat(variance[triangle(exposed[i], exposed[j])]) })
	w, _ := v.whitener(v.relativeFloor)
	if len(w) == 0 {
		return math.NaN(), df
	}
	z := w.apply(makeVector(df, func(i int) number { return ofFloat(excess[exposed[i]]) }))
	return toFloat(z.dot(z)), df
}
