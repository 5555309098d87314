package schemes

import (
	"fmt"
	"math"
)

// WithParties describes the same value once the group has grown to that many
// parties. A smaller number changes nothing.
func (m Meta) WithParties(parties int) Meta {
	m.setting.Parties = max(m.setting.Parties, min(parties, MaxParties))
	return m
}

// Release describes the result of a collective decryption or key switch at m's
// level. It fails if flooding would overflow, or leave no bit of a CKKS value.
func (m Meta) Release() (Meta, error) {
	if err := m.usable("a release", 1, 1); err != nil {
		return Meta{}, err
	}
	if need := sum(m.bound*m.scale, m.setting.flooded(m.noise)); !(need < m.capacity()) {
		return Meta{}, m.noRoom("flooding", need)
	}
	m.flood = floodBits(m.noise)
	if m.Tolerance() >= max(m.bound, 1) {
		return Meta{}, fmt.Errorf("%w: flooding would leave values up to %g with errors up to %g", ErrNoRoom, m.bound, m.Tolerance())
	}
	return m, nil
}

// FloodBits is the width of the uniform integers that each party adds, four to a
// coefficient, in a release of m or a refresh of BFV.
func (m Meta) FloodBits() int { return floodBits(m.noise) }

// MaskBits is the like width of the mask in a refresh of CKKS, which hides message and noise.
func (m Meta) MaskBits() int { return floodBits(m.content()) }

// content bounds the Euclidean norm of what a refresh must hide.
func (m Meta) content() float64 { return sum(m.bound*m.scale*1.000001, m.noise) }

// Refresh describes the result of a collective refresh from m's level: the same
// values and scale at the top level. If there is no room for the mask, the error
// names the level that has.
func (m Meta) Refresh() (Meta, error) {
	if err := m.usable("a refresh", 1, 1, BFV, CKKS); err != nil {
		return Meta{}, err
	}
	s, from := m.setting, m.level
	for need := s.flooded(m.content()); !(need < m.capacity()); m.level++ {
		if m.level == s.Preset.TopLevel() {
			return Meta{}, m.noRoom("a refresh", need)
		}
	}
	if m.level != from {
		return Meta{}, fmt.Errorf("%w: a refresh of values up to %g at scale 2^%.0f needs level %d, but they are at level %d",
			ErrNoRoom, m.bound, math.Log2(m.scale), m.level, from)
	}
	m.level = s.Preset.TopLevel()
	if m.scheme == BFV {
		m.noise = sum(s.noise().Norm(s.noise().KeyVariance()), float64(s.Parties+1)*s.quantization())
	} else {
		m.noise = sum(m.noise, s.noise().Norm(2*s.noise().KeyVariance()))
	}
	return m.fit("a refresh")
}

// ForRelease is m at the lowest level from which it can be released.
func (m Meta) ForRelease() (Meta, error) { return m.lowest(Meta.Release) }

// ForRefresh is m at the lowest level from which it can be refreshed.
func (m Meta) ForRefresh() (Meta, error) { return m.lowest(Meta.Refresh) }

func (m Meta) lowest(protocol func(Meta) (Meta, error)) (Meta, error) {
	for level := range m.level {
		if low, err := m.Lower(level); err == nil {
			if _, err := protocol(low); err == nil {
				return low, nil
			}
		}
	}
	if _, err := protocol(m); err != nil {
		return Meta{}, err
	}
	return m, nil
}
