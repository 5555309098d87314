package stats

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/witan-fhe/witan/jobs/internal/joined"
)

func init() { register("correlation", (*correlation).show) }

// correlation is Pearson's coefficient for each pair of columns, over the records that have them all.
type correlation struct {
	common  `takes:"where ranges join"`
	Columns []string `key:"columns,required,term"`
}

type correlationResult struct {
	N      Number     `json:"n"`
	Matrix [][]Number `json:"matrix"`
	// Withheld lists the joined columns whose holders kept them back. Their coefficients are null.
	Withheld []string `json:"withheld,omitempty"`
	linkage
}

func (a *correlation) Check() error {
	if len(a.Columns) < 2 || len(a.Columns) > maxVariables {
		return Invalid("columns", -1, "expected from 2 to %d columns, found %d", maxVariables, len(a.Columns))
	}
	return nil
}

func (a *correlation) Traits() Traits {
	return Traits{SinglesOut: overlap(a.Columns...), Refreshes: a.Join != ""}
}

func (a *correlation) Prepare(context.Context) (*Task, error) {
	if a.Join != "" {
		return a.joinedTask(a.query(a.Columns...), func(j *joined.Join) (any, error) {
			screening := a.screening(a.Recipients, parse(a.Columns))
			screening.Moments = !a.Exact
			if err := j.Screen(screening); err != nil {
				return nil, err
			}
			if !a.Exact {
				if err := j.GuardProducts(); err != nil {
					return nil, err
				}
			}
			n, scatter, err := j.ScatterMatrix(a.Columns)
			if scatter == nil {
				return nil, err
			}
			r := a.result(n, func(k, l int) Number { // The noise can take a coefficient past 1.
				if !(scatter(k, k) > 0 && scatter(l, l) > 0) {
					return null
				}
				return rounded(max(-1, min(scatter(k, l)/math.Sqrt(scatter(k, k)*scatter(l, l)), 1)), 1e6)
			})
			for k, column := range a.Columns {
				if j.Withheld(k, cmp.Compare(scatter(k, k), 0)) {
					r.Withheld = append(r.Withheld, column)
				}
			}
			r.FewLinked = j.FewLinked(n)
			return r, nil
		})
	}
	return a.pooledTask(ofMoments(a.variablesOf(summed, a.Columns...), func(m *moments) (any, error) {
		return a.result(m.n, func(k, l int) Number {
			if spread := mul(m.covariance[k][k], m.covariance[l][l]); spread.Sign() > 0 {
				return Float(toFloat(quo(m.covariance[k][l], root(spread))))
			}
			return null
		}), nil
	}))
}

// result takes each coefficient from entry, which is null if either column is constant.
func (a *correlation) result(n int64, entry func(k, l int) Number) correlationResult {
	r := correlationResult{N: Int(n), Matrix: make([][]Number, len(a.Columns))}
	for k := range a.Columns {
		for l := range a.Columns {
			r.Matrix[k] = append(r.Matrix[k], entry(k, l))
		}
	}
	return r
}

func (a *correlation) show(r *correlationResult, v *View) {
	v.Title, v.Method = "Correlations", "Correlations are Pearson's."
	v.figure("n", r.N)
	v.grid("column", a.Columns, a.Columns, func(k, l int) Cell {
		if slices.Contains(r.Withheld, a.Columns[k]) || slices.Contains(r.Withheld, a.Columns[l]) {
			return Hidden{}
		}
		return at(at(r.Matrix, k), l)
	})
	v.Shaded = true
	v.explainWithheld(r.Withheld)
	r.explain(v)
}
