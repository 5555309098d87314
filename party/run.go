package party

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/party/internal/keyring"
	"github.com/witan-fhe/witan/party/internal/ledger"
	"github.com/witan-fhe/witan/party/internal/runs"
	"github.com/witan-fhe/witan/party/internal/store"
)

// keptPrefix marks, by id, the ended jobs that may have ciphertexts on disk.
const keptPrefix = "node/kept/"

type kept struct {
	Job   ledger.ID `cbor:"1,keyasint"`
	Ended int64     `cbor:"2,keyasint"`
}

type storedResult struct {
	Value  []byte `cbor:"1,keyasint"`
	Vector []byte `cbor:"2,keyasint"`
}

// ending is how a job ended at this node.
type ending struct {
	failure *ledger.Failure
	result  []byte // a sealed storedResult
	voucher *ledger.Voucher
	// changed says that a resharing or rekeying has taken effect.
	changed bool
}

// start begins this node's part in a job that all have approved.
func (n *Node) start(t *task) error {
	v, data := t.view, t.data
	if !v.Local.Started {
		local := v.Local
		local.Started = true
		if err := n.audit.Note(n.event(v, "run", v.Who(ledger.Approve), "submitted by "+v.Proposal().Submitter)); err != nil {
			return err
		}
		if err := n.ledger.Update(func(tx *ledger.Tx) error { return tx.SetLocal(v.ID(), local) }); err != nil {
			return err
		}
		var err error
		if v, err = newView(n.ledger.Get(v.ID())); err != nil {
			return err
		}
		t.view = v
	}
	if err := n.tendGroup(); err != nil {
		return err
	}
	n.names.Store(v.ID(), v.name())
	t.endRun = n.spawn(func(ctx context.Context) {
		var end ending
		var err error
		if v.isChange() {
			end, err = n.change(ctx, v)
		} else {
			end, err = n.compute(ctx, v, data)
		}
		if err == nil || ctx.Err() == nil {
			n.stopOn(n.finish(v.ID(), end, err))
		}
	})
	return nil
}

func (n *Node) compute(ctx context.Context, v *view, data *jobs.Data) (end ending, err error) {
	me, facts := n.card.Name, v.facts()
	if n.policy != nil {
		if err := n.permit(ctx, v, facts, facts[me].Data); err != nil {
			return end, err
		}
	}
	if facts[me].Data {
		if data, err = n.approvedData(ctx, v, data); err != nil {
			return end, err
		}
	}
	if err := n.awaitKeys(ctx, v.job.Timeout); err != nil {
		return end, err
	}
	var result *jobs.Result
	terms := runs.Job{
		ID: v.ID(), Declared: v.declared(), Generation: v.Proposal().Generation,
		Timeout: v.job.Timeout, TrustCombiner: v.job.TrustCombiner,
	}
	err = n.driver.Run(ctx, terms, func(ctx context.Context, group compute.Collective) (err error) {
		result, err = jobs.Run(ctx, v.job, n.jobGroup(v), facts, jobs.Node{Self: me, Data: data, Collective: group, Backend: n.config.Backend})
		return err
	})
	if err != nil || result == nil || len(result.Value) == 0 {
		return end, err
	}
	if end.voucher, err = n.vouch(ctx, v, result.Value); err != nil {
		return end, err
	}
	end.result, err = n.store.Seal(wire.MustMarshal(storedResult{result.Value, result.Vector}))
	return end, err
}

// approvedData returns the party's data, having checked that it is what was
// approved. data is nil after a restart.
func (n *Node) approvedData(ctx context.Context, v *view, data *jobs.Data) (*jobs.Data, error) {
	text, err := n.store.Unseal(sourcePrefix + v.ID().String())
	if err != nil {
		return nil, err
	}
	var source jobs.Source
	if err := json.Unmarshal(text, &source); err != nil {
		return nil, fmt.Errorf("reading where the data is: %w", err)
	}
	var digest []byte
	switch {
	case data == nil:
		if data, err = jobs.Open(ctx, v.job, source); err == nil {
			digest = data.Digest[:]
		}
	case source.Content == nil && source.Path != "" && data.Digest != [32]byte{}:
		digest, err = hashFile(source.Path)
	default:
		return data, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil || !bytes.Equal(digest, v.Local.Digest) {
		me := n.card.Name
		n.log.Warn("the data is not as it was approved", "job", v.ID().String(), "file", source.Path)
		return nil, &jobs.Error{Code: jobs.CodeBadData, Parties: []string{me}, Message: "the data of " + me + " has changed or gone since it was approved; submit the job again"}
	}
	return data, nil
}

func hashFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return hash.Sum(nil), err
}

// finish stores how a run ended. An error that is no fault of the job, such as a
// full disk, is returned instead, and the job goes on at the next start.
func (n *Node) finish(id ledger.ID, end ending, cause error) error {
	if errors.As(cause, new(*store.FileError)) || errors.Is(cause, syscall.ENOSPC) {
		return cause
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	v, err := newView(n.ledger.Get(id))
	if err != nil || v.ended() && !end.changed {
		return err
	}
	if forbidden, ok := errors.AsType[forbiddenError](cause); ok {
		return n.reject(v, CodeRejected, forbidden.reason)
	}
	if cause != nil {
		end = ending{failure: n.failure(v, cause)}
	}
	return n.end(v, end)
}

// failure words an error for all members to read.
func (n *Node) failure(v *view, err error) *ledger.Failure {
	me := n.card.Name
	f := &ledger.Failure{Message: err.Error()}
	if e, ok := errors.AsType[*jobs.Error](err); ok {
		f.Code, f.Parties, f.Message = e.Code, e.Parties, e.Message
	} else if e, ok := errors.AsType[*runs.MissingInputError](err); ok {
		f.Code, f.Parties, f.Message = CodeMissingInput, e.Parties, e.Error()
	} else if e, ok := errors.AsType[*runs.NoQuorumError](err); ok {
		f.Code, f.Parties, f.Message = CodeNoQuorum, e.Parties, e.Error()
	} else if e, ok := errors.AsType[*runs.LieError](err); ok {
		f.Code, f.Parties, f.Message = CodeMisreport, []string{e.Party}, e.Error()
	} else if errors.Is(err, keyring.ErrBudget) {
		f.Code, f.Parties = CodeBudgetSpent, []string{me}
	} else if errors.Is(err, runs.ErrRetired) {
		f.Code = CodeSuperseded
	} else {
		n.log.Error("a job failed", "job", v.ID().String(), "err", err)
		f.Code, f.Parties = CodeInternal, []string{me}
	}
	f.Message, f.Parties = ledger.Printable(f.Message), slices.Sorted(slices.Values(f.Parties))
	return f
}

// lastWord returns what the node tells the others about a job's end, if anything.
func (n *Node) lastWord(v *view, end ending) *ledger.Statement {
	switch f := end.failure; {
	case f == nil:
		return &ledger.Statement{Kind: ledger.Done, Voucher: end.voucher}
	case f.Code == CodeRejected || f.Code == CodeSuperseded || f.Code == CodeMissed:
		return nil
	case f.Code == jobs.CodeNoFit && v.job != nil && len(v.job.Recipients) < len(v.Group.Members):
		return &ledger.Statement{Kind: ledger.Done} // That there is no fit is part of the result.
	case f.Code == CodeInternal && slices.Equal(f.Parties, []string{n.card.Name}):
		// The cause may be an embedder's error, which could quote anything.
		return &ledger.Statement{Kind: ledger.Fail, Failure: &ledger.Failure{
			Code: f.Code, Parties: f.Parties, Message: "the node of " + n.card.Name + " could not go on; its log says why",
		}}
	}
	return &ledger.Statement{Kind: ledger.Fail, Failure: end.failure}
}

// end stores a job's end at this node, and stops all work on it.
func (n *Node) end(v *view, end ending) error {
	id, local, word := v.ID(), v.Local, n.lastWord(v, end)
	local.Ended, local.Failure = time.Now().Unix(), end.failure
	event, parties, detail, total := "done", []string(nil), "", &n.totals.done
	if f := end.failure; f != nil {
		event, parties, detail, total = "fail", f.Parties, f.Code, &n.totals.failed
	}
	next := n.membership
	if end.changed && v.Proposal().Next != nil {
		next.File.Group, next.File.Previous, next.Joining = v.Proposal().Next, v.Group, false
		parties, detail = next.File.Group.Names(), "the group is now "+next.File.Group.ID().String()
	}
	if err := n.audit.Append(n.event(v, event, parties, detail)); err != nil {
		return err
	}
	err := n.ledger.Update(func(tx *ledger.Tx) error {
		tx.Put(resultPrefix+id.String(), end.result)
		if end.changed {
			tx.Put(membershipKey, wire.MustMarshal(next))
		}
		if local.Started && !v.isChange() {
			tx.Put(keptPrefix+id.String(), wire.MustMarshal(kept{id, local.Ended}))
		} else {
			tx.Put(sourcePrefix+id.String(), nil)
		}
		if word != nil {
			word.Job = id
			if err := tx.Add(n.sign(*word), ""); err != nil {
				return err
			}
		}
		return tx.SetLocal(id, local)
	})
	if err != nil {
		return err
	}
	total.Add(1)
	n.drop(id)
	if !end.changed {
		return nil
	}
	n.membership = next
	if v.Proposal().Next != nil {
		n.guests = guests{leaving: v.Group, leavingUntil: time.Now().Add(partingTime)}
	}
	return n.admit()
}

func (n *Node) drop(id ledger.ID) {
	t := n.tasks[id]
	delete(n.tasks, id)
	n.names.Delete(id)
	if t != nil {
		for _, cancel := range []context.CancelFunc{t.endVetting, t.endRun} {
			if cancel != nil {
				cancel()
			}
		}
	}
	for other, waiting := range n.tasks {
		if t == nil || t.view.isChange() || waiting.view.isChange() {
			n.dirty.add(other)
		}
	}
}

// forget deletes an ended job's ciphertexts. Its statements and result stay.
func (n *Node) forget(id ledger.ID) error {
	if mark, err := n.store.Record(keptPrefix + id.String()); mark == nil {
		return err
	}
	if err := n.driver.Forget(id); err != nil {
		n.log.Warn("cannot delete a job's ciphertexts yet", "job", id.String(), "err", err)
		return nil
	}
	return n.store.PutRecords(map[string][]byte{keptPrefix + id.String(): nil, sourcePrefix + id.String(): nil})
}

// sweep forgets the jobs that ended longer ago than they are kept.
func (n *Node) sweep() error {
	keys, err := n.store.RecordKeys(keptPrefix)
	for _, key := range keys {
		err = errors.Join(err, n.locked(func() error {
			var k kept
			if ok, err := n.store.Load(key, &k); !ok || n.tasks[k.Job] != nil || time.Since(time.Unix(k.Ended, 0)) < n.config.Keep {
				return err
			}
			return n.forget(k.Job)
		}))
	}
	return err
}

func list(names []string) string { return strings.Join(names, ", ") }
