package compute

import (
	"context"
	"errors"
)

// Run runs a plan's program encrypted, together with the other members' nodes.
func Run(_ context.Context, _ *Plan, _ Node) (any, error) { return nil, errors.ErrUnsupported }
