package engine

import (
	"math/bits"
	"unsafe"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

// tableCache keeps small constant tables on the device, by what they are made
// from, so that an operation that recurs uploads nothing. It is emptied when full.
type tableCache struct {
	entries map[string]any
	key     []uint64
	slabs   []kernels.Memory
	used    int64 // of the last slab
	size    int64
}

const tableSlabBytes = 1 << 20

type tableKind uint64

const (
	wordsTable tableKind = iota
	scalarsTable
	liftTable
	noiseTable
	divisorTable
	decodeTable
)

// trimTables runs between operations, when no table's address is held.
func (b *Backend) trimTables() {
	if b.tables.size > b.tuning.tableBytes {
		for _, slab := range b.tables.slabs {
			b.device.put(slab)
		}
		b.tables, b.recent.unknown = tableCache{}, b.busy
	}
}

// key starts the key of a table. It is valid until the next call.
func (r *ring) key(kind tableKind, words ...uint64) []uint64 {
	return append(append(r.b.tables.key[:0], r.id, uint64(kind)), words...)
}

// cached returns what build made for the key.
func cached[T any](b *Backend, key []uint64, build func() T) T {
	c := &b.tables
	c.key = key
	if entry, ok := c.entries[string(asBytes(key))]; ok {
		return entry.(T)
	}
	name := string(asBytes(key))
	entry := build()
	if b.err == nil {
		if c.entries == nil {
			c.entries = map[string]any{}
		}
		c.entries[name] = entry
	}
	return entry
}

// table uploads values into the cache's memory.
func table[T any](b *Backend, values []T) kernels.Address {
	c, bytes := &b.tables, asBytes(values)
	size := int64(len(bytes)+15) &^ 15
	if len(c.slabs) == 0 || c.used+size > c.slabs[len(c.slabs)-1].Size {
		slab := b.device.take(max(size, tableSlabBytes))
		c.slabs, c.used, c.size = append(c.slabs, slab), 0, c.size+slab.Size
	}
	address := c.slabs[len(c.slabs)-1].Address + kernels.Address(c.used)
	c.used += size
	b.upload(address, bytes)
	return address
}

// permanent uploads values that stay until the backend is closed.
func permanent[T any](b *Backend, values []T) kernels.Address {
	bytes := asBytes(values)
	m := b.device.take(int64(len(bytes)))
	b.upload(m.Address, bytes)
	if b.err != nil {
		b.device.put(m)
		return 0
	}
	return m.Address
}

// words returns a copy of a list on the device, or null for an empty one. The size of
// T is a multiple of a word's.
func words[T any](r *ring, list []T) kernels.Address {
	if len(list) == 0 {
		return 0
	}
	key := r.key(wordsTable, unsafe.Slice((*uint64)(unsafe.Pointer(&list[0])), len(asBytes(list))/8)...)
	return cached(r.b, key, func() kernels.Address { return table(r.b, list) })
}

// scalars returns a factor for each prime, or null for nil.
func (r *ring) scalars(s backend.Scalars) kernels.Address {
	if s == nil {
		return 0
	}
	s = s[:min(len(s), len(r.p.Primes))]
	return cached(r.b, r.key(scalarsTable, s...), func() kernels.Address {
		factors := make([]kernels.Factor, len(r.p.Primes))
		for i, value := range s {
			factors[i] = factor(value%r.p.Primes[i], r.p.Primes[i])
		}
		return table(r.b, factors)
	})
}

func factor(value, q uint64) kernels.Factor {
	shoup, _ := bits.Div64(value, 0, q)
	return kernels.Factor{Value: value, Shoup: shoup}
}

func negate(value, q uint64) uint64 { return (q - value) % q }
