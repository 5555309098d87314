package jobs_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/witan-fhe/witan/jobs"
)

// A sample is synthetic records of three predictors and an outcome, split over three files.
type sample struct {
	x     *mat.Dense // with a first column of ones
	y     []float64
	texts []string
}

func newSample(n int, record func(r *rand.Rand) (u, v, w, y float64)) sample {
	random := rand.New(rand.NewPCG(uint64(n), 1))
	s := sample{x: mat.NewDense(n, 4, nil), texts: make([]string, 3)}
	files := make([]strings.Builder, 3)
	for i := range n {
		u, v, w, y := record(random)
		s.x.SetRow(i, []float64{1, u, v, w})
		s.y = append(s.y, y)
		fmt.Fprintf(&files[i%3], "%v,%v,%v,%v\n", u, v, w, y)
	}
	for i := range files {
		s.texts[i] = "u,v,w,y\n" + files[i].String()
	}
	return s
}

type model struct {
	Coefficients map[string]float64
	StdErrors    map[string]float64 `json:"std_errors"`
	AUC          float64
}

var modelTerms = []string{"intercept", "u", "v", "w"}

func (s sample) fit(t *testing.T, keys string) (m model, beta *mat.VecDense) {
	t.Helper()
	if err := json.Unmarshal(answer(t, keys+", outcome: y, predictors: [u, v, w]", s.texts...), &m); err != nil {
		t.Fatal(err)
	}
	beta = mat.NewVecDense(len(modelTerms), nil)
	for i, term := range modelTerms {
		beta.SetVec(i, m.Coefficients[term])
	}
	return m, beta
}

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within*math.Abs(want)) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestLinearRegressionMatchesQR(t *testing.T) {
	s := newSample(300, func(r *rand.Rand) (u, v, w, y float64) {
		u, v, w = 2000+r.NormFloat64(), 1e-3*r.NormFloat64(), float64(r.IntN(2))
		return u, v, w, 3*u - 500*v + w + r.NormFloat64()
	})
	var want mat.VecDense
	if err := want.SolveVec(s.x, mat.NewVecDense(len(s.y), s.y)); err != nil {
		t.Fatal(err)
	}
	_, got := s.fit(t, "analysis: linear_regression")
	for i, term := range modelTerms {
		near(t, term, got.AtVec(i), want.AtVec(i), 1e-8)
	}
}

func coin(r *rand.Rand, score float64) float64 {
	if r.Float64()*(1+math.Exp(-score)) < 1 {
		return 1
	}
	return 0
}

func smooth(r *rand.Rand) (u, v, w, y float64) {
	u, v, w = 50+10*r.NormFloat64(), 1e-3*r.NormFloat64(), float64(r.IntN(2))
	return u, v, w, coin(r, (u-55)/8+900*v-w)
}

// The fit is right if one more step of Newton's method, taken here on all the records, goes nowhere.
func TestLogisticRegressionIsAtTheOptimum(t *testing.T) {
	samples := map[string]func(*rand.Rand) (u, v, w, y float64){
		"smooth": smooth,
		"rare outcome, heavy tails": func(r *rand.Rand) (u, v, w, y float64) {
			u, v, w = math.Exp(3*r.NormFloat64()), r.NormFloat64(), r.NormFloat64()
			return u, v, w, coin(r, u/20+v-5)
		},
		"nearly collinear": func(r *rand.Rand) (u, v, w, y float64) {
			u, w = r.NormFloat64(), r.NormFloat64()
			return u, u + 1e-3*r.NormFloat64(), w, coin(r, 6*u)
		},
	}
	for name, record := range samples {
		for _, c := range []struct {
			l2          float64
			standardize bool
		}{{0, false}, {0, true}, {0.1, false}, {0.1, true}} {
			t.Run(fmt.Sprint(name, c), func(t *testing.T) {
				const n = 600
				s := newSample(n, record)
				m, beta := s.fit(t, fmt.Sprintf("analysis: logistic_regression, l2: %v, standardize: %v", c.l2, c.standardize))
				for j := 1; j < 4 && c.standardize; j++ {
					mean, deviation := stat.MeanStdDev(mat.Col(nil, j, s.x), nil)
					for i := range n {
						s.x.Set(i, j, (s.x.At(i, j)-mean)/deviation)
					}
				}
				gradient, hessian := mat.NewVecDense(4, nil), mat.NewSymDense(4, nil)
				for j := 1; j < 4; j++ {
					gradient.SetVec(j, n*c.l2*beta.AtVec(j))
					hessian.SetSym(j, j, n*c.l2)
				}
				for i, y := range s.y {
					p := 1 / (1 + math.Exp(-mat.Dot(s.x.RowView(i), beta)))
					gradient.AddScaledVec(gradient, p-y, s.x.RowView(i))
					hessian.SymRankOne(hessian, p*(1-p), s.x.RowView(i))
				}
				var inverse mat.Dense
				if err := inverse.Inverse(hessian); err != nil {
					t.Fatal(err)
				}
				for j, term := range modelTerms {
					near(t, term, beta.AtVec(j), beta.AtVec(j)-mat.Dot(inverse.RowView(j), gradient), 1e-7)
					if c.l2 == 0 {
						near(t, "the error of "+term, m.StdErrors[term], math.Sqrt(inverse.At(j, j)), 5e-7)
					} else if m.StdErrors != nil {
						t.Error("a penalised fit has standard errors")
					}
				}
			})
		}
	}
}

func TestAUCCountsEveryPair(t *testing.T) {
	tied := func(r *rand.Rand) (u, v, w, y float64) {
		u, v, w = float64(r.IntN(9)), float64(r.IntN(5)), float64(r.IntN(2))
		return u, v, w, coin(r, u/4-v/2+w)
	}
	for _, s := range []sample{newSample(200, smooth), newSample(3000, smooth), newSample(20_000, smooth), newSample(900, tied)} {
		m, beta := s.fit(t, "analysis: logistic_regression, auc: true")
		var scores [2][]float64
		for i, y := range s.y {
			scores[int(y)] = append(scores[int(y)], mat.Dot(s.x.RowView(i), beta))
		}
		slices.Sort(scores[0])
		twice := 0
		for _, score := range scores[1] {
			below, _ := slices.BinarySearch(scores[0], score)
			notAbove, _ := slices.BinarySearch(scores[0], math.Nextafter(score, math.Inf(1)))
			twice += below + notAbove
		}
		near(t, fmt.Sprint("the AUC of ", len(s.y)), m.AUC, float64(twice)/2/float64(len(scores[0])*len(scores[1])), 2e-7)
	}
}

func TestFitsWithNoAnswerSaySo(t *testing.T) {
	const text = "x,twice,same,rare,y,split\n1,3,7,0,0,0\n2,5,7,0,1,0\n3,7,7,0,0,0\n4,9,7,0,1,1\n5,11,7,0,0,1\n6,13,7,1,1,1\n"
	const linear, logistic = "analysis: linear_regression, ", "analysis: logistic_regression, "
	for keys, want := range map[string]string{
		linear + "outcome: y, predictors: [x, twice]":                         `singular: "twice" is a linear combination`,
		linear + "outcome: y, predictors: [same, x]":                          `singular: "same" is the same in every record`,
		linear + "outcome: y, predictors: [x], where: [x > 9]":                "no record",
		linear + "outcome: y, predictors: [x, rare], where: [x > 4]":          "fewer complete records than coefficients",
		logistic + "outcome: y, predictors: [x, twice]":                       "singular",
		logistic + "outcome: y, predictors: [same], l2: 1, standardize: true": "singular",
		logistic + "outcome: split, predictors: [x]":                          "diverges",
		logistic + "outcome: y, predictors: [x, rare]":                        "diverges",
		logistic + "outcome: same == 7, predictors: [x], l2: 1":               "is the same in every record",
	} {
		t.Run(keys, func(t *testing.T) {
			_, err := try(t, keys, text)
			wantError(t, err, jobs.CodeNoFit, want)
		})
	}
	if _, err := try(t, logistic+"outcome: split, predictors: [x, twice, same], l2: 0.01", text); err != nil {
		t.Errorf("a penalty must rescue the fit: %v", err)
	}
}
