package pooled

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"strconv"

	"gonum.org/v1/gonum/stat/distuv"
)

// object is a JSON object that keeps the order of its keys, given as key, value, key, value.
type object []any

func (o object) MarshalJSON() ([]byte, error) {
	out := bytes.NewBufferString("{")
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for i, item := range o {
		if i > 0 {
			out.WriteByte(",:"[i%2])
		}
		if err := encoder.Encode(item); err != nil {
			return nil, err
		}
	}
	return append(out.Bytes(), '}'), nil
}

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
