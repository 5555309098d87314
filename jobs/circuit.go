package jobs

import (
	"fmt"

	"github.com/witan-fhe/witan/jobs/compute"
)

// maxCircuitBytes leaves room for the published circuit of SHA-256.
const maxCircuitBytes = 3584 << 10

// circuit parses the job's file, and checks that the job names each of its inputs.
func (j *Job) circuit() (*compute.Bristol, error) {
	circuit, err := compute.ParseBristol(j.File, j.FileText)
	if err != nil {
		return nil, invalid("file", -1, "%v", err)
	}
	if widths := circuit.Inputs(); len(widths) != len(j.Inputs) {
		return nil, invalid("inputs", -1, "expected a column for each input of %s, whose widths are %s, and found %d",
			j.File, fmt.Sprint(widths[:min(len(widths), 20)]), len(j.Inputs))
	}
	return circuit, nil
}
