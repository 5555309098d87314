package runs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
)

// keyWindow is how many keys are being made at once. Each is a run of its own,
// so while one is being made or checked others are on the wire, and memory
// does not grow with the number of keys.
const keyWindow = 4

// madeKey is an evaluation key that the job has asked for. A node that does not
// evaluate knows only its outcome.
type madeKey struct {
	key     *schemes.EvaluationKey
	outcome digest
}

func (c *collective) freeKeys() {
	for _, made := range c.keys {
		made.key.Free()
	}
}

// Keys names each key by its element and level, so a later job finds it on the
// shelf, and members agree on it in whatever order they meet their jobs.
func (c *collective) Keys(ctx context.Context, needs compute.Needs) (*schemes.Keys, error) {
	k, err := c.keyset(ctx, needs.Preset.Name())
	if err != nil {
		return nil, err
	}
	// Element 0 stands for the relinearization key.
	levels := map[uint64]int{}
	if maps.Copy(levels, needs.Galois); needs.Relinearization >= 0 {
		levels[0] = needs.Relinearization
	}
	elements := slices.Sorted(maps.Keys(levels))
	plans, made := make([]*plan, len(elements)), make([]madeKey, len(elements))
	for i, element := range elements {
		if plans[i], err = c.keyPlan(k, element, levels[element]); err != nil {
			return nil, err
		}
		made[i] = c.keys[plans[i].spec.Label]
	}
	if len(elements) > 0 {
		c.enterPhase(PhaseKeys)
		defer c.d.meter.begin()()
	}
	err = each(ctx, len(elements), keyWindow, func(ctx context.Context, i int) error {
		if made[i] != (madeKey{}) {
			return nil
		}
		res, err := c.run(ctx, plans[i])
		if err != nil {
			return err
		}
		if made[i].outcome = res.Outcome(); res.value != nil {
			if made[i].key = res.value.Keys.Galois[elements[i]]; elements[i] == 0 {
				made[i].key = res.value.Keys.Relinearization
			}
		}
		return nil
	})

	keys, outcomes := &schemes.Keys{Public: k.public, Galois: map[uint64]*schemes.EvaluationKey{}}, []digest{k.ID, k.Public}
	for i, element := range elements {
		c.keys[plans[i].spec.Label], outcomes = made[i], append(outcomes, made[i].outcome)
		if element == 0 {
			keys.Relinearization = made[i].key
		} else if made[i].key != nil {
			keys.Galois[element] = made[i].key
		}
	}
	if err != nil {
		return nil, err
	}
	c.buildOn(outcomes...)
	return keys, nil
}

func (c *collective) keyPlan(k *keyset, element uint64, level int) (*plan, error) {
	name, what, spec := "galois-key", "making a Galois key", k.keySpec(rounds.OneRound, fmt.Sprintf("galois-%d-%d", element, level))
	round := func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Galois(k.ev, a, level, element) }
	if element == 0 {
		name, what, spec = "relinearization-key", "making the relinearization key", k.keySpec(rounds.TwoRounds, fmt.Sprint("relinearization-", level))
		round = func(a protocol.Attempt) (*protocol.Round, error) { return protocol.Relinearization(k.ev, a, level) }
	}
	p, err := k.share(c.task, spec, round)
	if err == nil {
		p.protocol, p.what, p.wanted = name, what, c.Evaluates()
	}
	return p, err
}

// changeStatus is that of the ceremonies and the resharing under way.
func (d *Driver) changeStatus() (awaited []string, moved time.Time) {
	for _, t := range d.tasksWhere(func(t *task) bool { return !isJob(t.scope) }) {
		names, at := t.status()
		if awaited = append(awaited, names...); at.After(moved) {
			moved = at
		}
	}
	return awaited, moved
}

// awaitGeneration waits for a rekeying that the node has asked for, or will.
func (d *Driver) awaitGeneration(ctx context.Context, generation uint64) error {
	for {
		fired := d.news.next()
		if d.Generation() >= generation {
			return nil
		}
		select {
		case <-fired:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
