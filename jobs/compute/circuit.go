package compute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/witan-fhe/witan/schemes"
)

// A circuit is the graph of one release, lowered to operations on the ciphertexts
// of one preset. The planner prices it and an encrypted run executes it, so the
// two cannot differ. Building one needs no key.
type circuit struct {
	ctx     context.Context
	setting schemes.Setting
	// summed says that all inputs have the same owners, so the group can add them.
	summed bool

	registers []*register // arguments first
	openings  []*opening
	// seconds is a running estimate, to give up on a preset once it is beaten.
	seconds, limit float64
	refreshed      bool
	err            error
}

type kind uint8

const (
	kindLight kind = iota // one pass over the ciphertext
	kindInput
	kindTensor
	kindRescale
	kindRelinearize
	kindRotate
	kindRefresh
)

// A register is one ciphertext, and the way to make it from earlier ones.
type register struct {
	kind    kind
	args    []*register
	meta    schemes.Meta
	twin    func(args []schemes.Meta) (schemes.Meta, error)
	run     func(e *executor, args []*schemes.Ciphertext) (*schemes.Ciphertext, error)
	at      int // the level to which the arguments are first brought
	wave    int // how many refreshes must come before it
	element uint64
	operand *operand
	feed    *feed

	// Registers derived from this one, kept so that each is made once.
	fresh, reduced, trimmed, quiet *register

	need, uses int
	ct         *schemes.Ciphertext
}

// An operand is a public plaintext, which is encoded when first used.
type operand struct {
	describe func(level int) (schemes.Meta, error)
	encode   func(ev *schemes.Evaluator, m schemes.Meta) (*schemes.Plaintext, error)

	level, uses int
	pt          *schemes.Plaintext
}

// A feed is the plaintext that each of the owners encrypts for an input register.
type feed struct {
	owners   []string
	source   *source // nil for randomness
	describe func(level int) (schemes.Meta, error)
	encode   func(ev *schemes.Evaluator, m schemes.Meta, values numbers) (*schemes.Plaintext, error)
}

// each describes one owner's ciphertext.
func (f *feed) each(level int) (schemes.Meta, error) {
	m, err := f.describe(level)
	if err != nil {
		return m, err
	}
	return m.Encrypt()
}

func (f *feed) sum(level int) (schemes.Meta, error) {
	m, err := f.each(level)
	if err != nil {
		return m, err
	}
	return m.Sum(len(f.owners))
}

const maxRegisters = 1 << 23

var errBeaten = errors.New("another preset is cheaper")

// fail remembers the first error, and returns a register that lets lowering unwind.
func (c *circuit) fail(err error) *register {
	c.err = cmp.Or(c.err, err)
	return new(register)
}

func metasOf(registers []*register) []schemes.Meta {
	return convert(registers, func(r *register) schemes.Meta { return r.meta })
}

// emit derives a register's Meta and adds it. A BFV operation that has no room is
// given refreshed arguments, the most worn first.
func (c *circuit) emit(r *register) *register {
	if c.err != nil {
		return c.fail(c.err)
	}
	var err error
	for r.twin != nil {
		if r.meta, err = r.twin(metasOf(r.args)); err == nil {
			break
		}
		worn := mostWorn(r.args)
		if worn == nil || !errors.Is(err, schemes.ErrNoRoom) || r.kind == kindRelinearize || !c.setting.Preset.HasEvaluationKeys() {
			return c.fail(err)
		}
		fresh := c.refresh(c.relinearize(worn))
		if c.err != nil {
			return c.fail(c.err)
		}
		r.args = convert(r.args, func(arg *register) *register {
			if arg == worn {
				return fresh
			}
			return arg
		})
	}
	r.at = r.meta.Level()
	for i, arg := range r.args {
		if r.wave = max(r.wave, arg.wave); i == 0 || arg.meta.Level() < r.at {
			r.at = arg.meta.Level()
		}
	}
	if r.kind == kindRefresh {
		r.wave++
	}
	c.registers = append(c.registers, r)
	switch c.seconds += r.seconds(); {
	case c.seconds > c.limit:
		return c.fail(errBeaten)
	case len(c.registers) > maxRegisters:
		return c.fail(fmt.Errorf("%w: it takes over %d operations on ciphertexts", schemes.ErrNoRoom, maxRegisters))
	case len(c.registers)%4096 == 0 && c.ctx.Err() != nil:
		return c.fail(c.ctx.Err())
	}
	return r
}

func mostWorn(args []*register) (worn *register) {
	for _, r := range args {
		if r.meta.Scheme() == schemes.BFV && r.kind != kindRefresh && (worn == nil ||
			cmp.Or(r.meta.Level()-worn.meta.Level(), cmp.Compare(worn.meta.Noise(), r.meta.Noise())) < 0) {
			worn = r
		}
	}
	return worn
}

// schedule drops what no release needs, and orders the rest so that as many
// refreshes as possible share a round of messages.
func (c *circuit) schedule() {
	for _, o := range c.openings {
		for _, r := range o.registers {
			r.uses++
		}
	}
	for _, r := range slices.Backward(c.registers) {
		for _, arg := range r.args {
			if r.uses > 0 {
				arg.uses++
			}
		}
	}
	c.registers = slices.DeleteFunc(c.registers, func(r *register) bool { return r.uses == 0 })
	turn := func(r *register) int {
		if r.kind == kindRefresh {
			return 2*r.wave - 1
		}
		return 2 * r.wave
	}
	slices.SortStableFunc(c.registers, func(a, b *register) int { return turn(a) - turn(b) })
}

// sink moves every CKKS operation to the lowest level that serves its users,
// which shrinks inputs, keys and work. Large values may need a floor under that.
func (c *circuit) sink() {
	for floor := range c.setting.Preset.TopLevel() {
		if c.sinkTo(floor) {
			return
		}
	}
}

func (c *circuit) sinkTo(floor int) bool {
	oldMetas, oldLevels := metasOf(c.registers), convert(c.registers, func(r *register) int { return r.at })
	for _, r := range c.registers {
		r.need = floor
	}
	for _, o := range c.openings {
		for _, r := range o.registers {
			r.need = max(floor, r.meta.Level())
		}
	}
	for _, r := range slices.Backward(c.registers) {
		switch need := min(r.need, r.meta.Level()); r.kind {
		case kindRefresh:
		case kindRescale:
			// A rescaling takes whole steps, which end above the base.
			for step := r.at - r.meta.Level(); r.at-2*step >= need && c.depthAt(r.at-step) > 0; {
				r.at -= step
			}
		default:
			r.at = need
		}
		for _, arg := range r.args {
			arg.need = max(arg.need, r.at)
		}
	}
	for _, r := range c.registers {
		if r.derive() != nil {
			for i, r := range c.registers {
				r.meta, r.at = oldMetas[i], oldLevels[i]
			}
			return false
		}
	}
	return true
}

func (c *circuit) depthAt(level int) int {
	m, _ := c.setting.CKKS(0, level) // a level that the preset lacks has no depth
	return m.Depth()
}

// derive sets r's Meta anew, for its level and its arguments' Metas.
func (r *register) derive() (err error) {
	if r.kind == kindInput {
		r.meta, err = r.feed.sum(r.at)
		return err
	}
	args := metasOf(r.args)
	for i := range args {
		if args[i], err = args[i].Lower(r.at); err != nil {
			return err
		}
	}
	r.meta, err = r.twin(args)
	return err
}
