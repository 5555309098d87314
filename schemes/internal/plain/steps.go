package plain

import "github.com/witan-fhe/witan/schemes"

// Steps owns the intermediate ciphertexts of a computation, and its first error.
// After an error its values are nil, which every operation refuses at once.
type Steps struct {
	made []*schemes.Ciphertext
	err  error
}

// Keep takes over what an operation returned.
func (s *Steps) Keep(ct *schemes.Ciphertext, err error) *schemes.Ciphertext {
	if s.made = append(s.made, ct); s.err == nil {
		s.err = err
	}
	return ct
}

// Finish frees everything but the result.
func (s *Steps) Finish(result *schemes.Ciphertext) (*schemes.Ciphertext, error) {
	for _, ct := range s.made {
		if ct != result || s.err != nil {
			ct.Free()
		}
	}
	if s.err != nil {
		return nil, s.err
	}
	return result, nil
}
