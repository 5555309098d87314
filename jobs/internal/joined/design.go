package joined

import (
	"fmt"
	"math"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/shares"
)

// This file brings a model's columns into shares. Each holder scales its own, so that the squares of
// a column add up to at most the number of rows, whatever the data. All of a fit's bounds follow from that.

// A factor is the product of those of a column's terms that one side holds. Most columns have just one.
type factor struct {
	terms  []int
	holder string
	// byPeak scales it to at most 1 in every record, so that it can multiply another factor.
	byPeak bool
	// centred takes its holder's mean off, which the intercept makes up for.
	centred bool
	// It is divided by 2^exponent. That is set where the exponents are known.
	exponent int

	// The rest is known to its holder alone.
	measures map[string]*measure
}

// A measure is a holder's centre of a factor, and the least that it may be divided by.
type measure struct{ centre, size float64 }

// A design is the factors of a fit. The offset is nil if there is none.
type design struct {
	columns         [][]*factor
	outcome, offset *factor
	// clean and noisy find a party's records without and with their noise.
	clean, noisy func(party string) (*Records, error)
}

func (f *fit) newDesign() {
	newFactor := func(term int, alone bool) *factor {
		holder := f.Holders[term]
		return &factor{terms: []int{term}, holder: holder, centred: alone && f.Intercept && len(f.Side(holder)) == 1, measures: map[string]*measure{}}
	}
	for _, terms := range f.Columns {
		var column []*factor
		for _, term := range terms {
			if i := slices.IndexFunc(column, func(x *factor) bool { return x.holder == f.Holders[term] }); i >= 0 {
				column[i].terms = append(column[i].terms, term)
				continue
			}
			column = append(column, newFactor(term, !slices.ContainsFunc(terms, func(t int) bool { return f.Holders[t] != f.Holders[term] })))
			column[len(column)-1].byPeak = len(column) > 1
		}
		f.columns = append(f.columns, column)
	}
	if f.outcome = newFactor(outcomeTerm, f.Family == Gaussian); f.Offset > 0 {
		f.offset = newFactor(f.Offset, f.Family == Gaussian)
	}
}

// values returns a factor as it is in a party's records, for each row.
func (x *factor) values(r *Records) []float64 {
	values := slices.Clone(r.Values[x.terms[0]])
	for _, term := range x.terms[1:] {
		for row := range values {
			values[row] *= r.Values[term][row]
		}
	}
	return values
}

// maxShift bounds a column's centre, as a multiple of what it is divided by. The intercept's precision rests on that.
// The centre of an outcome or an offset enters no product, and may be as large as float64 can tell from its spread.
const maxShift, maxAddedShift = 64, 1 << 53

func (f *fit) maxShiftOf(x *factor) float64 {
	if x == f.outcome || x == f.offset {
		return maxAddedShift
	}
	return maxShift
}

// measure returns a holder's measure of a factor. It covers the records with and without noise.
func (f *fit) measure(x *factor, party string) (*measure, error) {
	if m := x.measures[party]; m != nil {
		return m, nil
	}
	m := new(measure)
	for i, local := range []func(string) (*Records, error){f.clean, f.noisy} {
		r, err := local(party)
		if err != nil {
			return nil, err
		}
		var used []float64
		for row, value := range x.values(r) {
			if r.Counts[row] {
				used = append(used, value)
			}
		}
		if x.centred && i == 0 && len(used) > 0 {
			for _, value := range used { // Differences keep the digits of a column that is nearly constant.
				m.centre += (value - used[0]) / float64(len(used))
			}
			m.centre += used[0]
		}
		peak, norm := 0.0, 0.0
		for _, value := range used {
			peak, norm = max(peak, math.Abs(value-m.centre)), math.Hypot(norm, value-m.centre)
		}
		switch {
		case !(peak < math.MaxFloat64/maxRows):
			return nil, &DataError{[]string{party}, party + "'s columns are too large to be multiplied; scale them down in the formula"}
		case x.byPeak:
			norm = peak
		case len(f.Side(party)) > 1 || x == f.outcome: // The sides' records together are at most the rows.
			norm /= math.Sqrt(float64(max(len(used), 1)))
		default:
			norm /= math.Sqrt(float64(f.rows))
		}
		if peak > 0 { // Smaller sizes lose their digits, or become zero, and would no longer bound the column.
			norm = max(norm, 0x1p-1000)
		}
		if m.size = max(m.size, norm); !f.Standardize {
			m.size = max(m.size, math.Abs(m.centre)/f.maxShiftOf(x))
		}
	}
	x.measures[party] = m
	return m, nil
}

// isPrivate reports whether a factor's scale is its holder's alone, since the result is on that of standardized columns.
func (f *fit) isPrivate(x *factor) bool { return f.Standardize && len(f.Side(x.holder)) == 1 }

// scaled lists the factors that are divided by a power of two.
func (f *fit) scaled() []*factor {
	all := lists.Filter(slices.Concat(f.columns...), func(x *factor) bool { return !f.isPrivate(x) })
	if f.Family != Binomial {
		all = append(all, f.outcome)
	}
	if f.Family == Gaussian && f.offset != nil {
		all = append(all, f.offset)
	}
	return all
}

// The exponents of float64 lie within ±maxExponent.
const maxExponent = 1100

// exponentOf returns the least power of two that is at least a holder's size of a factor.
func (f *fit) exponentOf(x *factor, party string) (int, error) {
	m, err := f.measure(x, party)
	if err != nil {
		return 0, err
	}
	size := m.size
	switch {
	case x == f.outcome && f.Family == Poisson:
		size = max(size, 1/math.Sqrt(maxRows))
	case !f.Standardize: // A coefficient's penalty is then at most n.
		size = max(size, math.Sqrt(f.L2))
	}
	if size == 0 {
		return -maxExponent, nil
	}
	fraction, exponent := math.Frexp(size)
	if fraction == 0.5 {
		exponent--
	}
	return exponent, nil
}

// agreeOnScales tells the recipients what each holder would divide its factors by. Parties that must share
// a scale learn that too, and take the largest: those of a side, and the holders of a linear model's outcome and offset.
func (f *fit) agreeOnScales() error {
	factors, to, widest := f.scaled(), slices.Clone(f.Recipients), 1
	if len(factors) == 0 {
		return nil
	}
	shared := f.Family == Gaussian && f.offset != nil
	for _, x := range factors {
		side := f.Side(x.holder)
		if widest = max(widest, len(side)); len(side) > 1 || shared && (x == f.outcome || x == f.offset) {
			to = append(to, side...)
		}
	}
	const name = "the size of each column at its holder, as the next power of two"
	in := compute.Input{Name: name, Owners: f.owners(), Len: len(factors) * widest, Max: 2 * maxExponent}
	results, err := f.m.Release(compute.Output{Name: name, To: distinct(to), Value: f.m.Ints(in, func(party string) (_ []int64, err error) {
		exponents := make([]int64, in.Len)
		for i, x := range factors {
			if place := slices.Index(f.Side(x.holder), party); place >= 0 && err == nil {
				var exponent int
				exponent, err = f.exponentOf(x, party)
				exponents[i*widest+place] = int64(exponent + maxExponent)
			}
		}
		return exponents, err
	})})
	if f.agreed = err == nil && results[0].Known(); !f.agreed {
		return err
	}
	exponents := results[0].Ints()
	for i, x := range factors {
		x.exponent = int(slices.Max(exponents[i*widest:][:widest])) - maxExponent
	}
	if shared {
		f.outcome.exponent = max(f.outcome.exponent, f.offset.exponent)
		f.offset.exponent = f.outcome.exponent
	}
	return nil
}

// A scaling takes a holder's values of a factor to those that the fit uses.
type scaling struct {
	centre, divisor float64
	exponent        int
}

func (s scaling) of(value float64) float64 {
	return math.Ldexp((value-s.centre)/s.divisor, -s.exponent)
}

// scalingOf returns a holder's scaling of a factor.
func (f *fit) scalingOf(x *factor, party string) (s scaling, err error) {
	m, err := f.measure(x, party)
	if err != nil {
		return s, err
	}
	s = scaling{centre: m.centre, divisor: 1, exponent: x.exponent}
	switch {
	case x == f.outcome && f.Family == Binomial, x == f.offset && f.Family != Gaussian:
		return s, nil
	case f.isPrivate(x):
		s.divisor = max(m.size, math.SmallestNonzeroFloat64)
	case !f.agreed:
		s.exponent, err = f.exponentOf(x, party)
	}
	s.divisor /= f.shrink()
	return s, err
}

// shrink scales standardized columns down, so that a large penalty does not outweigh the intercept's row of the Hessian.
func (f *fit) shrink() float64 {
	if !f.Standardize {
		return 1
	}
	return 1 / math.Sqrt(1+f.L2)
}

// A block is some of the rows, with a matrix row for each column of the data. All are zero outside the cohort.
type block struct {
	from, to int
	cohort   *shares.Matrix
	// x has the intercept first, if there is one. Offset is nil if the scores have none.
	x, y, offset *shares.Matrix
}

// row declares a function of a side's scaled values of a factor, which is zero in the rows that do not count there.
func (f *fit) row(b *block, local func(string) (*Records, error), x *factor, norm, peak float64, of func(value float64, s scaling) float64) *shares.Matrix {
	return f.s.Input(1, b.to-b.from, norm, peak, func(party string) ([]float64, error) {
		if !slices.Contains(f.Side(x.holder), party) {
			return nil, nil
		}
		r, err := local(party)
		if err != nil {
			return nil, err
		} else if len(r.Counts) > f.rows {
			return nil, &DataError{[]string{party}, party + " has more records than it declared"}
		}
		var s scaling
		if x.terms != nil {
			s, err = f.scalingOf(x, party)
		}
		var values []float64
		for row := b.from; row < min(b.to, len(r.Counts)); row++ {
			value := 1.0
			for _, term := range x.terms {
				value *= r.Values[term][row]
			}
			if values = append(values, 0); r.Counts[row] {
				values[row-b.from] = of(value, s)
			}
		}
		return values, err
	})
}

func scale(value float64, s scaling) float64 { return s.of(value) }

// blockValues is about the most values that one product takes, which bounds the size of a message. Only tests change it.
var blockValues = 1 << 18

// maxRows and maxValues bound the rows of a model, and those times its coefficients, all of which an owner keeps in memory.
const maxRows, maxValues = 1 << 20, 1 << 24

// MaxOffset bounds the offset of a binomial or a Poisson model, and MaxCount the outcome of a Poisson model.
const MaxOffset, MaxCount = 100, 1e15

func (f *fit) checkSize() error {
	if f.mostRows > maxRows || f.mostRows*f.size() > maxValues {
		return fmt.Errorf("%w: a joined model takes at most %d rows, and %d rows times coefficients; this one may have %d rows",
			compute.ErrNoRoom, maxRows, maxValues, f.mostRows)
	}
	return nil
}

// load brings the records into shares, block by block.
func (f *fit) load(local func(string) (*Records, error)) (blocks []*block) {
	count := (f.rows*(f.size()+16) + blockValues - 1) / blockValues
	root := math.Sqrt(float64(f.rows))
	for i := range count {
		b := &block{from: i * f.rows / count, to: (i + 1) * f.rows / count}
		b.cohort = shares.Product(lists.Map(f.selectors, func(first string) *shares.Matrix {
			return f.row(b, local, &factor{holder: first}, root, 1, func(float64, scaling) float64 { return 1 })
		})...)
		var rows []*shares.Matrix
		for _, column := range f.columns {
			product := f.row(b, local, column[0], root*f.shrink(), root, scale)
			for _, x := range column[1:] {
				product = product.Times(f.row(b, local, x, root, 1, scale))
			}
			rows = append(rows, product)
		}
		// A binomial outcome is not scaled. Its noise is at most 4 in any record.
		y, offset := f.row(b, local, f.outcome, root*(1+f.outcomeNoise()), root+4, scale), (*shares.Matrix)(nil)
		switch {
		case f.offset != nil && f.Family == Gaussian:
			y = y.Sub(f.row(b, local, f.offset, root, root, scale))
		case f.offset != nil: // The noise can move it by up to 4/√2 times the distance of two values.
			offset = f.row(b, local, f.offset, math.Inf(1), 7*MaxOffset, scale)
		}
		if f.Family == Poisson { // The scores make up for the outcome's scale.
			shift := f.row(b, local, f.outcome, math.Inf(1), 40, func(_ float64, s scaling) float64 { return -float64(s.exponent) * math.Ln2 })
			if offset != nil {
				shift = shift.Add(offset)
			}
			offset = shift
		}
		if b.y = y.Times(b.cohort); offset != nil {
			b.offset = offset.Times(b.cohort)
		}
		if rows != nil {
			rows = []*shares.Matrix{shares.Stack(rows...).Times(b.cohort)}
		}
		if f.Intercept {
			rows = slices.Insert(rows, 0, b.cohort)
		}
		b.x, blocks = shares.Stack(rows...), append(blocks, b)
	}
	return blocks
}
