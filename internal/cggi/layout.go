package cggi

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/rand/v2"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
)

// Key names one of a preset's keys. A key is a list of rows, each an encryption
// whose masks derive from a public seed, so only the bodies are sent or stored.
// Row m·Levels + j has the phase g_j times message m, plus noise, for the key's gadget.
type Key uint8

// The keys, and their messages.
const (
	// PublicKey is under z. It has Rank rows, without a gadget or a message.
	PublicKey Key = iota
	// SwitchKey is LWE samples under s. Message i is bit i of z.
	SwitchKey
	// RotationKey is under z. Message (3i + c)·(Rank+1) + p is b for p = 0, and
	// else b·z_(p−1), where b is choice c of step i of [backend.RotationShape].
	RotationKey
	// SquashKey is under S. Message 2i is s_i, and message 2i+1 is s_i·S.
	SquashKey
	// TraceKey is under z. Message i is z(X^g), for g = Params.TraceElement(i).
	TraceKey
	// SquareKey is under z. Its one message is z².
	SquareKey

	keyCount
)

func (k Key) String() string {
	return [...]string{"public key", "key-switching key", "rotation key", "squash key", "trace key", "scheme-switching key"}[k]
}

// PartBits is how many bits of s a part of RotationKey or SquashKey covers. The last has fewer.
const PartBits = 64

// Part is consecutive rows of a key, which are made, stored and loaded together.
type Part struct {
	Key         Key
	First, Rows int
	// Size is the bytes of the rows' bodies: polynomials in evaluation form as
	// [backend.Ring.Pack] writes them, or for SwitchKey little-endian 32-bit words.
	Size int
}

// TraceElement is the Galois element of message i of TraceKey, for i < LogN.
func (p *Params) TraceElement(i int) uint64 { return 2<<i + 1 }

// Gadget is the key's gadget. That of PublicKey has one level.
func (p *Params) Gadget(k Key) backend.Gadget {
	return [...]backend.Gadget{{Levels: 1}, p.Switch, p.Rotation, SquashGadget, TraceGadget, SquareGadget}[k]
}

// RingOf is the ring of a key other than SwitchKey, and how many masks its rows have.
func (p *Params) RingOf(k Key) (ring *rlwe.Params, rank int) {
	if k == SquashKey {
		return Release(), 1
	}
	return p.Z, p.Rank
}

// Shape describes RotationKey or SquashKey to a backend.
func (p *Params) Shape(k Key) backend.RotationShape {
	ring, rank := p.RingOf(k)
	return backend.RotationShape{Basis: primes(ring), Rank: rank, Gadget: p.Gadget(k), Pairs: k == RotationKey, Dimension: p.Dimension}
}

func primes(ring *rlwe.Params) backend.Basis { return ring.At(ring.Top()) }

// Parts lists every part of every key, in the order of the keys and their rows.
// A part is known by its place in this list.
func (p *Params) Parts() []Part {
	var parts []Part
	add := func(k Key, rows, most int) {
		ring, _ := p.RingOf(k)
		size := ring.Ring.PackedSize(primes(ring), 1)
		if k == SwitchKey {
			size = 4
		}
		for first := 0; first < rows; first += most {
			count := min(most, rows-first)
			parts = append(parts, Part{k, first, count, count * size})
		}
	}
	whole := func(k Key, messages int) { add(k, messages*p.Gadget(k).Levels, math.MaxInt32) }
	whole(PublicKey, p.Rank)
	whole(SwitchKey, p.Length())
	for _, k := range []Key{RotationKey, SquashKey} {
		s := p.Shape(k)
		rows := s.Steps() * s.Choices() * s.Rows()
		add(k, rows, rows/p.Dimension*PartBits)
	}
	if p.Tables {
		whole(TraceKey, p.LogN)
		whole(SquareKey, 1)
	}
	return parts
}

// Masks is mask c of each row of the part, for c below the key's rank.
func Masks(seed *[32]byte, part Part, c int) backend.Operand {
	return rlwe.Uniform(rlwe.Derive(seed, "tfhe masks", uint64(part.Key), uint64(c)), part.First)
}

// GadgetValue is g_j modulo every prime of the ring.
func GadgetValue(ring *rlwe.Params, g backend.Gadget, j int) backend.Scalars {
	return ring.Integer(new(big.Int).Lsh(big.NewInt(1), uint(ring.Ring.Width(primes(ring))-(j+1)*g.Bits)))
}

// Bodies returns the form of one party's share of the bodies of a part, which is
// not of SwitchKey: −Σ mask_c·key_c + g_j·message + noise. The shares sum to the key.
//
// key is the party's additive share of z or S, and messages its shares of those
// of the part, from the part's first; PublicKey has none. Both are in evaluation
// form. The noise is secret, and one value of it may serve every part.
func (p *Params) Bodies(part Part, seed *[32]byte, key, messages backend.Polys, noise *[32]byte) backend.Form {
	ring, rank := p.RingOf(part.Key)
	form := backend.Form{Noise: []backend.Noise{rlwe.Draw(backend.Error, rlwe.Derive(noise, "tfhe key noise", uint64(part.Key)), part.First)}}
	for c := range rank {
		form.Terms = append(form.Terms, backend.Term{X: Masks(seed, part, c), Y: backend.Of(key.At(c)), Negate: true})
	}
	if part.Key == PublicKey {
		return form
	}
	g := p.Gadget(part.Key)
	for j := range g.Levels {
		form.Terms = append(form.Terms, backend.Term{
			X: backend.Operand{Polys: messages, Repeat: g.Levels}, Scale: GadgetValue(ring, g, j), Only: one(primes(ring), j, g.Levels),
		})
	}
	return form
}

// one is a Term.Only that confines a term to place i of every period polynomials.
func one(basis backend.Basis, i, period int) []backend.Basis {
	only := make([]backend.Basis, period)
	only[i] = basis
	return only
}

// switchMasks calls visit with the mask of each row of SwitchKey in turn. They are the
// little-endian words of the ChaCha8Rand stream, which c2sp.org specifies.
func (p *Params) switchMasks(seed *[32]byte, visit func(row int, mask []uint32)) {
	stream := rand.NewChaCha8(rlwe.Derive(seed, "tfhe masks", uint64(SwitchKey)))
	mask := make([]uint32, p.Dimension)
	for row := range p.Length() * p.Switch.Levels {
		fill(mask, stream)
		visit(row, mask)
	}
}

// fill draws an even number of words.
func fill(words []uint32, stream *rand.ChaCha8) {
	for i := 0; i < len(words); i += 2 {
		both := stream.Uint64()
		words[i], words[i+1] = uint32(both), uint32(both>>32)
	}
}

// gaussian draws a rounded normal by Box and Muller's method. Its tail ends at 9.4 deviations.
func gaussian(stream *rand.ChaCha8, deviation float64) uint32 {
	radius := math.Sqrt(-2 * math.Log((float64(stream.Uint64())+0.5)*0x1p-64))
	angle := float64(stream.Uint64()) * (2 * math.Pi * 0x1p-64)
	return uint32(int32(math.Round(deviation * radius * math.Cos(angle))))
}

func dot(a, b []uint32) uint32 {
	var sum uint32
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

// SwitchBodies is Bodies for SwitchKey, from a party's additive shares of s and z
// modulo 2^32. It returns the word of each row.
func (p *Params) SwitchBodies(seed *[32]byte, s, z []uint32, noise *[32]byte) []uint32 {
	stream := rand.NewChaCha8(rlwe.Derive(noise, "tfhe key noise", uint64(SwitchKey)))
	defer stream.Seed([32]byte{})
	g := p.Switch
	bodies := make([]uint32, p.Length()*g.Levels)
	p.switchMasks(seed, func(row int, mask []uint32) {
		bodies[row] = z[row/g.Levels]<<(32-(row%g.Levels+1)*g.Bits) - dot(mask, s) + gaussian(stream, p.Deviation)
	})
	return bodies
}

// AppendWords appends little-endian words.
func AppendWords(data []byte, words []uint32) []byte {
	for _, word := range words {
		data = binary.LittleEndian.AppendUint32(data, word)
	}
	return data
}
