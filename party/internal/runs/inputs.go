package runs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
)

// This file has the steps at which a job's owners give their inputs.

var errStaleInput = errors.New("the input that this node stored earlier no longer fits the job; submit it again")

// input returns this owner's input for a step. It is encrypted once, and is on
// disk before the node commits to it, so that every attempt gets the same.
func (c *collective) input(ctx context.Context, step int, sizes []int, encrypt func() (*cache.Blob, error)) (*cache.Blob, error) {
	b, err := c.r.Cache.Input(ctx, c.Scope, step, encrypt)
	if err == nil && !slices.Equal(b.Sizes(), sizes) {
		err = errStaleInput
	}
	return b, err
}

// packOwn encrypts this owner's input. If it is to be proved, prove sees its witnesses before they are erased.
func packOwn(ctx context.Context, metas []schemes.Meta, own compute.Own, prove func([]*schemes.Ciphertext, []*protocol.Witness) error, tail ...[]byte) (*cache.Blob, error) {
	cts, witnesses, err := own()
	if err != nil {
		return nil, err
	}
	defer freeWitnesses(witnesses)
	defer freeAll(cts)
	b, err := pack(ctx, metas, cts, tail...)
	switch {
	case err != nil || prove == nil:
		return b, err
	case len(witnesses) != len(cts) || slices.Contains(witnesses, nil):
		return nil, errors.New("an input came without the secrets that prove it")
	}
	return b, prove(cts, witnesses)
}

func (c *collective) Sum(ctx context.Context, step int, owners []string, inputs []protocol.Input, own compute.Own) ([]*schemes.Ciphertext, error) {
	metas := metasOf(inputs)
	k, described, err := c.describe(ctx, metas)
	if err != nil {
		return nil, err
	}
	if len(owners) == 0 {
		return nil, errors.New("a sum has no owners")
	}
	c.enterPhase(PhaseInput)
	c.uncopied = c.uncopied || !c.job.TrustCombiner // Only a trusted combiner needs its sum.
	spec := c.Spec(rounds.Sum, fmt.Sprint(step), "adding the inputs", "sum", k.Public, described)
	spec.Protocol, spec.Keyset, spec.Members, spec.Wanted = "input", k.ID, owners, c.Evaluates()
	sum := &inputSum{ev: k.ev, metas: metas}
	if k.proved() {
		return c.provedSum(ctx, step, spec, k, &provedSum{inputSum: sum, key: k.public, inputs: inputs, self: c.group.Point(c.r.Self)}, own)
	}
	if slices.Contains(owners, c.r.Self) {
		encrypt := func() (*cache.Blob, error) { return packOwn(ctx, metas, own, nil) }
		if sum.own, err = c.input(ctx, step, metaSizes(metas), encrypt); err != nil {
			return nil, err
		}
	}
	return c.ciphertexts(c.Do(ctx, spec, sum))
}

func (c *collective) provedSum(ctx context.Context, step int, spec driver.Spec, k *keyset, sum *provedSum, own compute.Own) ([]*schemes.Ciphertext, error) {
	err := c.provesInputs(&spec, k, &inputsStatement{Sum: sum.inputs})
	if err == nil && slices.Contains(spec.Members, c.r.Self) {
		sum.own, sum.witnesses, err = c.summand(ctx, step, sum.metas, own)
		defer freeWitnesses(sum.witnesses)
	}
	if err != nil {
		return nil, err
	}
	res, err := c.Do(ctx, spec, sum)
	if err == nil {
		c.addInputs(res, spec.Members)
	}
	return c.ciphertexts(res, err)
}

func (c *collective) Inputs(ctx context.Context, step int, parts []compute.Part, own compute.Own) ([][]*schemes.Ciphertext, error) {
	var (
		x   exchange
		all []schemes.Meta
	)
	for _, part := range parts {
		x.owners, x.sizes, all = append(x.owners, part.Owner), append(x.sizes, metaSizes(part.Metas())), append(all, part.Metas()...)
	}
	k, described, err := c.describe(ctx, all)
	if err != nil {
		return nil, err
	}
	given := make([][]*schemes.Ciphertext, len(parts))
	x.encrypt = func(i int) (*cache.Blob, error) { return packOwn(ctx, parts[i].Metas(), own, nil) }
	if k.proved() {
		x.own, x.statement = own, &inputsStatement{Of: map[string][]protocol.Input{}}
		for _, part := range parts {
			x.statement.Of[part.Owner] = part.Inputs
		}
	}
	x.take = func(i, part int, packed []byte) error {
		ct, err := k.ev.Unpack(parts[i].Inputs[part].Meta, packed)
		given[i] = append(given[i], ct)
		return err
	}
	if err := c.exchange(ctx, step, k, described, x); err != nil {
		freeAll(slices.Concat(given...))
		return nil, err
	}
	return given, nil
}

// fetchWidth is how many inputs or keys a job fetches at once.
const fetchWidth = 8

// exchange describes inputs that every evaluating node gets whole. Its functions
// take an owner's position.
type exchange struct {
	owners  []string
	sizes   [][]int
	encrypt func(i int) (*cache.Blob, error)
	take    func(i, part int, packed []byte) error
	// statement is set if the inputs are proved, and own then takes the place of encrypt.
	statement *inputsStatement
	own       compute.Own
}

func (c *collective) exchange(ctx context.Context, step int, k *keyset, described any, x exchange) (err error) {
	c.enterPhase(PhaseInput)
	c.uncopied = true
	spec := c.Spec(rounds.Inputs, fmt.Sprint(step), "giving the inputs", "inputs", k.Public, x.owners, x.sizes, described)
	spec.Protocol, spec.Keyset, spec.Members = "input", k.ID, x.owners
	var committed map[string]digest
	mine := new(cache.Blob)
	if x.statement != nil {
		committed, _, err = c.commitProved(ctx, step, spec, k, x.statement, x.own)
	} else {
		if i := slices.Index(x.owners, c.r.Self); i >= 0 {
			if mine, err = c.input(ctx, step, x.sizes[i], func() (*cache.Blob, error) { return x.encrypt(i) }); err != nil {
				return err
			}
		}
		committed, err = c.commit(ctx, spec, mine)
	}
	if err != nil || !c.Evaluates() {
		return err
	}
	return c.FromEach(ctx, len(x.owners), fetchWidth, func(ctx context.Context, i int) error {
		take := func(part int, packed []byte) error { return x.take(i, part, packed) }
		return c.TakeInput(ctx, spec, driver.Contribution{Author: x.owners[i], Digest: committed[x.owners[i]], Sizes: x.sizes[i], Take: take})
	})
}

// commit has a run's owners sign their inputs, and returns the digests. It then shows this node's, if it has one.
func (c *collective) commit(ctx context.Context, spec driver.Spec, mine *cache.Blob) (map[string]digest, error) {
	res, err := c.agree(ctx, spec, mine.Digest)
	if err != nil {
		return nil, err
	}
	// Only now that all have committed may anyone see an input (rule 5).
	if len(mine.Parts) > 0 {
		if err := c.r.audit(eventOf(c.Task, spec, res.Attempt(), res.Participants())); err != nil {
			return nil, err
		}
		if err := c.r.Cache.Put(c.Scope, mine, false); err != nil {
			return nil, err
		}
	}
	return res.Signed(), nil
}

// commitProved is commit for inputs or a hop with proofs. When it returns, those have been verified.
// It also returns this node's input, which has no parts if it only signs.
func (c *collective) commitProved(ctx context.Context, step int, spec driver.Spec, k *keyset, s *inputsStatement, own compute.Own, tail ...[]byte) (map[string]digest, *cache.Blob, error) {
	mine, proof := new(cache.Blob), (*cache.Blob)(nil)
	err := c.provesInputs(&spec, k, s)
	if err == nil && s.Of[c.r.Self] != nil {
		mine, proof, err = c.provedInput(ctx, step, &spec, k, s, own, tail...)
	}
	if err != nil {
		return nil, nil, err
	}
	res, err := c.Give(ctx, spec, mine, proof)
	if err == nil && proof != nil {
		err = errors.Join(c.r.Cache.Put(c.Scope, mine, false), c.r.Cache.Put(c.Scope, proof, false))
	}
	if err != nil {
		return nil, nil, err
	}
	c.BuildOn(res.Outcome())
	c.addInputs(res, slices.Collect(maps.Keys(s.Of)))
	return res.Signed(), mine, nil
}
