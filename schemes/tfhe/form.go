package tfhe

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/witan-fhe/witan/internal/backend"
)

// form is a constant plus weighted sources, in rising order and each at most once.
// It is never changed. Sums stay forms until a rotation needs them, so they cost
// nothing, and a source that enters a sum twice is counted with its whole weight.
type form struct {
	terms    []backend.Weighted
	constant uint32
}

func only(source int) form { return form{terms: []backend.Weighted{{From: source, Weight: 1}}} }

// plus is f + weight·g.
func (f form) plus(weight int, g form) form {
	sum := form{slices.Clone(f.terms), f.constant + uint32(weight)*g.constant}
	for _, t := range g.terms {
		at, found := slices.BinarySearchFunc(sum.terms, t.From, func(t backend.Weighted, from int) int { return t.From - from })
		if !found {
			sum.terms = slices.Insert(sum.terms, at, backend.Weighted{From: t.From})
		}
		if sum.terms[at].Weight += int32(weight) * t.Weight; sum.terms[at].Weight == 0 {
			sum.terms = slices.Delete(sum.terms, at, at+1)
		}
	}
	return sum
}

func (f form) times(weight int) form { return form{}.plus(weight, f) }

func (f form) shifted(by uint32) form { return form{f.terms, f.constant + by} }

func (f form) known() bool { return len(f.terms) == 0 }

func (f form) equal(g form) bool { return f.constant == g.constant && slices.Equal(f.terms, g.terms) }

// key identifies the form's terms together with some numbers.
func (f form) key(numbers ...int) string {
	key := []byte{byte(len(numbers))}
	for _, n := range numbers {
		key = binary.AppendVarint(key, int64(n))
	}
	for _, t := range f.terms {
		key = binary.AppendVarint(binary.AppendUvarint(key, uint64(t.From)), int64(t.Weight))
	}
	return string(key)
}

// variance bounds that of the form's noise. Families are independent, and within
// one the deviations add up, as they do at worst.
func (p *Program) variance(f form) float64 {
	total := 0.0
	for _, a := range f.terms {
		for _, b := range f.terms {
			if x, y := &p.sources[a.From], &p.sources[b.From]; x.family == y.family {
				total += float64(math.Abs(float64(a.Weight)*float64(b.Weight)) * math.Sqrt(x.variance*y.variance))
			}
		}
	}
	return total
}
