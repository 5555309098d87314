//go:build cuda

package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
)

// Built reports whether this build can drive a card.
const Built = true

// card is a device's context and compiled kernels. They last as long as the process.
type card struct {
	name      string
	overlap   bool
	context   cu.CUContext
	limits    kernels.Limits
	functions [kernels.Total]cu.Function
	loading   sync.Mutex // guards the functions from kernels.Count on
}

var (
	cardsMu sync.Mutex
	cards   = map[int]*card{}
)

// driver is a stream on a card, and a second one for work that runs aside.
type driver struct {
	*card
	main, side lane
	// joined marks the end of the side's work, for the main stream to wait for.
	joined cu.Event
	// ended is pinned memory and counters device memory, each with a word for each lane.
	ended, counters kernels.Memory
	queue           queue
}

// lane is a stream. A last kernel signals the end of its work: it counts on the device, and copies the count to the host.
type lane struct {
	stream  cu.Stream
	signal  kernels.SignalArgs
	signals uint32 // so far
	// busy says that it has had work since the last wait, and signalled that a signal came last.
	busy, signalled bool
}

// Open returns a new stream on the given device.
func Open(ordinal int) (kernels.Driver, error) {
	cardsMu.Lock()
	defer cardsMu.Unlock()
	if cards[ordinal] == nil {
		c, err := newCard(ordinal)
		if err != nil {
			return nil, err
		}
		cards[ordinal] = c
	}
	d := &driver{card: cards[ordinal]}
	if err := d.within(d.open); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot make a stream on the %s: %w", d.name, err), d.Close())
	}
	return d, nil
}

func (d *driver) open() (err error) {
	if d.ended, err = pin(8); err != nil {
		return err
	}
	clear(d.ended.Host)
	if d.counters, err = d.Alloc(8, false); err != nil {
		return err
	}
	for i, l := range []*lane{&d.main, &d.side} {
		l.signal = kernels.SignalArgs{Count: d.counters.Address + kernels.Address(4*i), Host: d.ended.Address + kernels.Address(4*i)}
		if l.stream, err = cu.MakeStream(cu.NonBlocking); err != nil {
			return err
		}
	}
	if d.joined, err = cu.MakeEvent(cu.DisableTiming); err != nil {
		return err
	}
	return cu.MemcpyHtoD(cu.DevicePtr(d.counters.Address), unsafe.Pointer(&d.ended.Host[0]), 8)
}

func newCard(ordinal int) (*card, error) {
	if err := initialize(); err != nil {
		return nil, fmt.Errorf("no usable NVIDIA GPU: %w", err)
	}
	count, err := cu.NumDevices()
	if err != nil {
		return nil, fmt.Errorf("no usable NVIDIA GPU: %w", err)
	}
	if ordinal < 0 || ordinal >= count {
		return nil, fmt.Errorf("there is no GPU %d: this machine shows %d", ordinal, count)
	}
	device := cu.Device(ordinal)
	name, nameErr := device.Name()
	major, minor, capabilityErr := device.ComputeCapability()
	limits, limitsErr := limitsOf(device, major)
	if err := cmp.Or(nameErr, capabilityErr, limitsErr); err != nil {
		return nil, fmt.Errorf("cannot query GPU %d: %w", ordinal, err)
	}
	c := &card{name: strings.TrimRight(name, "\x00"), overlap: major >= 9, limits: limits}
	if 10*major+minor < 75 {
		return nil, fmt.Errorf("the %s has compute capability %d.%d, and 7.5 is needed", c.name, major, minor)
	}
	if c.context, err = device.RetainPrimaryCtx(); err != nil {
		return nil, fmt.Errorf("cannot use the %s: %w", c.name, err)
	}
	if err := c.within(c.load); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot load the kernels on the %s: %w", c.name, err), device.ReleasePrimaryCtx())
	}
	return c, nil
}

func (c *card) load() error {
	module, err := cu.LoadData(kernels.PTX(c.overlap))
	for k := kernels.Kernel(0); k < kernels.Count && err == nil; k++ {
		err = c.adopt(module, k)
	}
	return err
}

// within runs do on a thread that has the card's context.
func (c *card) within(do func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cu.SetCurrentContext(c.context); err != nil {
		return err
	}
	return do()
}

func (c *card) Device() string { return c.name }

// Available returns 0 if the card does not answer.
func (c *card) Available() (free int64) {
	_ = c.within(func() (err error) {
		free, _, err = cu.MemInfo()
		return err
	})
	return free
}

func (c *card) Alloc(bytes int64, pinned bool) (m kernels.Memory, err error) {
	err = c.within(func() error {
		if pinned {
			m, err = pin(bytes)
			return err
		}
		address, err := cu.MemAlloc(bytes)
		if errors.Is(err, cu.OutOfMemory) {
			return kernels.ErrNoMemory
		}
		m = kernels.Memory{Address: kernels.Address(address), Size: bytes}
		return err
	})
	return m, err
}

func (c *card) Free(m kernels.Memory) error {
	return c.within(func() error {
		if m.Host != nil {
			return cu.MemFreeHost(unsafe.Pointer(&m.Host[0]))
		}
		return cu.MemFree(cu.DevicePtr(m.Address))
	})
}

func (d *driver) Close() error {
	err := d.forgetGraphs()
	for _, l := range []*lane{&d.main, &d.side} {
		if l.stream != (cu.Stream{}) {
			err = errors.Join(err, d.within(l.stream.Destroy))
		}
	}
	if d.joined != (cu.Event{}) {
		err = errors.Join(err, d.within(func() error { return cu.DestroyEvent(&d.joined) }))
	}
	for _, m := range []kernels.Memory{d.ended, d.counters} {
		if m.Size > 0 {
			err = errors.Join(err, d.Free(m))
		}
	}
	return err
}
