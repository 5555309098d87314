// Package keyringtest provides a store in memory that can fail at any write.
package keyringtest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// ErrDead is what every write returns once the store has died.
var ErrDead = errors.New("the disk is gone")

// Store implements keyring.Store.
type Store struct {
	mu               sync.Mutex
	records, secrets map[string][]byte
	writes, limit    int
	dead             chan struct{}
}

// New returns an empty store.
func New() *Store {
	return &Store{records: map[string][]byte{}, secrets: map[string][]byte{}, limit: -1}
}

// Copy returns what a backup, or the disk after a crash, would hold.
func (s *Store) Copy() *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &Store{records: maps.Clone(s.records), secrets: maps.Clone(s.secrets), limit: -1}
}

// DieAfter lets n more writes succeed. The channel closes when the next one fails.
func (s *Store) DieAfter(n int) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit, s.dead = s.writes+n, make(chan struct{})
	return s.dead
}

// Writes counts the writes that were tried.
func (s *Store) Writes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writes
}

// SecretNames lists the secrets, sorted.
func (s *Store) SecretNames() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.secrets))
}

func (s *Store) write(change func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writes++; s.limit < 0 || s.writes <= s.limit {
		change()
		return nil
	}
	if s.writes == s.limit+1 {
		close(s.dead)
	}
	return ErrDead
}

// Record implements keyring.Store.
func (s *Store) Record(key string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.records[key]), nil
}

// RecordKeys implements keyring.Store.
func (s *Store) RecordKeys(prefix string) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.records)), func(key string) bool { return !strings.HasPrefix(key, prefix) }), nil
}

// PutRecords implements keyring.Store.
func (s *Store) PutRecords(records map[string][]byte) error {
	return s.write(func() {
		for key, value := range records {
			if s.records[key] = slices.Clone(value); value == nil {
				delete(s.records, key)
			}
		}
	})
}

// Secret implements keyring.Store.
func (s *Store) Secret(name string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.secrets[name] == nil {
		return nil, fmt.Errorf("the secret %s is missing", name)
	}
	return slices.Clone(s.secrets[name]), nil
}

// PutSecret implements keyring.Store.
func (s *Store) PutSecret(name string, secret []byte) error {
	return s.write(func() { s.secrets[name] = slices.Clone(secret) })
}

// DeleteSecret implements keyring.Store.
func (s *Store) DeleteSecret(name string) error {
	return s.write(func() { delete(s.secrets, name) })
}
