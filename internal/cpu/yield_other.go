//go:build !linux

package cpu

func yield() {}
