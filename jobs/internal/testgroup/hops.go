package testgroup

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
)

// Hop passes the ciphertexts on as they would travel, packed.
func (m *member) Hop(ctx context.Context, step int, hop compute.Hop, own compute.Own) ([]*schemes.Ciphertext, error) {
	metas := hop.Metas()
	packed, err := give(ctx, m, fmt.Sprint("hop", step, hop), []compute.Part{hop.Part}, own, func(byOwner [][]*schemes.Ciphertext) (packed [][]byte, err error) {
		packed = make([][]byte, len(metas))
		for i, ct := range byOwner[0] {
			if ct.Meta() != metas[i] {
				return nil, errors.New("a hop is not as it was described")
			}
			if packed[i], err = ct.Pack(); err != nil {
				return nil, err
			}
			if ct.Free(); m.InspectHop != nil {
				m.InspectHop(hop, packed[i])
			}
		}
		return packed, nil
	})
	if reads := hop.Reader == m.Members[m.index] || hop.Reader == "" && m.evaluates; err != nil || !reads {
		return nil, err
	}
	cts := make([]*schemes.Ciphertext, len(packed))
	for i, meta := range metas {
		if cts[i], err = m.keysetOf(meta).Unpack(meta, packed[i]); err != nil {
			return nil, err
		}
	}
	m.sources = cts
	return cts, nil
}

// prove makes and checks the proof of an owner's ciphertexts, unless their setting has no proofs. It frees the witnesses.
func (m *member) prove(part compute.Part, cts []*schemes.Ciphertext, witnesses []*protocol.Witness) error {
	defer func() {
		for _, w := range witnesses {
			w.Free()
		}
	}()
	meta := part.Inputs[0].Meta
	if !meta.Setting().Proved {
		return nil
	}
	var sources []*schemes.Ciphertext
	if len(part.Inputs[0].Products) > 0 {
		sources = m.sources
	}
	k := m.keysetOf(meta)
	statement, err := protocol.NewInputs(k.Evaluator, k.Keys.Public, part.Inputs, sources...)
	if err != nil {
		return err
	}
	proof, err := statement.Prove([32]byte{}, cts, witnesses)
	if err == nil {
		err = statement.Verify([32]byte{}, cts, proof)
	}
	if err != nil {
		return fmt.Errorf("the input of %s: %w", part.Owner, err)
	}
	return nil
}

// Secret keeps nothing, since these members never restart.
func (m *member) Secret(_ context.Context, step int) (*[32]byte, error) {
	if m.SameSecrets {
		return new(sha256.Sum256(fmt.Append(nil, m.index, step))), nil
	}
	secret := new([32]byte)
	rand.Read(secret[:])
	return secret, nil
}
