package cpu

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// linger is how long a goroutine spins before it gives up its core. An operation
	// is several loops that each take less time than it takes to wake all cores.
	linger = 250 * time.Microsecond
	// maxSpins ends that under a test's clock too, which stands still.
	maxSpins = 1 << 11
	// turn is how long a helper works before it lets other goroutines run.
	turn = time.Millisecond
)

// crew runs parallel loops. The caller works too, so no loop waits for a helper to
// start. Helpers serve every open loop, and end when there is none.
type crew struct {
	workers int

	mu     sync.Mutex // for changes to open and seated
	open   atomic.Pointer[[]*loop]
	seated []bool // which helpers run; the caller of a loop has seat 0
}

// loop gives each seat a stretch of its tasks to begin with, so that a core meets the
// same rows in one loop after another, and finds them in its cache.
type loop struct {
	tasks     int64
	do        func(task int)
	stretches []stretch
	drained   atomic.Bool // every task has been taken
	done      atomic.Int64
	// running is unlocked by whoever ends the last task. Unlike a channel or a WaitGroup,
	// it may be shared between the inside and the outside of a synctest bubble.
	running sync.Mutex
}

type stretch struct {
	next atomic.Int64
	end  int64
	_    [48]byte // a cache line each
}

// each runs do(0), …, do(n-1) on up to c.workers cores.
func (c *crew) each(n int, do func(task int)) {
	if n <= 1 || c.workers == 1 {
		for task := range n {
			do(task)
		}
		return
	}
	l := &loop{tasks: int64(n), do: do, stretches: make([]stretch, min(n, c.workers))}
	for i := range l.stretches {
		l.stretches[i].next.Store(int64(i * n / len(l.stretches)))
		l.stretches[i].end = int64((i + 1) * n / len(l.stretches))
	}
	l.running.Lock()
	c.change(func(open []*loop) []*loop { return append(open, l) })
	l.work(0)
	c.change(func(open []*loop) []*loop { return slices.DeleteFunc(open, func(o *loop) bool { return o == l }) })
	spin(func() bool { return l.done.Load() == l.tasks })
	l.running.Lock()
}

func (l *loop) work(seat int) {
	var count int64
	for i := 0; i < len(l.stretches) && !l.drained.Load(); i++ {
		for s := &l.stretches[(seat+i)%len(l.stretches)]; s.next.Load() < s.end; {
			if task := s.next.Add(1) - 1; task < s.end {
				l.do(int(task))
				count++
			}
		}
	}
	if !l.drained.Load() { // a needless store would take the line from every core
		l.drained.Store(true)
	}
	if count > 0 && l.done.Add(count) == l.tasks {
		l.running.Unlock()
	}
}

func (c *crew) loops() []*loop {
	if open := c.open.Load(); open != nil {
		return *open
	}
	return nil
}

// change replaces the list of open loops, and starts the helpers that it lacks.
func (c *crew) change(edit func([]*loop) []*loop) {
	c.mu.Lock()
	defer c.mu.Unlock()
	open, wanted := edit(slices.Clone(c.loops())), 1
	c.open.Store(&open)
	for _, l := range open {
		wanted += len(l.stretches) - 1
	}
	if c.seated == nil {
		c.seated = make([]bool, c.workers)
	}
	for seat := 1; seat < min(wanted, c.workers); seat++ {
		if !c.seated[seat] {
			c.seated[seat] = true
			go c.help(seat)
		}
	}
}

func (c *crew) help(seat int) {
	var l *loop
	find := func() bool {
		for _, l = range c.loops() {
			if !l.drained.Load() {
				return true
			}
		}
		return false
	}
	for since := time.Now(); spin(find) || !c.leave(seat, find); {
		l.work(seat)
		if time.Since(since) > turn {
			runtime.Gosched()
			since = time.Now()
		}
	}
}

// leave frees a helper's seat, unless a loop has just opened.
func (c *crew) leave(seat int, find func() bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if find() {
		return false
	}
	c.seated[seat] = false
	return true
}

// spin reports whether ready came true in time.
func spin(ready func() bool) bool {
	for start, spins := time.Now(), 0; !ready(); spins++ {
		if spins == maxSpins || time.Since(start) > linger {
			return false
		}
		yield()
	}
	return true
}

// underfills reports whether that many equal tasks would leave cores idle for long,
// when no other loop could use them.
func (c *crew) underfills(tasks int) bool {
	rounds := (tasks + c.workers - 1) / c.workers
	return 4*rounds*c.workers > 5*tasks && len(c.loops()) == 0
}
