// Package pooled holds the analyses of records that parties hold side by side.
// Each party reduces its own records to a short list of exact integers, only
// the sums of those lists are released, and recipients finish the statistics in
// the clear.
package pooled

import (
	"context"
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/witan-fhe/witan/internal/table"
	"github.com/witan-fhe/witan/jobs/compute"
)

// Args are the keys of a valid job that concern a pooled analysis.
type Args struct {
	Analysis string
	Where    []string
	Ranges   map[string][2]float64

	Column        string
	Columns, Rows []string
	Edges         []float64
	MinCount      int

	Outcome          string
	Predictors       []string
	L2               float64
	Standardize, AUC bool

	Time, Event   string
	Step, Horizon float64
	Groups        []string
}

// Roles says who gives records and who gets the result.
type Roles struct {
	Contributors, Recipients []string
}

// insiders are those who may see what an iteration needs.
func (r Roles) insiders() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Contributors, r.Recipients))))
}

// FitError reports a regression that has no answer. It speaks of the pooled
// sums only, never of one party's records.
type FitError struct{ Reason string }

func (e *FitError) Error() string { return e.Reason }

func noFit(format string, args ...any) error { return &FitError{fmt.Sprintf(format, args...)} }

// A statistic is a function of one list of sums.
type statistic struct {
	what      string // the sums, in words for those who approve
	variables []variable
	partial   bool // a record that misses some variables still counts
	length    int
	bits      int // one party's sums are under 2^bits in size; 0 for counts
	// add adds a record to a party's sums, and reports whether it counted.
	add func(sums []total, r *record) bool
	// finish turns the pooled sums, of which hidden ones are nil, into the result.
	finish func(sums []*big.Int) (object, error)
}

// Analysis is a pooled analysis with its arguments.
type Analysis struct {
	args Args
	statistic
}

// New prepares the analysis that args names.
func New(args Args) (*Analysis, error) {
	build, ok := map[string]func(*Args) statistic{
		"count":               count,
		"summary":             summary,
		"histogram":           histogram,
		"crosstab":            crosstab,
		"correlation":         correlation,
		"linear_regression":   linearRegression,
		"logistic_regression": logisticMoments,
		"survival":            survival,
	}[args.Analysis]
	if !ok {
		return nil, fmt.Errorf("%q is not an analysis of pooled records", args.Analysis)
	}
	return &Analysis{args, build(&args)}, nil
}

// Local is one party's part in an analysis. It is private to that party.
type Local struct {
	// Used is the number of the party's records that count.
	Used int64

	reader *reader
	sums   []*big.Int
}

// Read checks every record of a party's table, and takes its sums. Faults in the
// data are of type *table.Error.
func (a *Analysis) Read(ctx context.Context, t *table.Table) (*Local, error) {
	r, err := newReader(t, a.args.Where, a.variables, a.partial)
	if err != nil {
		return nil, err
	}
	local, sums := &Local{reader: r}, make([]total, a.length)
	err = r.scan(ctx, func(rec *record) {
		if a.add(sums, rec) {
			local.Used++
		}
	})
	if err != nil {
		return nil, err
	}
	for i := range sums {
		local.sums = append(local.sums, sums[i].big())
	}
	return local, nil
}

// Program returns the analysis as a program, whose result encodes as JSON. Local
// finds the part of a contributor that the interpreter speaks for.
func (a *Analysis) Program(ctx context.Context, roles Roles, local func(party string) (*Local, error)) compute.Program {
	return func(m *compute.Machine) (any, error) {
		s := &session{ctx, m, roles, local}
		if a.args.Analysis == "logistic_regression" {
			return s.fitLogistic(a)
		}
		sums, err := s.pool(a, roles.Recipients)
		if sums == nil {
			return nil, err
		}
		return a.finish(sums)
	}
}

// A session is one interpretation of a program.
type session struct {
	ctx   context.Context
	m     *compute.Machine
	roles Roles
	local func(party string) (*Local, error)
}

// input declares the sum of the contributors' lists of integers under 2^bits in
// size, or of counts if bits is 0.
func (s *session) input(name string, length, bits int, own func(*Local) ([]*big.Int, error)) compute.Vector {
	in := compute.Input{Name: name, Owners: s.roles.Contributors, Len: length, Max: table.MaxRecords}
	if bits > 0 {
		in.Min, in.Max = -math.Ldexp(1, bits), math.Ldexp(1, bits)
	}
	return s.m.BigInts(in, func(party string) ([]*big.Int, error) {
		local, err := s.local(party)
		if err != nil {
			return nil, err
		}
		return own(local)
	})
}

// pool releases an analysis's sums. It returns nil where they are not known.
func (s *session) pool(a *Analysis, to []string) ([]*big.Int, error) {
	sums := s.input(a.what, a.length, a.bits, func(l *Local) ([]*big.Int, error) { return l.sums, nil })
	released, err := s.m.Release(compute.Output{Name: a.what, Value: sums, To: to, MinCount: a.args.MinCount})
	if err != nil || !released[0].Known() {
		return nil, err
	}
	values := slices.Clone(released[0].BigInts())
	for i := range values {
		if released[0].Hidden(i) {
			values[i] = nil
		}
	}
	return values, nil
}

// A verdict is what insiders conclude from a round.
type verdict int64

const (
	goOn verdict = iota
	finished
	failed
)

// Announcement names the release that holds a verdict, and no figure from the data.
const Announcement = "whether another round follows"

// announce passes the insiders' verdict to the other members, who must follow
// the program to help decrypt but see none of its sums.
func (s *session) announce(v verdict) (verdict, error) {
	if len(s.roles.insiders()) == len(s.m.Members()) {
		return v, nil
	}
	in := compute.Input{Name: Announcement, Owners: s.roles.Contributors[:1], Len: 1, Max: float64(failed)}
	flag := s.m.Ints(in, func(string) ([]int64, error) { return []int64{int64(v)}, nil })
	released, err := s.m.Release(compute.Output{Name: Announcement, Value: flag})
	if err != nil || !released[0].Known() {
		return v, err
	}
	return verdict(released[0].Ints()[0]), nil
}
