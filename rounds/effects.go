package rounds

// Effect is something that the engine asks of its driver: one of the struct
// types in this package that list it in their doc comment. Slices in an effect
// must not be changed. Answers may come at any later time; a stale one is ignored.
type Effect interface{ effect() }

// Step names one round of one attempt.
type Step struct {
	Label string
	// Attempt is the attempt's id, from which common polynomials and masks derive.
	Attempt Digest
	// Round counts from 1.
	Round int
}

// Send is the [Effect] of sending Message to a peer, who passes it to
// [Engine.Receive]. It may be dropped if the peer is down.
type Send struct {
	To      string
	Message []byte
}

// MakeShare is the [Effect] of making this node's share. Answer with
// [Engine.Shared], or in a proved run [Engine.Sealed], and show the share to nobody yet. It comes at most once per
// step, also across restarts. Draw a private seed for each new attempt, and
// hold it in memory only. Under two combiners, two attempts at one run can be
// open at once; in [Sum], [Inputs] and [Agree] runs, give both the same share.
type MakeShare struct {
	Step
	Combiner string
	// Participants are sorted, and include this node.
	Participants []string
	// Previous is, after round 1, the digest of the round before's verified aggregate.
	Previous Digest
	// Heard is, after round 1, each participant's digest in the round before.
	Heard []Digest
}

// Keep is the [Effect] of storing durably what this node's share stands for,
// because the next message confirms it. It comes in [Sum], [Inputs] and [Agree]
// runs. A driver that did so before [Engine.Shared] has nothing left to do.
type Keep struct{ Step }

// Pin is the [Effect] of storing Record durably under Label, for [Spec.Pin].
// It binds the owners' inputs for all later attempts, so that none can choose
// its input after seeing the others'. Keep it as long as the job can still run.
type Pin struct {
	Label  string
	Record []byte
}

// Reveal is the [Effect] of letting Combiner have this node's share, now that
// every participant has committed. The combiner's request may arrive a moment
// earlier, and must then wait. If this node is the combiner, it shows its share
// to every member, as every participant does in an [Inputs] run that is proved or [Spec.Early].
// A node that will need such a share can begin to fetch it.
type Reveal struct {
	Step
	Combiner     string
	Participants []string
	Shares       []Digest // one for each participant
}

// Collect is the [Effect], at a combiner, of fetching each participant's share,
// checking it against its digest, and adding it once. Report on the way with
// [Engine.Progress], and answer with [Engine.Collected] or [Engine.Abort]. A
// broken transfer may be resumed until the attempt's [Drop].
type Collect struct {
	Step
	Participants []string
	Shares       []Digest // one for each participant
}

// Claim is what a combiner says of one round.
type Claim struct {
	Step
	Combiner     string
	Participants []string
	Shares       []Digest // one for each participant
	// Aggregate is the digest of the supposed sum of the shares.
	Aggregate Digest
	// Challenge is hashed from all the other fields, and seeds the inner products.
	Challenge Digest

	// The rest is set only in a proved run.

	// Sealed has each participant's commitment to its secrets, from [Engine.Sealed].
	Sealed []Digest
	// Projection is hashed from the attempt, its earlier rounds, Shares, Sealed and Aggregate.
	Projection Digest
	// Roots and Fingerprints have each participant's answer to [Project].
	Roots        []Digest
	Fingerprints [][]byte
}

// Project is the [Effect], in a proved run, of committing to the projection of this node's noise
// that Projection seeds. The claim has no Challenge or Roots yet. Answer with [Engine.Projected].
// An [Inputs] run has no such step, since each of its proofs stands alone.
type Project struct{ Claim }

// Prove is the [Effect] of answering the challenge with the fingerprint of this
// node's share: its inner products with the challenge. That shows which share the node
// gave, but not that the share is well formed. Answer with [Engine.Proved]. A driver that fetches the
// aggregate (and a participating combiner's share) before it answers lets the
// group go on if the combiner is lost just as the run ends.
//
// In a proved run the answer is a proof. Show it to the members, and give its digest to [Engine.Answered].
type Prove struct{ Claim }

// Verify is the [Effect] of checking a claim. Fetch the aggregate by its
// digest, from the combiner, From or a participant, and check that its
// fingerprint is the sum of the participants'. If the combiner is a participant, do not use
// its fingerprint: fetch its share by its digest, and compute the fingerprint from that.
//
// Always answer, with [Engine.Verified]. A node that neither uses the outcome
// nor serves it to others may answer [Valid] unseen when Final is true, and must
// then check [Certificate.Claims] before any later use.
//
// In a proved run, fetch and verify the proofs, unless Witnessed is set. Pass [Verify.Evidence]
// against whoever is at fault to the other members, and call [Engine.Convict] before answering.
type Verify struct {
	Claim
	// Proofs holds each participant's answer to [Prove], which is a fingerprint.
	Proofs [][]byte
	// From is who presented the claim: this node, if it is the combiner.
	From string
	// Final is false if this node's next share depends on the verdict, or if
	// this node is about to vouch for the claim as its combiner.
	Final bool

	// The rest is set only in a proved run, in place of Proofs.

	// ProofDigests has each participant's answer to [Prove].
	ProofDigests []Digest
	// Earlier is the round before, if any.
	Earlier *Verify
	// Witnessed says that [Spec.Witnesses] members have signed that they verified the claim.
	Witnessed bool

	evidence evidence // lacks the accused
}

// Verdict answers [Verify].
type Verdict uint8

const (
	// Unavailable means that no bytes with the claimed digests could be had. The
	// run goes on, if need be with a new attempt.
	Unavailable Verdict = iota
	// Valid means that the aggregate is the sum of the shares.
	Valid
	// False means that the bytes have the claimed digests, and fail the check.
	False
)

// Drop is the [Effect] of ending all work on an attempt, and erasing its
// private seed and ephemeral secrets. For the attempt that finishes a run it
// follows [Done]; its aggregate, and the combiner's share, are still to be served.
type Drop struct {
	Label   string
	Attempt Digest
}

// Done is the [Effect] that reports a run's verified outcome.
//
// Two attempts at one run can both finish, across a partition or a crash. When
// a later run shows that members built on different outcomes, they compare the
// runs that they have open and all take the same certificate. Done then comes
// again with Replaces set, and the driver must forget and redo what it derived
// from the earlier outcome. So leave a run open for as long as its job lasts.
type Done struct {
	Label       string
	Certificate *Certificate
	Replaces    bool
}

// Failed is the [Effect] that ends a run for good, with a [*LieError], a
// [*CheatError], a [*ChangedInputError], [ErrTwoOutcomes] or [ErrBadFingerprint]. Waiting never fails a run: the driver
// sets its own limit, and [Engine.Status] says who is awaited.
type Failed struct {
	Label string
	Err   error
}

// Wanted is the [Effect] that reports a peer asking about a run that is not
// open here. If its certificate is stored, pass it to [Engine.Serve].
type Wanted struct {
	Label string
	By    string
}

// Caught is the [Effect] that reports a combiner of a proved run whose own signatures convict
// it. Show the evidence to the other members, and call [Engine.Convict].
type Caught struct {
	Label    string
	Evidence []byte
}

// Judge is the [Effect] of examining an accusation, which may be repeated and may be false.
// Fetch the evidence from By, and check it with [OpenEvidence] and the run's own mathematics.
// Call [Engine.Convict] if it holds, and otherwise do nothing. The run need not be open.
type Judge struct {
	Label, By, Accused string
	// Evidence is what the accuser passed to [Engine.Convict].
	Evidence Digest
}

func (Project) effect()   {}
func (Caught) effect()    {}
func (Judge) effect()     {}
func (Send) effect()      {}
func (MakeShare) effect() {}
func (Keep) effect()      {}
func (Pin) effect()       {}
func (Reveal) effect()    {}
func (Collect) effect()   {}
func (Prove) effect()     {}
func (Verify) effect()    {}
func (Drop) effect()      {}
func (Done) effect()      {}
func (Failed) effect()    {}
func (Wanted) effect()    {}
