package joined

import (
	"math"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/portable"
)

// The AUC is the mean of a step function of s − t, over the scores s of cases and
// t of controls. Comparing all pairs would take time quadratic in the records. The
// step's Fourier series splits instead, as sin k(s − t) = sin ks·cos kt − cos ks·sin kt,
// into sums over cases and sums over controls. Ties count half, as they should.
const (
	// halfPeriod is the largest difference of scores that is ranked rightly, in
	// standard deviations.
	halfPeriod = 24
	// harmonics is the number of odd frequencies. It resolves differences of
	// 0.1 standard deviations, and closer pairs count in part.
	harmonics = 128
	// maxAngle, in half turns, is what one polynomial of degree 63 covers.
	maxAngle = 10
	// minVariance is added to the variance of the scores of a model of length 1.
	minVariance = 1.0 / (1 << 12)
)

// auc scores the fitted records. The first recipient gives the model back as an
// input, which rids it of the fit's noise. Coefficients are nil elsewhere, or if
// the fit failed.
func (f *fit) auc(coefficients []float64) (float64, error) {
	length := 0.0
	for _, c := range coefficients[min(1, len(coefficients)):] {
		length = math.Hypot(length, c)
	}
	variance, err := f.variance(coefficients, max(length, 1e-6))
	if err != nil {
		return 0, err
	}

	lanes := max(fitLanes(len(f.Holders), f.rows), f.lanesFor(harmonics))
	verdicts := f.verdicts(lanes)
	// No score is more than the root of n deviations from the mean; allow for the
	// variance's own error.
	reach := 1.1 * math.Sqrt(float64(f.rows))
	scores := f.rescore(lanes, verdicts, coefficients, reach*max(length, 1e-6)*math.Sqrt(max(variance, 0)+minVariance))
	cases := math.Round(f.prevalence() * f.n)
	others := verdicts.without(f.Holders[0])
	ofCases := others.all(f.outcome(lanes, 0, func(y float64) float64 { return y / max(cases, 1) }))
	ofControls := others.all(f.outcome(lanes, 0, func(y float64) float64 { return (1 - y) / max(f.n-cases, 1) }))

	sum, noise := f.m.Const(0), 0.0
	for first := 0; first < harmonics; first += lanes {
		frequencies, weights := make([]float64, lanes), make([]float64, lanes)
		for lane := range min(lanes, harmonics) {
			k := float64(2*(first+lane) + 1)
			// Damping the last terms keeps the series from ringing.
			x := k / (1.6 * harmonics)
			frequencies[lane], weights[lane] = k*reach/halfPeriod, portable.Exp(-x*x*x*x)*2/(math.Pi*k)
		}
		sin, cos, gain := f.waves(scores, frequencies)
		mean := func(v, of compute.Vector) compute.Vector { return v.Mul(of).Fold(lanes).Assume(-1.01, 1.01) }
		terms := mean(sin, ofCases).Mul(mean(cos, ofControls)).Sub(mean(cos, ofCases).Mul(mean(sin, ofControls)))
		sum, noise = sum.Add(terms.Mul(f.m.Const(weights...))), max(noise, gain)
	}
	results, err := f.m.Release(compute.Output{
		Name: "the AUC", Value: sum.Sum().Shift(0.5).Assume(-1, 2).AssumeNoise(noise), To: f.Recipients, Tolerance: precision,
	})
	if err != nil || !results[0].Known() {
		return 0, err
	}
	return min(max(results[0].Reals()[0], 0), 1), nil
}

// variance releases the variance of the scores of a model, over its length squared.
func (f *fit) variance(coefficients []float64, length float64) (float64, error) {
	lanes, p := fitLanes(len(f.Holders), f.rows), float64(len(f.Holders))
	scores := f.rescore(lanes, f.verdicts(lanes), coefficients, length*math.Sqrt(f.n*p))
	// The squares sum to 1 at most, so the sum's slope in the scores is 2 at most,
	// and their noises are independent.
	sum := scores.Mul(scores).Fold(lanes).Assume(0, 1).AssumeNoise(float64(64*p) + float64(4*math.Sqrt(float64(f.rows))))
	results, err := f.m.Release(compute.Output{
		Name: "the variance of the scores", Value: sum.Scale(p), To: f.Recipients[:1], Tolerance: minVariance / 2,
	})
	if err != nil || !results[0].Known() {
		return 0, err
	}
	return results[0].Reals()[0], nil
}

// rescore returns the scores, without the intercept, over a divisor that brings
// them into [-1, 1]. Only the first recipient need know the last two arguments.
func (f *fit) rescore(lanes int, verdicts verdicts, coefficients []float64, divisor float64) compute.Vector {
	unit := math.Sqrt(f.n) / 16
	data, counts := f.design(lanes, unit, false), verdicts.all()
	model := make([]compute.Vector, len(data))
	limit := 1 / (16 * math.Sqrt(minVariance))
	for g := range data {
		in := compute.Input{Name: "the coefficients", Owners: f.Recipients[:1], Len: lanes, Min: -limit, Max: limit}
		model[g] = f.m.Reals(in, func(string) ([]float64, error) {
			values := make([]float64, lanes)
			for lane := range values {
				if term := g*lanes + lane; term > 0 && term < len(coefficients) {
					values[lane] = coefficients[term] * unit / divisor
				}
			}
			return values, nil
		})
		data[g] = data[g].Mul(counts)
	}
	return f.products(data, model, lanes).RowSums(lanes).Assume(-1, 1)
}

// waves returns the sine and cosine of π times the scores times each lane's
// frequency. They come from a fraction of the angle, by doubling it.
//
// Gain bounds their noise, in the units of AssumeNoise. It doubles with the
// angle, as the pair is a point on a circle.
func (f *fit) waves(scores compute.Vector, frequencies []float64) (sin, cos compute.Vector, gain float64) {
	top, doublings := 0.0, 0
	for _, k := range frequencies {
		top = max(top, k)
	}
	for math.Ldexp(top, -doublings) > maxAngle {
		doublings++
	}
	relative := make([]float64, len(frequencies))
	for lane, k := range frequencies {
		relative[lane] = k / top
	}
	x, turns := scores.Mul(f.m.Const(relative...).Tile(scores.Len())).Assume(-1, 1), math.Ldexp(top, -doublings)
	sin = x.Approximate(func(x float64) float64 { return portable.CosPi(float64(turns*x) - 0.5) }, 63)
	cos = x.Approximate(func(x float64) float64 { return portable.CosPi(turns * x) }, 62)
	for range doublings {
		sin, cos = sin.Mul(cos).Scale(2).Assume(-1.01, 1.01), cos.Add(sin).Mul(cos.Sub(sin)).Assume(-1.01, 1.01)
	}
	return sin, cos, float64(math.Ldexp(1<<11, doublings)) + float64(f.rows)
}
