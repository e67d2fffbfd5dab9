package session

import (
	"time"

	"github.com/postern-proxy/postern/internal/drop"
)

// Charge counts a player's datagram against the session's rates.
func (t *Table) Charge(s *Session, size int, now Time) error {
	if l := &t.config.Limits; l.PacketRate|l.ByteRate != 0 && !s.rates.Charge(l, size, now) {
		return drop.SessionRate
	}
	s.replyCredit.Earn(size, s.LastFromServer() != 0)
	return nil
}

// Throttles reports whether players' streams are held to a rate.
func (t *Table) Throttles() bool { return t.config.Limits.ByteRate > 0 }

// Throttle counts bytes of a player's stream, and returns how long it must pause.
func (t *Table) Throttle(s *Session, size int, now Time) time.Duration {
	return s.rates.Throttle(&t.config.Limits, size, now)
}

// ChargeReply counts a datagram against the credit of an unproven address, or fails.
func (s *Session) ChargeReply(size int) error {
	if !s.replyCredit.Charge(size) {
		return drop.Unproven
	}
	return nil
}
