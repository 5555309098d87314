package runs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/parallel"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
)

// keyWindow is how many keys are being made at once. Each is a run of its own,
// so while one is being made or checked others are on the wire, and memory
// does not grow with the number of keys.
const keyWindow = 4

// These stand in the place of a Galois element, which is odd.
const (
	relinearization = 0
	// sparse is both keys of the sparse secret: they are one run, and so one attempt.
	sparse = 2
)

// wantedKey is an evaluation key, and the highest level that it serves.
type wantedKey struct {
	element uint64
	level   int
}

// name is the same in every job, so a later one finds the key in the cache, and
// members agree on it in whatever order they meet their jobs.
func (w wantedKey) name() string {
	switch w.element {
	case relinearization:
		return fmt.Sprint("relinearization-", w.level)
	case sparse:
		return "sparse2"
	}
	// A cache holds only a key's first half. The second half of one whose name lacks the 2 came from another stream, so it must not be found.
	return fmt.Sprintf("galois2-%d-%d", w.element, w.level)
}

func listKeys(needs compute.Needs) (wanted []wantedKey) {
	if needs.Relinearization >= 0 {
		wanted = append(wanted, wantedKey{relinearization, needs.Relinearization})
	}
	if needs.Sparse {
		wanted = append(wanted, wantedKey{sparse, needs.Preset.KeyLevel()})
	}
	for _, element := range slices.Sorted(maps.Keys(needs.Galois)) {
		wanted = append(wanted, wantedKey{element, needs.Galois[element]})
	}
	return wanted
}

// madeKey is the outcome of a key's run. A node that does not evaluate knows only its digest.
type madeKey struct {
	value   *protocol.Outcome
	outcome digest
}

func (c *collective) freeKeys() {
	for _, made := range c.keys {
		made.value.Free()
	}
}

func (c *collective) Keys(ctx context.Context, needs compute.Needs) (*schemes.Keys, error) {
	k, err := c.keyset(ctx, needs.Preset.Name())
	if err != nil {
		return nil, err
	}
	wanted := listKeys(needs)
	if len(wanted) > 0 {
		c.enterPhase(PhaseKeys)
		defer c.r.meter.begin()()
	}
	if err := c.chooseLevels(ctx, k, wanted); err != nil {
		return nil, err
	}
	made := make([]madeKey, len(wanted))
	err = parallel.Each(ctx, len(wanted), keyWindow, func(ctx context.Context, i int) error {
		spec, run := c.keyRun(k, wanted[i])
		if made[i] = c.keys[spec.Label]; made[i] != (madeKey{}) {
			return nil
		}
		res, err := c.useShares(ctx, spec, run)
		if err == nil {
			made[i] = madeKey{res.Value, res.Outcome()}
		}
		return err
	})

	keys, outcomes := &schemes.Keys{Public: k.public, Galois: map[uint64]*schemes.EvaluationKey{}}, []digest{k.ID, k.Public}
	for i, m := range made {
		if m.outcome != (digest{}) {
			c.keys[k.keySpec(0, wanted[i].name(), "").Label] = m
		}
		if outcomes = append(outcomes, m.outcome); m.value != nil {
			keys.Relinearization = cmp.Or(keys.Relinearization, m.value.Keys.Relinearization)
			keys.ToSparse, keys.FromSparse = cmp.Or(keys.ToSparse, m.value.Keys.ToSparse), cmp.Or(keys.FromSparse, m.value.Keys.FromSparse)
			maps.Copy(keys.Galois, m.value.Keys.Galois)
		}
	}
	if err != nil {
		return nil, err
	}
	c.BuildOn(outcomes...)
	return keys, nil
}

// keyRun describes the run that makes an evaluation key.
func (c *collective) keyRun(k *keyset, w wantedKey) (driver.Spec, keyShares) {
	op, what, kind := operation{Protocol: galoisProtocol, Level: w.level, Element: w.element}, "making a Galois key", rounds.OneRound
	switch w.element {
	case sparse:
		op.Protocol, what = sparseProtocol, "making the keys for bootstrapping"
	case relinearization:
		op.Protocol, what, kind = relinearizationProtocol, "making the relinearization key", rounds.TwoRounds
	}
	spec := k.keySpec(kind, w.name(), what)
	spec.Protocol, spec.Wanted, spec.Reused = op.Protocol, c.Evaluates(), true
	return spec, keyShares{keys: k, op: op, masked: w.element == sparse}
}
