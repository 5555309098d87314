package tfhe

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/cggi"
)

// ErrNoise reports an operation that would fail more often than 2^-128, even with its operands refreshed.
var ErrNoise = errors.New("too much noise")

// Program is a computation on one record. Its methods only note what is to be
// done. They fold constants, do equal work once, leave out what no output
// needs, and refresh a value that is too noisy for its use.
//
// The first mistake is kept for [Program.Err], and later calls do nothing. One
// goroutine builds a Program; once built, it may run in many at once.
type Program struct {
	setting Setting
	noise   cggi.Noise
	err     error

	inputs  []input
	outputs []output
	sources []source
	lookups []lookup
	turns   []turn
	// made has the first source of each rotation and look-up, and families that of each kind of mask.
	made, families map[string]int
	turnNumbers    map[turn]int
	tables         map[[32]byte]*cggi.Table

	mu       sync.Mutex
	schedule *schedule
}

type input struct {
	meta         Meta
	first, width int // its sources
}

type output struct {
	meta  Meta
	forms []form
}

// origin is how a source is made.
type origin uint8

const (
	fromInput    origin = iota
	fromTurn            // by a rotation of turns[index]
	fromSelector        // by a rotation of the selectors' table
	fromLookup          // by lookups[index]
)

// source is a sample with noise of its own. It depends only on earlier ones.
type source struct {
	origin   origin
	index    int
	phase    form // what a rotation turns by
	layer    int
	variance float64
	// family is shared by sources whose noise may be correlated.
	family int
}

// inputFamily holds all inputs, since nothing is known of how they were made.
const inputFamily = -1

// turn is the table of a rotation: the output for each sixteenth of the first half
// of a turn. The second half gives their negations.
type turn [16]uint32

// Wire is a value in a Program. It is cheap to copy.
type Wire struct{ v *value }

type value struct {
	program *Program
	kind    Kind
	form
	least, most int
}

// NewProgram returns an empty Program.
func NewProgram(s Setting) *Program {
	p := &Program{
		setting: s, err: s.check(),
		made: map[string]int{}, families: map[string]int{}, turnNumbers: map[turn]int{}, tables: map[[32]byte]*cggi.Table{},
	}
	if p.err == nil {
		p.noise = s.noise()
	}
	return p
}

// Err is the first mistake in building the Program, or nil.
func (p *Program) Err() error {
	if p == nil || p.made == nil {
		return errors.New("a program does not come from NewProgram")
	}
	return p.err
}

// ok notes a mistake of the named call, if err is one, and reports whether there has been none.
func (p *Program) ok(call string, err error) bool {
	if p.Err() == nil && err != nil {
		p.err = fmt.Errorf("%s: %w", call, err)
	}
	return p.Err() == nil
}

// has is ok for a kind that the preset must have.
func (p *Program) has(call string, k Kind) bool {
	return p.Err() == nil && p.ok(call, p.setting.Preset.check(k))
}

// takes is ok for operands that must be of one of the kinds.
func (p *Program) takes(call string, wires []Wire, kinds ...Kind) bool {
	for _, w := range wires {
		switch {
		case w.v == nil || w.v.program != p:
			return p.ok(call, errors.New("a wire is not of this program"))
		case !slices.Contains(kinds, w.v.kind):
			return p.ok(call, fmt.Errorf("got a %s, but needs a %s", w.v.kind, kinds[0]))
		}
	}
	return p.Err() == nil
}

func (p *Program) wire(k Kind, f form) Wire { return p.ranged(k, f, 0, int(k.largest())) }

func (p *Program) ranged(k Kind, f form, least, most int) Wire {
	if f.known() {
		least = int(k.inner().Value(f.constant))
		most = least
	}
	return Wire{&value{program: p, kind: k, form: f, least: least, most: most}}
}

// MaxValues is the most values in one encryption, and in one record of an input or output.
const MaxValues = 1 << 18

func checkCount(count int) error {
	if count < 1 || count > MaxValues {
		return fmt.Errorf("%d values, outside 1 to %d", count, MaxValues)
	}
	return nil
}

// Input adds an input of width values for each record, and returns them. Its
// ciphertexts must stay within m: [Setting.Fresh], or the Meta of an earlier output.
func (p *Program) Input(m Meta, width int) []Wire {
	if err := checkCount(width); err != nil {
		p.ok("Input", err)
		return nil
	}
	wires := make([]Wire, width)
	if !p.has("Input", m.Kind) || !p.ok("Input", m.check(p.noise)) {
		return wires
	}
	p.inputs = append(p.inputs, input{m, len(p.sources), width})
	for i := range wires {
		wires[i] = p.ranged(m.Kind, only(len(p.sources)), 0, int(m.Max))
		p.sources = append(p.sources, source{variance: m.Variance, family: inputFamily})
	}
	return wires
}

// The distances from a phase to the nearest that a rotation takes for another value.
const (
	bitMargin      = 1.0 / 8
	nibbleMargin   = 1.0 / 64
	selectorMargin = 1.0 / 4
)

// check refuses values that could not even be refreshed.
func (m Meta) check(v cggi.Noise) error {
	fits := v.Fits(m.Variance, 0, bitMargin)
	switch m.Kind {
	case Nibble:
		fits = v.Fits(m.Variance, 0, nibbleMargin)
	case Block:
		fits = v.Fits(64*m.Variance, cggi.SelectorCoarse, selectorMargin)
	}
	switch {
	case m.Max > m.Kind.largest() || m.Variance < 0:
		return fmt.Errorf("no %s has a maximum of %d and a variance of %g", m.Kind, m.Max, m.Variance)
	case !fits:
		return fmt.Errorf("%w for a %s: a variance of %g", ErrNoise, m.Kind, m.Variance)
	}
	return nil
}

// Output adds an output of these values for each record, and describes it. They must be of one kind.
func (p *Program) Output(wires ...Wire) Meta {
	if !p.ok("Output", checkCount(len(wires))) || !p.takes("Output", wires, Bit, Nibble, Block) || !p.takes("Output", wires, wires[0].v.kind) {
		return Meta{}
	}
	out := output{meta: Meta{Kind: wires[0].v.kind}}
	for _, w := range wires {
		out.forms = append(out.forms, w.v.form)
		out.meta.Max, out.meta.Variance = max(out.meta.Max, uint8(w.v.most)), max(out.meta.Variance, p.variance(w.v.form))
	}
	p.outputs = append(p.outputs, out)
	return out.meta
}

// rotation returns the source that a rotation by the phase makes. A rotation is
// deterministic, so two equal ones must be one source, or their noise would pass for independent.
func (p *Program) rotation(o origin, index int, phase form) int {
	key := phase.key(int(o), index, int(phase.constant))
	if s, ok := p.made[key]; ok {
		return s
	}
	s := source{origin: o, index: index, phase: phase, layer: 1, variance: p.noise.Rotation, family: len(p.sources)}
	for _, t := range phase.terms {
		s.layer = max(s.layer, p.sources[t.From].layer+1)
	}
	p.made[key], p.sources = len(p.sources), append(p.sources, s)
	return len(p.sources) - 1
}

// turned is the entry of t at the phase, which has the given margin.
func (p *Program) turned(call string, t turn, phase form, margin float64) form {
	if phase.known() {
		return form{constant: t.at(phase.constant)}
	}
	if !p.noise.Fits(p.variance(phase), 0, margin) {
		p.ok(call, ErrNoise)
	}
	number, ok := p.turnNumbers[t]
	if !ok {
		number = len(p.turns)
		p.turnNumbers[t], p.turns = number, append(p.turns, t)
	}
	return only(p.rotation(fromTurn, number, phase))
}

func (t *turn) at(phase uint32) uint32 {
	entry := t[phase>>27%16]
	if phase >= half {
		return -entry
	}
	return entry
}
