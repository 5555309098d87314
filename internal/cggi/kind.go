package cggi

// Kind is how a sample encodes its value.
type Kind uint8

// The kinds, and the phase of the value v.
const (
	Bit    Kind = iota + 1 // v/4 − 1/8
	Nibble                 // v/32
	Block                  // v/16
)

// Eighth is 1/8 of the modulus 2^32.
const Eighth = 1 << 29

// Word is the phase of v.
func (k Kind) Word(v uint8) uint32 {
	switch k {
	case Bit:
		return uint32(v)*2*Eighth - Eighth
	case Nibble:
		return uint32(v) << 27
	}
	return uint32(v) << 28
}

// Value is the value whose phase is nearest to word.
func (k Kind) Value(word uint32) uint8 {
	switch k {
	case Bit:
		return uint8(^word >> 31)
	case Nibble:
		return uint8((word+1<<26)>>27) % 16
	}
	return uint8((word + 1<<27) >> 28)
}

// Width is how many bits a value of the kind has.
func (k Kind) Width() int {
	if k == Bit {
		return 1
	}
	return 4
}
