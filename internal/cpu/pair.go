package cpu

import (
	"cmp"

	"github.com/witan-fhe/witan/internal/backend"
)

func (r *ring) SumPair(dst [2]backend.Polys, addends [2][]backend.Polys) error {
	if err := cmp.Or(r.p.CheckSumPair(dst, addends), r.usable(dst[:]...), r.usable(addends[0]...), r.usable(addends[1]...)); err != nil {
		return err
	}
	for h := range dst {
		var sum backend.Form
		for _, addend := range addends[h] {
			sum.Terms = append(sum.Terms, backend.Term{X: backend.Of(addend)})
		}
		r.eval(dst[h], &sum)
	}
	return nil
}
