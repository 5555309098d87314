package runs

// This file carries out the dealing of a proved keyset, for a ceremony or a resharing.
// It is one attempt, and nothing of it is stored but the finished share.

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/group"
	"github.com/witan-fhe/witan/party/internal/keyring"
	"github.com/witan-fhe/witan/party/internal/parallel"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/protocol/deal"
	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
)

// checkedDealing is a dealing of one proved keyset to the task's group.
type checkedDealing struct {
	task *task
	ev   *schemes.Evaluator
	slot keyring.Slot
	// reference is that of the keyset's commitments.
	reference digest

	// A resharing sets the rest. dealers are members of from, and old is nil at a node that is none of them.
	from        *group.Group
	dealers     []string
	commitments *protocol.Commitments
	old         *keyset
}

// plan describes the attempt of that id.
func (c *checkedDealing) plan(id digest, participants []string) protocol.DealingPlan {
	to := c.task.group
	plan := protocol.DealingPlan{ID: id, Threshold: to.Threshold, Reference: c.reference, Old: c.commitments}
	if c.from == nil && !to.Tolerant() {
		plan.Threshold = 0
	}
	for _, name := range participants {
		m := protocol.DealingMember{Holder: to.Point(name)}
		if c.from == nil {
			m.Dealer = m.Holder
		} else if slices.Contains(c.dealers, name) {
			m.Dealer = c.from.Point(name)
		}
		plan.Members = append(plan.Members, m)
	}
	return plan
}

// run takes this node through the dealing, or catches up on it. It returns the holders' encoded
// commitments. spec is that of a barrier; a threshold of those who pass it must be holders.
func (c *checkedDealing) run(ctx context.Context, spec driver.Spec) (res driver.Result, commitments []byte, err error) {
	t, steps := c.task, c.plan(digest{}, nil).Steps()
	spec.Kind, spec.Rounds, spec.Protocol = rounds.Exchange, len(steps), "deal"
	spec.Cheat = t.cheat(spec)
	if res, err = t.Exchange(ctx, spec, c.join); err != nil {
		return res, nil, err
	}
	t.BuildOn(res.Outcome())
	// An honest holder has checked these messages, or it would not have signed the last round.
	plan := c.plan(res.Attempt(), res.Participants())
	step, messages := plan.CommittingStep(), make([][]byte, len(plan.Members))
	digests := res.SharesOf(slices.Index(steps, step) + 1)
	err = t.FromEach(ctx, len(digests), dealWidth, func(ctx context.Context, i int) error {
		o := driver.Order{Label: t.Scope, Digest: digests[i], Limit: c.limit(plan, step), Sources: res.Participants()[i : i+1]}
		b, err := t.Obtain(ctx, o, driver.Wait{What: spec.What})
		if err == nil {
			messages[i] = deal.Unsigned(b.Parts[0])
		}
		return err
	})
	if err != nil {
		return res, nil, err
	}
	all, err := plan.Commitments(messages)
	return res, wire.Signed.MustMarshal(all), err
}

func (c *checkedDealing) limit(plan protocol.DealingPlan, step protocol.DealingStep) int {
	return plan.MaxMessage(c.ev.Setting().Preset, step) + deal.SignatureSize
}

// dealingMember is this node in one attempt at a checked dealing.
type dealingMember struct {
	*checkedDealing
	attempt  *driver.Attempt
	terms    protocol.DealingPlan
	self     int
	public   *deal.Checked
	private  *deal.Party
	withdraw func()
}

func (c *checkedDealing) join(a *driver.Attempt) (_ driver.Participant, err error) {
	r := c.task.r
	m := &dealingMember{checkedDealing: c, attempt: a, terms: c.plan(a.ID, a.Participants), self: slices.Index(a.Participants, r.Self)}
	if m.public, err = deal.NewChecked(c.ev, m.terms, a.Participants, c.task.Verify); err != nil {
		return nil, err
	}
	var old protocol.Holding
	if c.old != nil {
		old.Secret, old.Opening = c.old.secret, c.old.opening
	}
	m.private, err = m.public.Join(m.self, old, r.Sign)
	return m, err
}

func (m *dealingMember) Close() {
	if m.withdraw != nil {
		m.withdraw()
	}
	m.private.Close()
}

// Share returns this node's message of a round, once it has checked those of the round before.
func (m *dealingMember) Share(e rounds.MakeShare) (*cache.Blob, error) {
	message, err := m.advance(e)
	if a, ok := errors.AsType[*deal.Accusation](err); ok {
		return nil, m.task.Accuse(e.Label, a.Evidence)
	}
	if err != nil {
		return nil, err
	}
	b := cache.BlobOf(message)
	if m.public.Step() == m.terms.CommittingStep() {
		err = m.task.r.Cache.Put(m.task.Scope, b, true) // The keyset cannot be completed without it.
	}
	return b, err
}

func (m *dealingMember) advance(e rounds.MakeShare) ([]byte, error) {
	if e.Round > 1 {
		if err := m.hear(e); err != nil {
			return nil, err
		}
	}
	if m.withdraw == nil && m.public.Step() > protocol.CommitParts {
		if err := m.exchangeDeals(e.Step); err != nil {
			return nil, err
		}
	}
	message, err := m.private.Message()
	if err == nil && m.public.Step() == protocol.StoreShares && m.private.Holder != 0 {
		err = m.store()
	}
	return message, err
}

// hear takes every member's message of the round before e, and goes on to the next step.
func (m *dealingMember) hear(e rounds.MakeShare) error {
	r, step := m.task.r, m.public.Step()
	if step == protocol.ProveShares && !m.public.Verifies(m.self) {
		return m.public.Next()
	}
	err := m.attempt.Hear(e, m.limit(m.terms, step), func(i int, b *cache.Blob) error {
		err := m.public.Take(i, b.Parts[0])
		if err == nil && step == m.terms.CommittingStep() && i != m.self {
			err = r.Cache.Put(m.task.Scope, b, false)
		}
		return err
	})
	if err != nil {
		return err
	}
	return m.public.Next()
}

// exchangeDeals offers this node's deals while the attempt lasts, and fetches those for it.
func (m *dealingMember) exchangeDeals(step rounds.Step) error {
	t, names := m.task, m.attempt.Participants
	dl := &dealing{Dealing: deal.Dealing{ID: m.attempt.ID}, to: t.group, checked: m.dealFor}
	m.withdraw = t.r.offer(dl)
	if m.private.Holder == 0 {
		return nil
	}
	// Each holder starts with another sender, so that none is asked by all at once.
	return parallel.Each(m.attempt.Context(), len(names), dealWidth, func(ctx context.Context, i int) error {
		i = (i + m.self) % len(names)
		defer m.attempt.Progress(step, names[i])
		if i == m.self {
			own, err := m.private.Deal(i)
			defer clear(own)
			if err != nil {
				return err
			}
			return m.private.Receive(i, own)
		}
		_, err := t.fetchDeal(ctx, dl, names[i], map[int]int{0: m.public.DealSize(i, m.self) + deal.SignatureSize},
			func(_ int, signed []byte) error { return m.private.Receive(i, signed) })
		return err
	})
}

// dealFor returns this node's signed deal for another member.
func (m *dealingMember) dealFor(holder string) ([]byte, error) {
	to := slices.Index(m.attempt.Participants, holder)
	signed, err := m.private.Deal(to)
	if err != nil || m.attempt.Cheat != driver.FalseShare || m.terms.Threshold == 0 {
		return signed, err
	}
	spoiled := deal.Unsigned(signed)
	spoiled[len(spoiled)-8] ^= 1 // This is the lowest bit of a dealer's last blind.
	return m.public.SignDeal(m.self, to, spoiled, m.task.r.Sign), nil
}

func (m *dealingMember) store() error {
	h, err := m.private.Holding()
	if err != nil {
		return err
	}
	defer clear(h.MaskKeys)
	s := keyring.Secrets{Opening: *h.Opening, Masks: map[string][32]byte{}}
	defer s.Erase()
	if s.Share, err = h.Secret.Export(); err != nil {
		return err
	}
	for _, name := range lists.Without(m.attempt.Participants, m.task.r.Self) {
		if point := m.task.group.Point(name); point != 0 {
			s.Masks[name] = h.MaskKeys[point]
		}
	}
	if m.slot == firstOf(m.slot) {
		rand.Read(safeguard.Kept("a random recipient key", s.Recipient[:]))
	}
	return m.task.r.ring.Keep(m.slot, m.attempt.ID, s)
}

// judgeDealing is the driver's Court.Dealing.
func judgeDealing(b *schemes.Backend, verify deal.Verify, evidence []byte) (party, reason string, err error) {
	a, err := deal.Judge(b, verify, evidence)
	if err != nil {
		return "", "", err
	}
	return a.Culprit, a.Reason, nil
}
