// Package wholejobs measures jobs from the making of the group to the result, on synthetic
// data. Each row is a simulation of its own, whose result must agree with the plain run's.
package wholejobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/witan-fhe/witan/simulations"
)

// The sizes that have names, in records at each party, and the most that are allowed.
const (
	Small, Large = 1_000, 100_000
	minRecords   = 500 // With fewer, some cases would rest on small counts.
	maxRecords   = 2_000_000
	maxParties   = 128
)

// Options choose the rows. There is one for each case, number of records, way of trusting and interface.
type Options struct {
	// Only picks among all rows by name. Without it the dear rows are left out, unless All is set.
	Only *regexp.Regexp
	All  bool
	// Records are the sizes, in records at each party.
	Records []int
	Via     []simulations.Via
	// Threshold is zero for all the parties.
	Parties, Threshold int
	Seed               uint64
	// Simulation says where the nodes compute. Its Command must be set for any interface but Go.
	Simulation simulations.Options
	// Progress, if set, is told of each row as it begins.
	Progress func(name string, records int, via simulations.Via)
}

// Row is what one job cost.
type Row struct {
	// Name is the case's, and then "proofs" or "trusted".
	Name    string          `json:"name"`
	Records int             `json:"records"`
	Via     simulations.Via `json:"via"`
	Backend string          `json:"backend"`
	// Keys covers the start of the nodes and all making of keys, and Job the rest.
	Keys Cost `json:"keys"`
	Job  Cost `json:"job"`
	// Runs counts the protocol runs of both that the combiner went through.
	Runs int64 `json:"runs"`
	// These are as in [simulations.Resources].
	CPUSeconds   float64 `json:"cpu_seconds"`
	CombinerPeak int64   `json:"combiner_peak_bytes"`
	MemberPeak   int64   `json:"member_peak_bytes"`
	// Error is empty if the job succeeded, and its result agrees with the plain run's.
	Error string `json:"error,omitempty"`
}

// Cost is wall-clock time, and the bytes that all nodes sent.
type Cost struct {
	Seconds float64 `json:"seconds"`
	Bytes   int64   `json:"bytes"`
}

// variant is a case in a group with proofs or without.
type variant struct {
	benchCase
	trust bool
}

// variants returns what the options pick.
func (o Options) variants() (picked []variant) {
	for _, c := range cases {
		for i, cost := range []price{c.trusted, c.proved} {
			v := variant{c, i == 0}
			v.name += []string{" trusted", " proofs"}[i]
			if cost != uncovered && (o.Only != nil && o.Only.MatchString(v.name) || o.Only == nil && (o.All || cost == cheap)) {
				picked = append(picked, v)
			}
		}
	}
	return picked
}

// Check reports options that cannot be measured.
func (o Options) Check() error {
	switch {
	case o.Parties < 2 || o.Parties > maxParties:
		return fmt.Errorf("a group has 2 to %d parties, not %d", maxParties, o.Parties)
	case o.Threshold != 0 && (o.Threshold < 2 || o.Threshold > o.Parties):
		return fmt.Errorf("the threshold is %d, and must be from 2 to the %d parties", o.Threshold, o.Parties)
	case len(o.Records) == 0 || slices.Min(o.Records) < minRecords || slices.Max(o.Records) > maxRecords:
		return fmt.Errorf("a size is from %d to %d records at each party", minRecords, maxRecords)
	case len(o.Via) == 0:
		return errors.New("no interface is named")
	case len(o.variants()) == 0:
		return fmt.Errorf("no row's name matches %q; one is %q", o.Only, cases[0].name+" trusted")
	}
	return nil
}

// Run measures the rows, one after the other. One that fails has its Error set, and the later ones still run.
func Run(ctx context.Context, o Options) (rows []Row, err error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "witan-bench")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	for _, records := range o.Records {
		for _, v := range o.variants() {
			for _, via := range o.Via {
				if o.Progress != nil {
					o.Progress(v.name, records, via)
				}
				row := Row{Name: v.name, Records: records, Via: via}
				if err := o.measure(ctx, filepath.Join(dir, strconv.Itoa(records)), v, &row); ctx.Err() != nil {
					return nil, context.Cause(ctx)
				} else if err != nil {
					row.Error = err.Error()
				}
				rows = append(rows, row)
			}
		}
	}
	return rows, nil
}

func (o Options) measure(ctx context.Context, dir string, v variant, row *Row) error {
	scenario, err := o.scenario(dir, v, row.Records)
	if err != nil {
		return err
	}
	options := o.Simulation
	if options.Via, options.Measure = row.Via, true; row.Via == simulations.ViaGo {
		options.Command = ""
	}
	report, err := simulations.Run(ctx, scenario, options)
	if err != nil {
		return err
	}
	got, used := report.Jobs[0], report.Resources
	row.Backend, row.Runs = report.Backend, used.Runs
	row.Keys, row.Job = Cost{report.Ceremony.Time.Seconds(), report.Ceremony.Bytes}, Cost{got.Cost.Time.Seconds(), got.Cost.Bytes}
	row.CPUSeconds, row.CombinerPeak, row.MemberPeak = used.CPU.Seconds(), used.CombinerPeak, used.MemberPeak
	if got.Err != nil {
		return got.Err
	} else if !v.trust && !got.Proved {
		return errors.New("proofs do not cover the job in this group, so it ran without")
	}
	plain, err := simulations.RunPlain(ctx, scenario)
	if err != nil {
		return err
	} else if plain.Failed() {
		return fmt.Errorf("only the plain run fails: %w", plain.Jobs[0].Err)
	}
	return compare(got.Result.Value, plain.Jobs[0].Result.Value, v.tolerance+v.noise/float64(row.Records))
}

// scenario writes a variant's files into a folder, and loads them. The first party combines.
func (o Options) scenario(dir string, v variant, records int) (*simulations.Scenario, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "version: 1\ntrust_members: %t\nthreshold: %d\nparties:\n", v.trust, cmp.Or(o.Threshold, o.Parties))
	for i := range o.Parties {
		file := v.data.file(i)
		fmt.Fprintf(&text, "  - {name: p%03d, data: %q}\n", i, file)
		if file == "" {
			continue
		}
		if err := v.data.write(filepath.Join(dir, file), i, o.Parties, records, o.Seed); err != nil {
			return nil, err
		}
	}
	keys := strings.NewReplacer("LENGTH", strconv.Itoa(valuesPerRecord*records), "\n", " ", "\t", "").Replace(v.job)
	fmt.Fprintf(&text, "jobs:\n  - {name: job, timeout: 1h, %s}\n", keys)
	path := filepath.Join(dir, "scenario.yaml")
	if err := errors.Join(os.WriteFile(path, []byte(text.String()), 0o600), os.WriteFile(filepath.Join(dir, "job.txt"), []byte(v.file), 0o600)); err != nil {
		return nil, err
	}
	return simulations.Load(path)
}
