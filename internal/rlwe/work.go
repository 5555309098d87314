package rlwe

import (
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/witan-fhe/witan/internal/backend"
)

// Ring is a parameter set on a backend.
type Ring struct {
	*Params
	Backend backend.Backend
	Ops     backend.Ring
}

// onCPU reports whether the ring's memory is the host's.
func (r *Ring) onCPU() bool { return r.Backend.Name() == "cpu" }

// Work is a sequence of backend calls that stops at the first error, and the
// memory that it allocates. End must be called.
type Work struct {
	*Ring
	err   error
	owned []owned
	few   [3]owned // the start of owned
	terms *termSpace
}

// termSpace spares a short call the allocation of its terms, which would take as long as the rest of its work on the host.
type termSpace struct {
	terms [48]backend.Term
	used  int
}

var termSpaces = sync.Pool{New: func() any { return new(termSpace) }}

type owned struct {
	polys        backend.Polys
	keep, secret bool
}

// Begin starts a sequence.
func (r *Ring) Begin() *Work {
	w := &Work{Ring: r}
	w.owned = w.few[:0]
	return w
}

// End frees the scratch memory, and after an error the results too.
func (w *Work) End() error {
	for _, o := range w.owned {
		switch {
		case o.keep && w.err == nil:
		case o.secret:
			w.Erase(o.polys)
		default:
			o.polys.Free()
		}
	}
	if s := w.terms; s != nil {
		clear(s.terms[:s.used])
		s.used = 0
		termSpaces.Put(s)
	}
	w.owned, w.terms = nil, nil
	return w.err
}

// Fail stops the sequence, if err is not nil.
func (w *Work) Fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// Failed reports whether the sequence has stopped.
func (w *Work) Failed() bool { return w.err != nil }

// Err returns the error that stopped the sequence, if any.
func (w *Work) Err() error { return w.err }

// Do makes a backend call, unless the sequence has stopped.
func (w *Work) Do(call func() error) {
	if w.err == nil {
		w.err = call()
	}
}

// Temp allocates scratch polynomials.
func (w *Work) Temp(basis backend.Basis, count int) backend.Polys {
	return w.alloc(basis, count, backend.OnDevice)
}

// Secret allocates scratch polynomials that End erases.
func (w *Work) Secret(basis backend.Basis, count int) backend.Polys {
	p := w.Temp(basis, count)
	if w.err == nil {
		w.owned[len(w.owned)-1].secret = true
	}
	return p
}

// New allocates a result, which outlives a successful sequence.
func (w *Work) New(basis backend.Basis, count int) backend.Polys {
	p := w.Temp(basis, count)
	w.Keep(p)
	return p
}

// Keep turns scratch memory into a result. It reports whether p was scratch.
func (w *Work) Keep(p backend.Polys) bool {
	i := slices.IndexFunc(w.owned, func(o owned) bool { return o.polys.Buf == p.Buf })
	if i >= 0 {
		w.owned[i].keep = true
	}
	return i >= 0
}

// headroom is how many polynomials of device memory keys leave for computing.
const headroom = 24

// Roomy is Temp for keys: it uses host memory when the device is nearly full.
func (w *Work) Roomy(basis backend.Basis, count int) backend.Polys {
	if w.err != nil || w.onCPU() || count == 1 {
		return w.Temp(basis, count)
	}
	spare, err := w.Ops.Alloc(w.Extended(w.Top()), headroom, backend.OnDevice)
	if err == nil {
		defer spare.Free()
		var p backend.Polys
		if p, err = w.Ops.Alloc(basis, count, backend.OnDevice); err == nil {
			w.owned = append(w.owned, owned{polys: p})
			return p
		}
	}
	return w.alloc(basis, count, backend.OnHost)
}

func (w *Work) alloc(basis backend.Basis, count int, place backend.Place) backend.Polys {
	if w.err == nil {
		p, err := w.Ops.Alloc(basis, count, place)
		if _, full := errors.AsType[*backend.MemoryError](err); full {
			runtime.GC() // values that their owners dropped without Free
			p, err = w.Ops.Alloc(basis, count, place)
		}
		if w.err = err; err == nil {
			w.owned = append(w.owned, owned{polys: p})
			return p
		}
	}
	return backend.Unstored(basis, count)
}

// Eval sets dst to the form, and returns dst.
func (w *Work) Eval(dst backend.Polys, form backend.Form) backend.Polys {
	if w.err == nil {
		w.err = w.Ops.Eval(dst, form)
	}
	return dst
}

// Set sets dst to the sum of the terms, and returns dst.
func (w *Work) Set(dst backend.Polys, terms ...backend.Term) backend.Polys {
	return w.Eval(dst, backend.Form{Terms: terms})
}

// Erase overwrites and frees a secret.
func (r *Ring) Erase(p backend.Polys) {
	if p.Buf != nil {
		_ = r.Ops.Eval(p, backend.Form{}) // it fails only once the backend, and its memory, are gone
		p.Free()
	}
}

// Room returns no terms, with room for n. They last until End.
func (w *Work) Room(n int) []backend.Term {
	if w.terms == nil {
		w.terms = termSpaces.Get().(*termSpace)
	}
	s := w.terms
	if s.used+n > len(s.terms) {
		return make([]backend.Term, 0, n)
	}
	s.used += n
	return s.terms[s.used-n : s.used-n : s.used]
}

// Terms returns a term for each addend, with room for one more.
func Terms(addends ...backend.Polys) []backend.Term {
	return termsIn(make([]backend.Term, 0, len(addends)+1), addends)
}

// Terms is the same in memory that lasts until End.
func (w *Work) Terms(addends ...backend.Polys) []backend.Term {
	return termsIn(w.Room(len(addends)+1), addends)
}

func termsIn(room []backend.Term, addends []backend.Polys) []backend.Term {
	terms := room[:len(addends)]
	for i := range addends {
		terms[i].X.Polys = addends[i]
	}
	return terms
}

// Times is the term x·y.
func Times(x, y backend.Polys) backend.Term { return backend.Term{X: backend.Of(x), Y: backend.Of(y)} }

// Leading is a Term.Only that confines a term to the first n of count polynomials.
func Leading(basis backend.Basis, n, count int) []backend.Basis {
	if n >= count {
		return nil
	}
	only := make([]backend.Basis, count)
	for k := range n {
		only[k] = basis
	}
	return only
}

// Draw is the noise of a distribution, from polynomial first of the key's stream.
func Draw(d backend.Distribution, key [32]byte, first int) backend.Noise {
	return backend.Noise{Distribution: d, Stream: backend.Stream{Key: key, First: uint64(first)}}
}

// Uniform is the operand of uniform polynomials, from polynomial first of the key's stream.
func Uniform(key [32]byte, first int) backend.Operand {
	return backend.Operand{Uniform: &backend.Stream{Key: key, First: uint64(first)}}
}

// Ternary sets dst to the small secret that key determines, and returns dst.
func (w *Work) Ternary(dst backend.Polys, key [32]byte) backend.Polys {
	return w.Eval(dst, backend.Form{Noise: []backend.Noise{Draw(backend.Ternary, key, 0)}})
}
