package runs

import (
	"context"
	"sync"
	"time"
)

// signal wakes all who wait for its next firing. The zero value is ready.
type signal struct {
	mu sync.Mutex
	c  chan struct{}
}

// next must be called before looking at the state that a firing announces.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}

// until waits for ready to hold, looking again at each firing, for at most limit.
func (s *signal) until(ctx context.Context, limit time.Duration, ready func() bool) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for {
		fired := s.next()
		if ready() {
			return true
		}
		select {
		case <-fired:
		case <-timer.C:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// meter adds up the time and the bytes that go into making keys.
type meter struct {
	mu     sync.Mutex
	active int
	since  time.Time
	total  Usage
}

// begin marks some key as being made, until end is called.
func (m *meter) begin() (end func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.active++; m.active == 1 {
		m.since = time.Now()
	}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.active--; m.active == 0 {
			m.total.KeyTime += time.Since(m.since)
		}
	}
}

// sent counts bytes of a key. Messages do not show which run they belong to, so
// those that are unsure count while some key is being made.
func (m *meter) sent(bytes int, sure bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if sure || m.active > 0 {
		m.total.KeyBytes += int64(bytes)
	}
}

func (m *meter) usage() Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	u := m.total
	if m.active > 0 {
		u.KeyTime += time.Since(m.since)
	}
	return u
}
