package protocol

import (
	"fmt"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/cggi"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/schemes"
)

// The last rounds make the keys, which are linear in the tables. A party's share
// has its masks and its noise. Each node then adds what the opened totals give, but
// for those of the products if a combiner has them in its share; see [CeremonyLedBy].

// roundBytes is the size up to which a round takes several parts of a key.
const roundBytes = 32 << 20

// keySteps puts the parts of the keys into rounds.
func (c *ceremony) keySteps() (steps []step) {
	parts := c.params.Parts()
	for from, to := 0, 0; from < len(parts); from = to {
		key, size := parts[from].Key, 0
		for to < len(parts) && (to == from || (parts[to].Key == key && size+parts[to].Size <= roundBytes)) {
			size, to = size+parts[to].Size, to+1
		}
		first, own := from, parts[from:to]
		s := step{build: func() (*Round, error) { return c.keyRound(first, own) }, size: size, optional: key != cggi.PublicKey}
		if key == cggi.SwitchKey {
			s.build = func() (*Round, error) { return c.switchRound(first, own[0]) }
			s.size = helperPreset().Inner().Ring.PackedSize(carrier, blocksOf(own[0].Rows, helperN))
		}
		steps = append(steps, s)
	}
	return steps
}

// addend is one term of the sums that give the tables: a party's, which is secret,
// or for a nil party the opened totals.
type addend struct {
	*ceremony
	party *Participant
	drawn map[block][]int64 // by table and row
}

func (c *ceremony) addendOf(p *Participant) *addend { return &addend{c, p, map[block][]int64{}} }

func (a *addend) erase() {
	for _, row := range a.drawn {
		clear(row)
	}
}

// hasTotals reports whether a table's opened totals are part of this addend.
func (a *addend) hasTotals(t table) bool {
	if t == secrets || a.combiner == 0 {
		return a.party == nil
	}
	return a.party != nil && a.party.self == a.combiner
}

func (a *addend) row(t table, i int) []int64 {
	if a.party == nil && a.hasTotals(t) {
		return a.totals[t][i]
	}
	row := a.drawn[block{t, i}]
	if row == nil {
		_, length := a.extent(t)
		if row = make([]int64, length); a.party != nil {
			a.mask(a.party, t, i, row)
		}
		for j := range row {
			row[j] = -row[j]
		}
		if a.hasTotals(t) {
			for j, total := range a.totals[t][i] {
				row[j] += total
			}
		}
		a.drawn[block{t, i}] = row
	}
	return row
}

func (a *addend) x() []int64 { return a.row(secrets, 0)[:a.d+a.d/2] }
func (a *addend) z() []int64 { return a.row(secrets, 0)[a.d+a.d/2:][:a.zBits] }

// message writes the coefficients of message m of a key, as [cggi.Key] lists them, into zeros.
func (a *addend) message(key cggi.Key, m int, dst []int64) {
	switch key {
	case cggi.RotationKey:
		rank := a.params.Rank
		p, choice, step := m%(rank+1), m/(rank+1)%3, m/(rank+1)/3
		add := func(i int, sign int64) {
			values := a.x()[i : i+1]
			if p > 0 {
				values = a.row(timesZ, i)[(p-1)*len(dst):][:len(dst)]
			}
			for j, value := range values {
				dst[j] += sign * value
			}
		}
		if pair := a.d + step; choice == 2 {
			add(pair, 1)
		} else {
			add(2*step+choice, 1)
			add(pair, -1)
		}
	case cggi.SquashKey:
		if m%2 == 0 {
			dst[0] = a.x()[m/2]
		} else {
			copy(dst, a.row(timesS, m/2))
		}
	case cggi.TraceKey:
		n, g := len(dst), int(a.params.TraceElement(m))
		for j, value := range a.z() {
			dst[j*g%n] = value * int64(1-2*(j*g/n%2))
		}
	case cggi.SquareKey:
		row := a.row(square, 0)
		for j := range dst {
			dst[j] = row[j*(len(row)/len(dst))]
		}
	}
}

// integers returns secret polynomials in evaluation form. Each call of fill gets zeros for the coefficients of one.
func integers(w *rlwe.Work, count int, fill func(k int, coefficients []int64)) backend.Polys {
	values, words := make([]int64, w.N), make([]uint64, 0, count*len(w.Q)*w.N)
	defer clear(words[:cap(words)])
	for k := range count {
		fill(k, values)
		for _, q := range w.Q {
			for _, value := range values {
				rest := value % int64(q)
				words = append(words, uint64(rest+rest>>63&int64(q)))
			}
		}
		clear(values)
	}
	polys := w.Secret(w.At(w.Top()), count)
	w.Do(func() error { return w.Ops.Write(polys, words) })
	w.Do(func() error { return w.Ops.NTT(polys, polys) })
	return polys
}

// bodies returns the form of the addend's share of rows that hold whole messages of a key under z or S.
func (a *addend) bodies(w *rlwe.Work, rows cggi.Part) backend.Form {
	var key, messages backend.Polys
	switch {
	case rows.Key != cggi.SquashKey:
		key = integers(w, a.params.Rank, func(k int, dst []int64) { copy(dst, a.z()[k*len(dst):]) })
	case a.party != nil:
		key = a.party.secret.Poly
	default:
		key = w.Set(w.Temp(w.At(w.Top()), 1))
	}
	if levels := a.params.Gadget(rows.Key).Levels; rows.Key != cggi.PublicKey {
		messages = integers(w, rows.Rows/levels, func(k int, dst []int64) { a.message(rows.Key, rows.First/levels+k, dst) })
	}
	noise := a.noise()
	defer clear(noise[:])
	form := a.params.Bodies(rows, &a.seed, key, messages, noise)
	if a.party == nil || safeguard.Removed("noise of the TFHE keys") {
		form.Noise = nil
	}
	return form
}

// noise is the key of a party's noise in all the keys.
func (a *addend) noise() *[32]byte {
	key := new([32]byte)
	if a.party != nil {
		*key = rlwe.Derive(a.party.seed(), "key noise")
	}
	return key
}

// keyRound makes parts of one key under z or S, the first of which has the given index.
func (c *ceremony) keyRound(first int, parts []cggi.Part) (*Round, error) {
	c.freeHelper()
	key, ring := parts[0].Key, c.ring.Main
	if key == cggi.SquashKey {
		ring = c.ring.Release
	}
	r, err := roundOn(ring, schemes.Setting{Parties: c.parties()}, c.attempt, "TFHE keys", uint64(first))
	if err != nil {
		return nil, err
	}
	q := ring.At(ring.Top())
	message := ring.Ring.PackedSize(q, c.params.Gadget(key).Levels)
	for _, part := range parts {
		r.addSection(q, part.Rows, partBytes/message*message)
	}
	write := func(w *rlwe.Work, p *Participant, dst backend.Polys, section, from int, addends ...backend.Polys) {
		a := c.addendOf(p)
		defer a.erase()
		if key != cggi.PublicKey && a.hasTotals(timesS) && (c.totals[timesZ] == nil || c.totals[timesS] == nil) {
			w.Fail(fmt.Errorf("%w: the combiner of a TFHE ceremony has skipped a round", schemes.ErrMismatch))
			return
		}
		form := a.bodies(w, cggi.Part{Key: key, First: parts[section].First + from, Rows: dst.Count})
		for _, polys := range addends {
			form.Terms = append(form.Terms, backend.Term{X: backend.Of(polys.Slice(from, from+dst.Count))})
		}
		w.Eval(dst, form)
	}
	c.write = func(w *rlwe.Work, p *Participant, dst backend.Polys, section, from int) {
		write(w, p, dst, section, from)
	}
	r.Inner().Finalize = func(w *rlwe.Work, addends [][]backend.Polys) *Outcome {
		o := new(Outcome)
		if c.skipped && key != cggi.PublicKey {
			return o
		}
		for i, part := range parts {
			o.Parts = append(o.Parts, KeyPart{first + i, make([]byte, part.Size)})
		}
		for i, at := range r.parts {
			own := ring.Begin()
			bodies := own.Temp(q, at.count)
			write(own, nil, bodies, at.section, at.from, addends[at.section]...)
			packed := o.Parts[at.section].Bodies[ring.Ring.PackedSize(q, at.from):][:r.PartSize(i)]
			own.Do(func() error { return own.Ops.Pack(packed, bodies) })
			w.Fail(own.End())
		}
		return o
	}
	return r, nil
}

// carrier is a 43-bit prime of the helper's ring. The words of the key-switching key travel
// as its residues and add without wrapping, since a fingerprint modulo 2^32 would
// miss an error in the top bit half the time (rule 7).
const carrier backend.Basis = 1 << 2

// switchBodies is the addend's share of the key-switching key.
func (a *addend) switchBodies() []uint32 {
	words := make([]uint32, 0, a.d+a.zBits)
	defer clear(words[:cap(words)])
	for _, values := range [][]int64{a.x()[:a.d], a.z()} {
		for _, value := range values {
			words = append(words, uint32(value))
		}
	}
	params, noise := *a.params, a.noise()
	defer clear(noise[:])
	if a.party == nil || safeguard.Removed("noise of the key-switching key") {
		params.Deviation = 0
	}
	return params.SwitchBodies(&a.seed, words[:a.d], words[a.d:], noise)
}

// switchRound makes the key-switching key, whose one part has the given index.
func (c *ceremony) switchRound(index int, part cggi.Part) (*Round, error) {
	r, err := newRound(c.helper, c.attempt, "the key-switching key")
	if err != nil {
		return nil, err
	}
	count := blocksOf(part.Rows, helperN)
	r.addSection(carrier, count, roundBytes)
	c.write = func(w *rlwe.Work, p *Participant, dst backend.Polys, _, _ int) {
		a, words := c.addendOf(p), make([]uint64, count*helperN)
		defer a.erase()
		for i, body := range a.switchBodies() {
			words[i] = uint64(body)
		}
		w.Do(func() error { return w.Ops.Write(dst, words) })
	}
	r.Inner().Finalize = func(w *rlwe.Work, addends [][]backend.Polys) *Outcome {
		if c.skipped {
			return new(Outcome)
		}
		bodies, sums := c.addendOf(nil).switchBodies(), make([]uint64, count*helperN)
		sum := w.Set(w.Temp(carrier, count), rlwe.Terms(addends[0]...)...)
		w.Do(func() error { return w.Ops.Read(sums, sum) })
		for i := range bodies {
			bodies[i] += uint32(sums[i])
		}
		return &Outcome{Parts: []KeyPart{{index, cggi.AppendWords(nil, bodies)}}}
	}
	return r, nil
}
