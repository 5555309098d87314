package compute

import (
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/witan-fhe/witan/jobs/internal/gates"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes/tfhe"
)

// A bitStage is the bitwise outputs of one call of Release, compiled. The planner
// prices it and an encrypted run executes it.
type bitStage struct {
	*netlist
	setting tfhe.Setting
	program *gates.Compiled
	// audiences has an entry for each of the program's outputs.
	audiences []*audience
	// chunk is how many lanes are encrypted and evaluated together.
	chunk int
}

// An audience is some recipients, and the wires that are decrypted for them. None is
// constant, negated or there twice, since a release costs ten gates a bit.
type audience struct {
	to    []string
	wires []gates.Wire
	place map[gates.Wire]int
	bits  []uint8 // lane by lane, at a recipient
}

// Limits on one release. Those on bits that are given and released count all lanes.
const (
	maxGivenBits    = 1 << 24
	maxReleasedBits = 1 << 19
	maxHeldBits     = 1 << 17
	// Lanes go in chunks with about chunkBits inputs and outputs, and at most
	// squashedBits are decrypted at a time.
	chunkBits    = 1 << 15
	squashedBits = 1 << 12
)

// Seconds that one core takes for a rotation under each preset, for a look-up
// beyond its rotations, and to squash a pair of bits.
const (
	gateTime   = 0.03
	tableTime  = 0.045
	lookupTime = 0.02
	squashTime = 0.6
	// ceremonyTime is what tables must save, since they take a set of keys of their own.
	ceremonyTime = 30
)

// compileBits takes the preset for tables if the outputs have look-ups that are too dear as gates.
func compileBits(m *Machine, outputs []Output, parties int) (*bitStage, error) {
	if parties > tfhe.MaxParties {
		return nil, fmt.Errorf("%w: computing on bits allows %d parties, and this group's keys have %d", ErrNoRoom, tfhe.MaxParties, parties)
	}
	s, err := newBitStage(m, outputs, parties, true)
	if err == nil && s.setting.Preset.Name() == tfhe.TablePreset {
		if other, err := newBitStage(m, outputs, parties, false); err == nil && other.seconds() <= s.seconds()+ceremonyTime {
			s = other
		}
	}
	if errors.Is(err, gates.ErrTooLarge) {
		err = fmt.Errorf("%w: %w", ErrNoRoom, err)
	}
	if m.ctx.Err() != nil {
		return nil, m.ctx.Err()
	}
	return s, err
}

func newBitStage(m *Machine, outputs []Output, parties int, tables bool) (s *bitStage, err error) {
	s = &bitStage{setting: tfhe.Setting{Parties: parties}}
	if s.netlist, err = newNetlist(m.ctx, m.members, outputs, tables); err != nil {
		return nil, err
	}
	name := tfhe.GatePreset
	if s.HasTables() {
		name = tfhe.TablePreset
	}
	if s.setting.Preset, err = tfhe.PresetByName(name); err != nil {
		return nil, err
	}
	released := 0
	for _, o := range s.outputs {
		for _, x := range o.values {
			released += s.open(o.To, x.Bits)
		}
		released += s.open(o.To, o.hidden)
	}
	switch {
	case released*s.lanes > maxReleasedBits:
		return nil, fmt.Errorf("%w: it releases over %d bits", gates.ErrTooLarge, maxReleasedBits)
	case len(s.inputs)*s.lanes > maxGivenBits:
		return nil, fmt.Errorf("%w: its inputs have over %d bits", gates.ErrTooLarge, maxGivenBits)
	case max(len(s.inputs), released) > maxHeldBits:
		return nil, errHeld
	}
	s.program = s.Compile(s.setting, len(m.members), convert(s.audiences, func(a *audience) []gates.Wire { return a.wires }))
	if s.program.Cost().Values > maxHeldBits {
		return nil, errHeld
	}
	s.chunk = max(chunkBits/(len(s.inputs)+released+1), 1)
	return s, s.program.Err()
}

var errHeld = fmt.Errorf("%w: it holds over %d bits at one time", gates.ErrTooLarge, maxHeldBits)

func (s *bitStage) audienceOf(to []string) *audience {
	if i := slices.IndexFunc(s.audiences, func(a *audience) bool { return slices.Equal(a.to, to) }); i >= 0 {
		return s.audiences[i]
	}
	return nil
}

// open has the wires decrypted for some recipients, and counts those that are new.
func (s *bitStage) open(to []string, wires []gates.Wire) (added int) {
	a := s.audienceOf(to)
	for _, w := range wires {
		if w = w.Plain(); w == gates.Zero {
			continue
		}
		if a == nil {
			a = &audience{to: to, place: map[gates.Wire]int{}}
			s.audiences = append(s.audiences, a)
		}
		if _, ok := a.place[w]; !ok {
			a.place[w], a.wires, added = len(a.wires), append(a.wires, w), added+1
		}
	}
	return added
}

// chunks yields the first lane of each chunk, and its number of lanes.
func (s *bitStage) chunks(yield func(first, count int) bool) {
	for first := 0; first < s.lanes && yield(first, min(s.chunk, s.lanes-first)); {
		first += s.chunk
	}
}

// parts describes each owner's encryptions: one for each chunk.
func (s *bitStage) parts() (parts []TFHEPart) {
	for owner, inputs := range s.program.Inputs {
		if len(inputs) == 0 {
			continue
		}
		part := TFHEPart{Owner: s.members[owner]}
		for _, lanes := range s.chunks {
			part.Sizes = append(part.Sizes, s.setting.Preset.EncryptedSize(lanes*len(inputs)))
		}
		parts = append(parts, part)
	}
	return parts
}

// squashes counts the ciphertexts that are decrypted for an audience. Each holds two bits.
func (s *bitStage) squashes(a *audience) (count int) {
	for _, lanes := range s.chunks {
		count += (lanes*len(a.wires) + 1) / 2
	}
	return count
}

func (s *bitStage) seconds() float64 {
	cost, each, squashes := s.program.Cost(), gateTime, 0
	if s.HasTables() {
		each = tableTime
	}
	for _, a := range s.audiences {
		squashes += s.squashes(a)
	}
	lane := float64(float64(cost.Rotations)*each) + float64(float64(cost.Lookups)*lookupTime)
	return float64(float64(s.lanes)*lane) + float64(float64(squashes)*squashTime)
}

// listed is the stage as far as a plan lists it.
func (s *bitStage) listed() *stage {
	return &stage{sources: s.sources, values: convert(s.outputs, func(o bitwiseOutput) *opening { return &opening{Output: o.Output} })}
}

// shareBytes is one party's share of a squashed ciphertext, for one recipient.
const shareBytes = 14

func (p *Plan) addBits(s *bitStage, times int64) {
	if name := s.setting.Preset.Name(); !slices.Contains(p.Presets, name) {
		p.Presets = append(p.Presets, name)
		for _, size := range protocol.CeremonySizes(s.setting.Preset) {
			p.KeyBytes += int64(size)
		}
	}
	for _, part := range s.parts() {
		for _, size := range part.Sizes {
			p.sent[part.Owner] += times * int64(size)
		}
	}
	for _, a := range s.audiences {
		squashes := times * int64(s.squashes(a))
		p.shares, p.FloodedShares = p.shares+squashes*shareBytes*int64(len(a.to)), p.FloodedShares+squashes
	}
	p.seconds += float64(float64(times) * s.seconds())
	p.list(s.listed(), int(times))
}

// result reads an output from its audience's bits.
func (s *bitStage) result(o bitwiseOutput) (r Result) {
	a := s.audienceOf(o.To)
	for lane := range s.lanes {
		bit := func(w gates.Wire) bool {
			return w.Negated() != (w.Plain() != gates.Zero && a.bits[lane*len(a.wires)+a.place[w.Plain()]] == 1)
		}
		r.values.wide = append(r.values.wide, convert(o.values, func(x gates.Int) *big.Int { return x.Value(bit) })...)
		r.hidden = append(r.hidden, convert(o.hidden, bit)...)
	}
	return r
}
