package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// errReported ends a command that has already printed why it failed.
var errReported = errors.New("failed")

// hinted is an error with advice on what to try.
type hinted struct {
	error
	hint string
}

func (e hinted) Unwrap() error { return e.error }

func withHint(err error, format string, args ...any) error {
	return hinted{err, fmt.Sprintf(format, args...)}
}

// startError is an error that came before any work began.
type startError struct{ error }

func (e startError) Unwrap() error { return e.error }

func cannotStart(err error) error { return startError{err} }

// complain prints an error and a hint on standard error, and returns the exit status.
func complain(_ *cobra.Command, err error) int {
	if !errors.Is(err, errReported) {
		fmt.Fprintln(os.Stderr, "witan:", err)
		if h, ok := errors.AsType[hinted](err); ok {
			fmt.Fprintln(os.Stderr, "hint:", h.hint)
		}
	}
	if errors.As(err, new(startError)) {
		return exitCannotStart
	}
	return exitFailed
}
