//go:build !unix

package proxy

// maxUpstreamSockets stays within Windows' default of 16,384 ephemeral ports.
func maxUpstreamSockets() int { return 12_000 }
