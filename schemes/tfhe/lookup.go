package tfhe

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/witan-fhe/witan/internal/cggi"
)

// MaxTableBits is the widest index of a table.
const MaxTableBits = cggi.MaxTableBits

type lookup struct {
	table     *cggi.Table
	selectors []int // the sources of the index's bits
	first     int   // the source of the first output
}

// selectorToBit is the weight that makes a selector's source a bit.
const selectorToBit = eighth / cggi.SelectorWord

// selector returns the source of a circuit bootstrap of whether the phase is three quarters of a turn, and not one.
func (p *Program) selector(call string, phase form) int {
	if !p.noise.Fits(p.variance(phase), cggi.SelectorCoarse, selectorMargin) {
		p.ok(call, ErrNoise)
	}
	return p.rotation(fromSelector, 0, phase)
}

// Lookup is table[index], as count bits or blocks, lowest first. The index is
// bits and blocks, lowest first, with 1 to MaxTableBits bits in all, and the
// table has an entry for each of its values. Every bit of the index takes a
// rotation, and beyond 11 each doubles the rest of the work. It needs [TablePreset].
func (p *Program) Lookup(index []Wire, table []uint64, k Kind, count int) []Wire {
	width := k.inner().Width()
	if count < 1 || count > 64/width {
		p.ok("Lookup", fmt.Errorf("an entry has 1 to 64 bits, and not %d of the kind %s", count, k))
		return nil
	}
	wires := make([]Wire, count)
	if !p.has("Lookup", Block) || !p.has("Lookup", k) || !p.takes("Lookup", index, Bit, Block) {
		return wires
	}
	t := &cggi.Table{Outputs: count, Kind: k.inner(), Entries: table}
	for _, x := range index {
		t.Bits += x.v.kind.inner().Width()
	}
	if !p.ok("Lookup", checkTable(t)) {
		return wires
	}
	var selectors []int
	for _, x := range index {
		bits := []Wire{x}
		if x.v.kind == Block {
			bits = p.Bits(x)
		}
		for _, b := range bits {
			selectors = append(selectors, p.selectorOf(b.v.form))
		}
	}
	first := p.lookup(t, selectors)
	for i := range wires {
		wires[i] = p.wire(k, only(first+i))
	}
	return wires
}

func checkTable(t *cggi.Table) error {
	if t.Bits < 1 || t.Bits > MaxTableBits {
		return fmt.Errorf("an index of %d bits, outside 1 to %d", t.Bits, MaxTableBits)
	}
	if len(t.Entries) != 1<<t.Bits {
		return fmt.Errorf("an index of %d bits needs %d entries, but the table has %d", t.Bits, 1<<t.Bits, len(t.Entries))
	}
	width := t.Outputs * t.Kind.Width()
	if i := slices.IndexFunc(t.Entries, func(entry uint64) bool { return bits.Len64(entry) > width }); i >= 0 {
		return fmt.Errorf("entry %d has more than %d bits", i, width)
	}
	return nil
}

func (p *Program) selectorOf(bit form) int {
	if !bit.known() {
		if s := bit.terms[0].From; p.sources[s].origin == fromSelector && bit.equal(only(s).times(selectorToBit)) {
			return s
		}
	}
	return p.selector("Lookup", bit.times(-2))
}

// lookup returns the source of the first output. It copies a table that is new to the Program.
func (p *Program) lookup(t *cggi.Table, selectors []int) int {
	content := append(make([]byte, 0, 2+8*len(t.Entries)), byte(t.Kind), byte(t.Outputs))
	for _, entry := range t.Entries {
		content = binary.LittleEndian.AppendUint64(content, entry)
	}
	digest := sha256.Sum256(content)
	if p.tables[digest] == nil {
		t.Entries = slices.Clone(t.Entries)
		p.tables[digest] = t
	}
	index := "\xff" + form{}.key(selectors...) // no form's key begins so
	key := index + string(digest[:])
	if first, ok := p.made[key]; ok {
		return first
	}
	if _, ok := p.families[index]; !ok {
		p.families[index] = len(p.sources)
	}
	s := source{origin: fromLookup, index: len(p.lookups), variance: float64(t.Bits) * p.noise.Selection, family: p.families[index]}
	for _, selector := range selectors {
		s.layer = max(s.layer, p.sources[selector].layer)
	}
	first := len(p.sources)
	p.made[key], p.lookups = first, append(p.lookups, lookup{p.tables[digest], selectors, first})
	p.sources = append(p.sources, slices.Repeat([]source{s}, t.Outputs)...)
	return first
}
