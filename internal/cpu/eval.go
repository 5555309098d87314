package cpu

import (
	"cmp"

	"github.com/witan-fhe/witan/internal/backend"
)

func (r *ring) Eval(dst backend.Polys, f backend.Form) error {
	err := cmp.Or(r.p.CheckForm(dst, f), r.usable(dst), r.usableTerms(f.Terms))
	if f.Lift != nil {
		err = cmp.Or(err, r.usable(f.Lift.Src), r.usableTerms(f.Lift.Terms))
	}
	if err != nil {
		return err
	}
	if l := f.Lift; l != nil && len(l.Terms)+len(l.Noise) > 0 {
		r.eval(l.Src, &backend.Form{Terms: l.Terms, Noise: l.Noise})
	}
	r.eval(dst, &f)
	return nil
}

func (r *ring) usableTerms(terms []backend.Term) (err error) {
	for i := range terms {
		err = cmp.Or(err, r.usable(terms[i].X.Polys, terms[i].Y.Polys))
	}
	return err
}

// eval works through a few polynomials at a time: enough rows to occupy every
// worker, and few enough that their noise is still in cache for the last prime.
func (r *ring) eval(dst backend.Polys, f *backend.Form) {
	batch := dst.Count
	if len(f.Noise) > 0 || f.Lift != nil {
		batch = 1 + 8*(r.b.workers-1)/dst.Basis.Len()
	}
	for from := 0; from < dst.Count; from += batch {
		to := min(from+batch, dst.Count)
		noise := r.prepareNoise(f.Noise, from, to)
		var lifts []lifted
		if f.Lift != nil {
			lifts = r.prepareLifts(f.Lift, from, to)
		}
		r.eachRow(dst.Slice(from, to), func(_, k, i int) {
			s := newSum(r.moduli[i], r.n)
			defer s.release()
			for n := range f.Noise {
				r.addNoise(s, noise[k*len(f.Noise)+n].words, &f.Noise[n], i)
			}
			if f.Lift != nil {
				r.addLifted(s, lifts[k], i, f.Lift.Scale.At(i))
			}
			r.evalRow(s, r.row(dst, from+k, i), f, from+k, i)
		})
		for _, rows := range noise {
			rows.erase()
		}
		for _, x := range lifts {
			x.rows.erase()
		}
	}
}

// prepareNoise draws each Noise for outputs from, …, to-1, ordered by output.
func (r *ring) prepareNoise(noise []backend.Noise, from, to int) []*slab {
	drawn := make([]*slab, (to-from)*len(noise))
	for d := range drawn {
		drawn[d] = r.b.take(noiseRows(&noise[d%len(noise)]) * r.n)
	}
	chunks := max(r.n/chunkWords, 1)
	r.b.each(len(drawn)*chunks, func(task int) {
		s, d := newSum(nil, r.n), task/chunks
		r.drawNoise(s, drawn[d].words, &noise[d%len(noise)], from+d/len(noise), task%chunks*s.n)
		s.release()
	})
	return drawn
}

// evalRow finishes output k modulo prime i, given its Noise and Lift in s.addend.
func (r *ring) evalRow(s *sum, dst []uint64, f *backend.Form, k, i int) {
	var added []uint64
	if len(s.addend.rows) > 0 {
		added = dst // transform in place, unless a term still needs dst
		if r.reads(f.Terms, dst, k, i) {
			scratch := r.b.take(r.n)
			defer scratch.erase()
			added = scratch.words
		}
		s.writeAddend(added)
		if !f.Coefficients {
			s.m.ntt(added, added)
		}
		if len(f.Terms) == 0 {
			return
		}
	}
	for at := 0; at < r.n; at += s.n {
		if added != nil {
			s.addScaled(added[at:], 1)
		}
		for t := range f.Terms {
			r.addTerm(s, &f.Terms[t], k, i, at)
		}
		s.flush(dst[at:])
	}
}

func applies(t *backend.Term, k, i int) bool {
	return len(t.Only) == 0 || t.Only[k%len(t.Only)].Has(i)
}

// reads reports whether row is an operand of output k modulo prime i.
func (r *ring) reads(terms []backend.Term, row []uint64, k, i int) bool {
	is := func(o *backend.Operand) bool {
		return o.Polys.Buf != nil && &r.row(o.Polys, o.Index(k)%o.Polys.Count, i)[0] == &row[0]
	}
	for t := range terms {
		if t := &terms[t]; applies(t, k, i) && (is(&t.X) || is(&t.Y)) {
			return true
		}
	}
	return false
}

func (r *ring) addTerm(s *sum, t *backend.Term, k, i, at int) {
	if !applies(t, k, i) {
		return
	}
	factor := s.m.factor(t.Scale, i, t.Negate)
	if !t.X.Present() {
		s.addConstant(factor)
		return
	}
	spareX, spareY := s.room()
	x := r.chunk(s, spareX, &t.X, k, i, at)
	if !t.Y.Present() {
		s.addScaled(x, factor)
		return
	}
	if factor != 1 {
		s.m.scale(spareX, x, factor)
		x = spareX
	}
	s.addProduct(x, r.chunk(s, spareY, &t.Y, k, i, at))
}

// chunk returns part of o's row for output k and prime i, made in spare if it
// is not stored as such.
func (r *ring) chunk(s *sum, spare []uint64, o *backend.Operand, k, i, at int) []uint64 {
	m := o.Index(k)
	if o.Uniform != nil {
		r.uniform(s, spare, position{o.Uniform, m, uint32(i), at})
		return spare
	}
	row := r.row(o.Polys, m%o.Polys.Count, i)
	if len(o.Galois) == 0 {
		return row[at:][:len(spare)]
	}
	r.permute(spare, row, o.Galois[m%len(o.Galois)], at)
	return spare
}

// permute writes entries at, at+1, … of row(X^g) to dst.
func (r *ring) permute(dst, row []uint64, g uint64, at int) {
	reverse, mask := r.reverse, uint64(r.n-1)
	for j, e := range reverse[at:][:len(dst)] {
		dst[j] = row[reverse[(uint64(e)*g+g/2)&mask]]
	}
}
