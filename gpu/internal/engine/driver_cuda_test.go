//go:build cuda

package engine

import (
	"testing"

	"github.com/witan-fhe/witan/gpu/internal/cuda"
	"github.com/witan-fhe/witan/gpu/internal/kernels"
)

const onCard = true

func openDriver(t testing.TB) kernels.Driver {
	driver, err := cuda.Open(0)
	if err != nil {
		t.Fatal(err)
	}
	return driver
}
