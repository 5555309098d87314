package tfhe

import (
	"math"

	"github.com/witan-fhe/witan/internal/cggi"
)

// Cost is the work of a Program for each record.
type Cost struct {
	// Rotations counts the bootstraps, refreshes included, and Lookups the look-ups.
	Rotations, Lookups int
	// Layers is how many batches of rotations must follow one another.
	Layers int
	// Values is the most memory that is in use between layers, counted in ciphertexts.
	Values int
}

// schedule is the sources that the outputs need, each as early as it can be made.
type schedule struct {
	sources, outputs int // of the Program that it was made for
	Cost
	layers []layer
	// slot is where each source rests, in a register file of that many slots.
	slot  []int
	slots int
}

// layer is one batch of rotations of each kind, and then the look-ups that they complete.
type layer struct {
	turns, selectors []int // sources
	lookups          []*lookup
	// spent lists the layers whose selectors no later look-up needs.
	spent []int
}

// Cost counts the work that the outputs so far need. It is zero after a mistake.
func (p *Program) Cost() Cost {
	if p.Err() != nil {
		return Cost{}
	}
	return p.scheduled().Cost
}

func (p *Program) scheduled() *schedule {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.schedule; s == nil || s.sources != len(p.sources) || s.outputs != len(p.outputs) {
		p.schedule = p.newSchedule()
	}
	return p.schedule
}

const (
	unused  = -1
	forever = math.MaxInt
)

// lastUses returns for each source the last layer that needs it.
func (p *Program) lastUses() []int {
	last := make([]int, len(p.sources))
	for i := range last {
		last[i] = unused
	}
	use := func(source, layer int) { last[source] = max(last[source], layer) }
	for _, out := range p.outputs {
		for _, f := range out.forms {
			for _, t := range f.terms {
				use(t.From, forever)
			}
		}
	}
	for i := len(p.sources) - 1; i >= 0; i-- {
		s := &p.sources[i]
		if last[i] == unused && s.origin != fromInput {
			continue
		}
		use(i, s.layer)
		for _, t := range s.phase.terms {
			use(t.From, s.layer)
		}
		if s.origin == fromLookup {
			l := &p.lookups[s.index]
			for _, selector := range l.selectors {
				use(selector, s.layer)
			}
			for output := range l.table.Outputs {
				use(l.first+output, s.layer)
			}
		}
	}
	return last
}

func (p *Program) newSchedule() *schedule {
	s := &schedule{sources: len(p.sources), outputs: len(p.outputs), slot: make([]int, len(p.sources))}
	last := p.lastUses()
	for i, src := range p.sources {
		if last[i] != unused {
			s.Layers = max(s.Layers, src.layer)
		}
	}
	s.layers = make([]layer, s.Layers+1)
	born, dying := make([][]int, len(s.layers)), make([][]int, len(s.layers))
	kept := make([]int, len(s.layers)) // until when each layer's selectors are needed
	for i, src := range p.sources {
		if last[i] == unused {
			continue
		}
		if born[src.layer] = append(born[src.layer], i); last[i] != forever {
			dying[last[i]] = append(dying[last[i]], i)
		}
		switch l := &s.layers[src.layer]; {
		case src.origin == fromTurn:
			l.turns = append(l.turns, i)
		case src.origin == fromSelector:
			l.selectors = append(l.selectors, i)
		case src.origin == fromLookup && p.lookups[src.index].first == i:
			l.lookups = append(l.lookups, &p.lookups[src.index])
			for _, selector := range p.lookups[src.index].selectors {
				kept[p.sources[selector].layer] = max(kept[p.sources[selector].layer], src.layer)
			}
		}
	}
	var free []int
	selectors, most := 0, 0
	for n := range s.layers {
		l := &s.layers[n]
		s.Rotations, s.Lookups = s.Rotations+len(l.turns)+len(l.selectors), s.Lookups+len(l.lookups)
		for _, i := range born[n] {
			if len(free) == 0 {
				free, s.slots = append(free, s.slots), s.slots+1
			}
			s.slot[i], free = free[len(free)-1], free[:len(free)-1]
		}
		// A layer may take several calls, so its operands' slots are free only after it.
		for _, i := range dying[n] {
			free = append(free, s.slot[i])
		}
		if len(l.selectors) > 0 {
			end := &s.layers[max(kept[n], n)]
			end.spent = append(end.spent, n)
		}
		selectors += len(l.selectors)
		most = max(most, selectors)
		for _, spent := range l.spent {
			selectors -= len(s.layers[spent].selectors)
		}
	}
	s.Values = s.slots + 4*most // a selector waits as two polynomials of 64-bit words
	return s
}

// keys lists those that the schedule uses.
func (s *schedule) keys() []cggi.Key {
	switch {
	case s.Lookups > 0:
		return []cggi.Key{cggi.SwitchKey, cggi.RotationKey, cggi.TraceKey, cggi.SquareKey}
	case s.Rotations > 0:
		return []cggi.Key{cggi.SwitchKey, cggi.RotationKey}
	}
	return nil
}
