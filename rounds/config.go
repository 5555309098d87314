package rounds

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/witan-fhe/witan/internal/wire"
)

// Digest is a SHA-256 hash, or another 32-byte identifier.
type Digest = [32]byte

// Limits, in bytes.
const (
	maxLabel  = 256  // a run's label
	maxAnswer = 3072 // one participant's answer to [Prove]

	maxName      = 128
	maxSignature = 128
	// besideAnswer is what else a certificate holds of one participant in one round.
	besideAnswer = len(Digest{}) + maxSignature + 16
)

// MaxRounds is the most rounds that a [Chain] has.
const MaxRounds = 32

// Group is the public description of the members. All must use the same.
type Group struct {
	// ID identifies the group. Every signature and attempt is bound to it.
	ID Digest
	// Members are the distinct names of all members.
	Members []string
	// Combiners are the members that may combine, in order of preference.
	Combiners []string
	// Verify reports whether signature is member's [Config.Sign] of message.
	Verify func(member string, message, signature []byte) bool
}

// Config sets up one member's engine.
type Config struct {
	Group Group
	// Self is this node's name, one of the group's members.
	Self string
	// Sign signs a 32-byte, domain-separated hash. A signature has at most 128 bytes.
	Sign func(message []byte) []byte
	// Now is the driver's clock, usually [time.Now].
	Now func() time.Time
	// Rand supplies nonces. Nil means [crypto/rand.Reader]; anything else is for
	// simulations. The engine panics if it fails.
	Rand io.Reader

	// Resend is how often a waiting node repeats itself. Only a lost message
	// ever waits for it. Zero means one second.
	Resend time.Duration
	// Failover is how long a combiner may be disconnected before the next takes
	// over. Zero means three seconds.
	Failover time.Duration
	// Patience is how long a connected participant or combiner may make no
	// progress before another takes its place, if another can. Zero means 30 seconds.
	Patience time.Duration
}

// Kind is the shape of a run.
type Kind uint8

const (
	// OneRound adds one share from each participant, and checks the aggregate.
	OneRound Kind = iota + 1
	// TwoRounds does so twice. The second share answers the first aggregate,
	// and is asked for only once that has been verified.
	TwoRounds
	// Sum is OneRound for inputs: every listed member takes part, and its share
	// must be the same in every attempt (see [Keep] and [Pin]).
	Sum
	// Inputs is Sum without an aggregate: it fixes every owner's digest. The
	// driver reveals an input only after [Done], or [Reveal] if that comes.
	Inputs
	// Agree certifies one digest from each participant, who has first stored
	// what it stands for (see [Keep]). It serves for dealing, and as a barrier.
	Agree
	// Chain is TwoRounds with [Spec.Rounds] rounds, all in one attempt. Secrets
	// that last from round to round thus never need to be stored. All its fingerprints
	// must fit [Group.MaxMessage]: 16 members and 32 rounds leave 800 bytes for each.
	Chain
	// Exchange is Agree with [Spec.Rounds] rounds, all in one attempt. Each round begins
	// once all participants have signed the same digests for the one before. The
	// driver stores what must last before it answers the last round.
	Exchange
)

func (k Kind) aggregates() bool { return k <= Sum || k == Chain }
func (k Kind) counted() bool    { return k == Chain || k == Exchange }
func (k Kind) pinned() bool     { return k == Sum || k == Inputs }
func (k Kind) kept() bool       { return k.pinned() || k == Agree }

func (s *Spec) proved() bool { return s.Statement != Digest{} }

// verifies reports whether the driver has anything to verify.
func (s *Spec) verifies() bool { return s.proved() || s.Kind.aggregates() }

// Spec describes a run. Members work together only if their specs are equal,
// the last five fields aside.
type Spec struct {
	// Label names the run uniquely within the group.
	Label string
	Kind  Kind
	// Rounds is the length of a [Chain] or an [Exchange], from 2 to [MaxRounds], and otherwise zero.
	Rounds int

	// Keyset and Epoch name the secret shares in use.
	Keyset Digest
	Epoch  uint64
	// Input hashes the protocol, its parameters and the ciphertexts that it is
	// applied to, as this node computed them.
	Input Digest
	// Basis, if not zero, hashes the [Certificate.Outcome] of every earlier run
	// that Input depends on, so that honest members with one Basis have one spec.
	// A combiner that has this Basis and another spec is then named as a liar.
	Basis Digest

	// Members may take part; empty means all. The others only learn the outcome.
	Members []string
	// Need is how many of them take part; zero means all.
	Need int
	// Linger waits up to [Config.Patience] for every connected one of Members,
	// and lets all who came take part, Need being the least.
	Linger bool
	// Combiners, if not empty, replaces the group's for this run.
	Combiners []string

	// Statement, if not zero, makes the run a proved one, which is safe against members who cheat. It hashes
	// all the public values that the proofs are about, so that evidence can be checked outside the run.
	// It is for the kinds OneRound, TwoRounds, Sum and Inputs.
	Statement Digest
	// Witnesses, if not zero, is how many members' signatures that they verified a proved run
	// stand in for its proofs. It must exceed the number of members who may cheat.
	Witnesses int

	// Early has the engine emit [Reveal] in an [Inputs] run without proofs too, so that inputs can travel while the run ends.
	Early bool
	// Wary keeps this node from naming a combiner over Basis, as in a proved run. Members who cheat can
	// lead honest ones from one Basis to different specs, as by signing two keys of their own.
	Wary bool
	// Observe keeps this node from taking part although it is one of Members, as
	// when it holds no secret share. It still learns the outcome, and may combine.
	Observe bool
	// Pin is the record of an earlier [Pin] effect with this label, if any.
	Pin []byte
	// Certificate is the stored [Certificate.Bytes] of an earlier [Done], if any.
	// The run is then done at once, unless the certificate is for another spec.
	Certificate []byte
}

// terms is a checked spec with its defaults filled in.
type terms struct {
	Spec
	digest Digest
	// opening is what the digest of a proved run hashes.
	opening opening
}

// opening is as much of a proved run's terms as evidence must show. Rest hashes the others.
type opening struct {
	_         struct{} `cbor:",toarray"`
	Label     string
	Kind      Kind
	Statement Digest
	Witnesses int
	Rest      Digest
}

func (g *Group) provedTerms(o opening) Digest { return wire.Hash("witan/rounds/proved", g.ID, o) }

// Length is the number of rounds in the run.
func (s *Spec) Length() int {
	if s.Kind == TwoRounds {
		return 2
	}
	return max(s.Rounds, 1)
}

func (g *Group) answerRoom(t *terms) int {
	n := len(t.Members)
	if t.proved() {
		return maxAnswer - 512 // The rest holds its three digests, and a witness's signature.
	}
	return min(maxAnswer, (g.MaxMessage()-besideRounds(n))/(n*t.Length())-besideAnswer)
}

func (g *Group) terms(s Spec) (terms, error) {
	if len(s.Members) == 0 {
		s.Members = g.Members
	}
	if len(s.Combiners) == 0 {
		s.Combiners = g.Combiners
	}
	s.Members = slices.Sorted(slices.Values(s.Members))
	s.Combiners = slices.Clone(s.Combiners)
	s.Need = cmp.Or(s.Need, len(s.Members))
	s.Pin, s.Certificate = nil, nil

	err := cmp.Or(g.checkNames(s.Members), g.checkNames(s.Combiners))
	switch {
	case s.Label == "" || len(s.Label) > maxLabel:
		return terms{}, fmt.Errorf("rounds: a label has 1 to %d bytes, not %d", maxLabel, len(s.Label))
	case s.Kind < OneRound || s.Kind > Exchange:
		err = fmt.Errorf("unknown kind %d", s.Kind)
	case s.Kind.counted() && (s.Rounds < 2 || s.Rounds > MaxRounds) || !s.Kind.counted() && s.Rounds != 0:
		err = fmt.Errorf("only a chain or an exchange gives its rounds, from 2 to %d, but this run gives %d", MaxRounds, s.Rounds)
	case s.Need < 1 || s.Need > len(s.Members):
		err = fmt.Errorf("it needs %d of %d members", s.Need, len(s.Members))
	case s.Kind.pinned() && s.Need != len(s.Members):
		err = errors.New("no owner's input may be left out")
	case s.Witnesses < 0 || s.Witnesses > len(g.Members) || s.Witnesses > 0 && !s.proved():
		err = fmt.Errorf("only a proved run has witnesses, and at most %d, but this run has %d", len(g.Members), s.Witnesses)
	case s.proved() && s.Kind > Inputs:
		err = errors.New("a run of this kind cannot be proved")
	}
	if err != nil {
		return terms{}, fmt.Errorf("rounds: run %q: %w", s.Label, err)
	}
	digest := wire.Hash("witan/rounds/terms", g.ID, s.Label, s.Kind, s.Keyset, s.Epoch,
		s.Input, s.Basis, s.Members, s.Need, s.Linger, s.Combiners)
	if s.Kind.counted() {
		digest = wire.Hash("witan/rounds/chain", digest, s.Rounds)
	}
	t := terms{Spec: s, digest: digest}
	if s.proved() {
		t.opening = opening{Label: s.Label, Kind: s.Kind, Statement: s.Statement, Witnesses: s.Witnesses, Rest: digest}
		t.digest = g.provedTerms(t.opening)
	}
	return t, nil
}

// checkNames requires one or more distinct members.
func (g *Group) checkNames(names []string) error {
	if len(names) == 0 {
		return errors.New("a group needs members and a combiner")
	}
	for i, name := range names {
		switch {
		case name == "" || len(name) > maxName:
			return fmt.Errorf("a name has 1 to %d bytes, not %d", maxName, len(name))
		case !slices.Contains(g.Members, name):
			return fmt.Errorf("%q is not a member", name)
		case slices.Contains(names[:i], name):
			return fmt.Errorf("%q is listed twice", name)
		}
	}
	return nil
}

// MaxMessage is the size in bytes of the largest message or certificate that
// the group's engines accept: under 1 MiB for 128 members.
func (g *Group) MaxMessage() int {
	n := len(g.Members)
	return max(besideRounds(n)+2*n*(maxAnswer+besideAnswer), 512<<10)
}

// besideRounds is what a certificate holds besides its participants' rounds.
func besideRounds(members int) int { return 2048 + members*(maxName+len(Digest{})+8) }

func (c *Config) complete() error {
	g := &c.Group
	if c.Sign == nil || c.Now == nil || g.Verify == nil {
		return errors.New("rounds: a config needs Sign, Now and Group.Verify")
	}
	if c.Resend < 0 || c.Failover < 0 || c.Patience < 0 {
		return errors.New("rounds: a config's durations cannot be negative")
	}
	if err := cmp.Or(g.checkNames(g.Members), g.checkNames(g.Combiners), g.checkNames([]string{c.Self})); err != nil {
		return fmt.Errorf("rounds: %w", err)
	}
	g.Members, g.Combiners = slices.Clone(g.Members), slices.Clone(g.Combiners)
	if c.Rand == nil {
		c.Rand = rand.Reader
	}
	c.Resend = cmp.Or(c.Resend, time.Second)
	c.Failover = cmp.Or(c.Failover, 3*time.Second)
	c.Patience = cmp.Or(c.Patience, 30*time.Second)
	return nil
}
