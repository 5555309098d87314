package compute_test

import (
	"context"
	"fmt"

	"github.com/witan-fhe/witan/jobs/compute"
)

// A buyer and a seller agree on the seller's price if the buyer would pay it.
// Otherwise they learn only that there is no deal.
func ExampleVector_Bitwise() {
	limits := map[string]int64{"buyer": 5200, "seller": 4900}
	program := func(m *compute.Machine) (any, error) {
		limit := func(party string) compute.Vector {
			in := compute.Input{Name: "a limit", Owners: []string{party}, Len: 1, Bits: 32}
			return m.Ints(in, func(owner string) ([]int64, error) { return []int64{limits[owner]}, nil })
		}
		asked := limit("seller")
		price := asked.Greater(limit("buyer"), 0).Select(m.Const(0), asked)
		results, err := m.Release(compute.Output{Name: "the price, or 0", Value: price})
		if err != nil {
			return nil, err
		}
		return results[0].Ints(), nil
	}
	fmt.Println(compute.RunPlain(context.Background(), []string{"buyer", "seller"}, program))
	// Output: [4900] <nil>
}
