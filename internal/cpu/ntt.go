package cpu

import "math"

// twiddles holds each root in the form that its kernel multiplies by: an integer
// with its Shoup quotient, or the bits of a centred float.
type twiddles struct{ w, quotient []uint64 }

// prepare converts roots in place.
func (m *modulus) prepare(roots []uint64) twiddles {
	t := twiddles{roots, roots}
	if m.vector == nil || !m.vector.floats {
		t.quotient = make([]uint64, len(roots))
	}
	for j, w := range roots {
		t.w[j], t.quotient[j] = m.twiddle(w)
	}
	return t
}

func (m *modulus) twiddle(w uint64) (factor, quotient uint64) {
	switch {
	case m.vector == nil || m.q>>narrowBits != 0:
		return w, m.shoup(w).quotient
	case m.vector.floats:
		centred := math.Float64bits(float64(int64(fold(w+m.q/2, m.q) - m.q/2)))
		return centred, centred
	default:
		return w, m.shoup(w).quotient >> 12
	}
}

// ntt transforms a canonical row. dst may be src.
func (m *modulus) ntt(dst, src []uint64) {
	t, _ := m.tables()
	if m.vector != nil {
		m.vector.ntt(dst, src, t, &m.constants)
		return
	}
	// Harvey's lazy butterflies keep values below 4q. Two stages go together, which
	// halves the loads and stores.
	q, n := m.q, len(dst)
	copy(dst, src)
	blocks := 1
	if oddLog(n) {
		x, y, w := dst[:n/2], dst[n/2:], t.at(1)
		for j := range x {
			x[j], y[j] = forward(x[j], y[j], w, q)
		}
		blocks = 2
	}
	for ; blocks < n/4; blocks *= 4 {
		size := n / blocks
		for b := range blocks {
			forwardBlock(dst[b*size:][:size], t.at(blocks+b), t.at(2*(blocks+b)), t.at(2*(blocks+b)+1), q)
		}
	}
	for b := range blocks {
		v, w := (*[4]uint64)(dst[4*b:]), t.at(blocks+b)
		x0, x2 := forward(v[0], v[2], w, q)
		x1, x3 := forward(v[1], v[3], w, q)
		x0, x1 = forward(x0, x1, t.at(2*(blocks+b)), q)
		v[0], v[1] = fold(fold(x0, 2*q), q), fold(fold(x1, 2*q), q)
		x2, x3 = forward(x2, x3, t.at(2*(blocks+b)+1), q)
		v[2], v[3] = fold(fold(x2, 2*q), q), fold(fold(x3, 2*q), q)
	}
}

// inverseNTT undoes ntt and multiplies by scale. dst may be src.
func (m *modulus) inverseNTT(dst, src []uint64, scale uint64) {
	_, t := m.tables()
	scale = m.mul(scale, m.inverseN)
	if m.vector != nil {
		w, quotient := m.twiddle(scale)
		m.vector.inverseNTT(dst, src, t, &m.constants)
		m.vector.finish(&dst[0], len(dst), w, quotient, &m.constants)
		return
	}
	q, n := m.q, len(dst)
	for b := range n / 4 {
		u, v, w := (*[4]uint64)(src[4*b:]), (*[4]uint64)(dst[4*b:]), t.at(n/4+b)
		x0, x1 := inverse(u[0], u[1], t.at(n/2+2*b), q)
		x2, x3 := inverse(u[2], u[3], t.at(n/2+2*b+1), q)
		v[0], v[2] = inverse(x0, x2, w, q)
		v[1], v[3] = inverse(x1, x3, w, q)
	}
	for blocks := n / 16; blocks > 0; blocks /= 4 {
		size := n / blocks
		for b := range blocks {
			inverseBlock(dst[b*size:][:size], t.at(blocks+b), t.at(2*(blocks+b)), t.at(2*(blocks+b)+1), q)
		}
	}
	if oddLog(n) {
		x, y, w := dst[:n/2], dst[n/2:], t.at(1)
		for j := range x {
			x[j], y[j] = inverse(x[j], y[j], w, q)
		}
	}
	s := m.shoup(scale)
	for j, x := range dst {
		dst[j] = fold(s.times(x, q), q)
	}
}

func (t twiddles) at(j int) shoup { return shoup{t.w[j], t.quotient[j]} }

// oddLog reports whether the power of two n is not a power of four.
func oddLog(n int) bool { return n&0x55555555 == 0 }

func forward(x, y uint64, w shoup, q uint64) (sum, difference uint64) {
	x, y = min(x, x-2*q), w.times(y, q)
	return x + y, x - y + 2*q
}

func inverse(x, y uint64, w shoup, q uint64) (sum, difference uint64) {
	return min(x+y, x+y-2*q), w.times(x-y+2*q, q)
}

func quarters(block []uint64) (a, b, c, d []uint64) {
	n := len(block) / 4
	return block[:n], block[n:][:n], block[2*n:][:n], block[3*n:][:n]
}

func forwardBlock(block []uint64, w, left, right shoup, q uint64) {
	a, b, c, d := quarters(block)
	for j := range a {
		x0, x2 := forward(a[j], c[j], w, q)
		x1, x3 := forward(b[j], d[j], w, q)
		a[j], b[j] = forward(x0, x1, left, q)
		c[j], d[j] = forward(x2, x3, right, q)
	}
}

func inverseBlock(block []uint64, w, left, right shoup, q uint64) {
	a, b, c, d := quarters(block)
	for j := range a {
		x0, x1 := inverse(a[j], b[j], left, q)
		x2, x3 := inverse(c[j], d[j], right, q)
		a[j], c[j] = inverse(x0, x2, w, q)
		b[j], d[j] = inverse(x1, x3, w, q)
	}
}
