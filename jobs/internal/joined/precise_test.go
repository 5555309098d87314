package joined_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/jobs/internal/joined"
)

// ordinary returns records whose outcome rises with x1 and falls with x2.
func ordinary(family string) (s sheet) {
	random := rand.New(rand.NewPCG(5, 1))
	for range 60 {
		row := []float64{0, random.NormFloat64(), random.NormFloat64()}
		switch score := row[1] - row[2]/2; family {
		case "gaussian":
			row[0] = score + random.NormFloat64()
		case "binomial":
			row[0] = math.Floor(random.Float64() + 1/(1+math.Exp(-score)))
		default:
			row[0] = math.Floor(math.Exp(score/2) * random.ExpFloat64() * 2)
		}
		s = append(s, row)
	}
	return s
}

var coefficientNames = []string{"intercept", "x1", "x2"}

func modelOf(family string) jobs.Job {
	return jobs.Job{Analysis: "glm", Extra: map[string]any{"family": family, "formula": "x0 ~ x1 + x2"}}
}

// likeliest is the oracle: Newton's method in float64, by QR decompositions. The likelihood is concave, so it may start from the
// answer under test. Ridge times half the squared slopes is added to the loss. Spread is the residuals' in a linear model, and else 1.
func likeliest(s sheet, family string, ridge float64, start map[string]float64) (model, stdErrors []float64, spread float64) {
	n, size := len(s), len(coefficientNames)
	model, stdErrors = []float64{start["intercept"], start["x1"], start["x2"]}, make([]float64, size)
	for range 40 {
		x, residuals := mat.NewDense(n+size, size, nil), mat.NewVecDense(n+size, nil)
		for i, row := range s {
			u := model[0] + model[1]*row[1] + model[2]*row[2]
			mean, weight := u, 1.0
			switch family {
			case "binomial":
				mean, weight = 1/(1+math.Exp(-u)), 1/(2+2*math.Cosh(u))
			case "poisson":
				mean, weight = math.Exp(u), math.Exp(u)
			}
			root := math.Sqrt(weight)
			x.SetRow(i, []float64{root, root * row[1], root * row[2]})
			residuals.SetVec(i, (row[0]-mean)/root)
		}
		for k := 1; k < size; k++ {
			x.Set(n+k, k, math.Sqrt(ridge))
			residuals.SetVec(n+k, -math.Sqrt(ridge)*model[k])
		}
		var inverse mat.Dense
		_ = inverse.Solve(x, mat.NewDiagDense(n+size, slices.Repeat([]float64{1}, n+size))) // It only warns of the columns' scales.
		if spread = 1; family == "gaussian" {
			spread = residuals.Norm(2) / math.Sqrt(float64(n-size))
		}
		for k := range size {
			model[k] += mat.Dot(inverse.RowView(k), residuals)
			stdErrors[k] = spread * mat.Norm(inverse.RowView(k), 2)
		}
	}
	return model, stdErrors, spread
}

// checkAccuracy accepts a fit within the accuracy that docs/joins.md states, or a refusal if one is allowed.
func checkAccuracy(t *testing.T, s sheet, family string, l2 float64, mayRefuse bool, a answer, err error) {
	t.Helper()
	if _, refused := errors.AsType[*joined.FitError](err); refused && mayRefuse {
		return
	} else if err != nil {
		t.Fatal(err)
	}
	model, stdErrors, spread := likeliest(s, family, l2*float64(len(s)), a.Coefficients)
	for k, name := range coefficientNames {
		unit := max(spread, stdErrors[k])
		if k > 0 {
			unit = spread / stat.StdDev(s.column(k), nil)
		}
		off, part := math.Abs(a.Coefficients[name]-model[k])/unit, math.Abs(a.StdErrors[name]/stdErrors[k]-1)
		if !(off < 1e-4) || l2 == 0 && !(part < 1e-4) {
			t.Errorf("%s is %g ± %g, want %g ± %g", name, a.Coefficients[name], a.StdErrors[name], model[k], stdErrors[k])
		}
	}
}

func TestExtremeDataIsFittedAccuratelyOrRefused(t *testing.T) {
	const all = "gaussian binomial poisson"
	for name, c := range map[string]struct {
		families string
		// A fit must succeed up to a size of 10^fits.
		fits   int
		change func(s sheet, size float64)
	}{
		"a high predictor, a low outcome":  {all, 4, func(s sheet, size float64) { s[0][0], s[0][1] = 0, size }},
		"a low predictor, a high outcome":  {all, 4, func(s sheet, size float64) { s[0][0], s[0][1] = 1, -size }},
		"a high predictor, a high outcome": {all, 2, func(s sheet, size float64) { s[0][0], s[0][1] = 1, size }},
		"a low predictor, a low outcome":   {all, 2, func(s sheet, size float64) { s[0][0], s[0][1] = 0, -size }},
		"an outcome":                       {"gaussian poisson", 4, func(s sheet, size float64) { s[0][0] = size }},
		"an outcome and its predictor":     {"gaussian poisson", 2, func(s sheet, size float64) { s[0][0], s[0][1] = size, size }},
		"an outcome that does not count":   {"gaussian poisson", 2, func(s sheet, size float64) { s[0][0], s[0][2] = size, math.NaN() }},
		"a predictor that does not count":  {all, 2, func(s sheet, size float64) { s[0][1], s[0][2] = size, math.NaN() }},
		"nearly collinear": {all, 1, func(s sheet, size float64) {
			for _, row := range s {
				row[2] = row[1] + row[2]/size
			}
		}},
		"uncentred": {all, 3, func(s sheet, size float64) {
			for _, row := range s {
				row[1] += size
			}
		}},
	} {
		for family := range strings.FieldsSeq(c.families) {
			for _, power := range []int{1, 2, 3, 4, 6, 8, 9, 14} {
				t.Run(fmt.Sprint(name, "/", family, "/", power), func(t *testing.T) {
					s := ordinary(family)
					c.change(s, math.Pow10(power))
					a, err := gather(t, modelOf(family), s.split(3)...).plain(t)
					checkAccuracy(t, s.complete(), family, 0, power > c.fits, a, err)
				})
			}
		}
	}
}

// At the fit, the outlier's weight is near the error of the usual link. One of 1e8 is at the limit, and now and then refused.
func TestAnOutlierOfLittleWeight(t *testing.T) {
	for _, l2 := range []float64{0, 0.1} {
		s, job := ordinary("binomial"), jobs.Job{Analysis: "logistic_regression", Outcome: "x0", Predictors: names(1, 3), L2: l2}
		s[0][0], s[0][1] = 0, 3e7
		gather(t, job, s.split(2)...).both(t, func(t *testing.T, a answer, err error) {
			checkAccuracy(t, s, "binomial", l2, false, a, err)
		})
	}
}

// The noise on the outlier's outcome is far above its weight.
func TestNoiseDoesNotCarryAFitAway(t *testing.T) {
	for _, family := range []string{"binomial", "poisson"} {
		s, job := ordinary(family), modelOf(family)
		s[0][0], s[0][1], job.MinCount = 0, 1e5, jobs.DefaultMinCount
		if a, err := gather(t, job, s.split(3)...).plain(t); err == nil || !strings.Contains(err.Error(), "the noise") {
			t.Errorf("%s: got %v and %v", family, a, err)
		}
	}
}
