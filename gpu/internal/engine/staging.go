package engine

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
)

// bounce is pinned memory that ordinary host memory is copied through. It is used
// from the start again whenever the device is known to be idle.
type bounce struct {
	memory kernels.Memory
	used   int
	fault  kernels.Memory // a word that kernels set to report bad input
}

// Staging implements backend.Backend. The memory is pinned, so kernels use it directly.
func (b *Backend) Staging(bytes int) ([]byte, func(), error) {
	if bytes < 0 {
		return nil, nil, fmt.Errorf("cuda: cannot stage %d bytes", bytes)
	}
	var m kernels.Memory
	err := b.do(nil, func() {
		if m = b.staging.take(int64(bytes)); b.err == nil {
			b.staged = append(b.staged, m)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	return m.Host[:bytes:bytes], sync.OnceFunc(func() { b.unstage(m) }), nil
}

func (b *Backend) unstage(m kernels.Memory) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.staged = slices.DeleteFunc(b.staged, func(other kernels.Memory) bool { return other.Address == m.Address })
	if b.closed {
		clear(m.Host)
		b.staging.release(m)
	} else {
		b.staging.put(m)
	}
}

// stagedAt returns where kernels find data, or null if they cannot use it directly.
func (b *Backend) stagedAt(data []byte) kernels.Address {
	for _, m := range b.staged {
		offset := uintptr(unsafe.Pointer(unsafe.SliceData(data))) - uintptr(unsafe.Pointer(&m.Host[0]))
		if offset < uintptr(m.Size) && offset%16 == 0 {
			return m.Address + kernels.Address(offset)
		}
	}
	return 0
}

// reserve returns bounce memory for the next launch, or nothing after an error.
func (b *Backend) reserve(bytes int) kernels.Memory {
	c := &b.bounce
	if c.memory.Size == 0 {
		c.memory = b.staging.take(int64(b.tuning.bounceBytes))
	}
	if c.used+bytes > int(c.memory.Size) {
		b.wait()
	}
	if b.err != nil {
		return kernels.Memory{}
	}
	m := kernels.Memory{Address: c.memory.Address + kernels.Address(c.used), Size: int64(bytes), Host: c.memory.Host[c.used:][:bytes]}
	c.used += (bytes + 255) &^ 255
	return m
}

// upload copies a table, of whole words, to the device.
func (b *Backend) upload(dst kernels.Address, data []byte) {
	for piece := range slices.Chunk(data, b.tuning.bounceBytes) {
		m := b.reserve(len(piece))
		copy(m.Host, piece)
		launch(b, fillLaunch(len(piece)/8), &kernels.FillArgs{Dst: dst, Src: m.Address, Words: uint64(len(piece) / 8)})
		dst += kernels.Address(len(piece))
	}
	b.fence = true
}

// fault returns the word that kernels set on bad input. The operation must end with check.
func (b *Backend) fault() kernels.Address {
	if b.bounce.fault.Size == 0 {
		b.bounce.fault = b.staging.take(8)
		clear(b.bounce.fault.Host)
	}
	return b.bounce.fault.Address
}

// check waits for the kernels, and fails if one found bad input: with outOfRange, if that was the fault.
func (b *Backend) check(outOfRange error) {
	b.wait()
	if word := b.bounce.fault.Host; len(word) > 0 {
		switch binary.NativeEndian.Uint32(word) {
		case kernels.OutOfRange:
			b.fail(outOfRange)
		case kernels.NotFinite:
			b.fail(errNotFinite)
		}
		clear(word[:4])
	}
}
