package cpu

// A transform is a few stages over the columns of a matrix whose rows are blocks,
// and the others inside each block. So when an operation has too few rows for the
// cores, they share each row: first by columns and then by blocks, or the reverse.

// Limits on sharing a row.
const (
	minShare  = 1024 // words
	maxShares = 16
)

// shares returns into how many tasks each of that many rows is split: a power of two.
func (r *ring) shares(rows int) int {
	shares := 1
	for r.b.vector != nil && shares < min(maxShares, r.n/minShare) && r.b.underfills(rows*shares) {
		shares *= 2
	}
	return shares
}

// blocks is the number of blocks for a row of n words in that many shares. A
// block takes whole radix-4 passes.
func (u *vectorUnit) blocks(n, shares int) int {
	if oddLog(n / shares / u.lanes) {
		return 2 * shares
	}
	return shares
}

// eachTile copies one share of a row's columns through a small matrix. read fills a
// run of words from the row, change transforms the matrix, and dst takes it.
func (s *sum) eachTile(dst []uint64, share, shares int, read func(run []uint64, at int), change func(tile []uint64, blocks int)) {
	blocks := s.m.vector.blocks(len(dst), shares)
	size, width := len(dst)/blocks, tileWords/blocks
	width = min(width, size/shares)
	tile := s.tile[:blocks*width]
	for at := share * size / shares; at < (share+1)*size/shares; at += width {
		for b := range blocks {
			read(tile[b*width:][:width], b*size+at)
		}
		change(tile, blocks)
		for b := range blocks {
			copy(dst[b*size+at:], tile[b*width:][:width])
		}
	}
	clear(tile)
}

// eachBlock calls do with the bounds and twiddle node of each block in one share of a row.
func (u *vectorUnit) eachBlock(n, share, shares int, do func(from, to, node int)) {
	blocks := u.blocks(n, shares)
	for b := share * blocks / shares; b < (share+1)*blocks/shares; b++ {
		do(b*n/blocks, (b+1)*n/blocks, blocks+b)
	}
}

// forwardColumns starts the NTT of s.addend, into one share of dst's columns.
func (s *sum) forwardColumns(dst []uint64, share, shares int) {
	u, c := s.m.vector, &s.m.constants
	t, _ := s.m.tables()
	s.eachTile(dst, share, shares, s.addendRun, func(tile []uint64, blocks int) {
		at, first, done := &tile[0], u.first4, 4
		if oddLog(blocks) {
			first, done = u.first2, 2
		}
		first(at, at, 1, len(tile), 1, &t.w[0], &t.quotient[0], c)
		for ; done < blocks; done *= 4 {
			u.forward4(at, at, done, len(tile)/done, done, &t.w[0], &t.quotient[0], c)
		}
	})
	s.addend.reset()
}

// forwardBlocks finishes that NTT in one share of the row.
func (m *modulus) forwardBlocks(row []uint64, share, shares int) {
	t, _ := m.tables()
	m.vector.eachBlock(len(row), share, shares, func(from, to, node int) { m.vector.forwardBlock(row[from:to], node, t, &m.constants) })
}

// inverseBlocks starts an inverse NTT in one share of the row.
func (m *modulus) inverseBlocks(dst, src []uint64, share, shares int) {
	_, t := m.tables()
	m.vector.eachBlock(len(dst), share, shares, func(from, to, node int) {
		m.vector.inverseBlock(dst[from:to], src[from:to], node, t, &m.constants)
	})
}

// inverseColumns finishes it in one share of the columns, and multiplies by scale.
func (s *sum) inverseColumns(row []uint64, scale uint64, share, shares int) {
	u, c := s.m.vector, &s.m.constants
	_, t := s.m.tables()
	w, quotient := s.m.twiddle(s.m.mul(scale, s.m.inverseN))
	s.eachTile(row, share, shares, func(run []uint64, at int) { copy(run, row[at:]) }, func(tile []uint64, blocks int) {
		at := &tile[0]
		for left := blocks / 4; left > 0; left /= 4 {
			u.inverse4(at, at, left, len(tile)/left, left, &t.w[0], &t.quotient[0], c)
		}
		if oddLog(blocks) {
			u.inverse2(at, at, 1, len(tile), 1, &t.w[0], &t.quotient[0], c)
		}
		u.finish(at, len(tile), w, quotient, c)
	})
}

// inversion is one inverse NTT, which also multiplies by scale.
type inversion struct {
	m        *modulus
	dst, src []uint64
	scale    uint64
}

func (r *ring) invert(rows []inversion) {
	shares := r.shares(len(rows))
	if shares == 1 {
		r.b.each(len(rows), func(row int) { rows[row].m.inverseNTT(rows[row].dst, rows[row].src, rows[row].scale) })
		return
	}
	r.b.each(len(rows)*shares, func(task int) {
		x := &rows[task/shares]
		x.m.inverseBlocks(x.dst, x.src, task%shares, shares)
	})
	r.b.each(len(rows)*shares, func(task int) {
		x := &rows[task/shares]
		s := newSum(x.m, r.n)
		s.inverseColumns(x.dst, x.scale, task%shares, shares)
		s.release()
	})
}

// rowWork makes rows, each from some integer polynomials that go through the NTT.
type rowWork struct {
	rows, addends int
	prime         func(row int) int
	// addend sets s.addend to polynomial a of a row, or leaves it empty if there is none.
	addend func(s *sum, row, a int)
	// finish makes entries from, …, to-1 of a row. Polynomial a is row a of transformed.
	finish func(s *sum, row int, transformed *slab, from, to int)
	// secret erases the polynomials afterwards, and coefficients omits their NTT.
	secret, coefficients bool
}

func (r *ring) makeRows(w *rowWork) {
	shares := r.shares(w.rows)
	if shares == 1 || (w.coefficients && w.addends > 0) {
		r.b.each(w.rows, func(row int) {
			s, transformed := newSum(r.moduli[w.prime(row)], r.n), r.b.take(w.addends*r.n)
			for a := range w.addends {
				if w.addend(s, row, a); len(s.addend.rows) > 0 {
					x := transformed.row(a, r.n)
					if s.writeAddend(x); !w.coefficients {
						s.m.ntt(x, x)
					}
				}
			}
			r.finishRow(w, s, row, transformed, 0, r.n)
			transformed.release()
		})
		return
	}
	transformed, present := make([]*slab, w.rows), make([]bool, w.rows*w.addends)
	for row := range transformed {
		transformed[row] = r.b.take(w.addends * r.n)
		defer transformed[row].release()
	}
	r.b.each(len(present)*shares, func(task int) {
		row, a, share := task/shares/w.addends, task/shares%w.addends, task%shares
		s := newSum(r.moduli[w.prime(row)], r.n)
		if w.addend(s, row, a); len(s.addend.rows) > 0 {
			if s.forwardColumns(transformed[row].row(a, r.n), share, shares); share == 0 {
				present[task/shares] = true
			}
		}
		s.release()
	})
	r.b.each(w.rows*shares, func(task int) {
		row, share := task/shares, task%shares
		s := newSum(r.moduli[w.prime(row)], r.n)
		for a := range w.addends {
			if present[row*w.addends+a] {
				s.m.forwardBlocks(transformed[row].row(a, r.n), share, shares)
			}
		}
		r.finishRow(w, s, row, transformed[row], share*r.n/shares, (share+1)*r.n/shares)
	})
}

// finishRow releases s.
func (r *ring) finishRow(w *rowWork, s *sum, row int, transformed *slab, from, to int) {
	w.finish(s, row, transformed, from, to)
	for a := 0; w.secret && a < w.addends; a++ {
		clear(transformed.row(a, r.n)[from:to])
	}
	s.release()
}
