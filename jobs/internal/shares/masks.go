package shares

import (
	"crypto/hpke"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/safeguard"
	"github.com/witan-fhe/witan/jobs/compute"
)

// This file turns shares of a product modulo Q into shares that are real numbers. Each owner but the
// first adds an integer mask to its share, and sends that to the first, who adds all of them to its own.
// The sum is the product plus the masks, with no multiple of Q. That is the first owner's share, and minus
// its mask is another's. Masks that add up to zero hide the messages, so that only their sum shows.

// hidingBits is the statistical security of the masks. As with the flooding of a decryption, the centred sum of four
// uniform integers of w bits hides a vector whose norm is at most 2^(w − 40), to a distance of 2^-40.
const hidingBits = 40

// maskBits is that w. The masks of all owners and the product stay under 2^127.
func (s *Session) maskBits() int { return 126 - bits.Len(uint(len(s.circle.Owners)-1)) }

// An opening is the kept coefficients of some products, between their computation and the first owner's sum.
type opening struct {
	count  int
	id     uint64
	finish func(share []wide)
	// The first owner keeps its share, and the others their message.
	kept   []word
	masked []byte
}

// mask takes this owner's share of an opening's coefficients.
func (s *Session) mask(o *opening, kept []word) {
	if s.addZero(kept, o.id); s.self == 0 {
		o.kept = kept
		return
	}
	high, share := s.maskBits()-64, make([]wide, len(kept))
	o.masked = make([]byte, len(kept)*wordBytes)
	inPieces(len(kept), func(from, to int) {
		random := rand.NewChaCha8(rlwe.Derive(&s.circle.Secret, "a mask on a product of shares", o.id, uint64(from)))
		for i := from; i < to; i++ {
			mask := word{}.minus(word{hi: 2 << high})
			for range 4 {
				mask = mask.plus(word{random.Uint64() >> (64 - high), random.Uint64()})
			}
			mask = safeguard.Kept("masks on a product of shares", mask)
			z := kept[i].plus(mask)
			share[i] = word{}.minus(mask).signed()
			binary.LittleEndian.PutUint64(o.masked[i*wordBytes:], z.lo)
			binary.LittleEndian.PutUint64(o.masked[i*wordBytes+8:], z.hi)
		}
	})
	o.finish(share)
}

// open has the first owner add the others' masked shares to its own. It takes them off the front of their messages.
func (o *opening) open(messages [][]byte) {
	share := make([]wide, o.count)
	inPieces(o.count, func(from, to int) {
		for i := from; i < to; i++ {
			z := o.kept[i]
			for _, message := range messages {
				z = z.plus(word{binary.LittleEndian.Uint64(message[i*wordBytes+8:]), binary.LittleEndian.Uint64(message[i*wordBytes:])})
			}
			share[i] = z.signed()
		}
	})
	for k := range messages {
		messages[k] = messages[k][o.count*wordBytes:]
	}
	o.finish(share)
}

// addZero adds uniform words whose sum over the owners is zero. Each pair of owners has a stream, which one adds and the other subtracts.
func (s *Session) addZero(words []word, id uint64) {
	inPieces(len(words), func(from, to int) {
		for other := range s.pairs {
			if other == s.self || safeguard.Removed("masks that add up to zero") {
				continue
			}
			random := rand.NewChaCha8(rlwe.Derive(&s.pairs[other], "a mask of two owners", id, uint64(from)))
			for i := from; i < to; i++ {
				if mask := (word{random.Uint64(), random.Uint64()}); other < s.self {
					words[i] = words[i].minus(mask)
				} else {
					words[i] = words[i].plus(mask)
				}
			}
		}
	})
}

// These are the sizes of a public key of ML-KEM-768 with X25519, and of 32 bytes that are sealed to one.
const publicKeySize, sealedKeySize = 1216, 1120 + 32 + 16

// agreeOnKeys gives each pair of owners a key, which the earlier seals for the later. The common polynomial derives from their public keys.
func (s *Session) agreeOnKeys() error {
	kem, kdf, aead, info := hpke.MLKEM768X25519(), hpke.HKDFSHA256(), hpke.AES256GCM(), []byte("witan/shares/pair")
	seed := rlwe.Derive(&s.circle.Secret, "a key for sealed keys")
	private, err := kem.DeriveKeyPair(seed[:])
	if err != nil {
		return err
	}
	owners := s.circle.Owners
	var public, sealed []compute.Parcel
	for i, owner := range owners {
		public = append(public, compute.Parcel{From: owner, To: lists.Without(owners, owner), Size: publicKeySize})
		if later := owners[i+1:]; len(later) > 0 {
			sealed = append(sealed, compute.Parcel{From: owner, To: later, Size: len(later) * sealedKeySize})
		}
	}
	own := private.PublicKey().Bytes()
	keys := s.deliver(public, own, 0, 0)
	var parcel []byte
	if s.holds() {
		keys[s.self] = own
		s.common, s.pairs = sha256.Sum256(slices.Concat(keys...)), make([][32]byte, len(owners))
		// A node that returns to an older copy of its disk has its secret again, and may not know that it has used it. Two samples with
		// one s and e under different common polynomials would give s away, and then the data. So all that follows depends on every key.
		all := safeguard.Kept("the secrets of shares depend on every owner's", s.common)
		s.circle.Secret = rlwe.Derive(&s.circle.Secret, string(all[:]))
		for other := s.self + 1; other < len(owners); other++ {
			s.pairs[other] = rlwe.Derive(&s.circle.Secret, "the key of two owners", uint64(other))
			key, err := kem.NewPublicKey(keys[other])
			if err != nil {
				return fmt.Errorf("the key of %s: %w", owners[other], err)
			}
			box, err := hpke.Seal(key, kdf, aead, info, s.pairs[other][:])
			if err != nil {
				return err
			}
			parcel = append(parcel, box...)
		}
	}
	boxes := s.deliver(sealed, parcel, 0, 0)
	for other := 0; other < s.self && s.err == nil; other++ {
		key, err := hpke.Open(private, kdf, aead, info, boxes[other][(s.self-other-1)*sealedKeySize:][:sealedKeySize])
		if err != nil {
			return fmt.Errorf("the key that %s sealed: %w", owners[other], err)
		}
		copy(s.pairs[other][:], key)
	}
	return s.err
}
