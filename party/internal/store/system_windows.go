package store

import (
	"os"

	"golang.org/x/sys/windows"
)

// FreeSpace returns the bytes that can still be written to a folder's disk.
func FreeSpace(dir string) (free uint64, err error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	}
	return free, err
}

// abandon closes a database that bbolt half opened.
func abandon(f *os.File) { _ = f.Close() }
