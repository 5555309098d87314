package pooled

import (
	"encoding/json"
	"math/big"
	"strings"
)

func summary(a *Args) statistic {
	variables := a.variablesOf(summed, a.Columns...)
	return statistic{
		what:      "the count, sum and sum of squares of " + each(a.Columns),
		variables: variables,
		partial:   true,
		length:    3 * len(variables),
		bits:      sumOfPairBits,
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
		finish: func(sums []*big.Int) (object, error) {
			var result object
			for i, v := range variables {
				n, sum, squares := sums[3*i], sums[3*i+1], sums[3*i+2]
				amount := inUnits(sum, v)
				places, _ := amount.FloatPrec()
				result = append(result, v.term.Text, object{
					"n", n,
					"mean", ratio(amount, n),
					"variance", ratio(inUnits(scatter(n, sum, sum, squares), v, v), orderedPairs(n)),
					"sum", json.Number(amount.FloatString(places)),
				})
			}
			return result, nil
		},
	}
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

// scatter returns n·Σxy − Σx·Σy, which is n(n−1) times the sample covariance.
// It is exact, so nothing cancels however large the means are.
func scatter(n, x, y, xy *big.Int) *big.Int {
	s := new(big.Int).Mul(n, xy)
	return s.Sub(s, new(big.Int).Mul(x, y))
}

// orderedPairs returns n(n−1).
func orderedPairs(n *big.Int) *big.Int {
	return new(big.Int).Mul(n, big.NewInt(n.Int64()-1))
}
