package session

import (
	"github.com/postern-proxy/postern/proxy/internal/meter"
	"github.com/postern-proxy/postern/proxy/internal/proxyheader"
)

// Announce says which packets get a PROXY header.
type Announce uint8

// The choices. A stream gets one header under either of the last two.
const (
	Never Announce = iota
	First
	Every
)

type preamble struct {
	header []byte
	repeat bool
}

// Preamble returns what goes before the player's next packet.
func (s *Session) Preamble() []byte {
	p := s.preamble.Load()
	if p == nil || !p.repeat && !s.preamble.CompareAndSwap(p, nil) {
		return nil
	}
	return p.header
}

func (s *Session) announce(when Announce, c *Caller) {
	if when != Never {
		s.preamble.Store(&preamble{proxyheader.New(c.Real, c.LocalAddr(), s.protocol() == meter.TCP), when == Every})
	}
}
