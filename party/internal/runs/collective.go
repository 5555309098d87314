package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
)

// Run gives program the group as an approved job sees it. Calling it is the
// node's consent to that job's runs, on the ciphertexts that program supplies.
//
// If members have built on different outcomes of a run, Run cancels the context
// and calls program again. After a restart, call Run again: finished steps
// return what they returned before. Members that are behind can catch up from
// this node until Forget. A job that a resharing or the retiring of its keys
// interrupts ends in ErrRetired.
func (r *Runner) Run(ctx context.Context, job Job, program func(context.Context, compute.Collective) error) error {
	ctx, leave, err := r.Enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	begin := func() (*task, error) {
		g := r.group.Load()
		for epoch := range g.Epoch + 1 {
			// Its owners would commit a second time, having seen each other's inputs (rule 5).
			if epoch < g.Epoch && r.Cache.Has(cache.JobScope(epoch, job.ID)) || r.Cache.Has(cache.RetiredScope(epoch, job.ID)) {
				return nil, ErrRetired
			}
		}
		return r.newTask(g, job, cache.JobScope(g.Epoch, job.ID)), r.current(g, job.Generation)
	}
	return r.perform(ctx, begin, func(ctx context.Context, t *task) error {
		if job.Generation > r.Generation() {
			// The submitter has seen the end of a rekeying a moment sooner.
			ctx, stop := t.Watch(ctx, &driver.Wait{What: "making the new keys", Status: r.ceremonyStatus(r.slot(job.Generation, schemes.SumPreset))})
			rekeyed, cause := r.News.Await(ctx, func() bool { return r.Generation() >= job.Generation }), context.Cause(ctx)
			if stop(); !rekeyed {
				return cause
			}
		}
		first, err := t.keysetNamed(ctx, schemes.SumPreset)
		if err != nil {
			return err
		}
		c := &collective{task: t, holders: first.Parties, keys: map[string]madeKey{}}
		defer c.free()
		return program(ctx, c)
	})
}

// collective is one pass of one job.
type collective struct {
	*task
	holders int
	keys    map[string]madeKey // by label
	// past hashes the digests of the hops and parcels so far, and hopOwners made the hops since the last chain's end.
	past      digest
	hopOwners []string
	// lastHop is the latest hop.
	lastHop *batch
	// sentParcel says that this node has given a parcel in this pass.
	sentParcel bool
	account
	// uncopied says that some inputs, or their proofs or certificates, may so far be only with an owner.
	uncopied bool
	// borrowed gives back the TFHE keys that the job has loaded.
	borrowed []func()
}

func (c *collective) free() {
	c.freeKeys()
	for _, giveBack := range c.borrowed {
		giveBack()
	}
}

func (c *collective) KeyHolders() int { return c.holders }

func (c *collective) Evaluates() bool {
	return !c.job.TrustCombiner || c.r.Self == c.group.Combiner
}

// describe returns the keyset of some ciphertexts, and their description for a spec.
func (c *collective) describe(ctx context.Context, metas []schemes.Meta) (*keyset, [][]byte, error) {
	if len(metas) == 0 || metas[0].Setting().Preset == nil {
		return nil, nil, errors.New("a step of the job has no ciphertexts")
	}
	described := make([][]byte, len(metas))
	for i, m := range metas {
		var err error
		if described[i], err = m.MarshalBinary(); err != nil {
			return nil, nil, err
		}
	}
	k, err := c.keyset(ctx, metas[0].Setting().Preset.Name())
	return k, described, err
}

func metaSizes(metas []schemes.Meta) []int { return lists.Map(metas, schemes.Meta.Size) }

func freeAll(cts []*schemes.Ciphertext) {
	for _, ct := range cts {
		ct.Free()
	}
}

// pack returns a blob of the ciphertexts, followed by the parts in tail.
func pack(ctx context.Context, metas []schemes.Meta, cts []*schemes.Ciphertext, tail ...[]byte) (*cache.Blob, error) {
	if !slices.EqualFunc(cts, metas, func(ct *schemes.Ciphertext, m schemes.Meta) bool { return ct != nil && ct.Meta() == m }) {
		return nil, errors.New("the ciphertexts of a step are not as they were described")
	}
	return cache.MakeBlob(ctx, len(cts)+len(tail), func(i int) ([]byte, error) {
		if i < len(cts) {
			return cts[i].Pack()
		}
		return tail[i-len(cts)], nil
	})
}

func unpack(ev *schemes.Evaluator, metas []schemes.Meta, b *cache.Blob) (cts []*schemes.Ciphertext, err error) {
	cts = make([]*schemes.Ciphertext, len(metas))
	for i, m := range metas {
		if cts[i], err = ev.Unpack(m, b.Parts[i]); err != nil {
			freeAll(cts)
			return nil, err
		}
	}
	return cts, nil
}

// ciphertexts returns those of a run's outcome, on which the job's later runs then depend.
func (c *collective) ciphertexts(res driver.Result, err error) ([]*schemes.Ciphertext, error) {
	if err != nil {
		return nil, err
	}
	if c.BuildOn(res.Outcome()); res.Value == nil {
		return nil, nil
	}
	return res.Value.Ciphertexts, nil
}

// subject is the ciphertexts of a refresh or a release.
type subject struct {
	keys *keyset
	cts  []*schemes.Ciphertext
	// input binds the run to their very bits, so that this node contributes to
	// nothing but what it computed (rule 5).
	input []any
	free  func()
}

// subjectOf takes the ciphertexts from the batch, or under TrustCombiner from the combiner.
func (c *collective) subjectOf(ctx context.Context, step int, phase Phase, batch compute.Batch) (*subject, error) {
	k, described, err := c.describe(ctx, batch.Metas)
	if err != nil {
		return nil, err
	}
	if err := c.leaveInputs(ctx, step, phase); err != nil {
		return nil, err
	}
	s := &subject{keys: k, cts: batch.Ciphertexts, free: func() {}}
	id, err := c.computed(ctx, step, metaSizes(batch.Metas), described,
		func() (*cache.Blob, error) { return pack(ctx, batch.Metas, batch.Ciphertexts) },
		func(b *cache.Blob) (err error) {
			s.cts, err = unpack(k.ev, batch.Metas, b)
			s.free = func() { freeAll(s.cts) }
			return err
		})
	s.input = []any{phase, described, id}
	return s, err
}

// leaveInputs enters the phase of a refresh or a release. Where runs can go on without some members, it enters
// PhaseDecrypt only once a threshold of them hold all that the owners gave. An owner who gets there can then be lost, even
// if it is the combiner, since the rest catch up from those. Which members signed does not matter later.
func (c *collective) leaveInputs(ctx context.Context, step int, phase Phase) error {
	if err := c.closeInputs(ctx, step); err != nil {
		return err
	}
	if c.uncopied && c.Tolerant && phase == PhaseDecrypt {
		name, what := fmt.Sprint(step, "-fetched"), "fetching the inputs"
		spec := c.combinersWord(name, what)
		if !c.job.TrustCombiner {
			spec = c.Spec(rounds.Agree, name, what)
			spec.Need = c.group.Threshold
		}
		if _, err := c.Agree(ctx, spec, spec.Basis); err != nil {
			return err
		}
	}
	c.uncopied = false // In any other phase, the run that follows shows as much by ending.
	c.enterPhase(phase)
	return nil
}

// computed returns the digest of the ciphertexts that a step opens. A node that evaluates
// packs its own. A trusted combiner also signs them, and its followers unpack those.
func (c *collective) computed(ctx context.Context, step int, sizes []int, described any, pack func() (*cache.Blob, error), unpack func(*cache.Blob) error) (id digest, err error) {
	if c.Evaluates() {
		own, err := pack()
		if err != nil {
			return id, err
		}
		if id = own.Digest; !c.job.TrustCombiner {
			return id, nil
		}
		if err := c.r.Cache.Put(c.Scope, own, false); err != nil {
			return id, err
		}
	}
	spec := c.combinersWord(fmt.Sprint(step, "-shown"), "the combiner's computation", described)
	res, err := c.agree(ctx, spec, id)
	if err != nil || c.Evaluates() {
		return id, err
	}
	id = res.Shares()[0]
	b, err := c.Obtain(ctx, driver.Order{Label: spec.Label, Digest: id, Sizes: sizes, Sources: spec.Members}, driver.Wait{What: spec.What})
	if err != nil {
		return id, err
	}
	if err := unpack(b); err != nil {
		return id, fmt.Errorf("the ciphertexts of the combiner %s: %w", c.group.Combiner, err)
	}
	return id, nil
}

// combinersWord describes a run in which only a trusted combiner signs.
func (c *collective) combinersWord(name, what string, input ...any) driver.Spec {
	spec := c.Spec(rounds.Agree, name, what, input...)
	spec.Members, spec.Combiners = []string{c.group.Combiner}, []string{c.group.Combiner}
	return spec
}

func (c *collective) Refresh(ctx context.Context, step int, batch compute.Batch) ([]*schemes.Ciphertext, error) {
	s, err := c.subjectOf(ctx, step, PhaseRefresh, batch)
	if err != nil {
		return nil, err
	}
	defer s.free()
	spec := c.Spec(rounds.OneRound, fmt.Sprint(step), "a refresh", s.input...)
	spec.Protocol, spec.Wanted = refreshProtocol, c.Evaluates()
	return c.ciphertexts(c.useShares(ctx, spec, keyShares{keys: s.keys, op: operation{Protocol: refreshProtocol, ciphertexts: s.cts}}))
}
