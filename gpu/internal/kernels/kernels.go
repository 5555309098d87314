// Package kernels holds the CUDA kernels: their source, the PTX made from it, the
// layout of their arguments, and the interface of whatever runs them.
package kernels

import (
	_ "embed"
	"errors"
	"strings"
)

//go:embed kernels.ptx
var ptx string

// PTX returns the kernels for the driver to compile. With overlap, which needs
// compute capability 9.0, a kernel may be launched before the one ahead of it ends.
func PTX(overlap bool) string { return retarget(ptx, overlap) }

func retarget(text string, sm90 bool) string {
	if !sm90 {
		return text
	}
	return strings.NewReplacer(".target sm_75", ".target sm_90", "//sm_90 ", "").Replace(text)
}

// Kernel names a kernel.
type Kernel uint8

// The kernels.
const (
	AddLimbs Kernel = iota
	AddRows
	BabySteps
	CopyRows
	Decode
	Dot
	Eval
	EvalDense
	EvalFine
	EvalShares
	FFT
	Fill
	HashColumns
	HashNodes
	Interleave
	KeySwitch
	KeySwitchFew
	KeySwitchLarge
	LiftFlood
	LiftIntegers
	LiftMany
	LiftScaled
	LiftSmall
	LiftSpread
	LiftStrips
	LimbSums
	Noise
	NTTForwardColumns
	NTTForwardRows
	NTTForwardRowsFine
	NTTInverseColumns
	NTTInverseRows
	Pack
	Project
	ProjectBack
	ReadColumns
	Signal
	Sum
	SumFew
	SumFewInverseFine
	SumInverseFine
	SumInverseRows
	Tensor
	TensorSum
	Unpack
	// Count is how many of them load at the start. Those of torus.go follow.
	Count
)

var names = [Count]string{
	"add_limbs", "add_rows", "baby_steps", "copy_rows", "decode", "dot", "eval", "eval_dense", "eval_fine", "eval_shares", "fft", "fill",
	"hash_columns", "hash_nodes", "interleave", "key_switch", "key_switch_few", "key_switch_large",
	"lift_flood", "lift_integers", "lift_many", "lift_scaled", "lift_small", "lift_spread", "lift_strips", "limb_sums", "noise",
	"ntt_forward_columns", "ntt_forward_rows", "ntt_forward_rows_fine", "ntt_inverse_columns", "ntt_inverse_rows",
	"pack", "project", "project_back", "read_columns",
	"signal_end", "sum", "sum_few", "sum_few_inverse_fine", "sum_inverse_fine", "sum_inverse_rows", "tensor", "tensor_sum", "unpack",
}

// String returns the kernel's name in the source.
func (k Kernel) String() string {
	if k >= Count {
		return torusNames[k-Count]
	}
	return names[k]
}

// Address is a location as kernels see it. Zero is null.
type Address uint64

// Memory is an allocation that kernels can reach.
type Memory struct {
	Address Address
	Size    int64
	Host    []byte // the same bytes, if they are pinned host memory
}

// Launch is a kernel and its grid.
type Launch struct {
	Kernel      Kernel
	X, Y        int // blocks
	Threads     int // per block
	SharedWords int // per block
	// Fence forbids starting before the kernel ahead has ended. It is needed after
	// a table is written, because tables are read through the read-only cache.
	Fence bool
}

// ErrNoMemory reports that an allocation does not fit.
var ErrNoMemory = errors.New("out of memory")

// Limits is what a device offers.
type Limits struct {
	Processors  int
	SharedBytes int  // for one block
	Clusters    bool // blocks can write each other's shared memory: from sm_90 and CUDA 12.1 on
	// SlowDoubles says that FP64 has less than a quarter of the speed of FP32, as on most cards below the data-centre models.
	SlowDoubles bool
}

// FirstOperations is how many operations after a wait may run aside, or go to the card as graphs.
const FirstOperations = 3

// Driver runs kernels in order. It serves one call at a time.
type Driver interface {
	// Device describes the hardware.
	Device() string
	Limits() Limits
	// Load readies a kernel from Count on for launches. Only the first call is slow.
	Load(k Kernel) error
	// Available returns the device's free bytes.
	Available() int64
	// Alloc returns device memory, or pinned host memory.
	Alloc(bytes int64, pinned bool) (Memory, error)
	// Free releases memory that no unfinished kernel uses.
	Free(m Memory) error
	// Launch queues a kernel. It copies args, and may hold the kernel back until Flush or Sync.
	Launch(l Launch, args []byte) error
	// Flush starts the kernels that are held back. The host must not read what they write.
	// With aside, those since the last Flush may run beside all others since the last Sync.
	Flush(aside bool) error
	// Sync waits for all queued kernels.
	Sync() error
	Close() error
}
