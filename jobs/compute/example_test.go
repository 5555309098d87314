package compute_test

import (
	"context"
	"fmt"

	"github.com/witan-fhe/witan/jobs/compute"
)

// Three parties pool their sales by quarter. One learns the best quarter's figure,
// and all learn the year's. Package party runs such a program encrypted.
func Example() {
	sales := map[string][]int64{"ann": {4, 9, 1, 7}, "bob": {3, 3, 8, 2}, "cy": {0, 5, 5, 5}}
	program := func(m *compute.Machine) (any, error) {
		quarters := m.Ints(compute.Input{Name: "sales", Owners: m.Members(), Len: 4, Max: 1000},
			func(owner string) ([]int64, error) { return sales[owner], nil })
		results, err := m.Release(
			compute.Output{Name: "the year", Value: quarters.Sum()},
			compute.Output{Name: "the best quarter", Value: quarters.Largest(1), To: []string{"ann"}},
		)
		if err != nil {
			return nil, err
		}
		return append(results[0].Ints(), results[1].Ints()...), nil
	}

	ctx, members := context.Background(), []string{"ann", "bob", "cy"}
	plan, err := compute.NewPlan(ctx, compute.Setting{Members: members, Threshold: 2}, program)
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, release := range plan.Releases {
		fmt.Println(release.Name, "goes to", release.To)
	}
	fmt.Println(compute.RunPlain(ctx, members, program))
	// Output:
	// the year goes to [ann bob cy]
	// the best quarter goes to [ann]
	// [52 17] <nil>
}
