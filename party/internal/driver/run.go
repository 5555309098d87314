package driver

import (
	"context"
	"slices"

	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
)

// Run is one instance of a protocol whose shares are added up. The driver asks it
// for the public rounds and for this node's shares, and does all the rest: attempts,
// transfers, the sum, the checks, and catching up after a restart.
type Run interface {
	// Round builds a public round of an attempt. The driver asks once for each,
	// counting from 1, and not for those that [Attempt.Advance] has yielded.
	Round(a *Attempt, number int) (*protocol.Round, error)
	// Spend counts a round's flooded shares before this node makes or combines them. An error forbids that.
	Spend(a *Attempt, round *protocol.Round, combiner string) error
	// Join draws this node's secrets for an attempt in which it is a participant.
	Join(a *Attempt) (Participant, error)
}

// Participant is a node's private side of one attempt. It is never stored (rule 1).
type Participant interface {
	// Share returns the node's share of a round, usually from [Attempt.Make]. The
	// driver asks for the rounds in order.
	Share(e rounds.MakeShare) (*cache.Blob, error)
	// Close erases the secrets.
	Close()
}

// Spec is a node's own account of a run. The engine lets it take part only with
// members whose rounds.Spec is the same. The other fields are this node's affair.
type Spec struct {
	rounds.Spec
	// What says in words what the run is, and Protocol names it for the audit log.
	What, Protocol string
	// Repeats says that this node has given the like earlier in the task, so its audit entry need not wait for the disk.
	Repeats bool
	// Recipients are those who can read the outcome, if it is a release.
	Recipients []string

	// Wanted says that this node needs the outcome.
	Wanted bool
	// Spare says that participants keep the aggregate even if they do not need it,
	// so that the outcome outlives the combiner.
	Spare bool
	// Durable says that the outcome must outlive a power cut.
	Durable bool
	// Reused says that later tasks ask for the same run; see cache.Certified.Blobs.
	Reused bool
	// Follows says that this node passes over the rounds of a chain that are Skippable.
	Follows bool
	// Cheat makes this node deviate, if the run is proved.
	Cheat Cheat

	// These are set by Proves.
	statement []byte
	exhibits  []*cache.Blob
}

func (s *Spec) aggregates() bool {
	return s.Kind != rounds.Agree && s.Kind != rounds.Inputs && s.Kind != rounds.Exchange
}
func (s *Spec) takesInputs() bool { return s.Kind == rounds.Sum || s.Kind == rounds.Inputs }

// transient reports a round that serves only those who take part in the next. Its
// aggregate is not stored, and nobody catches up on it.
func (s *Spec) transient(round int) bool { return s.Kind == rounds.Chain && round < s.Length() }

// claims returns those of a certificate on which the outcome rests.
func (s *Spec) claims(c *rounds.Certificate) []rounds.Verify {
	return slices.DeleteFunc(c.Claims(), func(v rounds.Verify) bool { return s.transient(v.Round) })
}

// participation is a task's call of Do, with its Run, or of Agree, with the digest that it signs.
type participation struct {
	Spec
	Task  *Task
	Run   Run
	signs digest
	// input and proof are set in a call of Give, and input and committed in one of Deliver.
	input, proof *cache.Blob
	committed    func(rounds.Reveal)
	// join is set in a call of Exchange.
	join func(*Attempt) (Participant, error)
}

// verifies reports whether this node looks at a finished run before it takes it as done. Where a proved run
// can do without a cheater, a node that took a false certificate on trust would stop helping the others.
func (p *participation) verifies(v rounds.Verify) bool {
	return p.downloads(v.Claim) || p.proved() && (p.Kind == rounds.Inputs || p.Task.Tolerant && !v.Witnessed)
}

// keeps reports whether this node stores what it has fetched of a run. Where no run can go on without the
// combiner, the others leave it to keep what they would need only after a restart. Keys they need again,
// and a member who was restored needs the combiner's share, or the proofs, to check them.
func (p *participation) keeps(c rounds.Claim) bool {
	return c.Combiner == p.Task.d.Self || p.Task.Tolerant || !cache.IsJob(cache.ScopeOf(c.Label))
}

// downloads reports whether this node takes a finished run's aggregate.
func (p *participation) downloads(c rounds.Claim) bool {
	return !p.transient(c.Round) && (p.Wanted || p.Spare && slices.Contains(c.Participants, p.Task.d.Self))
}

// Result is a finished run.
type Result struct {
	*rounds.Certificate
	// Value is nil unless the spec wanted it. The caller owns it.
	Value *protocol.Outcome
}

// Signed maps each participant to the digest that it committed to.
func (r Result) Signed() map[string]digest {
	digests := map[string]digest{}
	for i, name := range r.Participants() {
		digests[name] = r.Shares()[i]
	}
	return digests
}

// Do takes this node through a run that has an aggregate, or catches up on it.
func (t *Task) Do(ctx context.Context, spec Spec, run Run) (Result, error) {
	return t.execute(ctx, &participation{Spec: spec, Task: t, Run: run})
}

// Agree is Do for a run of the kind Agree or Inputs, in which each participant only
// signs a digest. Whatever this node's stands for must be on disk already.
func (t *Task) Agree(ctx context.Context, spec Spec, own digest) (Result, error) {
	return t.execute(ctx, &participation{Spec: spec, Task: t, signs: own})
}
