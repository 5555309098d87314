package runs

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrClosed reports a call on a driver that has been closed.
	ErrClosed = errors.New("the node is shutting down")
	// ErrRetired reports a job whose keys have been replaced since it was
	// submitted, or reshared since it began.
	ErrRetired = errors.New("the group has replaced or reshared its keys since this job was submitted; submit it again")
)

// MissingInputError reports owners whose input did not arrive in time.
type MissingInputError struct {
	Parties []string // sorted
}

func (e *MissingInputError) Error() string {
	return "no input came from " + strings.Join(e.Parties, ", ")
}

// NoQuorumError reports that too few members took part in a run in time.
type NoQuorumError struct {
	Parties []string // those awaited, sorted
	// Round says in words what they were awaited for.
	Round string
}

func (e *NoQuorumError) Error() string {
	return fmt.Sprintf("too few parties took part in %s: waited for %s", e.Round, strings.Join(e.Parties, ", "))
}

// LieError reports a member who was caught misreporting a run. Nobody acted
// on what it reported.
type LieError struct {
	Party  string
	Reason string
}

func (e *LieError) Error() string {
	return fmt.Sprintf("%s was caught misreporting: %s", e.Party, e.Reason)
}
