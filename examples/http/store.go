package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// store is the application's own: here, a folder of owner-only files. A real one
// would also encrypt the secrets in it.
type store string

// get returns nil if there is no such entry.
func (s store) get(name string) ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(string(s), name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// put writes an entry whole or not at all, and syncs it.
func (s store) put(name string, data []byte) error {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(string(s), "new")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), filepath.Join(string(s), name)); err != nil {
		return err
	}
	dir, err := os.Open(string(s))
	if err != nil {
		return err
	}
	_ = dir.Sync() // Windows cannot sync a folder
	return dir.Close()
}

// once returns an entry, making and storing it if it is absent.
func (s store) once(name string, create func() ([]byte, error)) ([]byte, error) {
	data, err := s.get(name)
	if data != nil || err != nil {
		return data, err
	}
	if data, err = create(); err != nil {
		return nil, err
	}
	return data, s.put(name, data)
}
