package tfhe_test

import (
	"context"
	"fmt"

	"github.com/witan-fhe/witan/schemes/tfhe"
)

// A full adder on three records, under a single holder's key.
func Example() {
	preset := must(tfhe.PresetByName(tfhe.GatePreset))
	setting := tfhe.Setting{Preset: preset, Parties: 1}

	p := tfhe.NewProgram(setting)
	x := p.Input(setting.Fresh(tfhe.Bit), 3)
	odd := p.Gate(tfhe.Xor, x[0], x[1])
	p.Output(p.Gate(tfhe.Xor, odd, x[2]), p.Mux(odd, x[2], x[0]))
	fmt.Println(p.Cost().Rotations, "rotations in", p.Cost().Layers, "layers")

	ev := must(tfhe.NewEvaluator(nil, setting))
	secret, keys, err := ev.GenerateKeys()
	if err != nil {
		panic(err)
	}
	defer keys.Free()
	defer secret.Free()

	sent := must(ev.Encrypt(keys, tfhe.Bit, []uint8{0, 1, 0, 1, 0, 1, 1, 1, 1}))
	outputs := must(ev.Run(context.Background(), keys, p, must(ev.Unpack(sent))))
	fmt.Printf("%d\n", must(ev.Decrypt(secret, outputs[0])))
	// Output:
	// 4 rotations in 2 layers
	// [1 0 0 1 1 1]
}

// A planner sees the cost of a table, and tries it in clear, without any key.
func ExampleProgram_Lookup() {
	setting := tfhe.Setting{Preset: must(tfhe.PresetByName(tfhe.TablePreset)), Parties: 16}
	squares := make([]uint64, 256)
	for i := range squares {
		squares[i] = uint64(i * i)
	}
	p := tfhe.NewProgram(setting)
	p.Output(p.Lookup(p.Input(setting.Fresh(tfhe.Block), 2), squares, tfhe.Block, 4)...)
	fmt.Printf("%d rotations, blocks %x\n", p.Cost().Rotations, must(p.Plain([]uint8{0x2, 0xf}))[0]) // 0xf2² = 0xe4c4
	// Output: 8 rotations, blocks 040c040e
}
