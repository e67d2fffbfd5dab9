package pause

import (
	"math/rand/v2"
	"time"
)

// Backoff spaces out the attempts at something that keeps failing.
type Backoff struct {
	Min, Max time.Duration

	last time.Duration
}

// Next returns how long to wait after one more failure. The bound doubles from
// Min to Max, and the wait lies in its upper half, so that replicas drift apart.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.Min), b.Max)
	return b.last/2 + rand.N(b.last/2)
}

// Reset starts again from Min.
func (b *Backoff) Reset() { b.last = 0 }
