package chain

import (
	"slices"

	"github.com/witan-fhe/witan/jobs/compute/internal/graph"
)

// byHeight divides an opening's sums into lists whose lanes are about equally high, so that one long
// sum does not give many short ones a lane of its own height. Only tests of counts and of signs are divided.
// Sums over records have the same rows, and share ciphertexts by their order.
func (c *Chain) byHeight(o *Opening, sums []*sum) (lists [][]*sum) {
	if o.guarded.Modulus == 0 {
		return [][]*sum{sums}
	}
	slots := c.Setting.Preset.N()
	height := func(s *sum) int { return min(graph.CeilPow2(max(s.rows(), 1)), slots) }
	for rest := slices.SortedStableFunc(slices.Values(sums), func(a, b *sum) int { return height(b) - height(a) }); len(rest) > 0; {
		lanes, count := slots/height(rest[0]), 0
		for count < len(rest) && height(rest[count]) == height(rest[0]) {
			count = min(count+lanes, len(rest)) // Shorter sums fill the last ciphertext.
		}
		lists, rest = append(lists, rest[:count]), rest[count:]
	}
	return lists
}

// maxCuts is how many times lower a lane may be than its sums are long. The noise of an end grows as much.
const maxCuts = 16

// cutFiner returns the shape in which the owners send the fewest bytes for so many sums of some rows: s, or one with more and lower lanes.
// A count over a power of two of records has a few rows more for its masks, and would leave half of its lane empty.
func (s *shape) cutFiner(sums, rows int, withLanes func(lanes int) (*shape, error)) *shape {
	bytes := func(s *shape) int64 {
		ends := int64((sums-1)/s.lanes + 1)
		return ends * (int64(s.chunks(rows))*size(s.passed) + int64(s.product.Size()))
	}
	best := s
	for lanes := 2 * s.lanes; lanes <= min(maxCuts, s.height)*s.lanes && lanes < 2*sums && rows <= maxCuts*s.height; lanes *= 2 {
		if finer, err := withLanes(lanes); err == nil && bytes(finer) < bytes(best) {
			best = finer
		}
	}
	return best
}
