package stats

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/ordered"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/data"
	"github.com/witan-fhe/witan/jobs/internal/joined"
)

// A study is several analyses under one approval. Each reads the data as if it were
// alone. Their programs run side by side, and so share rounds and ciphertexts.
type study struct {
	// common is that of the first step. The study uses only the keys that all steps share.
	*common
	steps []Step
}

// Step is one analysis of a study.
type Step struct {
	Name string
	*Analysis
}

// NewStudy returns the analysis that consists of one or more steps. It has no keys of its own.
func NewStudy(steps []Step) *Analysis {
	ofAll := steps[0].shared().Where
	for _, step := range steps {
		for own := step.shared().Where; !slices.Equal(ofAll, own[:min(len(ofAll), len(own))]); {
			ofAll = ofAll[:len(ofAll)-1]
		}
	}
	for _, step := range steps {
		step.shared().amongOthers, step.shared().whereOfAll = len(steps) > 1, len(ofAll)
	}
	return &Analysis{Definition: &study{steps[0].shared(), steps}, Name: "a study", Steps: steps}
}

// Outcomes is a study's result. A step's value is its own result, or an error.
type Outcomes ordered.Map[any]

// Traits takes each from the steps. Any two can single a record out by whether one of them
// is stopped, since a missing value or a table's rows can drop it; see differences.go.
func (a *study) Traits() (t Traits) {
	for _, step := range a.steps {
		own := step.Traits()
		t.Table, t.Refreshes = t.Table || own.Table, t.Refreshes || own.Refreshes
		t.SinglesOut = t.SinglesOut || own.SinglesOut || len(a.steps) > 1
	}
	return t
}

func sameConditions(a, b Step) bool { return slices.Equal(a.shared().Where, b.shared().Where) }

// binsCross reports two histograms of one column whose edges differ.
func binsCross(a, b Definition) bool {
	x, _ := a.(*histogram)
	y, _ := b.(*histogram)
	return x != nil && y != nil && data.Fold(x.Column) == data.Fold(y.Column) && !slices.Equal(x.Edges, y.Edges)
}

func (a *study) Discloses(contributors, readers []string) (warnings, notes []string) {
	for _, step := range a.steps {
		named := func(text string) string { return step.Name + ": " + text }
		own, ownNotes := step.Discloses(contributors, readers)
		warnings, notes = append(warnings, lists.Map(own, named)...), append(notes, lists.Map(ownNotes, named)...)
	}
	if len(a.steps) > 1 {
		warnings = append(warnings, "results of different steps can be subtracted; steps, groups and columns that differ by a few records are stopped, "+
			"but not the levels or cells of one step against those of another")
	}
	return warnings, notes
}

func (a *study) Prepare(ctx context.Context) (*Task, error) {
	if a.Join != "" && a.minCount() > 1 && len(a.steps) > maxJoinedSteps {
		return nil, refuse("a study of joined records compares every two steps, and so has at most %d", maxJoinedSteps)
	}
	t := new(Task)
	for i, step := range a.steps {
		for _, earlier := range a.steps[:i] {
			if a.minCount() > 1 && binsCross(earlier.Definition, step.Definition) {
				return nil, refuse("steps %q and %q bin one column by different edges, and few records may lie between those; give them the same edges", earlier.Name, step.Name)
			}
		}
		task, err := step.Prepare(ctx)
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			return nil, refuse("step %q: %s", step.Name, refusal.Reason)
		} else if err != nil {
			return nil, err
		}
		t.Steps = append(t.Steps, task)
	}
	t.run = func(s *session) (any, error) { return a.run(s, t.Steps) }
	return t, nil
}

func (a *study) run(s *session, tasks []*Task) (any, error) {
	s, stopped, err := a.compare(s, tasks)
	if err != nil {
		return nil, err
	}
	var branches []compute.Branch
	for i, step := range a.steps {
		branches = append(branches, compute.Branch{Name: step.Name, Program: func(m *compute.Machine) (result any, err error) {
			if err = stopped[i]; err == nil {
				result, err = tasks[i].run(a.withEarlierColumns(s, i).forStep(i, m))
			}
			if isOutcome(err) {
				return err, nil
			}
			return result, err
		}})
	}
	results, err := s.m.Together(branches...)
	var outcomes Outcomes
	for i, result := range results {
		outcomes = append(outcomes, ordered.Entry[any]{Key: a.steps[i].Name, Value: result})
	}
	if s.leftOut {
		outcomes = append(outcomes, ordered.Entry[any]{Key: LeftOutKey, Value: true})
	}
	return outcomes, err
}

// withEarlierColumns returns a session in which the joined records of step i have the columns that earlier steps sum.
// A recipient could subtract those sums from that step's.
func (a *study) withEarlierColumns(s *session, i int) *session {
	if a.Join == "" {
		return s
	}
	own := *s
	own.Local = func(party string) (*Part, error) {
		part, err := s.Local(party)
		if err != nil {
			return nil, err
		}
		records := *part.Steps[i].Records
		for k, step := range a.steps[:i] {
			switch step.Definition.(type) {
			case *summary, *correlation:
				records.Earlier = append(records.Earlier, lists.Filter(part.Steps[k].Records.Values, func(held []float64) bool { return held != nil })...)
			}
		}
		steps := slices.Clone(part.Steps)
		steps[i] = new(*steps[i])
		steps[i].Records = &records
		return &Part{Steps: steps}, nil
	}
	return &own
}

// isOutcome reports whether an error follows from what the group has decrypted or declared,
// so that all members leave the step at the same point. Any other ends the study.
func isOutcome(err error) bool {
	return cmp.Or(errors.As(err, new(*joined.TooFewError)), errors.As(err, new(*joined.FitError)),
		errors.As(err, new(*joined.DataError)), errors.As(err, new(*CloseError)))
}

// forStep returns the session of step i on a machine.
func (s *session) forStep(i int, m *compute.Machine) *session {
	own := *s
	own.m, own.Local = m, func(party string) (*Part, error) {
		part, err := s.Local(party)
		if err != nil {
			return nil, err
		}
		return part.Steps[i], nil
	}
	return &own
}
