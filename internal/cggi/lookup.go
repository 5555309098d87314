package cggi

import "github.com/witan-fhe/witan/internal/backend"

// MaxTableBits is the widest index of a Table.
const MaxTableBits = 16

// Table is a function from Bits bits to Outputs values, packed vertically as in
// Bergerat and others, "Parameter Optimization and Larger Precision for (T)FHE".
// The low bits of the index choose a coefficient, and the rest a polynomial.
// Outputs share a polynomial where they fit.
type Table struct {
	Bits, Outputs int
	// Kind is that of the outputs: Bit or Block.
	Kind Kind
	// Entries has the outputs for each index, lowest first.
	Entries []uint64
}

// At is an output of the table.
func (t *Table) At(index, output int) uint8 {
	width := t.Kind.Width()
	return uint8(t.Entries[index] >> (output * width) & (1<<width - 1))
}

// shape gives how many bits of the index choose a coefficient, and how many polynomials each choice of the rest has.
func (p *Params) shape(t *Table) (low, polys int) {
	low = min(t.Bits, p.LogN)
	return low, p.packs(t.Outputs << low)
}

// LookupBatch is how many look-ups in t go in one call, to bound its scratch memory.
func (r *Ring) LookupBatch(t *Table) int {
	low, polys := r.shape(t)
	return max(1, 8*r.Batch()/(7*polys<<(t.Bits-low)+44*t.Bits))
}

// encode returns t as scratch polynomials in evaluation form.
func (w *Work) encode(t *Table) backend.Polys {
	var residue [16]uint64
	for v := range residue {
		residue[v] = w.ring.Residue(t.Kind.Word(uint8(v)))
	}
	low, polys := w.ring.shape(t)
	residues := make([]uint64, polys*w.N<<(t.Bits-low))
	for high := range 1 << (t.Bits - low) {
		for output := range t.Outputs {
			row := residues[high*polys*w.N+output<<low:][:1<<low]
			for i := range row {
				row[i] = residue[t.At(high<<low|i, output)]
			}
		}
	}
	return w.forward(w.Written(residues))
}

// Index is the indices of some look-ups.
type Index struct {
	// Bits has for each bit, lowest first, a rotation of SelectorTable for each look-up, as coefficients.
	Bits []backend.Polys
	// To is for each output the sample that the first look-up writes. The others follow it.
	To []int
}

// Lookup writes to dst the entries of t at every index.
func (w *Work) Lookup(dst backend.Samples, t *Table, indices []Index) {
	count := 0
	for _, index := range indices {
		count += index.Bits[0].Count / 2
	}
	rotated, next := w.Temp(w.basis, 2*t.Bits*count), 0
	for bit := range t.Bits {
		for _, index := range indices {
			from := index.Bits[bit]
			w.Do(func() error { return w.Ops.NTT(rotated.Slice(next, next+from.Count), from) })
			next += from.Count
		}
	}
	selectors := w.Selectors(rotated)
	selector := func(bit int) Selectors { return selectors.Slice(bit*count, (bit+1)*count) }

	// Ciphertext p·count + k is polynomial p of look-up k, so each level of the tree keeps a first half.
	low, _ := w.ring.shape(t)
	encoded := w.encode(t)
	tree := w.Set(w.Temp(w.basis, 2*count*encoded.Count), backend.Term{X: backend.Operand{Polys: encoded, Repeat: 2 * count}, Only: one(w.basis, 0, 2)})
	for bit := t.Bits - 1; bit >= low; bit-- {
		half := tree.Count / 2
		w.Select(tree.Slice(0, half), tree.Slice(half, 2*half), selector(bit))
		tree = tree.Slice(0, half)
	}
	exponents := make([]int, low)
	for bit := range exponents {
		exponents[bit] = 1 << bit
	}
	turns, change := w.monomials(1, w.ring.Prime-1, exponents), w.Temp(w.basis, tree.Count)
	for bit := range low {
		w.addSelected(tree, w.Set(change, backend.Term{X: backend.Of(tree), Y: backend.Of(turns.At(bit))}), selector(bit))
	}

	picks, first := make([]backend.Pick, 0, count*t.Outputs), 0
	for _, index := range indices {
		for k := range index.Bits[0].Count / 2 {
			for output, to := range index.To {
				picks = append(picks, backend.Pick{To: to + k, From: output<<low/w.N*count + first + k, At: output << low % w.N})
			}
		}
		first += index.Bits[0].Count / 2
	}
	w.Extract(dst, w.inverse(tree, tree), picks)
}
