package simulations

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/ordered"
	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/party"
)

// runJob takes a job from its submission to its end, which it puts in outcome.
func (s *simulation) runJob(ctx context.Context, step step, outcome *Outcome) error {
	job := step.job
	s.arm(job.Name)
	s.timeline.beginStage(job.Name)
	s.say("%s: asking for approval", job.Name)
	id, err := s.approveAll(ctx, step)
	if outcome.id = id; err == nil {
		outcome.Result, err = s.awaitEnd(ctx, step, id)
	}
	failed, ok := errors.AsType[*jobs.Error](err)
	switch {
	case err == nil:
		s.say("%s: done, and the result is released", job.Name)
		return s.noteCheaters(ctx, step, id, outcome)
	case !ok:
		return err
	}
	outcome.Err = s.complete(ctx, job, failed)
	s.say("%s: failed: %s", job.Name, outcome.Err.Message)
	s.timeline.failStage(outcome.Err.Message)
	return nil
}

// noteCheaters tells of those without whom a job has finished.
func (s *simulation) noteCheaters(ctx context.Context, step step, id string, outcome *Outcome) error {
	honest := s.scenario.honest(step.job.Name, step.group.Members)
	if len(honest) == len(step.group.Members) {
		return nil
	}
	for _, name := range honest {
		n := s.node(name)
		if err := n.do(ctx, func(ctx context.Context) error {
			status, err := n.client.Job(ctx, id)
			if err == nil {
				outcome.Cheaters = append(outcome.Cheaters, lists.Without(status.Cheaters, outcome.Cheaters...)...)
			}
			return err
		}); err != nil && !errors.Is(err, errAway) && !errors.Is(err, party.ErrUnknownJob) {
			return err
		}
	}
	if slices.Sort(outcome.Cheaters); len(outcome.Cheaters) > 0 {
		s.say("%s: %s cheated, and was caught and left out", step.job.Name, strings.Join(outcome.Cheaters, " and "))
	}
	return nil
}

// checkCheats refuses a cheat in a job that has no proofs, where it would not be sent.
func (s *simulation) checkCheats(ctx context.Context, step step, submitter *node, id string) error {
	if !slices.ContainsFunc(s.scenario.faults, func(f fault) bool { return f.Do == doCheat && f.Job == step.job.Name }) {
		return nil
	}
	return submitter.do(ctx, func(ctx context.Context) error {
		review, err := submitter.client.Show(ctx, id)
		if err == nil && review.Plan != nil && !review.Plan.Proved {
			err = fmt.Errorf("it has no proofs, since %s, so nothing would catch its cheat", review.Plan.Uncovered)
		}
		return err
	})
}

// complete names all parties to blame, where a node stops at the first that it hears of.
func (s *simulation) complete(ctx context.Context, job *jobs.Job, failed *jobs.Error) *jobs.Error {
	if vetoes := s.scenario.vetoes(job); failed.Code == party.CodeRejected && vetoes != nil && len(vetoes.Parties) > 1 {
		return vetoes
	}
	if failed.Code == jobs.CodeBadData {
		_, err := s.scenario.openData(ctx, job)
		if all, ok := errors.AsType[*jobs.Error](err); ok {
			return all
		}
	}
	return failed
}

// approveAll has one party submit the job, and the others answer it.
func (s *simulation) approveAll(ctx context.Context, step step) (id string, err error) {
	job := step.job
	// A party with a fault at approve must not be the one who submits, if another can.
	faultAtApprove := func(name string) string {
		for _, f := range s.scenario.faults {
			if f.Party == name && f.Job == job.Name && f.At == atApprove {
				return f.Do
			}
		}
		return ""
	}
	first := slices.IndexFunc(job.Parties, func(name string) bool { return faultAtApprove(name) == "" })
	if first < 0 && s.scenario.vetoes(job) != nil {
		return "", s.scenario.vetoes(job)
	}
	submitter := s.node(job.Parties[max(first, 0)])
	s.strike(submitter, job.Name, atApprove)
	err = submitter.do(ctx, func(ctx context.Context) error {
		approval, err := submitter.operator().Submit(ctx, job, submitter.source(), party.AcceptWarnings)
		if err == nil {
			id = approval.ID
		}
		return err
	})
	if errors.Is(err, errAway) {
		return "", failure(party.CodeMissingInput, []string{submitter.Name}, "could not submit the job")
	} else if err != nil {
		return "", err
	} else if err := s.checkCheats(ctx, step, submitter, id); err != nil {
		return "", err
	}

	// A job waits for approvals without end. Where a fault may keep the news of
	// it from a party for good, its timeout stands in for the submitter's patience.
	patience := time.Duration(math.MaxInt64)
	if slices.ContainsFunc(s.scenario.faults, func(f fault) bool {
		return f.Job == job.Name && f.At == atApprove && (f.Do == doCrash || f.Do == doPartition && f.For == 0)
	}) {
		patience = job.Timeout
	}
	answering, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var mu sync.Mutex
	var silent []string
	var refusal error
	answer := func(answering context.Context, n *node) error {
		err := s.answer(answering, n, job, id, faultAtApprove(n.Name) == doReject)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case errors.Is(err, errAway) || errors.Is(err, context.DeadlineExceeded):
			if slices.Contains(step.asked(), n.Name) {
				silent = append(silent, n.Name)
			}
		case errors.As(err, new(*jobs.Error)):
			refusal = err
		default:
			return err
		}
		return nil
	}
	// Those who only lend their shares go first, so that the job's faults find them taking part.
	lenders := lists.Without(step.group.Members, step.asked()...)
	lending, stop := context.WithTimeout(answering, max(job.Timeout, time.Minute))
	defer stop()
	if err = s.each(lending, lenders, answer); err == nil {
		err = s.each(answering, lists.Without(step.asked(), submitter.Name), answer)
	}
	if err != nil || refusal != nil || len(silent) == 0 || s.scenario.vetoes(job) != nil {
		return id, errors.Join(err, refusal)
	}
	return id, failure(party.CodeMissingInput, silent, "never answered")
}

// answer gives one party's answer to a job, once its node has heard of it.
func (s *simulation) answer(ctx context.Context, n *node, job *jobs.Job, id string, veto bool) error {
	if err := n.do(ctx, func(ctx context.Context) error { return n.client.AwaitJob(ctx, id) }); err != nil {
		return err
	}
	reject := func() error {
		return unlessOver(n.do(ctx, func(ctx context.Context) error { return n.client.Reject(ctx, id, "") }))
	}
	if veto {
		s.sayOf(n.Name, "%s rejects %s", n.Name, job.Name)
		return reject()
	}
	s.strike(n, job.Name, atApprove)
	n.mu.Lock()
	stranded := n.stranded
	n.mu.Unlock()
	if stranded {
		return errAway
	}
	err := n.once(ctx, func(ctx context.Context) error {
		source := n.source()
		if !slices.Contains(job.Parties, n.Name) {
			source = nil
		}
		_, err := n.operator().Approve(ctx, id, source, party.AcceptWarnings)
		return err
	})
	if errors.Is(err, errKilled) {
		return nil // Only a later phase can have struck, so the approval was given.
	}
	switch failed, ok := errors.AsType[*jobs.Error](err); {
	case ok && failed.Code == jobs.CodeBadData:
		return errors.Join(err, reject())
	case ok && failed.Code == party.CodeRejected && !slices.Contains(failed.Parties, n.Name):
		return nil // The party that rejected the job knows why, and its own answer says so.
	}
	return unlessOver(err)
}

// unlessOver forgives an answer that came after another party had ended the job.
func unlessOver(err error) error {
	if errors.Is(err, party.ErrConflict) {
		return nil
	}
	return err
}

// ending is how a job ended at one node.
type ending struct {
	name   string
	result *jobs.Result
	err    error
}

// awaitEnd waits until the job has ended at every node that faults leave in
// touch, and returns what the recipients got.
func (s *simulation) awaitEnd(ctx context.Context, step step, id string) (*jobs.Result, error) {
	job := step.job
	involved := slices.Compact(slices.Sorted(slices.Values(slices.Concat(job.Parties, job.Recipients))))
	ends, err := s.collect(ctx, job, id, s.scenario.honest(job.Name, involved))
	if err != nil {
		return nil, err
	}
	if len(ends) == 0 {
		return nil, failure(party.CodeNoQuorum, involved, "are all away")
	}
	// The combiner knows best who was missing.
	if i := slices.IndexFunc(ends, func(e ending) bool { return e.name == step.group.Combiner }); i > 0 {
		ends[0], ends[i] = ends[i], ends[0]
	}
	if !slices.ContainsFunc(ends, func(e ending) bool { return e.err == nil }) {
		return nil, ends[0].err
	}
	if !slices.ContainsFunc(ends, func(e ending) bool { return slices.Contains(job.Recipients, e.name) }) {
		if err := s.lift(ctx); err != nil {
			return nil, err
		}
		if ends, err = s.collect(ctx, job, id, job.Recipients); err != nil {
			return nil, err
		}
	}
	return s.merge(job, ends)
}

func (s *simulation) collect(ctx context.Context, job *jobs.Job, id string, names []string) (ends []ending, err error) {
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() { s.showProgress(watching, job.Name, id, names) })

	var mu sync.Mutex
	err = s.each(ctx, names, func(ctx context.Context, n *node) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		watcher.Go(func() {
			if n.until(ctx, func() bool { return n.stranded }) == nil {
				cancel(errAway)
			}
		})
		end := ending{name: n.Name}
		end.err = n.do(ctx, func(ctx context.Context) error {
			if err := n.client.AwaitJob(ctx, id); err != nil {
				return err
			}
			result, err := n.operator().Result(ctx, id)
			if err == nil {
				end.result = &result.Result
			}
			return err
		})
		if errors.Is(end.err, errAway) || errors.Is(context.Cause(ctx), errAway) {
			return nil
		} else if end.err != nil && !errors.As(end.err, new(*jobs.Error)) {
			return end.err
		}
		mu.Lock()
		defer mu.Unlock()
		ends = append(ends, end)
		return nil
	})
	return ends, err
}

// merge joins what the recipients got, since a script may release different
// values to each. Only a fault excuses a recipient that got nothing.
func (s *simulation) merge(job *jobs.Job, ends []ending) (*jobs.Result, error) {
	var merged jobs.Result
	var fields ordered.Map[json.RawMessage]
	var excused error
	for _, end := range ends {
		struck := slices.ContainsFunc(s.scenario.faults, func(f fault) bool { return f.Job == job.Name && f.cutsOff(end.name) })
		switch {
		case !slices.Contains(job.Recipients, end.name):
		case end.err != nil && !struck:
			return nil, end.err
		case end.err != nil:
			excused = end.err
		default:
			if err := addFields(&fields, end.result.Value); err != nil {
				return nil, fmt.Errorf("the result of %s: %w", end.name, err)
			}
		}
	}
	if fields == nil && excused != nil {
		return nil, excused
	}
	if job.Traits().PerRecord && len(fields) > 1 { // Recipients without the ids got the same rows.
		fields = slices.DeleteFunc(fields, func(f ordered.Entry[json.RawMessage]) bool { return f.Key == "unnamed" })
	}
	var err error
	merged.Value, err = fields.MarshalJSON()
	return &merged, err
}
