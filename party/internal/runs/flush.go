package runs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/witan-fhe/witan/party/internal/store"
)

// flush waits until all that the scopes hold is on the disk.
func (s *shelf) flush(scopes ...string) error {
	for _, scope := range scopes {
		entries, err := os.ReadDir(s.path(scope, ""))
		for i := 0; i < len(entries) && err == nil; i++ {
			err = flushFile(s.path(scope, entries[i].Name()))
		}
		if err == nil {
			err = store.SyncDir(s.path(scope, ""))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("could not write %s to the disk: %w", s.path(scope, ""), err)
		}
	}
	return store.SyncDir(s.dir)
}

func flushFile(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it was removed meanwhile
	}
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
