package cggi

import (
	"encoding/binary"
	"errors"
	"math"
	"testing"

	"github.com/witan-fhe/witan/internal/cpu"
)

// Under a public key of zeros, an encryption is its own noise, which the key's would otherwise drown.
func TestEveryPolynomialOfAnEncryptionHasItsOwnNoise(t *testing.T) {
	r, err := NewRing(cpu.New(), Catalog()[0], 2)
	if err != nil {
		t.Fatal(err)
	}
	w := r.Begin()
	keys := &Keys{Ring: r, loaded: map[int]bool{0: true}}
	keys.rows[PublicKey] = w.Set(w.Temp(w.basis, r.Rank*(r.Rank+1)))
	count := 2 * r.N
	data, masks, residues := make([]byte, r.EncryptedSize(count)), w.Temp(w.basis, 2*r.Rank), make([]uint64, count*r.Rank)
	bodies := data[len(data)-4*count:]
	err = errors.Join(r.Encrypt(data, keys, Block, make([]uint8, count), &[32]byte{1}),
		w.Ops.Unpack(masks, data[:len(data)-len(bodies)]), w.Ops.Read(residues, masks), w.End())
	if err != nil {
		t.Fatal(err)
	}
	var noise []float64
	for _, x := range residues {
		noise = append(noise, math.Remainder(float64(x), float64(r.Prime)))
	}
	for i := range count {
		noise = append(noise, float64(int32(binary.LittleEndian.Uint32(bodies[4*i:])))/4)
	}
	for a := 0; a < len(noise); a += r.N {
		for b := 0; b <= a; b += r.N {
			covariance, want := 0.0, 0.0
			for i := range r.N {
				covariance += noise[a+i] * noise[b+i] / float64(r.N)
			}
			if a == b {
				want = errorVariance
			}
			if math.Abs(covariance-want) > 3 {
				t.Errorf("polynomials %d and %d have a covariance of %.1f, want %.1f", a/r.N, b/r.N, covariance, want)
			}
		}
	}
}

func TestCodesThatStandForNoValueAreRefused(t *testing.T) {
	for _, c := range []struct {
		kind  Kind
		codes []uint8
		count int
	}{{Bit, []uint8{1, 0}, 4}, {Bit, []uint8{1}, 3}, {Nibble, []uint8{16}, 1}} {
		if values, ok := c.kind.Decode(c.codes, c.count); ok {
			t.Errorf("%v gave %v", c.codes, values)
		}
	}
}
