package cpu

import "syscall"

// yield offers the core to other processes, so that spinning costs a busy machine little.
func yield() { _, _, _ = syscall.Syscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
