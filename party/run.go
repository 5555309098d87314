package party

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/party/internal/ledger"
	"github.com/witan-fhe/witan/party/internal/runs"
)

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
	n.busy[v.ID()] = true
	t.endRun = n.spawn(func(ctx context.Context) {
		defer n.idle(v.ID())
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

func (n *Node) idle(id ledger.ID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.busy, id)
	n.dirty.add(id)
	n.reconsiderChanges()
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
	if len(result.Vector) > 0 {
		if err := n.store.PutResult(v.ID().String(), result.Vector); err != nil {
			return end, err
		}
	}
	end.result, err = n.store.Seal(wire.MustMarshal(storedResult{result.Value, len(result.Vector)}))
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
