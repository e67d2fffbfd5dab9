// Package session admits players to servers, and ends their sessions at the
// right time. UDP and TCP share it.
//
// Packets find their session without a lock, on any worker. Whatever opens,
// moves or ends one takes the table's mutex.
package session

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/postern-proxy/postern/proxy/internal/meter"
	"github.com/postern-proxy/postern/proxy/internal/socket"
	"github.com/postern-proxy/postern/route"
)

// Time is a reading of a Table's monotonic clock.
type Time = time.Duration

// Session is one player's traffic with one server.
type Session struct {
	// Lease is the server's address and, for UDP, the socket that the server sees.
	// It never changes.
	Lease socket.Peer

	server     *server
	player     atomic.Pointer[Player] // nil for a stream, and once ended
	credential atomic.Pointer[credential]

	lastFromPlayer, lastFromServer atomic.Int64

	opened Time

	// The rest belongs to the table's mutex.
	ended  Time // 0 while it lives
	due    Time // when to look at it next
	timer  int32
	slot   int32  // of the lease's socket
	hangUp func() // nil for UDP
	links  [listKinds]link
}

// Player is the replaceable side of a UDP session. It is immutable.
type Player struct {
	socket.Peer
	session *Session
	next    atomic.Pointer[Player] // the same address, talking to another server
}

// server and credential exist while they have sessions.
type server struct {
	id       route.ID
	uid      string
	sessions list
}

type credential struct {
	token    string
	sessions list
}

// Player returns where replies go, or nil if the session has ended.
func (s *Session) Player() *Player { return s.player.Load() }

// HeardPlayer keeps the session alive.
func (s *Session) HeardPlayer(now Time) { s.lastFromPlayer.Store(int64(now)) }

// HeardServer keeps the session alive or, once it has ended, its lease at rest.
func (s *Session) HeardServer(now Time) { s.lastFromServer.Store(int64(now)) }

func (s *Session) lastHeard() Time {
	return Time(max(s.lastFromPlayer.Load(), s.lastFromServer.Load()))
}

// Server returns the server's identity.
func (s *Session) Server() route.ID { return s.server.id }

// Token returns what admitted the session, if anything.
func (s *Session) Token() string {
	if c := s.credential.Load(); c != nil {
		return c.token
	}
	return ""
}

func (s *Session) protocol() meter.Protocol {
	if s.hangUp != nil {
		return meter.TCP
	}
	return meter.UDP
}

// address returns where a server takes the session's protocol.
func (s *Session) address(e *route.Endpoint) netip.AddrPort {
	if s.protocol() == meter.TCP {
		return e.TCP
	}
	return e.UDP
}

// flow is a peer as plain bytes, which hash in one step.
type flow struct {
	remote, local         [16]byte
	remotePort, localPort uint16
}

func flowOf(p *socket.Peer) flow {
	return flow{p.Remote.Addr().As16(), p.Local.As16(), p.Remote.Port(), p.Socket.Addr.Port()}
}
