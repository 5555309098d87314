package shares

import (
	"fmt"
	"math"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/jobs/compute"
)

// A product waits in a session's queue, so that all which do not depend on one another share their messages.
type product struct {
	// Those of a product entry by entry are complex: the upper half of their rows has the real parts.
	left, right, result *Matrix
	byEntry             bool
}

// slack is the part of a product's bound that covers its error. At worst the noise is 2^-18 of the bound; see ring.go.
const slack = 1 + 0x1p-12

// fullQueue is how many entries of operands the queue takes before it is sent. That bounds the size of a message.
const fullQueue = 1 << 18

func (s *Session) queue(p *product, rows, cols int, norm, peak float64) *Matrix {
	entries := 0
	for _, q := range s.queued {
		entries += q.left.size() + q.right.size()
	}
	if max(p.left.round, p.right.round) > s.rounds || entries > fullQueue {
		s.exchange()
	}
	p.result = s.derive(rows, cols, norm*slack, peak*slack, func([]wide) {})
	p.result.round, s.queued = s.rounds+1, append(s.queued, p)
	return p.result
}

// Mul returns the matrix product a·b.
func (a *Matrix) Mul(b *Matrix) *Matrix {
	return a.s.queue(&product{left: a, right: b}, a.Rows, b.Cols, a.Norm*b.Norm, a.Norm*b.Norm)
}

// Squares returns the sum of the entries' squares.
func (a *Matrix) Squares() *Matrix { return a.Reshape(a.size()).Mul(a.Reshape(1)) }

// timesComplex multiplies complex matrices entry by entry. Each has its real parts in the upper half of its rows.
// The moduli of a's entries are at most peak.
func timesComplex(a, b *Matrix, peak float64) *Matrix {
	return a.s.queue(&product{left: a.Assume(peak*math.Sqrt(float64(a.size()/2)), peak), right: b, byEntry: true}, b.Rows, b.Cols, peak*b.Norm, 2*peak*b.Peak)
}

// Times multiplies each row of a, entry by entry, by a single row. It costs least if that has a low Peak.
func (a *Matrix) Times(row *Matrix) *Matrix {
	// Two rows of a travel as one of complex numbers.
	half := (a.Rows + 1) / 2
	pairs := a.gather(2*half, a.Cols, 1, func(i, j int) int {
		if i >= a.Rows {
			return -1
		}
		return i*a.Cols + j
	})
	factors := row.gather(2*half, a.Cols, half, func(i, j int) int {
		if i >= half {
			return -1
		}
		return j
	})
	product := timesComplex(factors, pairs, row.Peak).Slice(0, a.Rows)
	return product.Assume(product.Norm, a.Peak*row.Peak*slack)
}

// Product multiplies rows entry by entry, in as few rounds as there can be.
func Product(rows ...*Matrix) *Matrix { return inPairs(rows, (*Matrix).Times) }

func inPairs(factors []*Matrix, times func(a, b *Matrix) *Matrix) *Matrix {
	for len(factors) > 1 {
		factors = append(factors[2:], times(factors[0], factors[1]))
	}
	return factors[0]
}

// withLater returns the queued products, and those of the next stage of the work that is in no hurry.
func (s *Session) withLater() []*product {
	queued := s.queued
	if s.queued = nil; len(s.later) > 0 && s.laterFrom <= s.rounds {
		s.later[0]()
		s.later = s.later[1:]
	}
	return append(queued, s.queued...)
}

// inNoHurry has the coming exchanges each take along one stage of some work on a matrix, which thus costs no messages of its own.
// A stage queues products of what the earlier ones have made. Finish takes the stages that are left. Other such work is given up.
func (s *Session) inNoHurry(from *Matrix, stages []func()) (finish func()) {
	s.later, s.laterFrom = stages, from.round
	return func() {
		left := s.later
		s.later = nil
		for _, stage := range left {
			stage()
		}
	}
}

// exchange computes the queued products. The other owners send their polynomials to the first, with
// their masked shares of the products before. The first adds its own, and returns the sums.
func (s *Session) exchange() {
	if len(s.queued) == 0 {
		return
	}
	queued := s.withLater()
	s.queued, s.rounds = nil, s.rounds+1
	if s.alone {
		for _, p := range queued {
			s.inTheClear(p)
		}
		return
	}
	r := s.newRound(queued)
	defer r.end()
	var own []byte
	if s.holds() && s.self > 0 {
		own = r.contribute(nil)
	}
	if others := s.gather(own, r.bytes()); s.holds() && s.self == 0 {
		own = r.contribute(others)
	}
	owners := s.circle.Owners
	contents := s.deliver([]compute.Parcel{{From: owners[0], To: owners[1:], Size: r.bytes(), Derived: true}}, own, r.seconds(), r.memory())
	if s.holds() && s.self > 0 {
		own = contents[0]
	}
	s.unopened = r.multiply(own)
}

// gather sends the first owner each other's masked shares of the unopened products, and so many bytes more, which it returns there.
func (s *Session) gather(own []byte, size int) (others [][]byte) {
	var masked [][]byte
	unopened, length := s.unopened, 0
	s.unopened = nil
	for _, o := range unopened {
		if length += o.count * wordBytes; s.holds() && s.self > 0 {
			masked = append(masked, o.masked)
		}
	}
	owners := s.circle.Owners
	parcels := lists.Map(owners[1:], func(owner string) compute.Parcel {
		return compute.Parcel{From: owner, To: owners[:1], Size: length + size, Derived: true}
	})
	others = s.deliver(parcels, slices.Concat(append(masked, own)...), 0, 0)
	for _, o := range unopened {
		if s.holds() && s.self == 0 {
			o.open(others)
		}
	}
	return others
}

func (s *Session) deliver(parcels []compute.Parcel, own []byte, seconds float64, memory int64) (contents [][]byte) {
	if s.err == nil {
		contents, s.err = s.circle.Deliver(parcels, own, seconds, memory)
	}
	return contents
}

// Settle completes all products. A program calls it before the body of a loop ends, so that a plan counts each there.
func (s *Session) Settle() error {
	if s.exchange(); s.unopened != nil {
		s.gather(nil, 0)
	}
	return s.err
}

// inTheClear computes a product where one share is the whole value.
func (s *Session) inTheClear(p *product) {
	if s.fail(s.m.Err()); !s.holds() {
		return
	}
	s.check(p.left)
	s.check(p.right)
	x, y, z := p.left.share(), p.right.share(), p.result.share()
	if half := len(z) / 2; p.byEntry {
		for i := range half {
			a := complex(x[i].float(), x[half+i].float()) * complex(y[i].float(), y[half+i].float())
			z[i], z[half+i] = wide{hi: real(a)}, wide{hi: imag(a)}
		}
		return
	}
	for at, entry := range x {
		addMultiple(z[at/p.left.Cols*p.right.Cols:][:p.right.Cols], y[at%p.left.Cols*p.right.Cols:], entry.float())
	}
}

// check fails a run without encryption in which a matrix exceeds its bounds.
func (s *Session) check(a *Matrix) {
	if !s.circle.Plain {
		return
	}
	squares, peak := 0.0, 0.0
	for _, x := range a.share() {
		squares, peak = squares+x.hi*x.hi, max(peak, math.Abs(x.hi))
	}
	if !(math.Sqrt(squares) <= a.Norm*slack && peak <= a.Peak*slack) {
		s.fail(fmt.Errorf("%w: a %d × %d matrix of shares exceeds its bounds, %.3g and %.3g", compute.ErrAssumption, a.Rows, a.Cols, a.Norm, a.Peak))
	}
}
