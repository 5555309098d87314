package shares

import (
	"errors"
	"math"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/safeguard"
)

// This file multiplies polynomials x and y of which owner i holds the shares x_i and y_i, modulo Q.
// Let a be a common uniform polynomial. For each polynomial, the owner draws a fresh ternary
// secret, s_i or u_i, and a fresh error. It publishes
//
//	C_i = a·s_i + e_i + x_i   and   D_i = a·(y_i + u_i) + f_i.
//
// Each is a Ring-LWE sample plus something else, so it shows nothing, whatever the data. With C, D, s,
// u, e and f the sums over the owners, each takes z_i = C·(y_i + u_i) − D·s_i as its share. Those add up to
//
//	(x + e)·(y + u) − f·s,
//
// which is x·y but for small terms. This is the non-interactive product of Boyle, Kohl and Scholl
// (https://eprint.iacr.org/2019/129), summed over the owners as in a relinearization key's first round.
//
// Operands are scaled to a norm of at least 2^44. An error is at most 21 for each owner, and by the Cauchy–Schwarz
// inequality the small terms are at worst 2^-18 of a product's bound. As a rule an entry's are about 2^-44 of it.

// A round computes the products that were queued together.
type round struct {
	s     *Session
	basis backend.Basis
	// scale is the norm that an operand may have, so that a product leaves room for its masks.
	scale   float64
	layouts []layout
	// starts has each layout's first polynomial, among those of all operands.
	starts []int
	polys  int

	// work and the rest exist only where shares are held.
	work *rlwe.Work
	// secrets has s_i for each polynomial of a left operand, and y_i + u_i for each of a right one.
	// Sums has C_i and D_i, and later C and D.
	secrets, sums backend.Polys
	id            uint64
}

func (s *Session) newRound(products []*product) *round {
	// The last three primes of the smallest preset have 140 bits, and the last four 177. It would be secure with 214.
	r := &round{s: s, basis: backend.Span(s.ring.Top()-2, s.ring.Top()+1), id: s.draw()}
	if s.fine {
		r.basis |= r.basis >> 1
	}
	r.scale = math.Sqrt(math.Ldexp(s.ring.Size(r.basis), s.maskBits()-hidingBits-128) / slack)
	var byEntry []*product
	for _, p := range products {
		if p.byEntry {
			byEntry = append(byEntry, p)
		} else {
			r.layouts = append(r.layouts, newBlocks(p, s.ring.N, r.scale))
		}
	}
	if byEntry != nil {
		r.layouts = append(r.layouts, newSlots(byEntry, s.ring.Ring, r.scale))
	}
	for _, l := range r.layouts {
		r.starts, r.polys = append(r.starts, r.polys), r.polys+l.shape().polys()
	}
	if s.holds() {
		r.work = s.ring.Begin()
	}
	return r
}

func (r *round) end() {
	if r.work != nil {
		r.s.fail(r.work.End())
	}
}

func (r *round) bytes() int { return r.s.ring.Ring.PackedSize(r.basis, r.polys) }

// polyTime is the seconds that one core takes to encode, publish and multiply a polynomial. Two owners do that in turn.
const polyTime = 3e-3

func (r *round) seconds() float64 { return 2 * polyTime * float64(r.polys) }

// memory allows for the shares, their polynomials, and the messages of all owners at the first.
func (r *round) memory() int64 { return int64(r.bytes()) * int64(8+len(r.s.circle.Owners)) }

// contribute returns this owner's polynomials C_i and D_i, plus those of others. A GPU is waited for only to pack and unpack.
func (r *round) contribute(others [][]byte) []byte {
	w := r.work
	stream := func(d backend.Distribution, purpose string, first int) []backend.Noise {
		return safeguard.Kept("noise in a product of shares", []backend.Noise{rlwe.Draw(d, rlwe.Derive(&r.s.circle.Secret, purpose, r.id), first)})
	}
	a, shares := w.Set(w.Temp(r.basis, 1), backend.Term{X: rlwe.Uniform(r.s.common, 0)}), r.write()
	r.sums, r.secrets = w.Temp(r.basis, r.polys), w.Secret(r.basis, r.polys)
	for i, l := range r.layouts {
		shape, at := l.shape(), r.starts[i]
		for side, part := range [2][2]int{{0, shape.lefts()}, {shape.lefts(), shape.polys()}} {
			first, last := at+part[0], at+part[1]
			own, secret := rlwe.Terms(shares.Slice(first, last)), r.secrets.Slice(first, last)
			inSecret, beside := []backend.Term(nil), own
			if side == 1 {
				inSecret, beside = own, nil
			}
			w.Eval(secret, backend.Form{Terms: inSecret, Noise: stream(backend.Ternary, "a secret in a product of shares", first)})
			w.Eval(r.sums.Slice(first, last), backend.Form{
				Terms: append(beside, rlwe.Times(secret, a)), Noise: stream(backend.Error, "an error in a product of shares", first),
			})
		}
	}
	for _, packed := range others { // The shares have served, so their memory can take these.
		w.Do(func() error { return w.Ops.Unpack(shares, packed) })
		w.Set(r.sums, rlwe.Terms(r.sums, shares)...)
	}
	packed := make([]byte, r.bytes())
	w.Do(func() error { return w.Ops.Pack(packed, r.sums) })
	if w.Failed() {
		r.end()
	}
	return packed
}

// residues returns the session's host memory for so many polynomials, which the caller erases.
func (r *round) residues(polys int) []uint64 {
	count := polys * r.basis.Len() * r.s.ring.N
	r.s.residues = slices.Grow(r.s.residues[:0], count)[:count]
	return r.s.residues
}

// write returns the polynomials of this owner's shares of all operands, with their coefficients rounded.
func (r *round) write() backend.Polys {
	w, n, words := r.work, r.s.ring.N, r.residues(r.polys)
	defer clear(words)
	var encoders []func([]wide)
	for _, l := range r.layouts {
		encoders = append(encoders, l.encoders()...)
	}
	var infinite atomic.Bool
	inParallel(r.polys, func(poly int) {
		coefficients, rows := make([]wide, n), words[poly*r.basis.Len()*n:]
		encoders[poly](coefficients)
		for j, x := range coefficients {
			if coefficients[j] = x.rounded(); !(math.Abs(coefficients[j].float()) <= math.MaxFloat64) {
				infinite.Store(true)
				return
			}
		}
		for i := range r.basis.All() {
			for j, x := range coefficients {
				rows[j] = x.residue(float64(w.Q[i]))
			}
			rows = rows[n:]
		}
	})
	if infinite.Load() {
		w.Fail(errors.New("a share to multiply is not finite"))
	}
	shares := w.Secret(r.basis, r.polys)
	w.Do(func() error { return w.Ops.Write(shares, words) })
	w.Do(func() error { return w.Ops.NTT(shares, shares) })
	return shares
}

// multiply returns an opening for each layout. It takes the sums C and D, which the first owner has already.
func (r *round) multiply(packed []byte) (openings []*opening) {
	var kept [][]word
	if w := r.work; r.s.holds() {
		if r.s.self > 0 {
			w.Do(func() error { return w.Ops.Unpack(r.sums, packed) })
		}
		kept = r.products()
	}
	unit := math.Ldexp(r.s.ring.Size(r.basis), -128)
	for i, l := range r.layouts {
		o := &opening{count: l.shape().count, id: r.s.draw(), finish: func(share []wide) { l.decode(share, unit) }}
		if openings = append(openings, o); r.s.holds() {
			r.s.mask(o, kept[i])
		}
	}
	return openings
}

// readAtOnce is about how many polynomials of the products are read from the backend together, since each reading waits for it.
const readAtOnce = 32

// products returns this owner's share of each coefficient that each layout keeps, as a fraction of Q in 128 bits.
func (r *round) products() (kept [][]word) {
	w, n := r.work, r.s.ring.N
	// By the Chinese remainder theorem, z/Q is the sum over the primes q of z·(Q/q)⁻¹/q, modulo 1.
	inverses, primes := make(backend.Scalars, len(w.Params.Ring.Primes)), []uint64(nil)
	for i := range r.basis.All() {
		others := uint64(1)
		for j := range (r.basis &^ (1 << i)).All() {
			others = backend.MulMod(others, w.Q[j]%w.Q[i], w.Q[i])
		}
		inverses[i], primes = backend.InvMod(others, w.Q[i]), append(primes, w.Q[i])
	}
	room, all := readAtOnce, 0
	for _, l := range r.layouts {
		shape := l.shape()
		room, all, kept = max(room, shape.across), all+shape.down*shape.across, append(kept, make([]word, shape.count))
	}
	// Z holds the polynomials that are computed and not yet read, and unread says which they are.
	type position struct{ layout, row, col int }
	z, unread := w.Secret(r.basis, min(room, all)), []position(nil)
	read := func() {
		polys, residues := z.Slice(0, len(unread)), r.residues(len(unread))
		defer clear(residues)
		w.Do(func() error { return w.Ops.InverseNTT(polys, polys) })
		w.Do(func() error { return w.Ops.Read(residues, polys) })
		inParallel(len(unread), func(poly int) {
			at := unread[poly]
			r.layouts[at.layout].keep(at.row, at.col, func(place, coefficient int) {
				var sum word
				for i, q := range primes {
					hi, rest := bits.Div64(residues[(poly*len(primes)+i)*n+coefficient], 0, q)
					lo, _ := bits.Div64(rest, 0, q)
					sum = sum.plus(word{hi, lo})
				}
				kept[at.layout][place] = sum
			})
		})
		unread = nil
	}
	for i, l := range r.layouts {
		shape := l.shape()
		for row := range shape.down {
			if len(unread)+shape.across > z.Count {
				read()
			}
			r.multiplyRow(z.Slice(len(unread), len(unread)+shape.across), i, row, inverses)
			for col := range shape.across {
				unread = append(unread, position{i, row, col})
			}
		}
	}
	if read(); w.Failed() {
		r.end()
	}
	return kept
}

// multiplyRow sets z to this owner's share of a row of polynomials of a layout's product, times a scale.
func (r *round) multiplyRow(z backend.Polys, layout, row int, scale backend.Scalars) {
	shape, at := r.layouts[layout].shape(), r.starts[layout]
	of := func(polys backend.Polys, part [2]int) backend.Operand {
		return backend.Of(polys.Slice(at+part[0], at+part[1]))
	}
	for k := range shape.inner {
		left, right := shape.operands(row, k)
		terms := []backend.Term{
			{X: of(r.secrets, right), Y: of(r.sums, left), Scale: scale},
			{X: of(r.sums, right), Y: of(r.secrets, left), Scale: scale, Negate: true},
		}
		if k > 0 {
			terms = append(terms, rlwe.Terms(z)...)
		}
		r.work.Set(z, terms...)
	}
}
