package compute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/witan-fhe/witan/schemes"
)

// A stage is one call of Release, compiled: a circuit for its exact outputs, and
// one for its reals.
type stage struct {
	circuits []*circuit
	sources  []*source
	// values holds each output's opening, and guards that of its IfZero, if any.
	values, guards []*opening
}

// analysis is what lowering needs to know of a graph, whatever the preset.
type analysis struct {
	usage     map[*node]usage
	constants map[*node]numbers // of the public nodes that meet a secret
	picks     map[pickKey][]move
	longest   int // of the secret vectors
}

func (p *Plan) compile(m *Machine, outputs []Output) (*stage, error) {
	s := &stage{values: make([]*opening, len(outputs)), guards: make([]*opening, len(outputs))}
	var roots []*node
	for _, o := range outputs {
		if roots = append(roots, o.Value.n); o.IfZero.n != nil {
			roots = append(roots, o.IfZero.n)
		}
	}
	owning := map[string]bool{}
	_ = walk(roots, func(n *node) error {
		if n.op == opInput {
			s.sources = append(s.sources, n.input)
			for _, owner := range n.input.Owners {
				owning[owner] = true
			}
		}
		return nil
	})
	owners := slices.DeleteFunc(m.Members(), func(name string) bool { return !owning[name] })
	summed := !slices.ContainsFunc(s.sources, func(in *source) bool { return len(in.Owners) != len(owners) })

	exact, reals := s.open(outputs, hider{owners}, m.members)
	for _, openings := range [][]*opening{exact, reals} {
		if len(openings) == 0 {
			continue
		}
		a, err := analyse(m.ctx, openings)
		if err != nil {
			return nil, err
		}
		search := search{
			ctx: m.ctx, analysis: a, openings: openings, summed: summed, strict: true, score: math.Inf(1),
			renewal: renewal{alone: p.setting.LocalBootstrap}, threshold: cmp.Or(p.setting.Threshold, len(m.members)),
		}
		err = search.run(p.holders)
		if errors.Is(err, ErrNoRoom) && slices.ContainsFunc(openings, func(o *opening) bool { return o.Tolerance == 0 && !o.Value.Exact() }) {
			search.strict = false
			err = search.run(p.holders)
		}
		if err != nil {
			return nil, err
		}
		for i, o := range openings {
			*o = *search.best.openings[i]
		}
		search.best.openings = openings
		s.circuits = append(s.circuits, search.best)
	}
	return s, nil
}

// open lists what will be decrypted for the outputs.
func (s *stage) open(outputs []Output, h hider, members []string) (exact, reals []*opening) {
	flags := map[*node]*opening{}
	for i, o := range outputs {
		s.values[i] = &opening{Output: o, nodes: h.hide(o)}
		if !o.Value.Exact() {
			reals = append(reals, s.values[i])
			continue
		}
		exact = append(exact, s.values[i])
		if guard := o.IfZero.n; guard != nil {
			if flags[guard] == nil {
				flag := Output{Name: "a check", Value: Vector{n: &node{length: 1, exact: true}}, To: members, OnlyZeros: true}
				flags[guard] = &opening{Output: flag, nodes: []*node{h.masked(guard, 1)}}
				exact = append(exact, flags[guard])
			}
			s.guards[i] = flags[guard]
		}
	}
	return exact, reals
}

func analyse(ctx context.Context, openings []*opening) (a *analysis, err error) {
	a = &analysis{usage: map[*node]usage{}, picks: map[pickKey][]move{}}
	var roots, constants []*node
	for _, o := range openings {
		roots = append(roots, o.nodes...)
	}
	use := func(n *node) error {
		if !n.public {
			a.longest = max(a.longest, n.length)
		}
		for i, arg := range n.args {
			if arg.public && !n.public {
				constants = append(constants, arg.pattern())
			}
			if u := a.usage[arg]; i == 0 || n.op != opSame {
				if u.all++; n.op == opMul && !n.args[1-i].public {
					u.products++
				}
				a.usage[arg] = u
			}
		}
		return nil
	}
	_ = walk(roots, use)
	_ = use(&node{args: roots})
	a.constants, err = evaluatePlain(ctx, constants)
	return a, err
}

// search looks for the cheapest circuit that has room for some openings.
type search struct {
	ctx      context.Context
	analysis *analysis
	openings []*opening
	summed   bool
	strict   bool
	renewal
	threshold int

	best  *circuit
	score float64
	// err is the largest preset's last reason to refuse.
	err     error
	refuser *schemes.Preset
}

// manyRegisters is the size of a circuit past which looking for a better one takes too long.
const manyRegisters = 1 << 16

// run takes the preset for sums if it can, as every group has keys for that one.
// Otherwise it starts from the largest, which has the most room: its cost soon
// cuts short the smaller ones that would have to refresh at every step.
func (s *search) run(parties int) error {
	presets := schemes.Presets()
	s.tryPreset(schemes.Setting{Preset: presets[0], Parties: parties})
	if s.best != nil {
		return nil
	}
	s.err = nil
	for _, preset := range slices.Backward(presets[1:]) {
		if s.best == nil || len(s.best.registers) < manyRegisters {
			s.tryPreset(schemes.Setting{Preset: preset, Parties: parties})
		}
	}
	if s.alone && s.best == nil && !s.openings[0].Value.Exact() {
		s.tryBootstrapping(parties)
	}
	switch {
	case s.ctx.Err() != nil:
		return s.ctx.Err()
	case s.best != nil:
		return nil
	case errors.Is(s.err, schemes.ErrNoRoom):
		return &roomError{s.err}
	}
	return s.err
}

func (s *search) tryPreset(setting schemes.Setting) {
	if s.openings[0].Value.Exact() {
		for level := setting.Preset.TopLevel(); level >= 0; level-- {
			c := s.try(setting, func(c *circuit) { c.lowerExact(s.analysis, level) })
			if c.refreshed || len(c.registers) >= manyRegisters || c.err != nil && !errors.Is(c.err, errBeaten) || !slices.ContainsFunc(c.registers, isBFV) {
				return
			}
		}
		return
	}
	s.tryReal(setting)
}

func (s *search) tryReal(setting schemes.Setting) (c *circuit) {
	for floor := range 2 {
		if c = s.try(setting, func(c *circuit) { c.lowerReal(s.analysis, floor, s.strict) }); !errors.Is(c.err, schemes.ErrNoRoom) {
			break
		}
	}
	return c
}

func isBFV(r *register) bool { return r.meta.Scheme() == schemes.BFV }

func (s *search) try(setting schemes.Setting, lower func(*circuit)) *circuit {
	// Sinking can still halve the estimate that the limit is held against.
	c := &circuit{ctx: s.ctx, setting: setting, summed: s.summed, renewal: s.renewal, limit: 2 * s.score}
	c.openings = convert(s.openings, func(o *opening) *opening { return &opening{Output: o.Output, nodes: o.nodes} })
	if lower(c); c.err != nil {
		if s.err == nil || s.refuser == setting.Preset {
			s.err, s.refuser = c.err, setting.Preset
		}
		return c
	}
	if c.schedule(); !s.openings[0].Value.Exact() {
		c.sink()
	}
	if score := c.price().score(); score < s.score {
		s.best, s.score = c, score
	}
	return c
}

type roomError struct{ cause error }

func (e *roomError) Error() string {
	return fmt.Sprintf("%v: %s", ErrNoRoom, strings.TrimPrefix(e.cause.Error(), schemes.ErrNoRoom.Error()+": "))
}

func (e *roomError) Is(target error) bool { return target == ErrNoRoom }
