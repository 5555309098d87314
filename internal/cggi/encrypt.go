package cggi

import (
	"encoding/binary"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
)

// A packed encryption has a GLWE ciphertext for every N values. It lists mask 0
// of each as packed coefficients, then mask 1 and so on, and last, for each
// value only, its coefficient of the body as a little-endian word modulo 2^32.

func (p *Params) packs(count int) int { return (count + p.N - 1) / p.N }

// EncryptedSize is the bytes of a packed encryption of count values.
func (p *Params) EncryptedSize(count int) int {
	return p.Z.Ring.PackedSize(primes(p.Z), p.Rank*p.packs(count)) + 4*count
}

// Encrypt fills out, of EncryptedSize bytes, with an encryption of the values
// under the public key. The seed is secret.
func (r *Ring) Encrypt(out []byte, keys *Keys, kind Kind, values []uint8, seed *[32]byte) error {
	w := r.Using(keys, PublicKey)
	if w.Failed() {
		return w.End()
	}
	packs, width := r.packs(len(values)), r.Rank+1
	u := w.Ternary(w.Secret(w.basis, packs*r.Rank), rlwe.Derive(seed, "encryption secret"))
	form := backend.Form{Noise: []backend.Noise{rlwe.Draw(backend.Error, rlwe.Derive(seed, "encryption noise"), 0)}}
	for row := range r.Rank {
		form.Terms = append(form.Terms, backend.Term{
			X: backend.Operand{Polys: u.Every(row, r.Rank), Repeat: width}, Y: backend.Of(keys.rows[PublicKey].Slice(row*width, (row+1)*width)),
		})
	}
	zero := w.Eval(w.Secret(w.basis, packs*width), form) // its body is the pad that hides the values
	w.inverse(zero, zero)
	size := r.Z.Ring.PackedSize(w.basis, packs)
	for c := range r.Rank {
		w.Do(func() error { return w.Ops.Pack(out[c*size:][:size], zero.Every(c+1, width)) })
	}
	pad := make([]uint64, packs*r.N)
	defer clear(pad)
	w.Do(func() error { return w.Ops.Read(pad, zero.Every(0, width)) })
	if err := w.End(); err != nil {
		return err
	}
	rounding := backend.RoundingFor(r.Prime)
	for i, v := range values {
		binary.LittleEndian.PutUint32(out[r.Rank*size+4*i:], rounding.Word(pad[i])+kind.Word(v))
	}
	return nil
}

// Unpack extracts a sample for each value of a packed encryption, which has
// EncryptedSize(dst.Count) bytes of any content.
func (w *Work) Unpack(dst backend.Samples, data []byte) {
	r := w.ring
	packs, width := r.packs(dst.Count), r.Rank+1
	size := r.Z.Ring.PackedSize(w.basis, packs)
	ct := w.Temp(w.basis, packs*width)
	w.Set(ct.Every(0, width))
	for c := range r.Rank {
		w.Do(func() error { return w.Ops.Unpack(ct.Every(c+1, width), data[c*size:][:size]) })
	}
	picks := make([]backend.Pick, dst.Count)
	for i := range picks {
		picks[i] = backend.Pick{To: i, From: i / r.N, At: i % r.N, Constant: binary.LittleEndian.Uint32(data[r.Rank*size+4*i:])}
	}
	w.Extract(dst, ct, picks)
}
