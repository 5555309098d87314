package party

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/party/internal/ledger"
)

// Records of the store that are sealed, by job id.
const (
	sourcePrefix = "node/source/"
	resultPrefix = "node/result/"
)

// Approval confirms that this party has approved a job.
type Approval struct {
	ID string `json:"id"`
	// Summary describes the party's own data in plaintext, if it gave any.
	Summary *jobs.Summary `json:"summary,omitempty"`
}

// Submit proposes a job to the group, and approves it for this party as
// [Node.Approve] does. If it fails, no other member hears of the job.
func (n *Node) Submit(ctx context.Context, job *jobs.Job, data *jobs.Source) (*Approval, error) {
	return call(n, ctx, func(ctx context.Context) (*Approval, error) {
		if job == nil {
			return nil, errors.New("there is no job to submit")
		}
		v, err := n.draft(func(p *ledger.Proposal, m membership) error {
			resolved, err := job.Resolve(m.File.Group.Names())
			if err == nil {
				p.Purpose, p.Job = ledger.Compute, resolved.Marshal()
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		return n.approve(ctx, v, data, "submit", "")
	})
}

// draft returns a proposal by this party that is signed but not yet stored.
func (n *Node) draft(fill func(*ledger.Proposal, membership) error) (*view, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	m := n.membership
	switch {
	case n.removed():
		return nil, conflict("%s has left the group", n.card.Name)
	case m.Joining:
		return nil, conflict("%s has not yet joined the group", n.card.Name)
	case len(n.tasks) >= maxUnended:
		return nil, conflict("%d jobs are unfinished; wait for some, or reject them", len(n.tasks))
	}
	p := &ledger.Proposal{Group: m.File.Group.ID(), Submitter: n.card.Name, Generation: n.driver.Generation()}
	_, _ = rand.Read(p.Nonce[:]) // It never fails.
	if err := fill(p, m); err != nil {
		return nil, err
	}
	proposal := n.sign(ledger.Statement{Kind: ledger.Propose, Job: p.ID(), Proposal: p})
	v, _ := newView(&ledger.Record{Statements: []ledger.Statement{proposal}, Group: m.File.Group}, nil)
	return v, v.invalid
}

func (n *Node) sign(s ledger.Statement) ledger.Statement {
	s.From, s.Time = n.card.Name, uint32(time.Now().Unix())
	return s.Signed(n.self)
}

// Approve agrees to a job, a resharing or a rekeying. data is what the party
// contributes, or nil for nothing. It is read and checked first, and the file
// must stay as it is until the job ends. Bad data and a refusal by the party's
// policy are a *jobs.Error; for bad data, [jobs.Detail] gives file, line and column.
func (n *Node) Approve(ctx context.Context, id string, data *jobs.Source) (*Approval, error) {
	return call(n, ctx, func(ctx context.Context) (*Approval, error) {
		v, err := newView(n.ledger.Find(id))
		if err != nil {
			return nil, err
		}
		if f := v.outcome(); f != nil && f.Code == jobs.CodeBadData && data != nil && v.job != nil {
			// The fault is in no log, since it quotes the data. This is how its owner sees it.
			if _, _, err := n.openData(ctx, v.job, *data); err != nil {
				return nil, err
			}
		}
		if err := n.locked(func() error { return n.mayApprove(v) }); err != nil {
			return nil, err
		}
		return n.approve(ctx, v, data, "approve", "")
	})
}

func (n *Node) mayApprove(v *view) error {
	switch _, failure := n.verdict(v, false); {
	case v.outcome() != nil:
		return v.outcome().Err()
	case v.Local.Approved:
		return conflict("%s has already approved this job", n.card.Name)
	case v.ended():
		return conflict("the job has ended")
	case failure != nil:
		return failure.Err()
	case v.invalid != nil:
		return v.invalid
	case !n.isCurrent(v):
		return conflict("this node has yet to finish a resharing or rekeying that came before the job")
	}
	for id, t := range n.tasks {
		if v.isChange() && t.view.isChange() && id != v.ID() && t.view.Find(ledger.Approve, n.card.Name) != nil && t.view.Failure == nil {
			return conflict("%s has approved the %s %s, which must finish or be rejected first", n.card.Name, t.view.name(), id)
		}
	}
	return nil
}

// approve checks data and policy, and stores the approval. event is "submit" for
// a draft; how says for the audit log who decided, if no caller did.
func (n *Node) approve(ctx context.Context, v *view, source *jobs.Source, event, how string) (*Approval, error) {
	approval, me := &Approval{ID: v.ID().String()}, n.card.Name
	var data *jobs.Data
	var facts jobs.Facts
	var sealed []byte
	detail := how + "without data"
	if source != nil {
		if !v.isParty(me) {
			return nil, conflict("%s is not among the parties that give data to this job, so its data would be left out", me)
		}
		var err error
		if data, sealed, err = n.openData(ctx, v.job, *source); err != nil {
			return nil, err
		}
		facts, approval.Summary, detail = data.Facts, &data.Summary, how+"with data from "+cmp.Or(source.Path, "memory")
	}
	if v.job != nil && (event == "submit" || n.policy != nil) {
		all := v.facts()
		if v.isParty(me) {
			all[me] = facts
		}
		if err := n.permit(ctx, v, all, source != nil); err != nil {
			if forbidden, ok := errors.AsType[*jobs.Error](err); ok && forbidden.Code == CodeRejected && event == "submit" {
				n.stopOn(n.audit.Append(n.event(v, "reject", []string{me}, forbidden.Message)))
			}
			return nil, err
		}
	}
	statement := n.sign(ledger.Statement{Kind: ledger.Approve, Job: v.ID(), Facts: (*ledger.Facts)(&facts)})

	n.mu.Lock()
	defer n.mu.Unlock()
	var err error
	if event != "submit" {
		if v, err = newView(n.ledger.Get(v.ID())); err != nil {
			return nil, err
		}
	}
	if err := n.mayApprove(v); err != nil {
		return nil, err
	}
	if earlier := v.Find(ledger.Approve, me); earlier != nil && !sameFacts(jobs.Facts(*earlier.Facts), facts) {
		return nil, conflict("%s approved this job with other data before it was restored; give the same data", me)
	}
	if err := n.audit.Append(n.event(v, event, []string{me}, detail)); err != nil {
		return nil, err
	}
	local := v.Local
	if local.Approved = true; data != nil {
		local.Digest = data.Digest[:]
	}
	err = n.ledger.Update(func(tx *ledger.Tx) error {
		tx.Put(sourcePrefix+approval.ID, sealed)
		if err := tx.Add(v.Statements[0], ""); err != nil {
			return err
		}
		return errors.Join(tx.Add(statement, ""), tx.SetLocal(v.ID(), local))
	})
	if err == nil {
		v, err = newView(n.ledger.Get(v.ID()))
	}
	if err != nil {
		return nil, err
	}
	n.track(v).data = data
	n.totals.approvals.Add(1)
	return approval, nil
}

func sameFacts(a, b jobs.Facts) bool {
	return a.Data == b.Data && a.Records == b.Records && slices.Equal(a.Columns, b.Columns)
}

// openData checks a party's data, and seals its source for the store.
func (n *Node) openData(ctx context.Context, job *jobs.Job, source jobs.Source) (data *jobs.Data, sealed []byte, err error) {
	if source.Content == nil && source.Path != "" {
		if source.Path, err = filepath.Abs(source.Path); err != nil {
			return nil, nil, err
		}
	}
	if data, err = jobs.Open(ctx, job, source); err != nil {
		if bad, ok := errors.AsType[*jobs.Error](err); ok && bad.Code == jobs.CodeBadData {
			bad.Parties = []string{n.card.Name}
		}
		return nil, nil, err
	}
	text, err := json.Marshal(source)
	if err == nil {
		sealed, err = n.store.Seal(text)
	}
	return data, sealed, err
}

// forbiddenError is a refusal by the policy.
type forbiddenError struct {
	failure *jobs.Error
	reason  string
}

func (e forbiddenError) Error() string { return e.failure.Error() }
func (e forbiddenError) Unwrap() error { return e.failure }

// permit plans a job and holds it against the policy.
func (n *Node) permit(ctx context.Context, v *view, facts map[string]jobs.Facts, contributes bool) error {
	plan, err := n.plan(ctx, v, facts)
	if err != nil {
		return err
	}
	if err := n.policy.Check(v.job, plan, contributes); err != nil {
		me := n.card.Name
		return forbiddenError{&jobs.Error{Code: CodeRejected, Parties: []string{me}, Message: fmt.Sprintf("%s rejected the job: %v", me, err)}, err.Error()}
	}
	return nil
}

// Reject refuses a job, a resharing or a rekeying, or withdraws this party's
// approval of one that has not ended. The other members see the reason. If the
// job does not need this party, it goes on without it.
func (n *Node) Reject(ctx context.Context, id, reason string) error {
	return n.do(ctx, func(context.Context) error { return n.refuse(id, CodeRejected, reason) })
}

func (n *Node) refuse(id, code, reason string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	v, err := newView(n.ledger.Find(id))
	switch {
	case err != nil:
		return err
	case v.ended() && (v.Local.Failure == nil || v.Local.Failure.Code != CodeRejected):
		return conflict("the job has ended")
	case v.isChange() && len(v.Finished) > 0:
		return conflict("some members have finished the %s, so it cannot be stopped", v.name())
	}
	return n.reject(v, code, reason)
}

func (n *Node) reject(v *view, code, reason string) error {
	me := n.card.Name
	if v.Find(ledger.Reject, me) != nil {
		return nil
	}
	reason = ledger.Printable(reason)
	if err := n.audit.Append(n.event(v, "reject", []string{me}, reason)); err != nil {
		return err
	}
	n.totals.rejections.Add(1)
	statement := n.sign(ledger.Statement{Kind: ledger.Reject, Job: v.ID(), Failure: &ledger.Failure{Code: code, Message: reason}})
	return n.ledger.Update(func(tx *ledger.Tx) error { return tx.Add(statement, "") })
}
