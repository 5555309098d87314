//go:build emulate

package kernels

/*
#cgo CXXFLAGS: -std=c++17 -O2 -U_FORTIFY_SOURCE -fno-strict-aliasing
#cgo LDFLAGS: -lm
#include <stdlib.h>
const char *emulate(const char *name, unsigned x, unsigned y, unsigned threads, unsigned shared_words, const void *args, size_t size);
*/
import "C"

import (
	"embed"
	"fmt"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// The go command does not watch these files unless they are embedded.
//
//go:embed *.cuh *.cu
var _ embed.FS

var emulating sync.Mutex

// Emulator is a Driver that runs the kernels' source on the host, for tests. An
// access beyond the end of an allocation crashes.
type Emulator struct {
	// Capacity is the size of the pretended device memory.
	Capacity int64

	used     int64
	mappings map[Address][]byte
}

// Device implements Driver.
func (*Emulator) Device() string { return "CUDA kernels on the host" }

// Limits implements Driver. They are those of a small Hopper card.
func (*Emulator) Limits() Limits {
	return Limits{Processors: 8, SharedBytes: 227 << 10, Clusters: true}
}

// Load implements Driver.
func (*Emulator) Load(Kernel) error { return nil }

// Available implements Driver.
func (e *Emulator) Available() int64 { return e.Capacity - e.used }

// Alloc implements Driver.
func (e *Emulator) Alloc(bytes int64, pinned bool) (Memory, error) {
	if !pinned && bytes > e.Available() {
		return Memory{}, ErrNoMemory
	}
	page := int64(os.Getpagesize())
	end := (bytes + page - 1) / page * page
	mapping, err := syscall.Mmap(-1, 0, int(end+page), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		return Memory{}, err
	}
	if err := syscall.Mprotect(mapping[end:], syscall.PROT_NONE); err != nil {
		return Memory{}, err
	}
	host := mapping[end-bytes : end : end]
	m := Memory{Address: Address(uintptr(unsafe.Pointer(&host[0]))), Size: bytes}
	if pinned {
		m.Host = host
	} else {
		e.used += bytes
	}
	if e.mappings == nil {
		e.mappings = map[Address][]byte{}
	}
	e.mappings[m.Address] = mapping
	return m, nil
}

// Free implements Driver.
func (e *Emulator) Free(m Memory) error {
	if m.Host == nil {
		e.used -= m.Size
	}
	mapping := e.mappings[m.Address]
	delete(e.mappings, m.Address)
	return syscall.Munmap(mapping)
}

// Launch implements Driver.
func (*Emulator) Launch(l Launch, args []byte) error {
	emulating.Lock()
	defer emulating.Unlock()
	name := C.CString(l.Kernel.String())
	defer C.free(unsafe.Pointer(name))
	problem := C.emulate(name, C.uint(l.X), C.uint(l.Y), C.uint(l.Threads), C.uint(l.SharedWords), unsafe.Pointer(&args[0]), C.size_t(len(args)))
	if problem != nil {
		return fmt.Errorf("kernel %s: %s", l.Kernel, C.GoString(problem))
	}
	return nil
}

// Flush implements Driver.
func (*Emulator) Flush(bool) error { return nil }

// Sync implements Driver.
func (*Emulator) Sync() error { return nil }

// Close implements Driver. It fails if memory is left.
func (e *Emulator) Close() error {
	if len(e.mappings) > 0 {
		return fmt.Errorf("%d allocations were never freed", len(e.mappings))
	}
	return nil
}
