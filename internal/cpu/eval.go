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
		if l.Src.Buf == nil {
			l = new(*l)
			l.Src, f.Lift = r.alloc(l.Src.Basis, l.Src.Count), l
			defer l.Src.Free()
			defer r.eval(l.Src, &backend.Form{})
		}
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

func (r *ring) eval(dst backend.Polys, f *backend.Form) {
	leading := cmp.Or(f.Leading, dst.Count)
	r.evalRange(dst, f, 0, leading)
	if leading < dst.Count {
		r.evalRange(dst, &backend.Form{Terms: f.Terms}, leading, dst.Count)
	}
}

// evalRange works through a few polynomials at a time: enough rows to occupy every
// worker, and few enough that their noise is still in cache for the last prime.
func (r *ring) evalRange(dst backend.Polys, f *backend.Form, from, to int) {
	batch, addends, primes := to-from, 0, dst.Basis.Len()
	if len(f.Noise) > 0 || f.Lift != nil {
		batches := (batch-1)/(1+12*(r.b.workers-1)/primes) + 1
		batch, addends = (batch-1)/batches+1, 1
	}
	for first := from; first < to; first += batch {
		end := min(first+batch, to)
		noise := r.prepareNoise(f.Noise, first, end)
		var lifts []lifted
		if f.Lift != nil {
			lifts = r.prepareLifts(f.Lift, first, end)
		}
		prime := func(row int) int { return dst.Basis.At(row % primes) }
		r.makeRows(&rowWork{
			rows: (end - first) * primes, addends: addends, prime: prime, secret: true, coefficients: f.Coefficients,
			addend: func(s *sum, row, _ int) {
				k, i := row/primes, prime(row)
				for n := range f.Noise {
					r.addNoise(s, noise[k*len(f.Noise)+n].words, &f.Noise[n], i)
				}
				if f.Lift != nil {
					r.addLifted(s, lifts[k], i, f.Lift.Scale.At(i))
				}
			},
			finish: func(s *sum, row int, added *slab, from, to int) {
				r.addTerms(s, dst, f.Terms, added.words, first+row/primes, prime(row), from, to)
			},
		})
		for _, x := range lifts {
			noise = append(noise, x.rows)
		}
		r.erase(noise)
	}
}

// erase releases slabs that held secrets.
func (r *ring) erase(slabs []*slab) {
	shares := r.shares(len(slabs))
	r.b.each(len(slabs)*shares, func(task int) {
		words := slabs[task/shares].words
		clear(words[task%shares*len(words)/shares:][:len(words)/shares])
	})
	for _, s := range slabs {
		s.release()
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

// addTerms sets entries from, …, to-1 of output k modulo prime i to the terms plus added, if there is such a row.
func (r *ring) addTerms(s *sum, dst backend.Polys, terms []backend.Term, added []uint64, k, i, from, to int) {
	row := r.row(dst, k, i)
	switch {
	case len(terms) == 0 && len(added) > 0:
		copy(row[from:to], added[from:])
		return
	case len(terms) == 0:
		clear(row[from:to])
		return
	}
	for at := from; at < to; at += s.n {
		for t := range terms {
			r.addTerm(s, &terms[t], k, i, at)
		}
		if s.flush(row[at:]); len(added) > 0 {
			s.m.add(row[at:][:s.n], added[at:])
		}
	}
}

func (r *ring) addTerm(s *sum, t *backend.Term, k, i, at int) {
	if len(t.Only) > 0 && !t.Only[k%len(t.Only)].Has(i) {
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
