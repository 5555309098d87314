package joined

import (
	"fmt"
	"math"
	"math/big"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/compute"
)

// A Scale turns a term's values into whole numbers of a public step. Unlike a grid it is the same at all
// parties, so it serves sums that are read in the column's own unit, and columns that several parties hold.
type Scale interface {
	// Steps is at most 2^ScaleBits in size.
	Steps(x float64) *big.Int
	// Value returns the number that is nearest to so many steps.
	Value(steps *big.Int) float64
	// Suits reports whether a column whose largest size is x fits, and keeps enough digits.
	Suits(x float64) bool
}

// ScaleBits bounds what a [Scale] returns.
const ScaleBits = 100

// scales reports whether a term's scale suits the party's values.
func (r *Records) scales(q *Query, term int) bool {
	largest := 0.0
	for _, x := range r.Values[term] {
		if !math.IsNaN(x) {
			largest = max(largest, math.Abs(x))
		}
	}
	return largest == 0 || q.Scales[term].Suits(largest)
}

const unscalableReason = "is too large or too fine for its step; the job can declare \"ranges: {%s: [MIN, MAX]}\""

// powers declares a term's values in steps of its scale, raised to the power 1 or 2. They are zero where it is
// missing, and everywhere if they are withheld. Its correction is added first, times sign.
func (j *Join) powers(term, power int, sign float64) compute.Vector {
	limit := math.Ldexp(1, ScaleBits*power)
	in := compute.Input{Name: "the columns", Owners: j.Side(j.Holders[term]), Len: j.rows, Min: -limit, Max: limit}
	return j.m.BigInts(in, func(party string) ([]*big.Int, error) {
		r, err := j.local(party)
		if err != nil {
			return nil, err
		}
		if column := j.q.Terms[term].Column; !j.q.Partial && !r.scales(j.q, term) { // A partial query has checked that while reading.
			return nil, &DataError{[]string{party}, fmt.Sprintf("%s's column %q "+unscalableReason, party, column, column)}
		}
		scale := j.q.Scales[term]
		square, shift := r.squarer(term, scale), sign*r.corrections[term]
		withheld := r.withheld[term] == itsSums || r.withheld[term] == itsSquares && power == 2
		values, zero := make([]*big.Int, j.rows), new(big.Int)
		for row := range values {
			if values[row] = zero; row < len(r.Counts) && r.has(term, row) && !withheld {
				if values[row] = scale.Steps(r.Values[term][row] + shift); power == 2 {
					square(values[row])
				}
			}
		}
		return values, nil
	})
}

// squarer returns a function that squares a term's steps in place. If the term is one of two values a and b plus
// noise, it takes (a + b)·x − a·b, which is x² at both. The true squares would be a second equation for
// the number of either value, and their sum has next to no noise if the value other than zero is rare.
func (r *Records) squarer(term int, scale Scale) func(x *big.Int) {
	pair, noisy := r.pairs[term]
	if !noisy || safeguard.Removed("squares that tell no more than the sum") {
		return func(x *big.Int) { x.Mul(x, x) }
	}
	a, b := scale.Steps(pair[0]), scale.Steps(pair[1])
	sum, product := new(big.Int).Add(a, b), new(big.Int).Mul(a, b)
	return func(x *big.Int) { x.Sub(x.Mul(x, sum), product) }
}

// PowerSums releases three sums for each term, over the records that count and have it: their number,
// and the sums of its values and of their squares, in steps. It returns nil but at the recipients, and nil
// sums for the terms that hidden marks and for what is withheld, which the holders leave out.
func (j *Join) PowerSums(name string, hidden func(term int) bool) ([]*big.Int, error) {
	j.transform(func(_ string, r *Records) *Records { return r.without(hidden) })
	var outputs []compute.Output
	for term, holder := range j.Holders {
		present := j.selection(j.Side(holder), 1, func(r *Records, _ string, _ int) func(int) bool {
			return func(row int) bool { return r.has(term, row) }
		})
		for _, column := range []compute.Vector{present, j.powers(term, 1, 0), j.powers(term, 2, 0)} {
			outputs = append(outputs, compute.Output{Name: name, Value: j.Mask(holder, column).Sum(), To: j.Recipients})
		}
	}
	results, err := j.Release(outputs...)
	if err != nil || !results[0].Known() {
		return nil, err
	}
	sums := lists.Map(results, func(r compute.Result) *big.Int { return r.BigInts()[0] })
	for term := range j.Holders {
		own := sums[3*term:][:3]
		switch withheld := own[0].Sign() != 0 && j.Withheld(term, own[2].Sign()); {
		case hidden(term):
			clear(own)
		case withheld && own[1].Sign() == 0:
			clear(own[1:])
		case withheld:
			own[2] = nil
		}
	}
	return sums, nil
}

// without returns a copy in which some terms are missing in every record.
func (r *Records) without(gone func(term int) bool) *Records {
	rest := *r
	rest.Values = make([][]float64, len(r.Values))
	for term, column := range r.Values {
		if rest.Values[term] = column; gone(term) {
			rest.Values[term] = lists.Map(column, func(float64) float64 { return math.NaN() })
		}
	}
	return &rest
}
