package compute

import (
	"context"
	"errors"
	"time"
)

// Setting is what a plan depends on, besides its program.
type Setting struct {
	// Members names the whole group, in group order. All run the program,
	// whether or not they own an input.
	Members   []string
	Threshold int
	// TrustCombiner has only the combiner compute on ciphertexts. The others
	// then help to decrypt whatever it presents.
	TrustCombiner bool
}

// Plan says what a program will read, release and cost. Every node derives the
// same plan, and [Run] holds the program to it. Where the program repeats, the
// figures are for the most rounds that it allows.
type Plan struct {
	Presets  []string         `json:"presets"`
	Keys     []PlannedKeys    `json:"keys"`
	Inputs   []PlannedInput   `json:"inputs"`
	Releases []PlannedRelease `json:"releases"`
	// Notes say in words what else recipients can learn.
	Notes []string `json:"notes,omitempty"`

	// KeySwitches counts relinearizations and rotations at each evaluating node.
	KeySwitches int64 `json:"key_switches"`
	// Refreshes counts the ciphertexts that the group bootstraps together.
	Refreshes int64 `json:"refreshes"`
	// FloodedShares is what the job takes from each node's flooding budget, if
	// nothing is retried.
	FloodedShares int64 `json:"flooded_shares"`
	// Bytes is about what the busiest party but the combiner sends, keys aside.
	Bytes int64 `json:"bytes"`
	// KeyBytes is what each party sends to make the keys, if none exists yet.
	KeyBytes int64 `json:"key_bytes"`
	// Time is a rough figure for the computing on one processor core.
	Time time.Duration `json:"time_ns"`

	setting Setting
	program Program
}

// PlannedKeys lists the evaluation keys that a plan needs under one preset.
type PlannedKeys struct {
	Preset          string `json:"preset"`
	Relinearization bool   `json:"relinearization"`
	// Galois holds the Galois elements of the rotations.
	Galois []uint64 `json:"galois,omitempty"`
}

// PlannedInput is an input that some release needs.
type PlannedInput struct {
	Name   string   `json:"name"`
	Owners []string `json:"owners"`
	Len    int      `json:"len"`
}

// PlannedRelease is a vector that will be decrypted.
type PlannedRelease struct {
	Name string   `json:"name"`
	To   []string `json:"to"`
	Len  int      `json:"len"`
	// Times is how often it is released at most.
	Times int `json:"times"`
	// Precision bounds each value's distance from that of a plain run. It is
	// zero for exact integers.
	Precision float64 `json:"precision"`
	MinCount  int     `json:"min_count,omitempty"`
	OnlyZeros bool    `json:"only_zeros,omitempty"`
	// Guarded reports that it is hidden unless a check passes.
	Guarded bool `json:"guarded,omitempty"`
}

// NewPlan interprets a program without data or keys. If no preset has room for
// it, the error wraps [ErrNoRoom].
func NewPlan(ctx context.Context, setting Setting, program Program) (*Plan, error) {
	p := &Plan{setting: setting, program: program}
	_, err := (&Machine{ctx: ctx, members: setting.Members, engine: p, times: 1}).run(program)
	return p, err
}

func (p *Plan) release(m *Machine, outputs []Output) ([]Result, error) {
	if len(outputs) == 0 {
		return nil, errors.New("nothing to release")
	}
	for _, o := range outputs {
		p.Releases = append(p.Releases, PlannedRelease{Name: o.Name, To: o.To, Len: o.Value.Len(), Times: m.times, MinCount: o.MinCount})
	}
	return make([]Result, len(outputs)), nil
}
