package stats

import (
	"cmp"
	"context"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/witan-fhe/witan/internal/ordered"
	"github.com/witan-fhe/witan/jobs/internal/joined"
)

func init() { register("summary", (*summary).show) }

// summary describes each column over the records that have it.
type summary struct {
	common  `takes:"where ranges join"`
	Columns []string `key:"columns,required,term"`
}

type columnSummary struct {
	N        Number `json:"n"`
	Mean     Number `json:"mean"`
	Variance Number `json:"variance"` // divided by n−1
	StdDev   Number `json:"std_dev"`
	Sum      Number `json:"sum"`
	// Withheld says that the null figures beside an n were kept back by the holder of a joined column.
	Withheld bool `json:"withheld,omitempty"`
}

// withStdDev fills in the standard deviation, which a stored result may lack.
func (c columnSummary) withStdDev() columnSummary {
	c.StdDev = cmp.Or(c.StdDev, Float(math.Sqrt(c.Variance.Float())))
	return c
}

func (a *summary) Traits() Traits {
	return Traits{SinglesOut: overlap(a.Columns...), Refreshes: a.Join != ""}
}

func (a *summary) Prepare(context.Context) (*Task, error) {
	variables := a.variablesOf(summed, a.Columns...)
	what := "the count, sum and sum of squares of " + each(a.Columns)
	if a.Join != "" {
		return a.joined(what, variables)
	}
	var census *census
	if a.minCount() > 1 {
		if len(slices.Concat(families(parse(a.Columns))...)) > maxVariables {
			return nil, refuse("more than %d of the columns are conditions that share a column; use a histogram or a crosstab", maxVariables)
		}
		census = newCensus(variables, false)
	}
	return a.pooledTask(statistic{
		what:      what,
		variables: variables,
		partial:   true,
		nulls:     true,
		length:    3 * len(variables),
		bits:      sumOfPairBits,
		census:    census,
		counts:    census.apart,
		add: func(sums []total, r *record) (counts bool) {
			for i, x := range r.steps {
				if r.present[i] {
					sums[3*i].add(one)
					sums[3*i+1].add(x)
					sums[3*i+2].addProduct(x, x)
					counts = true
				}
			}
			return counts
		},
		finish: func(sums []*big.Int) (any, error) { return summarize(variables, sums), nil },
	})
}

// joined summarizes the columns of linked records.
func (a *summary) joined(what string, variables []variable) (*Task, error) {
	q := a.query(a.Columns...)
	q.Partial = true
	return a.joinedTask(q, func(j *joined.Join) (any, error) {
		screening := a.screening(a.Recipients, parse(a.Columns))
		screening.Moments = !a.Exact
		small, err := j.ScreenColumns(screening)
		if err != nil {
			return nil, err
		}
		if !a.Exact {
			if err := j.GuardSums(small.Hides); err != nil {
				return nil, err
			}
		}
		sums, err := j.PowerSums(what, small.Hides)
		if sums == nil {
			return nil, err
		}
		return summarize(variables, sums), nil
	})
}

// summarize takes each variable's count, sum and sum of squares, which are nil if they are hidden or withheld.
func summarize(variables []variable, sums []*big.Int) ordered.Map[columnSummary] {
	var result ordered.Map[columnSummary]
	for i, v := range variables {
		n, sum, squares := sums[3*i], sums[3*i+1], sums[3*i+2]
		c := columnSummary{N: null, Mean: null, Variance: null, Sum: null, Withheld: n != nil && squares == nil}
		if n != nil {
			c.N = Number(n.String())
		}
		if sum != nil {
			amount := inUnits(sum, v)
			places, _ := amount.FloatPrec()
			c.Mean, c.Sum = ratio(amount, n), Number(amount.FloatString(places))
		}
		if squares != nil {
			scatter := joined.Scatter(n, sum, sum, squares)
			if scatter.Sign() < 0 { // The noise on a joined column can take its mean past both of its values.
				scatter.SetInt64(0)
			}
			c.Variance = ratio(inUnits(scatter, v, v), new(big.Int).Mul(n, big.NewInt(n.Int64()-1)))
		}
		result.Add(v.term.Text, c.withStdDev())
	}
	return result
}

func (a *summary) show(r *ordered.Map[columnSummary], v *View) {
	v.Title = "Means and variances"
	v.Header = []string{"column", "n", "mean", "variance", "std_dev", "sum"}
	var withheld []string
	for _, column := range *r {
		c, none := column.Value.withStdDev(), Hidden{}
		if c.Withheld {
			withheld = append(withheld, column.Key)
		}
		switch n := v.count(c.N, &a.common); {
		case c.N == null || c.Withheld && c.Sum == null:
			v.row(column.Key, n, none, none, none, none)
		case c.Withheld:
			v.row(column.Key, n, c.Mean, none, none, Exact(c.Sum))
		default:
			v.row(column.Key, n, c.Mean, c.Variance, c.StdDev, Exact(c.Sum))
		}
	}
	v.explainWithheld(withheld)
}

// each names the variables of a release.
func each(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return "each of " + strings.Join(names, ", ")
}

// inUnits converts a sum of products of the variables from steps.
func inUnits(steps *big.Int, variables ...variable) *big.Rat {
	x := new(big.Rat).SetInt(steps)
	for _, v := range variables {
		x.Mul(x, v.step())
	}
	return x
}
