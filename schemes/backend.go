package schemes

import (
	"sync"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/cpu"
	"github.com/witan-fhe/witan/internal/opaque"
)

type backendBox = opaque.Box[backend.Backend]

// Backend is a processor and its memory. Nil and the zero value are the CPU;
// package gpu opens others. All backends give the same bits.
type Backend struct{ backendBox }

var sharedCPU = sync.OnceValue(cpu.New)

func (b *Backend) get() backend.Backend {
	if b == nil || *opaque.Of(b) == nil {
		return sharedCPU()
	}
	return *opaque.Of(b)
}

// Name is "cpu" or "cuda".
func (b *Backend) Name() string { return b.get().Name() }

// Device describes the hardware, for people.
func (b *Backend) Device() string { return b.get().Device() }

// Close releases a device, and every value on it. It does nothing on the CPU.
func (b *Backend) Close() error {
	if b == nil || *opaque.Of(b) == nil {
		return nil
	}
	return b.get().Close()
}
