package threshold

import (
	"errors"
	"fmt"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/protocol"
)

var (
	// ErrOutOfStep reports a message that is not signed for this step. It blames nobody.
	ErrOutOfStep = errors.New("its message is not signed for this step: it has another key or configuration, " +
		"made another call, or got other messages; or the transport is at fault")
	// ErrForeign reports a ciphertext or evaluation keys that this party has not made under this key.
	ErrForeign = errors.New("it is damaged, or was not made by this party under this key, or the key is closed")
	// ErrBudget reports a key that has given all the flooded shares that are safe. Make a new key.
	ErrBudget = errors.New("the key's flooding budget is spent")
)

// CheatError names a party that signed what no honest party would. The party
// that gets this error is sure of it, but has no evidence to show to others.
type CheatError struct {
	Party int
	Err   error
}

func (e *CheatError) Error() string { return fmt.Sprintf("party %d cheated: %v", e.Party, e.Err) }
func (e *CheatError) Unwrap() error { return e.Err }

// LinkError reports a party with which a message could not be exchanged. That party may be honest.
type LinkError struct {
	Party int
	// Step says which message it was, for people.
	Step string
	// Err is the transport's error, or ErrOutOfStep.
	Err error
}

func (e *LinkError) Error() string {
	return fmt.Sprintf("exchanging %s with party %d: %v", e.Step, e.Party, e.Err)
}
func (e *LinkError) Unwrap() error { return e.Err }

// blame takes the error of a check of what a party has signed. It names
// the party only if its bytes are the cause, and not, say, a lack of memory.
func blame(party int, err error) error {
	for _, fault := range []error{protocol.ErrMalformed, protocol.ErrFalseProof, protocol.ErrFalseMask, backend.ErrUnreduced} {
		if errors.Is(err, fault) {
			return &CheatError{party, err}
		}
	}
	if errors.As(err, new(protocol.FalseDealing)) {
		return &CheatError{party, err}
	}
	return err
}
