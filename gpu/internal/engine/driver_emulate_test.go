//go:build emulate && !cuda

package engine

import (
	"testing"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
)

const onCard = false

func openDriver(testing.TB) kernels.Driver { return &kernels.Emulator{Capacity: 8 << 30} }
