package joined

import (
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/ordered"
)

// readCircuit sets the query up for a circuit's inputs. Each record costs the
// whole circuit, so none is added as padding.
func (a *Analysis) readCircuit() {
	a.query.Unpadded, a.query.Unsigned = true, map[int]Unsigned{}
	for i, bits := range a.args.Circuit.Inputs() {
		a.query.Unsigned[i] = Unsigned{Bits: bits, OnlyHex: true}
	}
}

// circuit zeroes the outputs of a record that does not count. They would be those
// for an input of zero, which may give the other inputs away.
func (a *Analysis) circuit(j *Join) (any, error) {
	var inputs []compute.Vector
	for i, bits := range a.args.Circuit.Inputs() {
		in := compute.Input{Name: a.query.Terms[i].Text, Owners: j.Holders[i : i+1], Len: j.rows, Bits: bits}
		inputs = append(inputs, j.m.BigInts(in, func(party string) ([]*big.Int, error) {
			r, err := j.Local(party)
			if err != nil {
				return nil, err
			}
			return r.Padding(i, j.rows, new(big.Int)), nil
		}))
	}
	counts, widths := j.Counts().Wrap(1), a.args.Circuit.Outputs()
	outputs := []compute.Output{{Name: "which records count", Value: counts, To: j.Recipients}}
	for i, value := range a.args.Circuit.Apply(j.m, inputs...) {
		name := fmt.Sprintf("the circuit's output %d, of width %d, for each record that counts", i+1, widths[i])
		outputs = append(outputs, compute.Output{Name: name, Value: counts.Select(value, j.m.Const(0)), To: j.Recipients})
	}
	results, err := j.Release(outputs...)
	if err != nil || !results[0].Known() {
		return nil, err
	}
	rows := make([][]string, j.rows)
	for i, result := range results[1:] {
		for row, value := range result.BigInts() {
			rows[row] = append(rows[row], fmt.Sprintf("0x%0*x", (widths[i]+3)/4, value))
		}
	}
	for row, counts := range results[0].Ints() {
		if counts == 0 {
			rows[row] = nil
		}
	}
	return j.byID(rows), nil
}

// byID names the rows that count, if the local party holds the ids.
func (j *Join) byID(rows [][]string) ordered.Object {
	for _, party := range j.Parties {
		r, err := j.Local(party.Name)
		if err != nil {
			continue
		}
		outputs := map[string][]string{}
		for row, id := range r.ids {
			outputs[id] = rows[row]
		}
		maps.DeleteFunc(outputs, func(_ string, values []string) bool { return values == nil })
		return ordered.Object{"outputs", outputs}
	}
	return ordered.Object{"unnamed", slices.DeleteFunc(rows, func(values []string) bool { return values == nil })}
}
