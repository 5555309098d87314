package benchmarks

import (
	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/schemes"
)

// An H100's measured limits, per microsecond.
const (
	butterflyRate = 736e3 // with 64-bit integers
	randomRate    = 1657e3
	memoryRate    = 3000e3
	uploadRate    = 43e3
	downloadRate  = 49e3
)

// work is the least that an algorithm needs, whatever the code does. A row is
// the N residues of one polynomial modulo one prime, in 8 bytes each.
type work struct {
	transforms int // rows through an NTT, either way
	randomBits int // per coefficient
	rows       int // read or written once; common polynomials are never stored
	up, down   int // rows from and to the host
}

// floor is the longest of the times, in microseconds, that the parts of the work take at the card's limits.
func (w work) floor(logN int) (microseconds float64, limit string) {
	n := float64(int(1) << logN)
	for _, part := range []struct {
		name string
		time float64
	}{
		{"butterflies", float64(w.transforms*logN) * n / 2 / butterflyRate},
		{"random", float64(w.randomBits) * n / 8 / randomRate},
		{"memory", float64(w.rows) * 8 * n / memoryRate},
		{"copy", 8 * n * (float64(w.up)/uploadRate + float64(w.down)/downloadRate)},
	} {
		if part.time > microseconds {
			microseconds, limit = part.time, part.name
		}
	}
	return microseconds, limit
}

const (
	errorBits   = 2 * backend.ErrorBits
	ternaryBits = 2
)

func rows(sections []rlwe.Section) int {
	total := 0
	for _, s := range sections {
		total += s.Count * s.Basis.Len()
	}
	return total
}

// bits is the randomness of a coefficient of every polynomial of s, if they were uniform.
func (f *fixture) bits(s rlwe.Section) int {
	return f.ring.Ring.PackedSize(s.Basis, s.Count) * 8 / f.ring.N
}

// publicBits is what those bits cost on a public stream, which has 8 rounds of the 20.
func (f *fixture) publicBits(s rlwe.Section) int { return f.bits(s) * 8 / 20 }

// shareWork: every row of a share holds fresh noise, so it is transformed and written once.
func (f *fixture) shareWork(name string, sections []rlwe.Section, masked bool) work {
	first, last := sections[0], sections[len(sections)-1]
	primes := last.Basis.Len()
	w := work{transforms: rows(sections), rows: rows(sections) + primes} // and the secret is read
	for _, s := range sections {
		w.randomBits += s.Count * errorBits
		if masked {
			w.randomBits += 2 * f.bits(s)
		}
	}
	switch name {
	case publicKey:
		w.randomBits += f.bits(first)
	case galois:
		w.randomBits += f.publicBits(first)
	case relin1: // one common polynomial serves both halves; the ephemeral secret is made and kept
		w.randomBits += f.publicBits(first) + ternaryBits
		w.transforms, w.rows = w.transforms+primes, w.rows+primes
	case relin2:
		w.rows += 2*rows(sections) + primes
	case decrypt:
		w.randomBits += 4*must(f.releasable().Encrypt()).FloodBits() - errorBits
		w.rows += primes
	case refresh:
		w.randomBits += f.publicBits(last) + 4*must(f.meta().Encrypt()).MaskBits()
		w.rows += first.Basis.Len()
	}
	return w
}

// combineWork: every share is read once, and the outcome written once.
func (f *fixture) combineWork(name string, sections []rlwe.Section, parties int) work {
	w := work{rows: (parties + 1) * rows(sections)}
	low, top := sections[0].Basis.Len(), sections[len(sections)-1]
	switch {
	case name == decrypt && f.Scheme == schemes.BFV: // c₀ is read, and one row written
		w.transforms, w.rows = low+1, w.rows+1
	case name == decrypt:
		w.rows += low
	case name == refresh: // c₀ is read, and two polynomials written
		w.transforms, w.randomBits = top.Basis.Len(), f.publicBits(top)
		w.rows += top.Basis.Len()
		if f.Scheme == schemes.BFV {
			w.transforms += low
		}
	}
	return w
}

func (f *fixture) schemeWork(name string) work {
	q, special := len(f.ring.Q), len(f.ring.P)
	exact := f.Scheme == schemes.BFV
	message := q
	if exact {
		message = 1
	}
	switch name {
	case "encode", "encode_real":
		if exact {
			return work{rows: 1, up: 1}
		}
		return work{transforms: q, rows: q, up: 1}
	case "decode", "decode_real":
		if exact {
			return work{rows: 1, down: 1}
		}
		return work{transforms: 1, rows: 1, down: 1}
	case "encrypt":
		extended := q + min(special, 1)
		return work{transforms: 3 * extended, randomBits: ternaryBits + 2*errorBits, rows: 2*extended + 2*q + message}
	case "decrypt":
		if exact {
			return work{transforms: q + 1, rows: 3*q + 1}
		}
		return work{rows: 4 * q}
	case "multiply":
		if exact { // four polynomials go to as many other primes, and three come back
			return work{transforms: (4+4)*q + (6+3)*q, rows: 7 * q}
		}
		return work{rows: 7 * q}
	case "rescale":
		return work{transforms: 2 * q, rows: 4*q - 2*f.ring.Step}
	}
	key := rlwe.Section{Basis: f.ring.Extended(q - 1), Count: len(f.ring.Digits(q - 1))}
	keyRows := rows([]rlwe.Section{key})
	w := work{transforms: keyRows + 2*(q+special), rows: 5*q + 2*keyRows}
	if name == "rotate" { // half the key is common polynomials
		w.rows, w.randomBits = 4*q+keyRows, f.publicBits(key)
	}
	return w
}
