package bootstrap

import (
	"math"
	"math/bits"
	"math/cmplx"
	"slices"

	"github.com/witan-fhe/witan/internal/backend"
)

// matrix is some consecutive stages of the transform from coefficients, in
// bit-reversed order, to their polynomial's values; or with inverse, the conjugate
// transpose of that. It mixes the slots whose numbers differ only in bits low to
// high−1, and every entry that is not zero is a root of unity.
type matrix struct {
	low, high int
	inverse   bool
	// If turn is not 0, every second run of slots rows is multiplied by turn·i.
	turn  float64
	slots int
	// The entries are encoded at scale, for a ciphertext at level, which ends at level after.
	scale        float64
	level, after int
	// The diagonals' offsets, in strides, are first + babies·giant + baby.
	first, babies, giants int
	chained               bool
	// If folded, the negative offsets act on a second ciphertext, which is rotated by first.
	// That costs two key switches, and halves the giant steps, which then start from 0.
	folded bool
}

// transform cuts a whole transform into count matrices, in their order of use. They
// take a ciphertext between two levels, and multiply it by gain besides.
func (p *Plan) transform(inverse bool, count, from, to int, gain float64) []matrix {
	stages, layout := bits.Len(uint(p.Slots))-1, p.noise.Bootstrap
	matrices := make([]matrix, count)
	for i := range matrices {
		m := matrix{low: stages * i / count, high: stages * (i + 1) / count, inverse: inverse, slots: p.Slots}
		if m.high < stages { // else offsets wrap around, and half of them serve
			m.first = -m.radix()
		}
		m.babies = min(layout.Babies, m.radix())
		// A giant step costs less than eight baby steps, unless the key from the sparse secret takes those.
		if m.first == 0 && m.babies == m.radix() && m.babies > 8 && (!inverse || p.gap() > 1) {
			m.babies /= 2
		}
		m.giants = (m.radix() - m.first) / m.babies
		m.chained = layout.Chained && m.giants > 2
		if m.folded = m.chained && m.first < 0; m.folded {
			m.giants /= 2
		}
		matrices[i] = m
	}
	if p.paired() {
		if matrices[0].turn = 1; inverse {
			matrices[0].turn = -1
		}
	}
	if inverse {
		slices.Reverse(matrices)
	}
	// Encoding errs with the root of a diagonal's period, so the scales grow with that too.
	left, extra := gain*p.divisor(from, to), 0
	for _, m := range matrices {
		extra += bits.Len(uint(m.period())) / 2
	}
	share := (math.Ilogb(left) - extra) / count
	for i := range matrices {
		m := &matrices[i]
		m.level, m.after, m.scale = from-i, from-i-1, math.Ldexp(1, share+bits.Len(uint(m.period()))/2)
		if i == count-1 {
			m.after, m.scale = to, left
		}
		left /= m.scale
	}
	return matrices
}

func (m *matrix) stride() int { return 1 << m.low }

func (m *matrix) radix() int { return 1 << (m.high - m.low) }

// period is that of every diagonal.
func (m *matrix) period() int {
	if m.turn != 0 {
		return 2 * m.slots
	}
	return 1 << m.high
}

func (m *matrix) babySteps() []int {
	steps := make([]int, m.babies)
	for b := range steps {
		steps[b] = b * m.stride()
	}
	return steps
}

// sources are the rotations of the ciphertexts that take the baby steps.
func (m *matrix) sources() []int {
	if m.folded {
		return []int{0, m.first * m.stride()}
	}
	return []int{0}
}

// ahead is a giant step's whole rotation, in strides.
func (m *matrix) ahead(giant int) int {
	if m.folded {
		return giant * m.babies
	}
	return m.first + giant*m.babies
}

// giantSteps are each from the one before if they are chained.
func (m *matrix) giantSteps() []int {
	steps := make([]int, m.giants)
	for g := range steps {
		if steps[g] = m.ahead(g) * m.stride(); m.chained && g > 0 {
			steps[g] = m.babies * m.stride()
		}
	}
	return steps
}

// diagonal sets values to the diagonal at an offset, rotated so as to undo a giant step. Both are in strides.
func (m *matrix) diagonal(values []complex128, fft *backend.FFT, offset, ahead int) {
	period := m.period()
	for j := range period {
		row := (j - ahead*m.stride()) & (period - 1)
		values[j] = 0
		if digit := row>>m.low%m.radix() + offset; m.first == 0 || (digit >= 0 && digit < m.radix()) {
			values[j] = m.entry(fft, row, (row+offset*m.stride())&(period-1))
		}
	}
	for filled := period; filled < len(values); filled *= 2 {
		copy(values[filled:], values[:filled])
	}
}

func (m *matrix) entry(fft *backend.FFT, row, column int) complex128 {
	slot, coefficient := row, column
	if m.inverse {
		slot, coefficient = column, row
	}
	entry, leaf, stages := complex(1, 0), int(fft.Leaf[slot]), bits.Len(uint(len(fft.Leaf)))-1
	for stage := m.low; stage < m.high; stage++ {
		if coefficient>>stage&1 == 1 {
			path := leaf >> (stages - stage - 1) // the slot's block in this stage, and its half of that
			root := fft.Roots[1<<stage+path/2]
			if entry = backend.Multiply(entry, real(root), imag(root)); path%2 == 1 {
				entry = -entry
			}
		}
	}
	if m.inverse {
		entry = cmplx.Conj(entry)
	}
	if m.turn != 0 && row >= m.slots {
		entry = backend.Multiply(entry, 0, m.turn)
	}
	return entry
}
