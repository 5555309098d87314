package ledger

import (
	"fmt"
	"slices"
	"strings"

	"github.com/witan-fhe/witan/jobs"
)

// Codes of failures that a node, not an analysis, finds.
const (
	CodeRejected     = "rejected"
	CodeMissingInput = "missing_input"
	CodeNoQuorum     = "no_quorum"
	CodeMisreport    = "misreport"
	CodeSuperseded   = "superseded"
	CodeMissed       = "missed"
	CodeBudget       = "budget_spent"
	CodeInternal     = "internal"
)

// Tally is what a job's statements add up to. Every node with the same
// statements gets the same tally.
type Tally struct {
	// Required must each approve. Other members lend their key shares unless they reject.
	Required []string
	// Awaited have yet to approve. A job with none awaited and no Failure is to run.
	Awaited []string
	// Failure is set if the job cannot finish any more.
	Failure *Failure
	// Finished lists those who have run the job to its end.
	Finished []string
}

// Tally counts a record. job is the decoded job of a Compute, if it is valid.
func (r *Record) Tally(job *jobs.Job) Tally {
	t := Tally{Required: r.Group.Names(), Finished: r.Who(Done)}
	next := r.Proposal().Next
	switch {
	case next != nil:
		t.Required = next.Names()
	case job != nil && !job.TrustCombiner:
		// A trusted combiner could have anything decrypted, so there every share is at stake.
		t.Required = job.Parties
	}
	approved, rejected := r.Who(Approve), r.Who(Reject)
	t.Awaited = without(t.Required, approved)
	holders := without(r.Group.Names(), rejected)
	if silent := without(without(holders, approved), t.Required); next != nil && len(holders)-len(silent) < r.Group.Threshold {
		// Those who leave need not agree, unless too few holders stay.
		t.Awaited = slices.Sorted(slices.Values(append(t.Awaited, silent...)))
	}
	vetoed := len(without(t.Required, rejected)) < len(t.Required) || len(holders) < r.Group.Threshold ||
		next == nil && slices.Contains(rejected, r.Group.Combiner)
	if vetoed {
		t.Failure = r.rejection(rejected)
	} else if len(t.Finished) == 0 {
		t.Failure = r.failure(len(holders))
	}
	return t
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(others, name)
		return found
	})
}

func (r *Record) rejection(by []string) *Failure {
	f := &Failure{Code: CodeRejected, Parties: by, Message: strings.Join(by, ", ") + " rejected the job"}
	for _, name := range by {
		switch reason := r.Find(Reject, name).Failure; {
		case reason.Code == jobs.CodeBadData:
			return &Failure{jobs.CodeBadData, []string{name}, reason.Message}
		case reason.Message != "" && len(by) == 1:
			f.Message += ": " + reason.Message
		case reason.Message != "":
			f.Message += fmt.Sprintf("; %s: %s", name, reason.Message)
		}
	}
	f.Message = Printable(f.Message)
	return f
}

// failure returns the members' verdict on a job that nobody has finished. One
// who gave up may only have been cut off, so that counts once too few are left.
func (r *Record) failure(holders int) *Failure {
	var verdict *Failure
	for _, name := range r.Who(Fail) {
		f := r.Find(Fail, name).Failure
		if !f.Local() {
			return f
		}
		if holders--; verdict == nil || name == r.Group.Combiner {
			verdict = f
		}
	}
	if holders >= r.Group.Threshold {
		return nil
	}
	return verdict
}

// Local reports whether the other members may have finished in spite of this failure.
func (f *Failure) Local() bool {
	return slices.Contains([]string{CodeMissingInput, CodeNoQuorum, CodeBudget, CodeInternal}, f.Code)
}
