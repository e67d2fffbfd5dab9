//go:build unix

package socket

import "syscall"

// descriptorLimit is read once; Go has raised it to the hard limit by then.
var descriptorLimit = func() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, 1<<30))
}()

// MaxUpstream is how many upstream sockets may be open. It stays within Linux's
// default of 28,232 ephemeral ports, and leaves half of the descriptors to TCP.
func MaxUpstream() int { return min(descriptorLimit/2, 24_000) }

// MaxOpenings is how many descriptors may go to clients that have yet to say
// where they want to go. Past it they must push each other out, not the players.
func MaxOpenings() int { return descriptorLimit / 4 }

// Reserved reports whether a new descriptor is one of the last, which are kept for
// probes and reloads: whatever players cause must give it back. The kernel gives
// out the lowest free number, so the number says how many are in use.
func Reserved(fd int) bool { return fd >= descriptorLimit-min(descriptorLimit/4, 256) }
