package testpreset

import (
	"sync"
	"testing"

	"github.com/witan-fhe/witan/internal/cggi"
)

// InstallTFHE makes tfhe.Presets and tfhe.PresetByName return presets whose LWE
// key has only that even number of bits, in the whole process. Rings, gadgets
// and noise stay as they are. Call it first in TestMain.
func InstallTFHE(dimension int) {
	if !testing.Testing() {
		panic("testpreset: insecure presets outside a test")
	}
	cggi.Catalog = sync.OnceValue(func() []*cggi.Params {
		literals := cggi.Literals()
		for i := range literals {
			literals[i].Dimension = dimension
		}
		return cggi.Build(literals)
	})
}
