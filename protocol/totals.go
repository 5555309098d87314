package protocol

import (
	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
)

// totals is total for two sections of one shape. With few addends, a GPU takes
// longer to launch a sum than to run it, so both go in one call.
func totals(w *rlwe.Work, first, second []backend.Polys) (backend.Polys, backend.Polys) {
	if len(first) == 1 || len(first) > backend.MaxPairAddends {
		return total(w, first), total(w, second)
	}
	sums := [2]backend.Polys{w.New(first[0].Basis, first[0].Count), w.New(first[0].Basis, first[0].Count)}
	w.Do(func() error { return w.Ops.SumPair(sums, [2][]backend.Polys{first, second}) })
	return sums[0], sums[1]
}
