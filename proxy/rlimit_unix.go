//go:build unix

package proxy

import "syscall"

// maxUpstreamSockets stays within Linux's default of 28,232 ephemeral ports,
// and leaves half of the descriptors to TCP.
func maxUpstreamSockets() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur/2, 24_000))
}
