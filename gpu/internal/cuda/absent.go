//go:build !cuda

package cuda

import (
	"errors"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
)

// Built reports whether this build can drive a card.
const Built = false

// Open fails, because this build has no driver.
func Open(int) (kernels.Driver, error) {
	return nil, errors.New("this build has no CUDA support: install the CUDA release, or build it with `make cuda`")
}
