package rlwe

import (
	"sync"
)

// Scratch is reusable host memory, which keeps large allocations out of encoders.
type Scratch[T any] struct{ pool sync.Pool }

// Get returns n zeros.
func (s *Scratch[T]) Get(n int) *[]T {
	if p, _ := s.pool.Get().(*[]T); p != nil && cap(*p) >= n {
		*p = (*p)[:n]
		return p
	}
	fresh := make([]T, n)
	return &fresh
}

// Put erases what Get returned, and keeps it for the next call.
func (s *Scratch[T]) Put(p *[]T) {
	clear(*p)
	s.pool.Put(p)
}
