//go:build !unix

package socket

import "math"

// MaxUpstream stays within Windows' default of 16,384 ephemeral ports.
func MaxUpstream() int { return 12_000 }

// MaxOpenings is no bound: Windows has no limit on descriptors.
func MaxOpenings() int { return math.MaxInt }

// Reserved reports false, for the same reason.
func Reserved(int) bool { return false }
