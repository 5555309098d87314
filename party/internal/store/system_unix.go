//go:build !windows

package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// FreeSpace returns the bytes that can still be written to a folder's disk.
func FreeSpace(dir string) (uint64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	return disk.Bavail * uint64(disk.Bsize), err
}

// abandon closes a database that bbolt half opened. Its memory map would keep the lock.
func abandon(f *os.File) {
	_ = unix.Flock(int(f.Fd()), unix.LOCK_UN)
	_ = f.Close()
}
