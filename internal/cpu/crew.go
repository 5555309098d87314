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
	linger = 60 * time.Microsecond
	// turn is how long a helper works before it lets other goroutines run.
	turn = 500 * time.Microsecond
)

// crew runs parallel loops. The caller works too, so no loop waits for a helper to
// start. Helpers serve every open loop, and end when there is none.
type crew struct {
	workers int
	pause   func() // spares a sibling hardware thread while spinning; may be nil

	mu      sync.Mutex // for changes to open and helpers
	open    atomic.Pointer[[]*loop]
	helpers int
}

type loop struct {
	tasks      int64
	do         func(task int)
	next, done atomic.Int64
	finished   sync.WaitGroup
}

// each runs do(0), …, do(n-1) on up to c.workers cores.
func (c *crew) each(n int, do func(task int)) {
	if n <= 1 || c.workers == 1 {
		for task := range n {
			do(task)
		}
		return
	}
	l := &loop{tasks: int64(n), do: do}
	l.finished.Add(1)
	c.change(func(open []*loop) []*loop { return append(open, l) })
	l.work()
	c.change(func(open []*loop) []*loop { return slices.DeleteFunc(open, func(o *loop) bool { return o == l }) })
	c.spin(func() bool { return l.done.Load() == l.tasks })
	l.finished.Wait()
}

func (l *loop) work() {
	var count int64
	for task := l.next.Add(1) - 1; task < l.tasks; task = l.next.Add(1) - 1 {
		l.do(int(task))
		count++
	}
	if count > 0 && l.done.Add(count) == l.tasks {
		l.finished.Done()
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
	open, wanted := edit(slices.Clone(c.loops())), 0
	c.open.Store(&open)
	for _, l := range open {
		wanted += int(l.tasks) - 1
	}
	lacking := max(min(wanted, c.workers-1)-c.helpers, 0)
	c.helpers += lacking
	c.mu.Unlock()
	for range lacking {
		go c.help()
	}
}

func (c *crew) help() {
	var l *loop
	find := func() bool {
		for _, l = range c.loops() {
			if l.next.Load() < l.tasks {
				return true
			}
		}
		return false
	}
	for since := time.Now(); c.spin(find) || !c.leave(find); {
		l.work()
		if time.Since(since) > turn {
			runtime.Gosched()
			since = time.Now()
		}
	}
}

// leave counts a helper out, unless a loop has just opened.
func (c *crew) leave(find func() bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if find() {
		return false
	}
	c.helpers--
	return true
}

// spin reports whether ready came true in time.
func (c *crew) spin(ready func() bool) bool {
	for start := time.Now(); !ready(); {
		if time.Since(start) > linger {
			return false
		}
		if c.pause != nil {
			c.pause()
		}
	}
	return true
}

// underfills reports whether that many equal tasks would leave cores idle for long,
// when no other loop could use them.
func (c *crew) underfills(tasks int) bool {
	rounds := (tasks + c.workers - 1) / c.workers
	return 4*rounds*c.workers > 5*tasks && len(c.loops()) == 0
}
