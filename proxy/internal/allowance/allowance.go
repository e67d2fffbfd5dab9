// Package allowance limits how much may be sent, in a few bytes for each session and with no lock.
package allowance

import (
	"math"
	"sync/atomic"
	"time"
)

// Burst is how much of its rate a sender may use ahead of time.
const Burst = time.Second

// Rate holds the time, on the caller's clock, until which a rate is used up.
type Rate struct{ due atomic.Int64 }

// Ahead returns how far ahead of its rate the sender is.
func (r *Rate) Ahead(now time.Duration) time.Duration { return max(time.Duration(r.due.Load())-now, 0) }

// Spend does nothing for a rate of zero. It is not atomic: a session's packets come to one worker at a time.
func (r *Rate) Spend(units, perSecond int, now time.Duration) {
	if perSecond > 0 {
		r.due.Store(int64(now + r.Ahead(now) + time.Second*time.Duration(units)/time.Duration(perSecond)))
	}
}

// Credit is how many bytes may be sent to an address that may be forged, so that we are no
// amplifier for whoever has forged it.
type Credit struct{ atomic.Int32 }

// Unlimited is the credit of an address that is proven.
const Unlimited = math.MaxInt32

// amplification is how many bytes an unproven address earns for each that it sends.
const amplification = 3

// Earn adds a multiple of what the address has sent. An address that sends after it has been answered counts as proven.
func (c *Credit) Earn(size int, answered bool) {
	switch credit := c.Load(); {
	case credit == Unlimited:
	case answered:
		c.Store(Unlimited)
	case credit < Unlimited/2:
		c.Add(int32(amplification * size))
	}
}

// Charge counts a datagram, and reports whether it may be sent. The last may overdraw, so
// that one large answer is never refused.
func (c *Credit) Charge(size int) bool {
	const headers = 48 // so that empty datagrams cost something
	for {
		credit := c.Load()
		if credit == Unlimited || credit <= 0 || c.CompareAndSwap(credit, credit-int32(size+headers)) {
			return credit > 0
		}
	}
}
