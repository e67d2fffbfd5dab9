// Package session admits players to servers, and ends their sessions at the
// right time. Every way in shares it. What differs between a plain proxy and its
// other roles comes in through the interfaces in roles.go.
//
// # Invariants
//
//   - A session's server, and the source that the server sees, never change.
//   - No two sessions of one server address have the same source, from the opening
//     of one until it is Gone. So a reply reaches the client of its own session, or no one.
//   - An identity has at most one live UDP session with a server's port, and so has a peer.
//   - The Terms alone say whether a session may open or go on. They are asked under the
//     mutex, so a session that races with a change of route is refused, or ended by follow.
//   - transition alone changes a session's state, client or grant.
//
// # Locks
//
// Packets find their session without a lock, on any worker, and store only atomics.
// Everything else takes the table's mutex. The route table's lock comes before it, and
// no lock comes after it. Under the mutex there is also no system call, filter or log.
// Work that needs one is queued as an effect, which the same caller runs in unlock. So a
// ban is in force by the time that the call which made it returns.
package session

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/postern-proxy/postern/proxy/internal/allowance"
	"github.com/postern-proxy/postern/proxy/internal/intrusive"
	"github.com/postern-proxy/postern/proxy/internal/line"
	"github.com/postern-proxy/postern/proxy/internal/meter"
	"github.com/postern-proxy/postern/proxy/internal/slot"
	"github.com/postern-proxy/postern/proxy/internal/socket"
	"github.com/postern-proxy/postern/route"
)

// Time is a reading of a Table's monotonic clock.
type Time = time.Duration

// Session is one player's traffic with one server. The fields that each packet
// touches come first, so that they share cache lines. It is kept to 512 bytes,
// because Go takes longer to allocate and to scan a larger object.
type Session struct {
	server   *server
	client   atomic.Pointer[Client] // nil for a stream, and unless Tentative or Active
	grant    atomic.Pointer[Grant]  // never nil; empty once the session has ended
	upstream atomic.Pointer[socket.Peer]
	// Uplink is nil if packets pass to and from the server as they are. It never changes.
	Uplink Uplink

	FromPlayer, FromServer meter.Tally
	replyCredit            allowance.Credit
	state                  atomic.Uint32
	version                atomic.Uint32
	sharedToken            atomic.Bool // other servers hold the grant's token too

	// The pointers above start at these fields, which saves allocations and cache misses.
	firstUpstream socket.Peer
	firstClient   Client

	rates  allowance.Rates
	id     uint64 // no secret, and kept across a handover
	opened Time
	hangUp func()                 // nil for UDP
	last   atomic.Pointer[Client] // never nil: the present client, the last one, or a stream's
	stream atomic.Pointer[stream]

	// The table's mutex guards the rest.
	ended      Time
	timer      intrusive.Timer // when the clock next visits the session
	listed     uint32          // the version that a handover last saw
	port       sourcePort
	handedOver bool
	timedOut   bool    // it ended for silence
	opener     *Opener // nil unless the seat has moved away from it
	sender     *senderScope
	links      [2]link
	// Few sessions are Tentative, so the others do not pay for these links.
	tentativeLinks *[3]link
}

// stream is our end of a TCP session's connection to its server.
type stream struct {
	source netip.AddrPort
	line   line.TCP
}

type link = intrusive.Link[Session]

func ofServer(s *Session) *link     { return &s.links[0] }
func ofCredential(s *Session) *link { return &s.links[1] }

// tentativeOf has the link for each of a session's scopes.
var tentativeOf = [...]intrusive.LinkOf[Session]{
	func(s *Session) *link { return &s.tentativeLinks[0] },
	func(s *Session) *link { return &s.tentativeLinks[1] },
	func(s *Session) *link { return &s.tentativeLinks[2] },
}

// Client is the replaceable side of a UDP session. Only its links change.
type Client struct {
	session *Session
	next    atomic.Pointer[Client] // the same peer, talking to another server
	ClientAddr
	previous *Client // the mutex guards it
}

// ClientAddr is who asks for a session.
type ClientAddr struct {
	// Real is the player's address. It is Remote, unless a header has named another.
	Real netip.AddrPort
	socket.Peer
	// PortName is the server's port that the listener leads to, if not the main one.
	PortName string
	// Envelope is nil unless the packet came in one.
	Envelope Envelope
	// OnePlayer says that the peer's sessions are this player's, even if the identity has changed.
	OnePlayer bool
	// Web says that the player came by the web listener.
	Web bool
}

// server exists while it has sessions.
type server struct {
	current  atomic.Pointer[route.Endpoint]
	id       route.ID
	uid      string
	sessions intrusive.List[Session]
	seats    map[seat]*Session
	scope
}

// ID returns the number by which operators know the session.
func (s *Session) ID() uint64 { return s.id }

// Opened returns when the session opened.
func (s *Session) Opened() Time { return s.opened }

// Client returns where replies go, or nil if they go nowhere.
func (s *Session) Client() *Client { return s.client.Load() }

// LastClient returns the present client, the last one, or a stream's. It is read-only.
func (s *Session) LastClient() *ClientAddr { return &s.last.Load().ClientAddr }

// Session returns the session that the client is, or was, a side of.
func (c *Client) Session() *Session { return c.session }

// Upstream returns the server's address and, for UDP, the socket that the server sees.
func (s *Session) Upstream() *socket.Peer { return s.upstream.Load() }

// Server returns the server, as the table last heard of it.
func (s *Session) Server() *route.Endpoint { return s.server.current.Load() }

// Source returns our end of the traffic with the server. Of a socket that is bound to
// all addresses, only the port is known.
func (s *Session) Source() netip.AddrPort {
	if socket := s.Upstream().Socket; socket != nil {
		return socket.Addr
	}
	if stream := s.stream.Load(); stream != nil {
		return stream.source
	}
	return netip.AddrPort{}
}

// ServerLine returns a stream's connection to its server, or nil.
func (s *Session) ServerLine() line.Line {
	if stream := s.stream.Load(); stream != nil {
		return &stream.line
	}
	return nil
}

// Protocol returns what the session speaks to its server.
func (s *Session) Protocol() meter.Protocol {
	if s.hangUp != nil {
		return meter.TCP
	}
	return meter.UDP
}

// HeardPlayer keeps the session alive.
func (s *Session) HeardPlayer(now Time) { s.FromPlayer.Heard(now) }

// HeardServer keeps the session alive or, once it has ended, its source port at rest.
func (s *Session) HeardServer(now Time) { s.FromServer.Heard(now) }

// LastFromPlayer returns when the player was last heard.
func (s *Session) LastFromPlayer() Time { return s.FromPlayer.Last() }

// LastFromServer returns when the server was last heard, or zero.
func (s *Session) LastFromServer() Time { return s.FromServer.Last() }

func (s *Session) lastHeard() Time { return max(s.LastFromPlayer(), s.LastFromServer()) }

func newSession(id uint64, from *ClientAddr, server *server, to socket.Peer, opened Time) *Session {
	s := &Session{id: id, server: server, firstClient: Client{ClientAddr: *from}, firstUpstream: to, opened: opened, port: sourcePort{slot: slot.None}}
	s.upstream.Store(&s.firstUpstream)
	s.last.Store(&s.firstClient)
	s.grant.Store(&noGrant)
	s.replyCredit.Store(allowance.Unlimited)
	return s
}
