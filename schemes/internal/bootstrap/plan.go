// Package bootstrap raises the level of a CKKS ciphertext without its secret. It follows
// Bossuat et al., "Bootstrapping for Approximate Homomorphic Encryption with Negligible
// Failure-Probability by Using Sparse-Secret Encapsulation" (https://eprint.iacr.org/2022/024).
//
// One pass takes a phase x modulo the first prime q, under a sparse secret. Read
// modulo all of Q, that phase is t = x + q·I for small integers I. A transform moves
// the coefficients of t into slots, sin(2πt/q) removes I, and the inverse transform
// moves them back. The slim order takes the inverse transform first instead.
//
// A pass is right to few bits, so further ones bootstrap what the earlier ones
// missed, magnified (Bae et al., "META-BTS").
//
// Every constant comes from big floats or from correctly rounded operations that no
// compiler may fuse, so that all processors compute the same bits.
package bootstrap

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/schemes"
)

const (
	minSlots  = 16
	maxWeight = 512
	maxPasses = 16
	// entryBits is the precision of each matrix that the slim order applies first.
	entryBits = 34
)

// Options are those of ckks.BootstrapOptions.
type Options struct {
	Weight int
	Slots  int
	Slim   bool
	Passes int
}

// Plan is every level, scale and error of a bootstrapping. It never changes.
type Plan struct {
	Options
	Setting schemes.Setting
	// InputLevel is where a pass starts, and OutputLevel where it ends.
	InputLevel, OutputLevel int

	noise                   rlwe.Noise
	toSlots, toCoefficients []matrix
	reduction               *reduction
	// A pass that is not told otherwise divides by 2^shift. The slim order's first
	// transform divides by 2^entryShift.
	shift, entryShift int
	errors            passErrors
}

// NewPlan lays a bootstrapping out on the primes of a preset.
func NewPlan(s schemes.Setting, o Options) (*Plan, error) {
	if _, err := s.CKKS(0, 0); err != nil {
		return nil, err
	}
	params := s.Preset.Inner()
	o.Slots = cmp.Or(o.Slots, params.N/2)
	switch {
	case params.Bootstrap == nil:
		return nil, fmt.Errorf("%w: preset %s cannot bootstrap; %s can", schemes.ErrNoRoom, params.Name, schemes.BootstrapPreset)
	case o.Weight < rlwe.SparseWeight:
		return nil, fmt.Errorf("a sparse secret of weight %d is below the least, %d", o.Weight, rlwe.SparseWeight)
	case o.Weight > maxWeight:
		return nil, fmt.Errorf("%w: a sparse secret of weight %d is above the most that a bootstrapping takes, %d", schemes.ErrNoRoom, o.Weight, maxWeight)
	case o.Slots < 1 || o.Slots > params.N/2 || bits.OnesCount(uint(o.Slots)) != 1:
		return nil, fmt.Errorf("cannot bootstrap %d slots; use a power of two up to %d", o.Slots, params.N/2)
	case o.Passes < 0 || o.Passes > maxPasses:
		return nil, fmt.Errorf("%d passes, outside 0 to %d", o.Passes, maxPasses)
	}
	o.Slots = max(o.Slots, minSlots)
	p := &Plan{Options: o, Setting: s, noise: rlwe.Noise{Params: params, Parties: s.Parties}}
	if p.Slim {
		p.laySlim()
	} else {
		p.layRegular()
	}
	p.OutputLevel = min(p.OutputLevel, params.Ceiling())
	p.OutputLevel -= (p.OutputLevel + 1 - params.Base) % params.Step
	if p.OutputLevel <= p.InputLevel {
		return nil, fmt.Errorf("%w: with a sparse secret of weight %d, a bootstrapping in preset %s leaves no level", schemes.ErrNoRoom, o.Weight, params.Name)
	}
	p.errors = p.boundPass()
	return p, nil
}

func (p *Plan) layRegular() {
	params, layout := p.noise.Params, p.noise.Bootstrap
	p.InputLevel, p.shift = params.Base-1, layout.Shift
	scale := 2 * float64(params.Q[params.Top()-layout.ToSlots])
	p.layReduction(scale)
	level := p.reduction.outputLevel()
	p.OutputLevel = level - layout.ToCoefficients
	gain := math.Ldexp(p.modulus()/(2*math.Pi*scale), -p.shift)
	p.toCoefficients = p.transform(false, layout.ToCoefficients, level, p.OutputLevel, gain)
}

func (p *Plan) laySlim() {
	params, layout := p.noise.Params, p.noise.Bootstrap
	for p.InputLevel = params.Base - 1; p.InputLevel < layout.ToCoefficients; {
		p.InputLevel += params.Step
	}
	p.shift = layout.SlimShift
	p.entryShift = max(math.Ilogb(p.divisor(p.InputLevel, 0))-entryBits*layout.ToCoefficients, 0)
	p.toCoefficients = p.transform(false, layout.ToCoefficients, p.InputLevel, 0, math.Ldexp(1, -p.entryShift))
	p.layReduction(math.Ldexp(p.modulus()/(4*math.Pi), -p.shift)) // taking real parts doubles
	p.OutputLevel = p.reduction.outputLevel()
}

// layReduction plans the transform into slots, and the reduction to the given scale.
func (p *Plan) layReduction(scale float64) {
	top, count := p.noise.Top(), p.noise.Bootstrap.ToSlots
	p.reduction = newReduction(p.noise, Range(p.Weight), top-count, scale)
	// The trace, the transform and the sum with the conjugate together multiply by N.
	gain := p.reduction.nodes[0].scale / (p.modulus() * p.reduction.radius * float64(p.noise.N))
	p.toSlots = p.transform(true, count, top, top-count, gain)
}

// modulus is the first prime.
func (p *Plan) modulus() float64 { return float64(p.noise.Q[0]) }

// divisor is the product of the primes that lie between two levels.
func (p *Plan) divisor(from, to int) float64 { return p.noise.Size(p.noise.At(from) &^ p.noise.At(to)) }

// gap is how often the values repeat.
func (p *Plan) gap() int { return p.noise.N / 2 / p.Slots }

// paired reports whether real and imaginary parts share one ciphertext in the reduction.
func (p *Plan) paired() bool { return !p.Slim && p.gap() > 1 }

// halves is how many ciphertexts go through the reduction.
func (p *Plan) halves() int {
	if p.Slim || p.paired() {
		return 1
	}
	return 2
}

// repeats is how often the reduction's slots repeat.
func (p *Plan) repeats() int {
	if p.paired() {
		return p.gap() / 2
	}
	return p.gap()
}

// traceElements lists the rotations whose sums add up so many repeats.
func (p *Plan) traceElements(repeats int) []uint64 {
	var elements []uint64
	for steps := p.noise.N / 2 / repeats; steps < p.noise.N/2; steps *= 2 {
		elements = append(elements, p.Setting.Preset.Rotation(steps))
	}
	return elements
}

// Galois returns the level of the key that each Galois element needs.
func (p *Plan) Galois() map[uint64]int { return p.galois(p.gap() == 1) }

// galois is Galois. If direct, the key from the sparse secret takes the first matrix's baby steps.
func (p *Plan) galois(direct bool) map[uint64]int {
	levels := map[uint64]int{p.Setting.Preset.Conjugation(): p.toSlots[len(p.toSlots)-1].level}
	for _, element := range p.traceElements(p.gap()) {
		levels[element] = p.noise.Top()
	}
	for _, transform := range [][]matrix{p.toSlots, p.toCoefficients} {
		for _, m := range transform {
			rotations := m.giantSteps()
			if !direct || m != p.toSlots[0] {
				rotations = slices.Concat(rotations, m.sources(), m.babySteps())
			}
			for _, steps := range rotations {
				element := p.Setting.Preset.Rotation(steps)
				levels[element] = max(levels[element], m.level)
			}
		}
	}
	delete(levels, 1)
	return levels
}

// RelinearizationLevel is the level of the relinearization key.
func (p *Plan) RelinearizationLevel() int { return p.reduction.nodes[0].level }

// KeySwitches counts those of one pass. The baby steps of a ciphertext count as one, as they share most of their work.
func (p *Plan) KeySwitches() int {
	count := 2 + 2*len(p.traceElements(p.gap())) + p.halves()*p.reduction.relinearizations()
	for _, transform := range [][]matrix{p.toSlots, p.toCoefficients} {
		for _, m := range transform {
			count += m.giants + 2*(len(m.sources())-1)
		}
	}
	return count
}
