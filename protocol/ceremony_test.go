package protocol_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/witan-fhe/witan/internal/cpu"
	. "github.com/witan-fhe/witan/internal/grouptest"
	"github.com/witan-fhe/witan/internal/localgroup"
	"github.com/witan-fhe/witan/schemes/tfhe"
)

func tfheEvaluator(preset string, parties int) (*tfhe.Evaluator, *cpu.Backend) {
	b := Must(cpu.NewWith(cpu.Options{Junk: true, Workers: 1}))
	return Must(tfhe.NewEvaluator(localgroup.Handle(b), tfhe.Setting{Preset: Must(tfhe.PresetByName(preset)), Parties: parties})), b
}

func TestCeremonyKeysComputeAndRelease(t *testing.T) {
	for _, preset := range []string{"gate", "int4", "lut"} {
		t.Run(fmt.Sprint(preset), func(t *testing.T) {
			ev, _ := tfheEvaluator(preset, 3)
			g := Must(localgroup.NewTFHE(ev, 2, 1))
			p := tfhe.NewProgram(ev.Setting())
			x := p.Input(ev.Setting().Fresh(tfhe.Bit), 2)
			p.Output(p.Gate(tfhe.Nand, x[0], x[1]))
			in := Must(ev.Unpack(Must(ev.Encrypt(g.Keys, tfhe.Bit, []uint8{0, 0, 0, 1, 1, 0, 1, 1}))))
			out := Must(ev.Run(t.Context(), g.Keys, p, in))[0]
			if got := Must(g.Release(t.Context(), out)); !slices.Equal(got, []uint8{1, 1, 1, 0}) {
				t.Error(got)
			}
			if got := Must(ev.Decrypt(g.Whole, out)); !slices.Equal(got, []uint8{1, 1, 1, 0}) {
				t.Error(got)
			}
		})
	}
}
