//go:build cuda

package cuda

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
)

// queue holds an operation's launches back until it ends. They then go to an idle stream as one CUDA graph,
// which takes the host a third of the time of launching them one by one.
type queue struct {
	// The launches that are held back, their arguments, and the kernel of the last.
	held   []nativeLaunch
	args   []byte
	kernel kernels.Kernel
	secret uint32 // a bit for each
	// open says that an operation has launches but has not ended, and split that some of them have gone out.
	open, split bool
	// flushes counts what has gone out since the last wait.
	flushes int

	graphs map[string]*graph
	last   *graph // of the last flush
	// unerased are the graphs that have been launched, and still hold secrets.
	unerased []*graph
	// broken says that the driver could not make a graph, as those before CUDA 12.3 cannot of overlapping kernels.
	broken bool
	// failed says that a launch failed, so that the count of signals may be wrong.
	failed bool
}

func (d *driver) Launch(l kernels.Launch, args []byte) error {
	q := &d.queue
	q.open = true
	// A copy from the host goes out at once, to run while the host prepares the next.
	direct := l.Fence || l.Kernel == kernels.Fill
	if direct || len(q.held) == maxNodes-1 {
		q.split = true
		if err := d.flush(false, false); err != nil {
			return err
		}
	}
	if !direct {
		d.hold(l, args)
		return nil
	}
	err := d.join()
	if d.main.busy, d.main.signalled = true, false; err == nil {
		err = d.launchAll(&d.main, []nativeLaunch{d.native(l, 0)}, args)
	}
	if err != nil {
		return fmt.Errorf("kernel %s: %w", l.Kernel, err)
	}
	return nil
}

// join must come before the main stream gets work that may need the side's.
func (d *driver) join() error {
	if !d.side.busy {
		return nil
	}
	d.side.busy = false
	return d.waitForSide()
}

func (d *driver) hold(l kernels.Launch, args []byte) {
	q := &d.queue
	if q.args == nil { // It never grows, which would leave secrets behind.
		q.args = make([]byte, 0, maxNodes*kernels.MaxArgs)
	}
	if n := len(q.held); n > 0 && d.startsEarly(l) && int(q.held[n-1].shared_bytes) < d.limits.SharedBytes {
		q.held[n-1].shared_bytes |= eagerBytes
	}
	if l.Kernel.Secret(args) {
		q.secret |= 1 << len(q.held)
	}
	q.held, q.args, q.kernel = append(q.held, d.native(l, len(q.args))), append(q.args, args...), l.Kernel
}

// eagerBytes of shared memory tell a kernel to let the next one start early; see platform.cuh.
const eagerBytes = 4

// startsEarly reports whether next should start while the last launch still runs, and wait for it there. Its blocks then go where
// there is room at that moment, and crowd unless each finds an idle multiprocessor. The last kernel of a small form is
// worth that, as it computes its terms meanwhile, but not if it keeps the large blocks of lift_strips out.
func (d *driver) startsEarly(next kernels.Launch) bool {
	q, room := &d.queue, d.limits.Processors
	last, blocks := &q.held[len(q.held)-1], next.X*next.Y
	return int(last.x*last.y)+blocks <= room || next.Kernel == kernels.Signal ||
		(next.Kernel == kernels.EvalFine && (q.kernel != kernels.LiftStrips || blocks <= 2*room))
}

// holdSignal adds the launch that ends a lane's work. With publish, the host may then read what that wrote.
func (d *driver) holdSignal(l *lane, publish bool) {
	signal := l.signal
	if publish {
		signal.Publish = 1
	}
	d.hold(kernels.Launch{Kernel: kernels.Signal, X: 1, Y: 1, Threads: 1}, unsafe.Slice((*byte)(unsafe.Pointer(&signal)), unsafe.Sizeof(signal)))
}

func (d *driver) Flush(aside bool) error {
	q := &d.queue
	aside, q.open, q.split = aside && !q.split, false, false
	return d.flush(aside, false)
}

// flush sends the launches that are held back. A graph always ends with a signal, as a wait is likely to follow.
func (d *driver) flush(aside, publish bool) (err error) {
	q, l := &d.queue, &d.main
	if len(q.held) == 0 {
		return nil
	}
	if !aside || d.side.busy {
		err = d.join()
	} else if l = &d.side; q.last != nil {
		q.last.urgent = true
	}
	d.holdSignal(l, publish)
	var g *graph
	if q.last = nil; err == nil && !q.broken && q.flushes < kernels.FirstOperations {
		g, err = d.graph(l)
	}
	if l.busy, l.signalled = true, g != nil; l.signalled {
		err = d.replay(l, g.native, q.held, q.args, q.changed(g))
		l.signals++
		if g.secret = q.secret; g.secret != 0 {
			q.unerased = append(q.unerased, g)
		}
	} else if launches := q.held[:len(q.held)-1]; err == nil {
		launches[len(launches)-1].shared_bytes &^= eagerBytes // What follows it is not known.
		err = d.launchAll(l, launches, q.args)
	}
	// The erasing takes the host some time, so an urgent graph leaves it to the next flush or wait.
	if q.flushes++; g == nil || !g.urgent || g.secret == 0 || err != nil || len(q.unerased) > 1 {
		err = errors.Join(err, d.eraseSecrets())
	}
	return q.drop(err)
}

// drop erases the launches that were held back, once they have gone out with the given error.
func (q *queue) drop(err error) error {
	clear(q.args)
	q.held, q.args, q.secret = q.held[:0], q.args[:0], 0
	if err != nil {
		q.broken, q.failed = true, true
	}
	return err
}

func (d *driver) Sync() error {
	q, lanes := &d.queue, [...]*lane{&d.main, &d.side}
	err := d.flush(false, true)
	for _, l := range lanes {
		if l.busy && !l.signalled {
			d.holdSignal(l, q.open)
			err = errors.Join(err, q.drop(d.launchAll(l, q.held, q.args)))
			l.signals++
		}
	}
	err = errors.Join(err, d.eraseSecrets())
	for _, l := range lanes {
		if l.busy {
			err = errors.Join(err, d.await(l, !q.failed))
		}
		l.busy = false
	}
	q.flushes, q.open, q.split = 0, false, false
	return err
}
