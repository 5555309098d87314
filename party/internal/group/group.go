// Package group describes who holds a collective key: the members' cards, the
// threshold and the combiner, and the file that carries them.
package group

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/witan-fhe/witan/internal/suggest"
	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/party/internal/identity"
	"github.com/witan-fhe/witan/schemes"
)

// ID hashes a group's description.
type ID [32]byte

// String gives the first 160 bits, which people compare.
func (id ID) String() string { return hex.EncodeToString(id[:20]) }

// UnmarshalText reads all 256 bits in hexadecimal.
func (id *ID) UnmarshalText(text []byte) error {
	raw, err := hex.DecodeString(string(text))
	if err != nil || len(raw) != len(id) {
		return errors.New("this id is damaged; get the file again")
	}
	copy(id[:], raw)
	return nil
}

// Group is the membership of one epoch.
type Group struct {
	Threshold int    `cbor:"1,keyasint" yaml:"threshold" required:"true"`
	Combiner  string `cbor:"2,keyasint" yaml:"combiner" required:"true"`
	// Members are sorted by name.
	Members []identity.Card `cbor:"3,keyasint" yaml:"members" required:"true"`
	// Epoch counts resharings. After one, Origin is the id of epoch 0, and Follows
	// that of the epoch before.
	Epoch   uint64 `cbor:"4,keyasint" yaml:"epoch"`
	Origin  ID     `cbor:"5,keyasint" yaml:"origin"`
	Follows ID     `cbor:"6,keyasint" yaml:"follows"`
}

// New returns a checked group of epoch 0. A threshold of 0 means all members.
func New(cards []identity.Card, combiner string, threshold int) (*Group, error) {
	g := &Group{Threshold: threshold, Combiner: combiner, Members: slices.Clone(cards)}
	if threshold == 0 {
		g.Threshold = len(cards)
	}
	slices.SortFunc(g.Members, func(a, b identity.Card) int { return strings.Compare(a.Name, b.Name) })
	return g, g.Check()
}

// Next returns the group that a resharing of g to these members would make.
func (g *Group) Next(cards []identity.Card, combiner string, threshold int) (*Group, error) {
	next, err := New(cards, combiner, threshold)
	if err != nil {
		return nil, err
	}
	next.Epoch, next.Origin, next.Follows = g.Epoch+1, g.Lineage(), g.ID()
	return next, next.CheckFollows(g)
}

// ID hashes the whole description, and with it every member's nonce.
func (g *Group) ID() ID { return wire.Hash("witan/group", g) }

// Lineage is the id that all epochs of a group share.
func (g *Group) Lineage() ID {
	if g.Epoch == 0 {
		return g.ID()
	}
	return g.Origin
}

// Names lists the members in group order.
func (g *Group) Names() []string {
	names := make([]string, len(g.Members))
	for i, c := range g.Members {
		names[i] = c.Name
	}
	return names
}

// Card finds a member.
func (g *Group) Card(name string) (identity.Card, bool) {
	i, ok := slices.BinarySearchFunc(g.Members, name, func(c identity.Card, name string) int { return strings.Compare(c.Name, name) })
	if !ok {
		return identity.Card{}, false
	}
	return g.Members[i], true
}

// Has reports whether a name is a member's. A nil group has no members.
func (g *Group) Has(name string) bool {
	if g == nil {
		return false
	}
	_, ok := g.Card(name)
	return ok
}

// Listeners lists who can combine, in the order of failover: the combiner, then
// the other members with an address. If none has one, the transport needs no
// addresses, and all can.
func (g *Group) Listeners() []string {
	addressed := slices.ContainsFunc(g.Members, func(c identity.Card) bool { return c.Address != "" })
	names := []string{g.Combiner}
	for _, c := range g.Members {
		if c.Name != g.Combiner && (c.Address != "" || !addressed) {
			names = append(names, c.Name)
		}
	}
	return names
}

// Check verifies the description and every card in it.
func (g *Group) Check() error {
	n := len(g.Members)
	switch {
	case n < 2:
		return fmt.Errorf("a group needs at least 2 parties, not %d", n)
	case n > schemes.MaxParties:
		return fmt.Errorf("a group has at most %d parties, not %d", schemes.MaxParties, n)
	case g.Threshold < 1 || g.Threshold > n:
		return fmt.Errorf("the threshold must be from 1 to the number of parties, %d, not %d", n, g.Threshold)
	case g.Epoch == 0 && (g.Origin != ID{} || g.Follows != ID{}):
		return errors.New("a group of epoch 0 follows no other")
	}
	owners := make(map[string]string)
	for i, c := range g.Members {
		if err := c.Check(); err != nil {
			return err
		}
		for _, mark := range []string{"name " + strings.ToLower(c.Name), "key " + string(c.SigningKey), "key " + string(c.NetworkKey), "address " + c.Address} {
			if other, taken := owners[mark]; taken && mark != "address " {
				what, _, _ := strings.Cut(mark, " ")
				return fmt.Errorf("the cards of %s and %s have the same %s", other, c.Name, what)
			}
			owners[mark] = c.Name
		}
		if i > 0 && g.Members[i-1].Name > c.Name {
			return errors.New("the members are not in the order of their names")
		}
	}
	combiner, ok := g.Card(g.Combiner)
	if !ok {
		return fmt.Errorf("the combiner %q is not a member%s", g.Combiner, suggest.Hint(g.Combiner, g.Names()))
	}
	if i := slices.IndexFunc(g.Members, func(c identity.Card) bool { return c.Address != "" }); i >= 0 && combiner.Address == "" {
		return fmt.Errorf("the combiner must listen, and the card of %s has no address; that of %s has", g.Combiner, g.Members[i].Name)
	}
	return nil
}

// CheckFollows verifies that a resharing can lead from previous to g.
func (g *Group) CheckFollows(previous *Group) error {
	if g.Epoch != previous.Epoch+1 || g.Follows != previous.ID() || g.Origin != previous.Lineage() {
		return errors.New("the new group does not follow from the previous one")
	}
	for _, c := range g.Members {
		for _, old := range previous.Members {
			related := strings.EqualFold(c.Name, old.Name) || bytes.Equal(c.SigningKey, old.SigningKey) || bytes.Equal(c.NetworkKey, old.NetworkKey)
			if related && !bytes.Equal(c.Signature, old.Signature) {
				return fmt.Errorf("the new card of %s shares a name or a key with that of %s; a new node needs a new name and new keys", c.Name, old.Name)
			}
		}
	}
	return nil
}

// Warnings says what the members should know before they agree to the group.
func (g *Group) Warnings() (warnings []string) {
	combiner, _ := g.Card(g.Combiner)
	switch {
	case combiner.Address == "":
		warnings = append(warnings, "no member listens, so the nodes can meet only inside a program that connects them; give the combiner an address with `witan init --listen`")
	case len(g.Listeners()) == 1:
		warnings = append(warnings, fmt.Sprintf("only %s listens, so no member can stand in for it: jobs wait while it is away", g.Combiner))
	}
	switch g.Threshold {
	case 1:
		warnings = append(warnings, "with a threshold of 1, any member alone can decrypt what the others send")
	case len(g.Members):
		warnings = append(warnings, "every member is needed for every job, and the keys are lost if one loses its home and its backups")
	}
	return warnings
}
