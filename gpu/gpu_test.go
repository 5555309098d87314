package gpu_test

import (
	"strings"
	"testing"

	"github.com/witan-fhe/witan/gpu"
)

func TestOpenNeverFallsBack(t *testing.T) {
	b, err := gpu.Open(gpu.Options{})
	switch {
	case !gpu.Built():
		if err == nil || !strings.Contains(err.Error(), "make cuda") {
			t.Fatalf("a build without CUDA gave %v", err)
		}
	case err != nil:
		if !strings.Contains(err.Error(), "no usable NVIDIA GPU") {
			t.Fatal(err)
		}
	default:
		if b.Name() != "cuda" || b.Device() == "" {
			t.Errorf("opened %q on %q", b.Name(), b.Device())
		}
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestOpenRefusesBadOptions(t *testing.T) {
	for _, o := range []gpu.Options{{Device: -1}, {Device: 1000}, {MemoryLimit: -1}} {
		if _, err := gpu.Open(o); err == nil {
			t.Errorf("%+v was accepted", o)
		}
	}
}
