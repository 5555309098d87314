// Package shares computes on matrices of real numbers that nobody knows. Each of some owners holds
// an additive share of every entry, and all of them together are needed to learn anything of it.
// The owners must follow the protocol.
//
// Sums and public linear maps are applied to the shares, with no message. A product takes two
// polynomials from each owner, which are Ring-LWE samples under secrets that serve once; see ring.go. It leaves
// the owners with shares modulo the ring's modulus. They turn those into real numbers again by
// opening the product plus wide random masks to the first owner; see masks.go.
//
// Only the masks depend on the data: their width follows from a public bound, which every [Matrix]
// carries. A run without encryption checks each bound that a mask would rest on.
//
// A share is about 2^42 times as large as its value. So a public number that multiplies one must have
// the same bits at every node: derive it with package portable, and convert each product before adding to it.
package shares

import (
	"cmp"
	"slices"

	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/schemes"
)

// A Session is one node's part in a computation on shares. All members make the same calls, owners or not.
// Operations return no error. The first is remembered, and comes back from [Session.Under] and [Session.Release].
type Session struct {
	m      *compute.Machine
	circle *compute.Circle
	// self is this node's place among the owners. It is -1 where no share is held: in a plan, and at other members.
	self int
	// alone says that one share is the whole value: there is one owner, or the run is without encryption.
	alone bool
	err   error

	ring   *rlwe.Ring
	fine   bool
	common [32]byte   // the seed of the common polynomial
	pairs  [][32]byte // a key for each other owner, by place
	drawn  uint64     // how many secrets and masks there have been
	// residues is host memory for polynomials, which each round uses again.
	residues []uint64

	// rounds counts the exchanges of products so far. Queued waits for the next, and the
	// products of the last are unopened until the first owner has the others' masked shares.
	rounds   int
	queued   []*product
	unopened []*opening
	// later has the stages of work that is in no hurry. It can begin once there have been laterFrom exchanges.
	later     []func()
	laterFrom int
}

const note = "The parties that give data compute on additive shares, which stay hidden unless all of them collude, or enough members to decrypt. " +
	"That trusts the members: one who alters its program can spoil the result, or learn more. The result holds the products' small errors."

// NewSession has some owners agree on the keys of their masks. It blocks until the group has done so.
func NewSession(m *compute.Machine, owners []string) (*Session, error) {
	circle, err := m.Convene(owners, note)
	if err != nil {
		return nil, err
	}
	s := &Session{m: m, circle: circle, self: slices.Index(circle.Owners, circle.Self), alone: circle.Plain || len(owners) == 1}
	if circle.Plain {
		s.self = 0
	}
	if s.alone {
		return s, nil
	}
	ev, err := schemes.NewEvaluator(circle.Backend, schemes.Setting{Preset: schemes.Presets()[0], Parties: 1})
	if err != nil {
		return nil, err
	}
	s.ring = ev.Inner()
	return s, s.agreeOnKeys()
}

// Fine makes later products exact to about 2^-60 of their bounds where it was 2^-44, for a quarter more bytes, or undoes that.
func (s *Session) Fine(fine bool) {
	s.exchange()
	s.fine = fine
}

// Close erases the session's secrets.
func (s *Session) Close() {
	clear(s.circle.Secret[:])
	clear(s.pairs)
}

func (s *Session) fail(err error) { s.err = cmp.Or(s.err, err) }

// holds reports whether this node has shares to compute on.
func (s *Session) holds() bool { return s.self >= 0 && s.err == nil }

// draw returns a number that no other secret or mask of the session has. All nodes draw alike.
func (s *Session) draw() uint64 {
	s.drawn++
	return s.drawn
}
