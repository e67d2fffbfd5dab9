//go:build unix

package socket

import (
	"net"
	"syscall"
)

// descriptorLimit is read once; Go has raised it to the hard limit by then.
var descriptorLimit = func() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, 1<<30))
}()

// MaxUpstream is how many upstream sockets may be open. It stays within Linux's
// default of 28,232 ephemeral ports, and leaves half of the descriptors to TCP.
func MaxUpstream() int { return min(descriptorLimit/2, 24_000) }

// DescriptorsScarce reports whether a new connection has one of the last
// descriptors, which are kept for probes, reloads and dials under way. The kernel
// gives out the lowest free number, so the number says how many are in use.
func DescriptorsScarce(conn net.Conn) (scarce bool) {
	if c, ok := conn.(syscall.Conn); ok {
		_ = control(c, func(fd int) error {
			scarce = fd >= descriptorLimit-min(descriptorLimit/4, 256)
			return nil
		})
	}
	return scarce
}
