package jobs

import (
	"context"
	"encoding/json"
	"errors"
)

// Source says where a party's data is. It can be stored as JSON or CBOR.
type Source struct {
	Path    string  `json:"path"`              // CSV, TSV, xlsx or npy; names the data in errors
	Content []byte  `json:"content,omitempty"` // read in place of the file, if set
	Sheet   string  `json:"sheet,omitempty"`   // needed only if several sheets could be meant
	Decimal string  `json:"decimal,omitempty"` // "point" or "comma"; needed only if the numbers leave it open
	Weight  float64 `json:"weight,omitempty"`  // for vector_mean; 0 means 1
}

// Facts is all that an approval tells the others about a party's data. The zero
// value says that the party approves without contributing any.
type Facts struct {
	Data    bool     `json:"data,omitempty"`
	Columns []string `json:"columns,omitempty"` // with join: the job's columns that it holds
	Records int      `json:"records,omitempty"` // with join: its number of records, rounded up
}

// Data is a party's data, checked for one job. It holds no open file.
type Data struct {
	Facts Facts
	// Summary and Digest are private to the party. Digest is the SHA-256 of the
	// file: store it with the approval, and compare when opening the file again.
	Summary Summary
	Digest  [32]byte
}

// Summary is a party's own view of what it is about to contribute.
type Summary struct {
	File    string          `json:"file"`
	Records int64           `json:"records"`
	Used    int64           `json:"used"`
	Columns []ColumnSummary `json:"columns"`
}

// ColumnSummary describes one column or condition.
type ColumnSummary struct {
	Name string `json:"name"`
}

// Open reads all of a party's data and checks it against the job.
func Open(_ context.Context, _ *Job, _ Source) (*Data, error) { return nil, errors.ErrUnsupported }

// Group is what a job must know of the group that runs it.
type Group struct {
	Members   []string
	Threshold int
	Combiner  string
}

// Plan is what a party agrees to.
type Plan struct {
	Columns  []string `json:"columns"`
	Warnings []string `json:"warnings"`
}

// Describe plans a job. Facts holds the approvals so far.
func Describe(_ context.Context, _ *Job, _ Group, _ map[string]Facts) (*Plan, error) {
	return nil, errors.ErrUnsupported
}

// Result is a job's answer at one node.
type Result struct {
	Value  json.RawMessage `json:"value"`
	Vector []byte          `json:"vector,omitempty"`
}

// RunPlain runs a job without encryption.
func RunPlain(_ context.Context, _ *Job, _ Group, _ map[string]*Data) (*Result, error) {
	return nil, errors.ErrUnsupported
}

// ColumnsRead lists the columns that the job reads.
func (j *Job) ColumnsRead() []string { return j.namedColumns() }

// Resembles reports whether two jobs' results, taken together, could reveal more than each alone.
func (j *Job) Resembles(_ *Job) (reason string, ok bool) { return "", false }
