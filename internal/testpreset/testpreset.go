// Package testpreset shrinks the presets for tests: the same names and primes,
// on a ring too small to be secure. It works only inside a test binary.
package testpreset

import (
	"sync"
	"testing"

	"github.com/witan-fhe/witan/internal/rlwe"
)

// Install makes schemes.Presets and schemes.PresetByName return presets of
// degree 2^logN, from 8 up, in the whole process. Call it first in TestMain.
func Install(logN int) {
	if !testing.Testing() {
		panic("testpreset: insecure presets outside a test")
	}
	rlwe.Catalog = sync.OnceValue(func() []*rlwe.Params {
		literals := rlwe.Literals()
		for i := range literals {
			literals[i].LogN = logN
		}
		return rlwe.Build(literals)
	})
}
