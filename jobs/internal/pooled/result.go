package pooled

import (
	"encoding/json"
	"math"
	"math/big"
	"strconv"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/witan-fhe/witan/jobs/internal/ordered"
)

type object = ordered.Object

// defined returns x for JSON, which is null unless x is finite.
func defined(x float64) any {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return nil
	}
	return x
}

// ratio returns a/b, or null if b is not positive.
func ratio(a *big.Rat, b *big.Int) any {
	if b.Sign() <= 0 {
		return nil
	}
	x, _ := new(big.Rat).Quo(a, new(big.Rat).SetInt(b)).Float64()
	return defined(x)
}

// chiSquareTest reports a statistic, which is NaN if it is undefined.
func chiSquareTest(statistic float64, df int) object {
	if math.IsNaN(statistic) || df < 1 {
		return object{"chi_square", nil, "df", df, "p_value", nil}
	}
	// The last digits depend on the CPU; without them all recipients write the same number.
	p := distuv.ChiSquared{K: float64(df)}.Survival(statistic)
	return object{"chi_square", statistic, "df", df, "p_value", json.Number(strconv.FormatFloat(p, 'g', 9, 64))}
}
