//go:build !unix

package socket

import "net"

// MaxUpstream stays within Windows' default of 16,384 ephemeral ports.
func MaxUpstream() int { return 12_000 }

// DescriptorsScarce reports false: Windows has no such limit.
func DescriptorsScarce(net.Conn) bool { return false }
