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

// oneLoadBits is the widest residue that a word still holds after a shift of up to 7 bits.
const oneLoadBits = 57

// packRow relies on 64 residues filling a whole number of words.
func packRow(row []uint64, out []byte, q uint64) {
	width := uint(bits.Len64(q))
	var word uint64
	var used uint
	at := 0
	for _, x := range row { // no branch depends on where a word ends
		word |= x << (used & 63)
		binary.LittleEndian.PutUint64(out[at:at+8], word)
		used += width
		spill := x >> ((width - used) & 63)
		if used >= 64 {
			word = spill
		}
		at, used = at+int(used>>6<<3), used&63
	}
}

// unpackRow reports whether every residue is below q.
func unpackRow(row []uint64, in []byte, q uint64) bool {
	width := uint(bits.Len64(q))
	mask, quick := uint64(1)<<width-1, 0
	if width <= oneLoadBits {
		quick = len(row) - 8 // the last ones would read past the end
	}
	var excess uint64
	var bit uint
	for j := range row[:quick] {
		x := binary.LittleEndian.Uint64(in[bit/8:bit/8+8]) >> (bit % 8) & mask
		row[j], excess, bit = x, excess|(q-1-x), bit+width
	}
	for j := quick; j < len(row); j++ {
		first, last := bit/64*8, (bit+width-1)/64*8
		x := (binary.LittleEndian.Uint64(in[first:])>>(bit%64) | binary.LittleEndian.Uint64(in[last:])<<(64-bit%64)) & mask
		row[j], excess, bit = x, excess|(q-1-x), bit+width
	}
	return excess>>63 == 0
}
