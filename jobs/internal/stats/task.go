package stats

import (
	"context"
	"math/big"
	"strings"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/data"
	"github.com/witan-fhe/witan/jobs/internal/joined"
)

// Task is an analysis that is ready to read a party's data and to compute.
// Faults in the data are of type *data.Error.
type Task struct {
	// Terms lists the columns and conditions that it reads although no key names
	// them, and Columns the variables in those.
	Terms, Columns []string
	// ReadTable checks every record of a party's table, and keeps what the program needs.
	ReadTable func(context.Context, *data.Table) (*Part, error)
	// ReadSource takes its place where the data is no table. It passes each value to visit.
	ReadSource func(ctx context.Context, source Source, visit func(x float64)) (*Part, error)
	// CheckPlan is set for a program that witan did not write, and refuses a plan that oversteps the job.
	CheckPlan func(*compute.Plan) error
	// Steps has the tasks of a study's steps, which read the data in its place.
	Steps []*Task

	outline
	// join, of a joined analysis, lines up the parties' columns.
	join func(*session) (*joined.Join, error)
	// run returns the typed result, or nil where nothing was released.
	run func(*session) (any, error)
}

// Source is a party's data as [jobs.Source] gives it.
type Source struct {
	File   data.Source
	Weight float64
	Vector func(ctx context.Context, round int, mean []float64) ([]float64, error)
}

// Part is what a task keeps of one party's data. It is private to that party.
type Part struct {
	// Used is the number of the party's records that count.
	Used int64
	// Records is set for a joined analysis or a script.
	Records *joined.Records
	// Warnings are for the party's own summary.
	Warnings []string
	// Steps is all that is set for a study.
	Steps []*Part

	reader *reader    // of a pooled analysis, for further passes
	sums   []*big.Int // of a pooled analysis
	tally  *tally     // of a pooled analysis with a census
	source Source     // of a task that reads no table
	group  int        // of a table by party: the position of this one
	// groups has the records of a pooled analysis that count, and then those of each group or bin. Columns has those that have each.
	groups, columns []lineSet
	gone            lineSet // of a study: the records that were left out
}

// Roles says who takes part in a run.
type Roles struct {
	// Contributors are the parties that give data, sorted by name.
	Contributors []joined.Party
	// Unattended says that one of them gave its data with no person looking at the job.
	Unattended bool
	// Local finds the part of a contributor that the interpreter speaks for.
	Local func(party string) (*Part, error)
	// Programs holds the Go programs that a job may name.
	Programs map[string]compute.Program
}

// A session is one interpretation of a task: to plan it, or to run it with or without encryption.
type session struct {
	Roles
	ctx    context.Context
	m      *compute.Machine
	owners []string // the contributors' names
	// alignment is shared by all the joins of the job.
	alignment *joined.Alignment
	// leftOut says that a few incomplete records are not among the parts'.
	leftOut bool
}

// Program returns the task as a program, whose result encodes as JSON. Its errors
// include *Refusal, and ErrMismatch, *DataError, *FitError and *TooFewError of package joined.
func (t *Task) Program(ctx context.Context, roles Roles) compute.Program {
	var owners []string
	for _, party := range roles.Contributors {
		owners = append(owners, party.Name)
	}
	return func(m *compute.Machine) (any, error) {
		return t.run(&session{roles, ctx, m, owners, new(joined.Alignment), false})
	}
}

// columnTask returns a task whose parties encrypt columns rather than sums.
func (c *common) columnTask(read func(context.Context, *data.Table) (*joined.Records, error), run func(*compute.Machine, joined.Roles) (any, error)) *Task {
	return &Task{
		ReadTable: func(ctx context.Context, t *data.Table) (*Part, error) {
			records, err := read(ctx, t)
			if err != nil {
				return nil, err
			}
			return &Part{Used: records.Used, Records: records}, nil
		},
		run: func(s *session) (any, error) { return run(s.m, s.joinRoles(c)) },
	}
}

func (s *session) joinRoles(c *common) joined.Roles {
	return joined.Roles{Parties: s.Contributors, Recipients: c.Recipients, Alignment: s.alignment, Local: func(party string) (*joined.Records, error) {
		part, err := s.Local(party)
		if err != nil {
			return nil, err
		}
		return part.Records, nil
	}}
}

// query returns the way to read some terms of joined records.
func (c *common) query(terms ...string) *joined.Query {
	q := joined.NewQuery(c.Join, parse(c.Where), parse(terms), c.Ranges)
	q.Overlap, q.NormalizeIDs = c.Overlap, c.NormalizeIDs
	for _, v := range c.variablesOf(summed, terms...) {
		q.Scales = append(q.Scales, &v.scale)
	}
	return q
}

// joinedTask returns a task that lines up the parties' columns by id, and passes them to run.
func (c *common) joinedTask(q *joined.Query, run func(*joined.Join) (any, error)) (*Task, error) {
	task := c.columnTask(q.Read, func(m *compute.Machine, roles joined.Roles) (any, error) {
		j, err := q.Across(m, roles)
		if err != nil {
			return nil, err
		}
		return run(j)
	})
	task.join = func(s *session) (*joined.Join, error) { return q.Across(s.m, s.joinRoles(c)) }
	return task, nil
}

// linkage is the part of a joined result that says whether its cohort is near zero under overlap.
type linkage struct {
	FewLinked bool `json:"few_linked,omitempty"`
}

func (l linkage) explain(v *View) {
	if l.FewLinked {
		v.Notes = append(v.Notes, joined.FormsHint+".")
	}
}

// explainWithheld says why figures of some joined columns are hidden, if any are.
func (v *View) explainWithheld(columns []string) {
	if len(columns) > 0 {
		v.Notes = append(v.Notes, "Figures of "+strings.Join(columns, ", ")+" were hidden before decryption, since they would have shown single records to "+
			"the recipient that holds the column. Leave it out of the recipients, leave an outlier out under where, or round the column or its logarithm to a few digits.")
	}
}

// parse takes terms that the job's validation has already parsed once.
func parse(texts []string) []data.Term {
	terms, _ := joined.ParseTerms(texts)
	return terms
}
