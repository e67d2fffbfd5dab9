package route

import (
	"net/netip"
	"slices"
)

// Credential is what admits a player to a server. The zero value is none: an open
// server needs none, once a door or a filter has picked it.
type Credential struct {
	// Secret is a token, or a whole ticket.
	Secret []byte
	// Ticket says that Secret is a verified ticket for Player. An Expired one
	// opens no session, but keeps its own.
	Ticket, Expired bool
	Player          uint64
	// Port is the dedicated port that the player came by, if any.
	Port uint16
}

// Honours reports whether a credential still holds for a server: that its token
// or port leads there, and that its player is not banned.
func (t *Table) Honours(c *Credential, e *Endpoint) bool {
	is := func(other *Endpoint) bool { return other != nil && other.ID == e.ID }
	switch {
	case c.Ticket:
		return !slices.Contains(e.Banned, c.Player)
	case c.Port != 0:
		return is(t.ByPort(c.Port))
	case len(c.Secret) > 0:
		holders, _ := t.ByToken(c.Secret)
		return slices.ContainsFunc(holders, is)
	}
	return true
}

// Addresses returns where a server takes what comes by a dedicated port, or with
// port 0 by any other way.
func (e *Endpoint) Addresses(port uint16) (udp, tcp netip.AddrPort) {
	if port == 0 {
		return e.UDP, e.TCP
	}
	for _, p := range e.Ports {
		if p.Public == port {
			return p.UDP, p.TCP
		}
	}
	return udp, tcp
}
