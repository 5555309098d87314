package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/witan-fhe/witan/gpu"
	"github.com/witan-fhe/witan/schemes"
)

// backendFlags choose where a command computes.
type backendFlags struct {
	name   backendName
	memory byteCount
}

func (b *backendFlags) addTo(cmd *cobra.Command) {
	b.name = "auto"
	cmd.Flags().Var(&b.name, "backend", "where to compute; auto takes a GPU if there is one")
	cmd.Flags().Var(&b.memory, "gpu-memory", "the most GPU memory for a node to hold, as in 4GiB (default no limit)")
	_ = cmd.RegisterFlagCompletionFunc("backend",
		cobra.FixedCompletions([]string{"auto", "cpu", "cuda"}, cobra.ShellCompDirectiveNoFileComp))
}

// open returns the backend, which the caller closes. With auto, skipped says
// why a build with CUDA does not use it.
func (b *backendFlags) open() (backend *schemes.Backend, skipped, err error) {
	if b.name == "cpu" || b.name == "auto" && !gpu.Built() {
		return new(schemes.Backend), nil, nil
	}
	backend, err = gpu.Open(gpu.Options{MemoryLimit: int64(b.memory)})
	switch {
	case err == nil:
		return backend, nil, nil
	case b.name == "auto":
		return new(schemes.Backend), err, nil
	}
	return nil, nil, withHint(err, "--backend cpu gives the same results")
}

type backendName string

func (n *backendName) String() string { return string(*n) }
func (n *backendName) Type() string   { return "auto|cpu|cuda" }

func (n *backendName) Set(text string) error {
	if text != "auto" && text != "cpu" && text != "cuda" {
		return fmt.Errorf("the backends are %s", n.Type())
	}
	*n = backendName(text)
	return nil
}

type byteCount int64

var sizePattern = regexp.MustCompile(`^(\d{1,6}(?:\.\d+)?) ?([MG])(I?)B?$`)

func (c *byteCount) Type() string { return "size" }

func (c *byteCount) String() string {
	if *c == 0 {
		return ""
	}
	return fmt.Sprintf("%dMiB", *c>>20)
}

func (c *byteCount) Set(text string) error {
	parts := sizePattern.FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return fmt.Errorf("write a size as in 512MiB or 4GiB")
	}
	number, _ := strconv.ParseFloat(parts[1], 64)
	unit := map[string]float64{"M": 1e6, "MI": 1 << 20, "G": 1e9, "GI": 1 << 30}[parts[2]+parts[3]]
	*c = byteCount(number * unit)
	return nil
}
