package joined_test

import (
	"math"
	"math/big"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/jobs/internal/data"
	"github.com/witan-fhe/witan/jobs/internal/joined"
	"github.com/witan-fhe/witan/jobs/internal/testgroup"
)

// These tests say why a fit opens nothing on its way. Two of three parties collude, and try to
// work out the third's column: from what an open protocol would show, and from what they really hold.

// splitOff gives one column to the last party, and the others to the first two in turn.
func (s sheet) splitOff(column int) []data.Source {
	return s.splitBy(3, func(i int) int {
		if i == column {
			return 2
		}
		return i % 2
	})
}

// A view is the sum of some nodes' shares of each step. That of all nodes is the step itself.
type view []struct{ x, model, gradient, hessian *mat.Dense }

func viewOf(steps map[string][]joined.Step, nodes ...string) view {
	v := make(view, len(steps[nodes[0]]))
	for k := range v {
		first := steps[nodes[0]][k]
		add := func(rows int, factor float64, part func(joined.Step) []*big.Float) *mat.Dense {
			sums := make([]float64, len(part(first)))
			for i := range sums {
				sum := new(big.Float).SetPrec(256)
				for _, node := range nodes {
					sum.Add(sum, part(steps[node][k])[i])
				}
				sums[i], _ = sum.Float64()
			}
			floats.Scale(factor, sums)
			return mat.NewDense(rows, len(sums)/rows, sums)
		}
		p := len(first.Model)
		v[k].x, v[k].model = add(p, 1, func(s joined.Step) []*big.Float { return s.X }), add(p, 1, func(s joined.Step) []*big.Float { return s.Model })
		v[k].gradient = add(p, first.Bound, func(s joined.Step) []*big.Float { return s.Gradient })
		v[k].hessian = add(p, first.Bound, func(s joined.Step) []*big.Float { return s.Hessian })
	}
	return v
}

// watched runs a fit encrypted, and returns its steps as they are, and as the first two parties hold them.
func watched(t *testing.T, w world, hidden int) (opened, held view) {
	t.Helper()
	steps := joined.WatchSteps(t)
	c := gather(t, w.args(false), w.sheet(7).splitOff(hidden)...)
	if _, err := c.encrypted(t, testgroup.New(c.members...)); err != nil {
		t.Fatal(err)
	}
	return viewOf(steps, "p0", "p1", "p2"), viewOf(steps, "p0", "p1")
}

func TestOnlyOpenedStepsGiveRecordsAway(t *testing.T) {
	t.Run("the outcomes, from the first gradient", func(t *testing.T) {
		w := world{n: 64, p: 10, signal: 0.5, l2: 0.1}
		opened, held := watched(t, w, 0)
		for name, v := range map[string]view{"opened": opened, "held": held} {
			// The gradient is the sum of the records, each times a constant and y − 1/2. The coalition knows its own columns.
			sums := v[0].gradient.RawMatrix().Data
			floats.Scale(2/(4.864*3/16), sums)
			if found := findSigns(opened[0].x, sums, 1e-7) != nil; name == "opened" && !found {
				t.Error("the opened gradient does not give the outcomes")
			} else if name == "held" && found {
				t.Error("the coalition recovers the outcomes from its shares")
			}
		}
	})

	w := world{n: 64, p: 30, shared: 0.1, signal: 0.6, l2: 0.01}
	opened, held := watched(t, w, w.p)
	x, truth := mat.DenseCopyOf(opened[0].x), mat.Row(nil, w.p, opened[0].x)
	penalty := w.l2 * 64 * 64 / 63 / (1 + w.l2)
	// hessianAt returns the Hessian at a model, and the sum of the records times their means.
	hessianAt := func(model *mat.Dense) (hessian, fitted *mat.Dense) {
		var scores, weighted mat.Dense
		hessian, fitted = new(mat.Dense), new(mat.Dense)
		scores.Mul(x.T(), model)
		scores.Apply(func(_, _ int, u float64) float64 { return 1 / (1 + math.Exp(-u)) }, &scores)
		weighted.Apply(func(_, i int, v float64) float64 { return v * scores.At(i, 0) * (1 - scores.At(i, 0)) }, x)
		hessian.Mul(&weighted, x.T())
		fitted.Mul(x, &scores)
		for j := 1; j <= w.p; j++ {
			hessian.Set(j, j, hessian.At(j, j)+penalty)
			fitted.Set(j, 0, fitted.At(j, 0)+penalty*model.At(j, 0))
		}
		return hessian, fitted
	}
	// Each attack returns how far the view is from what the columns in x would have given.
	for attack, misfit := range map[string]func(v view) []float64{
		"a column, from the Hessians": func(v view) (off []float64) {
			for _, step := range v[1:3] {
				hessian, _ := hessianAt(step.model)
				hessian.Sub(hessian, step.hessian)
				off = append(off, hessian.RawMatrix().Data...)
			}
			return off
		},
		// A Newton step times the Hessian, plus the fitted sums, is the sums of the outcomes. Those are the same at each step.
		"a column, from the models alone": func(v view) (off []float64) {
			var before *mat.Dense
			for k := 1; k+1 < len(v); k++ {
				var step, sums mat.Dense
				hessian, fitted := hessianAt(v[k].model)
				step.Sub(v[k+1].model, v[k].model)
				sums.Mul(hessian, &step)
				if sums.Add(&sums, fitted); before != nil {
					before.Sub(before, &sums)
					off = append(off, before.RawMatrix().Data...)
				}
				before = &sums
			}
			return off
		},
	} {
		t.Run(attack, func(t *testing.T) {
			correlation := func(v view) float64 {
				return stat.Correlation(truth, leastSquares(len(truth), func(guess []float64) []float64 {
					x.SetRow(w.p, guess)
					return misfit(v)
				}), nil)
			}
			if r := correlation(opened); !(r > 0.9) {
				t.Errorf("the opened steps give the column with a correlation of only %.2f", r)
			}
			if r := correlation(held); r > 0.5 {
				t.Errorf("the coalition recovers the column from its shares, with a correlation of %.2f", r)
			}
		})
	}
}

// The coalition knows every predictor, so a model's equations give it the sums of the outcomes times each.
func TestOnlyAnExactModelGivesTheOutcomesAway(t *testing.T) {
	for _, w := range []world{{n: 40, p: 3, signal: 0.5}, {n: 40, p: 3, signal: 0.5, l2: 0.01}} {
		for _, minCount := range []int{0, jobs.DefaultMinCount} {
			s, args := w.sheet(8), w.args(false)
			args.MinCount = minCount
			// The outcome's holder gives a measured predictor too, such as an age, of which the others have their own copy.
			c := gather(t, args, s.splitBy(3, func(column int) int { return []int{2, 2, 0, 1}[column] })...)
			a, err := c.encrypted(t, testgroup.New(c.members...))
			if err != nil {
				t.Fatal(err)
			}
			x, sums := mat.NewDense(w.p+1, w.n, slices.Repeat([]float64{1}, (w.p+1)*w.n)), make([]float64, w.p+1)
			model := []float64{a.Coefficients["intercept"]}
			for j, name := range args.Predictors {
				x.SetRow(j+1, standardized(s.column(j+1)))
				model, sums[j+1] = append(model, a.Coefficients[name]), 2*w.l2*float64(w.n)*a.Coefficients[name]
			}
			for i := range w.n {
				record := mat.Col(nil, i, x)
				floats.AddScaled(sums, math.Tanh(floats.Dot(record, model)/2), record)
			}
			if found := findSigns(x, sums, 2e-6) != nil; minCount == 0 && !found {
				t.Errorf("the exact model with an l2 of %g does not give the outcomes", w.l2)
			} else if minCount > 0 && found {
				t.Errorf("the coalition recovers the outcomes from the model with an l2 of %g", w.l2)
			}
		}
	}
}

// The predictors leave few outcomes in doubt, and the sums of the outcomes times each predictor could settle those.
func TestNoiseLeavesWellPredictedOutcomesInDoubt(t *testing.T) {
	w := world{n: 512, p: 32, shared: 0.5, signal: 3, l2: 0.1}
	s := w.sheet(10)
	outcomes, x := s.column(0), mat.NewDense(w.p+1, w.n, slices.Repeat([]float64{1}, (w.p+1)*w.n))
	for j := 1; j <= w.p; j++ {
		x.SetRow(j, standardized(s.column(j)))
	}
	misjudged := func(sums []float64) (count int) {
		for i, guess := range withinTheCube(x, sums) {
			if math.Round(guess) != outcomes[i] {
				count++
			}
		}
		return count
	}
	exact := make([]float64, w.p+1)
	mat.NewVecDense(w.p+1, exact).MulVec(x, mat.NewVecDense(w.n, outcomes))
	if left := misjudged(exact); left > 0 {
		t.Fatalf("exact sums leave %d outcomes wrong", left)
	}

	args := w.args(false)
	args.MinCount = jobs.DefaultMinCount
	for name, c := range map[string]struct {
		job  jobs.Job
		sums func(a answer) []float64
	}{
		"a model": {args, func(a answer) []float64 {
			model, sums := []float64{a.Coefficients["intercept"]}, make([]float64, w.p+1)
			for j, name := range args.Predictors {
				model, sums[j+1] = append(model, a.Coefficients[name]), w.l2*float64(w.n)*a.Coefficients[name]
			}
			for i := range w.n {
				record := mat.Col(nil, i, x)
				floats.AddScaled(sums, 1/(1+math.Exp(-floats.Dot(record, model))), record)
			}
			return sums
		}},
		"correlations": {jobs.Job{Analysis: "correlation", Columns: names(0, w.p+1), MinCount: jobs.DefaultMinCount}, func(a answer) []float64 {
			sums := slices.Clone(exact) // The coalition is given the number of outcomes.
			for j := 1; j <= w.p; j++ {
				sums[j] = *a.Matrix[0][j] * float64(w.n-1) * stat.StdDev(outcomes, nil)
			}
			return sums
		}},
	} {
		a, err := gather(t, c.job, s.splitOff(0)...).plain(t)
		if err != nil {
			t.Fatal(err)
		}
		if left := misjudged(c.sums(a)); left < 12 {
			t.Errorf("from %s, the coalition recovers all but %d outcomes", name, left)
		}
	}
}

// withinTheCube returns numbers y from 0 to 1 for which x·y is nearest to sums, by Nesterov's method with projections.
func withinTheCube(x *mat.Dense, sums []float64) []float64 {
	p, n := x.Dims()
	var gram, inverse, back mat.Dense
	gram.Mul(x, x.T())
	if inverse.Inverse(&gram) != nil {
		return nil
	}
	back.Mul(x.T(), &inverse)
	y, ahead := make([]float64, n), mat.NewVecDense(n, nil)
	var off, step mat.VecDense
	for k := range 3000 {
		off.MulVec(x, ahead)
		off.SubVec(&off, mat.NewVecDense(p, sums))
		step.MulVec(&back, &off)
		for i, before := range y {
			y[i] = max(0, min(ahead.AtVec(i)-step.AtVec(i), 1))
			ahead.SetVec(i, y[i]+float64(k)/float64(k+3)*(y[i]-before))
		}
	}
	return y
}

// A clinic's few patients are among a registry's many people. Only their noise enters a sum.
func TestTheNoiseCoversASmallCohortOfALargeFile(t *testing.T) {
	const people, n, p = 400_000, 45, 8
	patients := world{n: n, p: p, signal: 0.3}.sheet(9)
	s := slices.Clone(patients)
	for i := n; i < people; i++ { // Two more codes among the others must not spare the column its noise.
		s = append(s, append([]float64{float64(i % 4)}, slices.Repeat([]float64{math.NaN()}, p)...))
	}
	job := jobs.Job{Analysis: "correlation", Columns: names(0, p+1), MinCount: jobs.DefaultMinCount}
	a, err := gather(t, job, s.splitBy(2, func(column int) int { return min(column, 1) })...).plain(t)
	if err != nil {
		t.Fatal(err)
	}
	// The recipient would try the deviation for each number of outcomes.
	x, sums := mat.NewDense(p, n, nil), make([]float64, p)
	for j := range p {
		x.SetRow(j, standardized(patients.column(j+1)))
		sums[j] = *a.Matrix[0][j+1] * (n - 1) * 2 * stat.StdDev(patients.column(0), nil)
	}
	for noise := 0.01; noise < 0.04; noise += 0.002 {
		signs := findSigns(x, sums, noise)
		if signs != nil && math.Abs(stat.Correlation(signs, patients.column(0), nil)) > 0.99 {
			t.Fatal("the recipient recovers the outcomes")
		}
	}
}

func standardized(column []float64) []float64 {
	mean, deviation := stat.MeanStdDev(column, nil)
	floats.AddConst(-mean, column)
	floats.Scale(1/deviation, column)
	return column
}

// findSigns returns signs s for which ±x·s is within noise of sums, or nil if it finds none. They make a
// short vector of a lattice, which it reduces by the algorithm of Lenstra, Lenstra and Lovász, with deep insertions.
func findSigns(x *mat.Dense, sums []float64, noise float64) []float64 {
	p, n := x.Dims()
	basis := make([][]float64, n+1)
	basis[n] = append(make([]float64, n+1), floats.ScaleTo(make([]float64, p), 1/noise, sums)...)
	basis[n][n] = 1
	for i := range n {
		basis[i] = append(make([]float64, n+1), floats.ScaleTo(make([]float64, p), 2/noise, mat.Col(nil, i, x))...)
		basis[i][i] = 2
		floats.AddScaled(basis[n], 0.5, basis[i])
	}
	orthogonal := make([][]float64, len(basis))
	for k, steps := 0, 0; k < len(basis) && steps < 100_000; steps++ {
		for j := k - 1; j >= 0; j-- {
			floats.AddScaled(basis[k], -math.Round(floats.Dot(basis[k], orthogonal[j])/floats.Dot(orthogonal[j], orthogonal[j])), basis[j])
		}
		if floats.Norm(basis[k][n+1:], 2) < 10 && !slices.ContainsFunc(basis[k][:n+1], func(s float64) bool { return math.Abs(s) != 1 }) {
			return basis[k][:n]
		}
		rest, place := slices.Clone(basis[k]), 0
		for ; place < k; place++ {
			length := floats.Dot(orthogonal[place], orthogonal[place])
			if (place < 3 || k-place < 3) && floats.Dot(rest, rest) < 0.99*length {
				break
			}
			floats.AddScaled(rest, -floats.Dot(rest, orthogonal[place])/length, orthogonal[place])
		}
		row := basis[k]
		basis, orthogonal[place], k = slices.Insert(slices.Delete(basis, k, k+1), place, row), rest, place+1
	}
	return nil
}

// leastSquares returns the numbers that make a misfit least, by Gauss–Newton steps from zero with a falling damping.
func leastSquares(count int, misfit func([]float64) []float64) []float64 {
	guess := make([]float64, count)
	for damping := 1.0; damping > 1e-6; damping /= 2 {
		off := misfit(guess)
		slopes := mat.NewDense(count, len(off), nil)
		for i := range guess {
			moved := slices.Clone(guess)
			moved[i] += 1e-6
			slopes.SetRow(i, floats.ScaleTo(make([]float64, len(off)), 1e6, floats.SubTo(make([]float64, len(off)), misfit(moved), off)))
		}
		var normal mat.Dense
		var pull, step mat.VecDense
		normal.Mul(slopes, slopes.T())
		for i := range count {
			normal.Set(i, i, normal.At(i, i)+damping)
		}
		if pull.MulVec(slopes, mat.NewVecDense(len(off), off)); step.SolveVec(&normal, &pull) != nil {
			break
		}
		floats.Sub(guess, step.RawVector().Data)
	}
	return guess
}
