package party

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/party/internal/ledger"
)

// maxUnended bounds the jobs that are pending or running at one time.
const maxUnended = 1000

// task is what the node holds in memory of a job that has not ended.
type task struct {
	view *view
	// data is what the job was approved with, until a restart.
	data *jobs.Data
	// endVetting and endRun are set once that work has begun.
	endVetting, endRun context.CancelFunc
}

func (t *task) running() bool { return t.endRun != nil }

// dirtySet holds the jobs to look at again.
type dirtySet struct {
	wake chan struct{}
	mu   sync.Mutex
	ids  []ledger.ID
}

func (d *dirtySet) add(ids ...ledger.ID) {
	d.mu.Lock()
	d.ids = append(d.ids, ids...)
	d.mu.Unlock()
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *dirtySet) take() (ids []ledger.ID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	seen := make(map[ledger.ID]bool)
	for _, id := range d.ids {
		if !seen[id] {
			seen[id], ids = true, append(ids, id)
		}
	}
	d.ids = nil
	return ids
}

func (n *Node) reconsiderAll() { n.dirty.add(slices.Collect(maps.Keys(n.tasks))...) }

func (n *Node) reconsiderChanges() {
	for id, t := range n.tasks {
		if t.view.isChange() {
			n.dirty.add(id)
		}
	}
}

func (n *Node) loadTasks() error {
	for r, err := range n.ledger.Unended() {
		v, err := newView(r, err)
		if err != nil {
			return err
		}
		n.track(v)
	}
	n.reconsiderAll()
	n.guests.coming = n.comingGroup()
	return n.admit()
}

// manage takes each job a step further whenever its record has changed.
func (n *Node) manage() error {
	sweep := time.NewTimer(0)
	defer sweep.Stop()
	for {
		var err error
		select {
		case <-n.ctx.Done():
			return nil
		case <-sweep.C:
			sweep.Reset(min(max(n.config.Keep, time.Second), time.Minute))
			err = errors.Join(n.sweep(), n.locked(n.tendGroup))
		case <-n.dirty.wake:
			for _, id := range n.dirty.take() {
				if err = n.locked(func() error { return n.advance(id) }); err != nil || n.ctx.Err() != nil {
					return err
				}
			}
			err = n.locked(n.tendGroup)
			n.revisions.advance()
		}
		if err != nil {
			return err
		}
	}
}

func (n *Node) locked(body func() error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return body()
}

func (n *Node) track(v *view) *task {
	if n.tasks[v.ID()] == nil {
		n.tasks[v.ID()] = new(task)
	}
	n.tasks[v.ID()].view = v
	return n.tasks[v.ID()]
}

// spawn runs a job's work until the returned function is called.
func (n *Node) spawn(work func(context.Context)) context.CancelFunc {
	ctx, cancel := context.WithCancel(n.ctx)
	n.calls.Go(func() { work(ctx) })
	return cancel
}

func (n *Node) advance(id ledger.ID) error {
	v, err := newView(n.ledger.Get(id))
	if err != nil {
		return err
	}
	if v.ended() {
		return n.revisit(v)
	}
	t, me := n.track(v), n.card.Name
	if over, failure := n.verdict(v, t.running()); over {
		return n.end(v, ending{failure: failure})
	}
	if !n.isCurrent(v) {
		return nil
	}
	switch answered := v.Find(ledger.Approve, me) != nil; {
	case v.invalid != nil:
		return n.reject(v, CodeRejected, "its node cannot read the job: "+v.invalid.Error())
	case !answered && len(n.tasks) > maxUnended:
		return n.reject(v, CodeRejected, fmt.Sprintf("its node holds %d unfinished jobs", maxUnended))
	case !answered && t.endVetting == nil:
		t.endVetting = n.spawn(func(ctx context.Context) { n.vet(ctx, v) })
	}
	if t.running() || n.busy[id] || len(v.Awaited) > 0 || n.lostData(v) || !n.mayStart(v) {
		return nil
	}
	return n.start(t)
}

// isCurrent reports whether a job was proposed for the keys as they are here.
// One that is neither current nor superseded waits for this node to catch up.
func (n *Node) isCurrent(v *view) bool {
	p := v.Proposal()
	if v.isChange() && v.Local.Started {
		return true
	}
	if n.membership.Joining {
		return p.Next != nil && p.Next.ID() == n.membership.File.Group.ID()
	}
	return p.Group == n.membership.File.Group.ID() && p.Generation == n.driver.Generation()
}

func (n *Node) isSuperseded(v *view) bool {
	if v.isChange() && v.Local.Started || n.membership.Joining || n.isCurrent(v) {
		return false
	}
	g := n.membership.File.Group
	if v.Proposal().Group == g.ID() {
		return v.Proposal().Generation < n.driver.Generation()
	}
	return v.Group.Epoch <= g.Epoch
}

// lostData reports that the party approved with data that this home, having
// been restored from a backup, does not know.
func (n *Node) lostData(v *view) bool {
	approval := v.Find(ledger.Approve, n.card.Name)
	return approval != nil && approval.Facts.Data && !v.Local.Approved
}

// verdict says whether a job is over at this node without its running to the end.
func (n *Node) verdict(v *view, running bool) (over bool, failure *ledger.Failure) {
	me := n.card.Name
	finished := len(v.Finished) >= v.Group.Threshold
	switch {
	case v.isChange() && v.Local.Started && len(v.Finished) > 0:
		return false, nil // Some have erased their old shares, so there is no way back.
	case v.Failure != nil:
		return true, v.Failure
	case v.Find(ledger.Reject, me) != nil:
		return true, &ledger.Failure{Code: CodeRejected, Parties: []string{me}, Message: me + " takes no part in the job"}
	case !v.isChange() && finished && !v.isRecipient(me):
		return true, nil
	case finished && n.lostData(v):
		return true, &ledger.Failure{Code: CodeMissed, Parties: []string{me}, Message: "the job ran after the backup that " + me + " was restored from"}
	case !running && n.isSuperseded(v):
		return true, &ledger.Failure{Code: CodeSuperseded, Message: "the group or its keys changed before the job ran; submit it again"}
	}
	return false, nil
}

// mayStart keeps jobs and changes of the keys apart: a change waits for the
// jobs that run, and jobs for a change that has begun.
func (n *Node) mayStart(v *view) bool {
	for id, t := range n.tasks {
		if id != v.ID() && t.view.isChange() && t.view.Local.Started {
			return false
		}
	}
	return !v.isChange() || len(n.busy) == 0 && (v.Local.Started || n.keys == keysReady || n.membership.Joining)
}

// revives reports that a job failed here, while others finished it.
func (n *Node) revives(v *view) bool {
	local := v.Local
	gaveUp := local.Failure != nil && (v.isChange() && local.Started || local.Failure.Local() && v.isRecipient(n.card.Name))
	return gaveUp && !local.Revived && len(v.Finished) > 0 && n.isCurrent(v)
}

// revisit takes in what was said of a job after it ended here.
func (n *Node) revisit(v *view) error {
	if local := v.Local; n.revives(v) {
		n.log.Info("others finished a job that failed here, so trying again", "job", v.ID().String())
		local.Ended, local.Failure, local.Revived = 0, nil, true
		return n.ledger.Update(func(tx *ledger.Tx) error { return tx.SetLocal(v.ID(), local) })
	}
	if v.isChange() {
		return n.seeOff(v)
	}
	if all := len(v.Group.Members); len(v.Finished)+len(v.Who(ledger.Reject)) >= all || len(v.Who(ledger.Fail)) == all && len(v.Finished) == 0 {
		return n.forget(v.ID())
	}
	return nil
}
