package jobs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/jobs/compute"
)

// Group is what a job must know of the group that runs it. It is the same at every node.
type Group struct {
	Members   []string // in group order
	Threshold int
	Combiner  string
}

// Result is a job's answer at one node. It is empty at a node that is not a recipient.
type Result struct {
	// Value is the JSON that docs/analyses.md describes for each analysis.
	Value json.RawMessage `json:"value,omitempty"`
	// Vector is a vector_mean's result as a NumPy file, whose hash Value holds.
	Vector []byte `json:"vector,omitempty"`
}

// RunPlain runs a job without encryption, on the data of all who contribute. It
// sees what no party would, so it is for rehearsals on data that one person may read.
func RunPlain(ctx context.Context, job *Job, group Group, data map[string]*Data) (*Result, error) {
	facts := map[string]Facts{}
	for _, party := range job.partiesIn(group) {
		if facts[party] = (Facts{}); data[party] != nil {
			facts[party] = data[party].Facts
		}
	}
	p, err := prepare(ctx, job, group, facts, data)
	if err != nil {
		return nil, err
	}
	return p.result(compute.RunPlain(ctx, group.Members, p.program))
}

func (j *Job) partiesIn(group Group) []string {
	if len(j.Parties) == 0 {
		return group.Members
	}
	return j.Parties
}

// prepared is a job as a program, for one cast.
type prepared struct {
	*cast
	job     *Job // resolved
	program compute.Program
}

// prepare takes a party with no facts yet for one that will contribute.
func prepare(ctx context.Context, job *Job, group Group, facts map[string]Facts, data map[string]*Data) (*prepared, error) {
	resolved, err := job.Resolve(group.Members)
	if err != nil {
		return nil, err
	}
	c := &cast{group: group, facts: facts, data: data}
	for _, party := range resolved.Parties {
		if f, approved := facts[party]; f.Data || !approved {
			c.contributors = append(c.contributors, party)
		}
		if d := data[party]; d != nil && d.job != job.dataKey() {
			return nil, fmt.Errorf("%s's data was opened for another job", party)
		}
	}
	if len(c.contributors) == 0 {
		return nil, &Error{Code: CodeBadData, Parties: resolved.Parties, Message: "no party approved the job with data"}
	}
	k, err := resolved.kind()
	if err != nil {
		return nil, err
	}
	program, err := k.program(ctx, c)
	if err != nil {
		return nil, publicError(err, "")
	}
	return &prepared{c, resolved, program}, nil
}

// dataKey identifies the job but for what Resolve fills in.
func (j *Job) dataKey() [32]byte {
	bare := *j
	bare.Parties, bare.Recipients, bare.Timeout = nil, nil, 0
	return sha256.Sum256(bare.Marshal())
}

func (p *prepared) plan(ctx context.Context) (*compute.Plan, error) {
	setting := compute.Setting{Members: slices.Clone(p.group.Members), Threshold: p.group.Threshold, TrustCombiner: p.job.TrustCombiner}
	plan, err := compute.NewPlan(ctx, setting, p.program)
	return plan, publicError(err, "")
}

// result encodes what a program returned.
func (p *prepared) result(value any, err error) (*Result, error) {
	if err != nil {
		return nil, publicError(err, p.reading)
	}
	r := new(Result)
	if value == nil {
		return r, nil
	}
	if vector, ok := value.(vectorResult); ok {
		r.Vector = vector.file
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, errors.Join(errors.New("the result cannot be written as JSON"), err)
	}
	r.Value = bytes.TrimSpace(text.Bytes())
	return r, nil
}
