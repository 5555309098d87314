package engine

import (
	"errors"

	"github.com/witan-fhe/witan/internal/backend"
)

func (r *ring) Linear(backend.Linear) error { return errors.ErrUnsupported }

func (r *ring) Interleave(backend.Diagonals, int, backend.Polys) error { return errors.ErrUnsupported }
