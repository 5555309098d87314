package engine

import (
	"slices"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// recent is the memory that the operations since the last wait touch, as long as those are a few forms.
// A further form that needs none of it can run beside them, as the sections of a share do.
// It goes by allocation, so memory that was freed and taken again is still recognised.
type recent struct {
	read, written []kernels.Address
	forms         int
	// unknown says that some operation's memory is not listed.
	unknown bool
}

func (r *recent) forget() { *r = recent{read: r.read[:0], written: r.written[:0]} }

func (r *recent) touches(at kernels.Address) bool {
	return slices.Contains(r.written, at) || slices.Contains(r.read, at)
}

// writes notes a buffer that a form writes, once that has been resolved. An operation that notes one must note all.
func (b *Backend) writes(buf backend.Buffer) {
	if b.err == nil {
		b.outputs = append(b.outputs, buf.(*buffer))
	}
}

// mayRunAside reports whether the operation that is under way could be independent of earlier ones that still run.
func (b *Backend) mayRunAside() bool {
	return len(b.outputs) > 0 && !b.recent.unknown && b.recent.forms > 0 && b.recent.forms < kernels.FirstOperations
}

// runsAside notes the memory of the operation that ends, and reports whether it is independent of all since the last wait.
func (b *Backend) runsAside() bool {
	r, aside := &b.recent, b.mayRunAside()
	if r.unknown = r.unknown || len(b.outputs) == 0 || r.forms == kernels.FirstOperations; r.unknown {
		return false
	}
	for _, buf := range b.using {
		aside = aside && !slices.Contains(r.written, buf.memory.Address)
	}
	writes := func(m kernels.Memory) {
		aside = aside && !r.touches(m.Address)
		r.written = append(r.written, m.Address)
	}
	for _, buf := range b.outputs {
		writes(buf.memory)
	}
	for _, m := range b.scratch {
		writes(m)
	}
	for _, buf := range b.using {
		r.read = append(r.read, buf.memory.Address)
	}
	r.forms++
	return aside
}
