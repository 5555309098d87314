package jobs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/internal/npy"
	"github.com/witan-fhe/witan/internal/table"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/pooled"
	"github.com/witan-fhe/witan/jobs/internal/vectors"
)

// A kind is a family of jobs that share a way to read data and to compute.
type kind interface {
	// open checks a party's data and completes d.
	open(ctx context.Context, source Source, d *Data) error
	program(ctx context.Context, c *cast) (compute.Program, error)
}

// A cast is who takes part in one interpretation of a job.
type cast struct {
	group        Group
	contributors []string // sorted
	facts        map[string]Facts
	data         map[string]*Data // of the parties that the interpreter speaks for
	reading      string           // the party whose data was last asked for
}

// partOf returns the way for a program to find a contributor's data.
func partOf[T any](c *cast) func(party string) (T, error) {
	return func(party string) (part T, err error) {
		c.reading = party
		if d := c.data[party]; d != nil {
			return d.part.(T), nil //nolint:forcetypeassert // the data was opened for this job
		}
		return part, fmt.Errorf("%s approved the job with data, which is not at hand", party)
	}
}

func (j *Job) kind() (kind, error) {
	if err := j.Validate(); err != nil {
		return nil, err
	}
	switch {
	case j.Program != "" || j.Script != "" || j.Join != "":
		return nil, errors.ErrUnsupported
	case j.Analysis == "vector_mean":
		return vectorKind{j, j.vectorArgs()}, nil
	}
	analysis, err := pooled.New(pooled.Args{
		Analysis: j.Analysis, Where: j.Where, Ranges: j.Ranges,
		Column: j.Column, Columns: j.Columns, Rows: j.Rows, Edges: j.Edges, MinCount: j.MinCount,
		Outcome: j.Outcome, Predictors: j.Predictors, L2: j.L2, Standardize: j.Standardize, AUC: j.AUC,
		Time: j.Time, Event: j.Event, Step: j.Step, Horizon: j.Horizon, Groups: j.Groups,
	})
	return pooledKind{j, analysis}, err
}

func (j *Job) openTable(source Source) (*table.Table, error) {
	if source.Weight != 0 || source.Vector != nil {
		return nil, &table.Error{File: source.file().Path, Message: "a weight or a vector was given, which only vector_mean takes"}
	}
	return table.Open(source.file(), j.ColumnsRead())
}

// terms lists what the job's keys read, but for its conditions and its ids.
func (j *Job) terms() []string {
	var texts []string
	for _, u := range j.uses() {
		if u.key != "where" && u.key != "join" {
			texts = append(texts, u.texts...)
		}
	}
	return texts
}

type pooledKind struct {
	job      *Job
	analysis *pooled.Analysis
}

func (k pooledKind) open(ctx context.Context, source Source, d *Data) error {
	t, err := k.job.openTable(source)
	if err != nil {
		return err
	}
	local, err := k.analysis.Read(ctx, t)
	if err != nil {
		return err
	}
	d.Summary, err = summarize(ctx, t, k.job.Where, k.job.terms())
	d.part, d.Summary.Used = local, local.Used
	d.Summary.warnIfFew()
	return err
}

func (k pooledKind) program(ctx context.Context, c *cast) (compute.Program, error) {
	return k.analysis.Program(ctx, pooled.Roles{Contributors: c.contributors, Recipients: k.job.Recipients}, partOf[*pooled.Local](c)), nil
}

type vectorKind struct {
	job  *Job
	args vectors.Args
}

func (j *Job) vectorArgs() vectors.Args {
	return vectors.Args{Shape: j.Shape, Min: j.Range[0], Max: j.Range[1], Rounds: max(j.Rounds, 1)}
}

func (k vectorKind) open(ctx context.Context, source Source, d *Data) error {
	local := &vectors.Local{File: source.file(), Weight: cmp.Or(source.Weight, 1), Next: source.Vector}
	values, weight := ColumnSummary{Name: "values"}, ColumnSummary{Name: "weight"}
	weight.add(local.Weight)
	err := k.args.Check(ctx, local, values.add)
	d.part, d.Summary = local, Summary{File: local.File.Path, Records: values.N, Used: values.N, Columns: []ColumnSummary{values, weight}}
	return err
}

// listedValues is the longest mean that a result's JSON holds as well.
const listedValues = 1000

func (k vectorKind) program(ctx context.Context, c *cast) (compute.Program, error) {
	program := k.args.Program(ctx, c.contributors, k.job.Recipients, partOf[*vectors.Local](c))
	return func(m *compute.Machine) (any, error) {
		result, err := program(m)
		mean, known := result.([]float64)
		if err != nil || !known {
			return nil, err
		}
		file := npy.Encode(k.args.Shape, mean)
		sum := sha256.Sum256(file)
		value := vectorResult{Shape: k.args.Shape, Rounds: k.args.Rounds, Step: k.args.Step(), SHA256: hex.EncodeToString(sum[:]), file: file}
		if len(mean) <= listedValues {
			value.Mean = slices.Clone(mean)
		}
		return value, nil
	}, nil
}

type vectorResult struct {
	Shape  []int     `json:"shape"`
	Rounds int       `json:"rounds"`
	Step   float64   `json:"step"`
	SHA256 string    `json:"sha256"`
	Mean   []float64 `json:"mean,omitempty"`

	file []byte
}
