//go:build !amd64 || purego

package cpu

func vectorUnits() []*vectorUnit { return nil }
