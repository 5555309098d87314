package wholejobs

// A benchCase is one job, and the data that it reads.
type benchCase struct {
	name string
	// job is the job's keys, as the inside of a YAML mapping in flow style.
	job string
	// file is the text of the script or circuit that the job calls job.txt.
	file string
	data layout
	// tolerance bounds each figure's distance from the plain run's, relative to 1 plus the size of that.
	tolerance float64
	// noise adds to that, divided by the records. Two runs of a joined model draw different noise for its outcome.
	noise float64
	// trusted and proved say how dear the case is without proofs and with them.
	trusted, proved price
}

type price int

const (
	cheap     price = iota
	dear            // It runs only on request.
	uncovered       // Proofs do not cover the job.
)

const (
	// Pooled figures are promised to six digits, and those of a Cox model with one baseline to three.
	sixDigits, threeDigits = 1e-6, 1e-3

	arms       = `levels: {arm: [placebo, drug]}, `
	covariates = `age + arm + x1 + x2 + x3`
	followUp   = `step: 6, horizon: 72`
	allMarkers = `[x1, x2, x3, x4, x5, x6, x7, x8, x9, x10, x11, x12, x13, x14, x15, x16, x17, x18, x19, x20, x21, x22, x23, x24]`
)

var cases = []benchCase{
	{name: "keys/bfv", job: `analysis: count, exact: true`},
	{name: "keys/evaluation", job: `script: job.txt, join: id`, data: joined, proved: dear,
		file: `release("product", sum(column("x1 > 0")) * sum(column("x2 > 0")))`},
	{name: "keys/tfhe-circuit", job: `analysis: circuit, file: job.txt, inputs: [bit1, bit2], join: id`, data: fewJoined, trusted: dear, proved: uncovered,
		file: "2 4\n2 1 1\n1 2\n\n2 1 0 1 2 XOR\n2 1 0 1 3 AND\n"}, // a half adder

	{name: "pooled/count", job: `analysis: count, where: [age >= 60]`},
	{name: "pooled/summary", job: `analysis: summary, columns: [age, months, x1, x2, x3]`, tolerance: sixDigits},
	{name: "pooled/describe", job: arms + `analysis: describe, columns: [age, x1, ill == 1], by: arm`, tolerance: sixDigits, proved: dear},
	{name: "pooled/quantiles", job: `analysis: quantiles, column: age, probs: [0.25, 0.5, 0.75]`, tolerance: sixDigits, proved: dear},
	{name: "pooled/histogram", job: `analysis: histogram, column: age, edges: [45, 50, 55, 60, 65]`},
	{name: "pooled/crosstab", job: `analysis: crosstab, rows: [arm == drug, arm == placebo], columns: [ill == 0, ill == 1]`, tolerance: sixDigits},
	{name: "pooled/correlation", job: `analysis: correlation, columns: ` + allMarkers, tolerance: sixDigits},
	{name: "pooled/survival", job: `analysis: survival, time: months, event: died, groups: [arm == drug, arm == placebo], ` + followUp, tolerance: sixDigits},
	{name: "pooled/linear", job: `analysis: linear_regression, outcome: months, predictors: [age, x1, x2, x3]`, tolerance: sixDigits},
	{name: "pooled/logistic", job: `analysis: logistic_regression, outcome: ill == 1, predictors: ` + allMarkers, tolerance: sixDigits},
	{name: "pooled/poisson", job: arms + `analysis: glm, family: poisson, formula: visits ~ ` + covariates, tolerance: sixDigits},
	{name: "pooled/cox-stratified", job: arms + `analysis: cox, formula: "Surv(months, died) ~ ` + covariates + ` + strata(.party)"`, tolerance: sixDigits},
	{name: "pooled/cox-one-baseline", job: arms + `analysis: cox, ties: breslow, formula: "Surv(months, died) ~ ` + covariates + `", ` + followUp,
		tolerance: threeDigits, proved: uncovered},
	{name: "pooled/vector", job: `analysis: vector_mean, shape: LENGTH, range: [-1, 1]`, data: vectors, proved: dear},
	{name: "pooled/study", tolerance: sixDigits, proved: dear, job: arms + `where: [age >= 40], steps: [
		{name: baseline, analysis: describe, columns: [age, ill == 1], by: arm},
		{name: curves, analysis: survival, time: months, event: died, groups: [arm == drug, arm == placebo], ` + followUp + `},
		{name: death, analysis: cox, formula: "Surv(months, died) ~ arm + age + strata(.party)"},
		{name: illness, analysis: glm, family: binomial, formula: ill ~ ` + covariates + `}]`},

	{name: "joined/count", job: `analysis: count, join: id, where: [x1 > 0, x2 > 0, x3 > 0]`, data: joined},
	{name: "joined/count-overlap", job: `analysis: count, join: id, overlap: true, where: [x1 > 0, x2 > 0, x3 > 0]`, data: overlapping, proved: uncovered},
	{name: "joined/summary", job: `analysis: summary, join: id, columns: [x1, x2], where: [x3 > 0]`, data: joined, tolerance: sixDigits, proved: dear},
	{name: "joined/crosstab", job: `analysis: crosstab, join: id, rows: [x1 > 0, x1 <= 0], columns: [x2 > 0, x2 <= 0]`, data: joined, tolerance: sixDigits, proved: dear},
	{name: "joined/correlation", job: `analysis: correlation, join: id, columns: [x1, x2, x3]`, data: joined, tolerance: threeDigits, proved: dear},
	{name: "joined/linear", job: `analysis: linear_regression, join: id, outcome: x1, predictors: [x2, x3, x4]`, data: joined, tolerance: threeDigits, proved: uncovered},
	{name: "joined/logistic", job: `analysis: logistic_regression, join: id, outcome: ill == 1, standardize: true, l2: 0.1, predictors: ` + allMarkers,
		data: joined, tolerance: threeDigits, noise: 150, proved: uncovered},

	{name: "script/exact", job: `script: job.txt, join: id`, data: joined, proved: dear, file: `
age, visits, ill = column("age", min=0, max=120), column("visits", min=0, max=100), column("ill == 1")
release("visits of the ill", dot(visits, ill))
release("their ages, weighted by visits", dot(age * visits, ill))`},
	{name: "script/deep", job: `script: job.txt, join: id`, data: joined, tolerance: threeDigits, proved: uncovered, file: `
x1, x2, x3 = [column(name, min=-8, max=8, real=True) for name in ["x1", "x2", "x3"]]
state = sigmoid(x1)
for _ in range(3):
    state = sigmoid(x2 * state + x3 / 2)
release("state", dot(state, counted()), tolerance=0.01)`},
}
