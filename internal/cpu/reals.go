package cpu

import (
	"cmp"
	"errors"
	"math"
	"unsafe"

	"github.com/witan-fhe/witan/internal/backend"
)

const mantissaBits = 53

func (r *ring) Encode(dst backend.Polys, in backend.Reals) error {
	if err := cmp.Or(r.p.CheckReals(dst, in), r.usable(dst)); err != nil {
		return err
	}
	for j := 0; in.MaxSquare != 0 && j < len(in.Values); j += 2 {
		if re, im := in.Values[j], in.Values[j+1]; !(float64(re*re)+float64(im*im) <= in.MaxSquare) {
			return backend.ErrTooLarge
		}
	}
	scratch := r.b.take(2 * r.n)
	defer scratch.erase()
	mantissas, exponents := scratch.row(0, r.n), scratch.row(1, r.n)
	for k := range dst.Count {
		coefficients, scale := in.Values[k*r.n:][:r.n], in.Scale
		if in.Slots {
			coefficients, scale = asFloats(mantissas), scale/float64(r.n/2)
			r.fromSlots(coefficients, in.Values[k*r.n:][:r.n], asComplex(exponents))
		}
		top := uint64(0)
		for j, c := range coefficients {
			x := math.RoundToEven(c * scale)
			if !(math.Abs(x) <= math.MaxFloat64) {
				return errors.New("cpu: a value to encode is not finite at this scale")
			}
			mantissas[j], exponents[j] = split(x)
			top = max(top, exponents[j])
		}
		r.eachRow(dst.At(k), func(_, _, i int) {
			m, row := r.moduli[i], r.row(dst, k, i)
			m.reduceSplit(row, mantissas, exponents, top)
			m.ntt(row, row)
		})
	}
	return nil
}

// split writes the integer x as ±mantissa·2^e, and returns 2e, plus 1 if x is negative.
func split(x float64) (mantissa, signedExponent uint64) {
	word := math.Float64bits(x)
	e := int(word>>52&0x7ff) - 1022 - mantissaBits
	if e <= 0 {
		return uint64(math.Abs(x)), word >> 63
	}
	return word&(1<<52-1) | 1<<52, uint64(2*e) + word>>63
}

func (m *modulus) reduceSplit(row, mantissas, exponents []uint64, top uint64) {
	var powers [2048]shoup
	for e, power := uint64(0), uint64(1); e <= top; e, power = e+2, fold(2*power, m.q) {
		powers[e], powers[e+1] = m.shoup(power), m.shoup(m.q-power)
	}
	for j := range row {
		row[j] = fold(powers[exponents[j]].times(mantissas[j], m.q), m.q)
	}
}

func (r *ring) fromSlots(coefficients, slots []float64, w []complex128) {
	fft := r.p.FFT()
	for s, leaf := range fft.Leaf {
		w[leaf] = complex(slots[2*s], slots[2*s+1])
	}
	fft.Inverse(w)
	for j, z := range w {
		coefficients[j], coefficients[len(w)+j] = real(z), imag(z)
	}
}

// toSlots replaces coefficients by slots.
func (r *ring) toSlots(values []float64, w []complex128) {
	fft := r.p.FFT()
	for j := range w {
		w[j] = complex(values[j], values[len(w)+j])
	}
	fft.Forward(w)
	for s, leaf := range fft.Leaf {
		values[2*s], values[2*s+1] = real(w[leaf]), imag(w[leaf])
	}
}

func (r *ring) Decode(out backend.Reals, src backend.Polys) error {
	if err := cmp.Or(r.p.CheckReals(src, out), r.usable(src)); err != nil {
		return err
	}
	primes := src.Basis.Len()
	digits := r.b.take(primes * r.n)
	defer digits.erase()
	for k := range src.Count {
		r.eachRow(src.At(k), func(rank, _, i int) {
			r.moduli[i].inverseNTT(digits.row(rank, r.n), r.row(src, k, i), 1)
		})
		r.mixRadix(digits, src.Basis)
		values := out.Values[k*r.n:][:r.n]
		clear(values)
		for rank := primes - 1; rank >= 0; rank-- {
			q := r.p.Primes[src.Basis.At(rank)]
			for j, u := range digits.row(rank, r.n) {
				values[j] = math.FMA(values[j], float64(q), float64(int64(u-q/2)))
			}
		}
		for j, x := range values {
			values[j] = min(max(x, -backend.MaxReal), backend.MaxReal) / out.Scale
		}
		if out.Slots {
			r.toSlots(values, asComplex(digits.row(0, r.n)))
		}
	}
	return nil
}

// mixRadix replaces the residues of x by the mixed-radix digits of x + (Q−1)/2,
// by Garner's method. Each is the balanced digit of x plus (q−1)/2.
func (r *ring) mixRadix(rows *slab, basis backend.Basis) {
	table := r.liftTable(basis)
	for rank, i := range table.primes {
		m := r.moduli[i]
		s := newSum(m, r.n)
		divide := backend.InvMod(r.p.Product(basis&backend.Span(0, i), m.q), m.q)
		s.addend.add(rows.row(rank, r.n), divide)
		s.addend.constant, s.addend.wide = m.mul(m.q/2, divide), table.wide
		weight := m.neg(divide)
		for lower, j := range table.primes[:rank] {
			s.addend.add(rows.row(lower, r.n), weight)
			weight = m.mul(weight, r.p.Primes[j])
		}
		s.writeAddend(rows.row(rank, r.n))
		s.release()
	}
}

func asFloats(words []uint64) []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(&words[0])), len(words))
}

func asComplex(words []uint64) []complex128 {
	return unsafe.Slice((*complex128)(unsafe.Pointer(&words[0])), len(words)/2)
}
