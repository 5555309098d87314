package tfhe

import (
	"fmt"

	"github.com/witan-fhe/witan/internal/cggi"
)

// records returns how many there are, given the number of values in each input.
// A Program without inputs has one.
func (p *Program) records(lengths []int) (int, error) {
	if len(lengths) != len(p.inputs) {
		return 0, fmt.Errorf("the program has %d inputs, but got %d", len(p.inputs), len(lengths))
	}
	records := 1
	for i, in := range p.inputs {
		if i == 0 {
			records = max(lengths[0]/in.width, 1)
		}
		if lengths[i] != records*in.width {
			return 0, fmt.Errorf("input %d has %d values, and not %d for each of %d records", i, lengths[i], in.width, records)
		}
	}
	return records, nil
}

// Plain runs the Program on values in clear, laid out as for [Evaluator.Run].
func (p *Program) Plain(inputs ...[]uint8) ([][]uint8, error) {
	if err := p.Err(); err != nil {
		return nil, err
	}
	lengths := make([]int, len(inputs))
	for i, values := range inputs {
		lengths[i] = len(values)
	}
	records, err := p.records(lengths)
	if err != nil {
		return nil, err
	}
	for i, in := range p.inputs {
		if err := in.meta.checkValues(inputs[i]); err != nil {
			return nil, fmt.Errorf("input %d: %w", i, err)
		}
	}
	outputs, phases := make([][]uint8, len(p.outputs)), make(phases, len(p.sources))
	for record := range records {
		for i, in := range p.inputs {
			for j, v := range inputs[i][record*in.width:][:in.width] {
				phases[in.first+j] = in.meta.Kind.inner().Word(v)
			}
		}
		phases.run(p)
		for i, out := range p.outputs {
			for _, f := range out.forms {
				outputs[i] = append(outputs[i], out.meta.Kind.inner().Value(phases.of(f)))
			}
		}
	}
	return outputs, nil
}

// phases has that of each source, without noise.
type phases []uint32

func (ph phases) of(f form) uint32 {
	sum := f.constant
	for _, t := range f.terms {
		sum += uint32(t.Weight) * ph[t.From]
	}
	return sum
}

func (ph phases) run(p *Program) {
	for i := range p.sources {
		switch s := &p.sources[i]; s.origin {
		case fromTurn:
			ph[i] = p.turns[s.index].at(ph.of(s.phase))
		case fromSelector:
			if ph[i] = cggi.SelectorWord; ph.of(s.phase) < half {
				ph[i] = -ph[i]
			}
		case fromLookup:
			l, index := &p.lookups[s.index], 0
			for bit, selector := range l.selectors {
				index |= int(cggi.Bit.Value(ph[selector])) << bit
			}
			ph[i] = l.table.Kind.Word(l.table.At(index, i-l.first))
		}
	}
}
