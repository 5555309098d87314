package pooled

import (
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/witan-fhe/witan/internal/table"
)

// The analyses here release their cells and nothing else. A total or a margin
// would give a hidden cell away by subtraction, so recipients derive those from
// the cells, and only when none is hidden.

var one = fixed{lo: 1}

func count(*Args) statistic {
	return statistic{
		what:   "the number of records",
		length: 1,
		add: func(sums []total, _ *record) bool {
			sums[0].add(one)
			return true
		},
		finish: func(sums []*big.Int) (object, error) { return object{"n", sums[0]}, nil },
	}
}

func histogram(a *Args) statistic {
	edges := make([]table.Number, len(a.Edges))
	for i, edge := range a.Edges {
		edges[i] = table.FromFloat(edge)
	}
	return statistic{
		what:      fmt.Sprintf("the number of records in each of %d bins of %s, and below and above them", len(edges)-1, a.Column),
		variables: a.variablesOf(compared, a.Column),
		length:    len(edges) + 1,
		add: func(sums []total, r *record) bool {
			bin, onEdge := slices.BinarySearchFunc(edges, r.values[0], table.Number.Cmp)
			if onEdge {
				bin++
			}
			sums[bin].add(one)
			return true
		},
		finish: func(sums []*big.Int) (object, error) {
			return object{"below", sums[0], "counts", sums[1:len(edges)], "above", sums[len(edges)]}, nil
		},
	}
}

func crosstab(a *Args) statistic {
	rows, columns := len(a.Rows), len(a.Columns)
	return statistic{
		what:      fmt.Sprintf("the number of records in each cell of the %d by %d table", rows, columns),
		variables: a.variablesOf(compared, slices.Concat(a.Rows, a.Columns)...),
		length:    rows * columns,
		add: func(sums []total, r *record) bool {
			row, column := r.first(0, rows), r.first(rows, rows+columns)
			if row < 0 || column < 0 {
				return false
			}
			sums[row*columns+column].add(one)
			return true
		},
		finish: func(sums []*big.Int) (object, error) {
			cells, df := slices.Collect(slices.Chunk(sums, columns)), (rows-1)*(columns-1)
			if slices.Contains(sums, nil) {
				return append(object{"n", nil, "counts", cells}, chiSquareTest(math.NaN(), df)...), nil
			}
			n, statistic := pearson(cells)
			return append(object{"n", n, "counts", cells}, chiSquareTest(statistic, df)...), nil
		},
	}
}

// pearson returns a table's total and its chi-square, which is NaN if a row or a column is empty.
func pearson(cells [][]*big.Int) (int64, float64) {
	var n int64
	rows, columns := make([]int64, len(cells)), make([]int64, len(cells[0]))
	for i, row := range cells {
		for j, cell := range row {
			rows[i] += cell.Int64()
			columns[j] += cell.Int64()
			n += cell.Int64()
		}
	}
	if slices.Contains(rows, 0) || slices.Contains(columns, 0) {
		return n, math.NaN()
	}
	sum := blank()
	for i, row := range cells {
		for j, cell := range row {
			expected := quo(times(ofFloat(float64(rows[i])), float64(columns[j])), ofFloat(float64(n)))
			excess := sub(ofInt(cell), expected)
			sum = add(sum, quo(mul(excess, excess), expected))
		}
	}
	return n, toFloat(sum)
}
