package cpu

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"sync/atomic"

	"github.com/witan-fhe/witan/internal/backend"
)

// packedRows pairs each row of v with its bytes.
func (r *ring) packedRows(v backend.Polys, packed []byte, do func(row []uint64, bytes []byte, q uint64)) error {
	if err := cmp.Or(r.p.CheckPacked(v, packed), r.usable(v)); err != nil {
		return err
	}
	r.eachRow(v, func(_, k, i int) {
		at := r.p.PackedSize(v.Basis, k) + r.p.PackedSize(v.Basis&backend.Span(0, i), 1)
		do(r.row(v, k, i), packed[at:][:r.p.PackedSize(1<<i, 1)], r.p.Primes[i])
	})
	return nil
}

func (r *ring) Pack(out []byte, src backend.Polys) error { return r.packedRows(src, out, packRow) }

func (r *ring) Unpack(dst backend.Polys, in []byte) error {
	var unreduced atomic.Bool
	err := r.packedRows(dst, in, func(row []uint64, bytes []byte, q uint64) {
		if !unpackRow(row, bytes, q) {
			unreduced.Store(true)
		}
	})
	if unreduced.Load() {
		return backend.ErrUnreduced
	}
	return err
}

// packRow relies on 64 residues filling a whole number of words.
func packRow(row []uint64, out []byte, q uint64) {
	width := uint(bits.Len64(q))
	var word uint64
	var used uint
	at := 0
	for _, x := range row {
		word |= x << (used & 63)
		if used += width; used >= 64 {
			binary.LittleEndian.PutUint64(out[at:], word)
			at, used = at+8, used-64
			word = x >> ((width - used) & 63)
		}
	}
}

// unpackRow reports whether every residue is below q.
func unpackRow(row []uint64, in []byte, q uint64) bool {
	width := uint(bits.Len64(q))
	mask := uint64(1)<<width - 1
	var word, excess uint64
	var left uint
	at := 0
	for j := range row {
		x := word
		if left < width {
			word = binary.LittleEndian.Uint64(in[at:])
			x |= word << (left & 63)
			word >>= (width - left) & 63
			at, left = at+8, left+64
		} else {
			word >>= width & 63
		}
		left -= width
		row[j] = x & mask
		excess |= q - 1 - x&mask
	}
	return excess>>63 == 0
}
