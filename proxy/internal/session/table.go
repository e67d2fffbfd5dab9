package session

import (
	"cmp"
	"sync"
	"time"

	"github.com/postern-proxy/postern/internal/index"
	"github.com/postern-proxy/postern/internal/upstream"
	"github.com/postern-proxy/postern/proxy/internal/meter"
	"github.com/postern-proxy/postern/proxy/internal/socket"
	"github.com/postern-proxy/postern/route"
)

// Config is what a Table needs. Only Shortcut and Epoch are optional.
type Config struct {
	Routes      *route.Table
	Policy      upstream.Policy
	Meter       *meter.Meter
	IdleTimeout time.Duration
	MaxSessions int
	// OpenSocket opens upstream socket number slot, of at most MaxSockets.
	// Servers start at different ones of the first Lanes, to share the load.
	OpenSocket        func(slot int) (*socket.Socket, error)
	MaxSockets, Lanes int
	Shortcut          Shortcut
	// Epoch is the start of the table's clock, and in the past.
	Epoch time.Time
}

// Table holds every session of a proxy.
type Table struct {
	config   Config
	byPlayer index.Map[flow, Player]
	byLease  index.Map[flow, Session] // ended sessions too, while their leases rest
	stop     func()

	mu          sync.Mutex
	size        int
	draining    bool
	servers     map[route.ID]*server
	credentials map[string]*credential
	leases      leases
	knocks      knocks
	timers      timers
}

// NewTable returns a table that follows the routes and the clock until Close.
func NewTable(config Config) *Table {
	config.Shortcut = cmp.Or[Shortcut](config.Shortcut, noShortcut{})
	config.Epoch = cmp.Or(config.Epoch, time.Now().Add(-time.Nanosecond))
	t := &Table{
		config:      config,
		servers:     map[route.ID]*server{},
		credentials: map[string]*credential{},
	}
	t.leases = newLeases(&t.config)
	unsubscribe := config.Routes.Subscribe(t.follow)
	stopClock := t.startClock()
	t.stop = func() { unsubscribe(); stopClock() }
	return t
}

// Now reads the table's clock.
func (t *Table) Now() Time { return time.Since(t.config.Epoch) }

// Len returns the number of open sessions.
func (t *Table) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.size
}

// Drain refuses new sessions from now on.
func (t *Table) Drain() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.draining = true
}

// Close ends every session.
func (t *Table) Close() {
	t.stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.draining = true
	for _, server := range t.servers {
		t.endAll(server)
	}
}

// ByLease returns the session that a datagram from a server belongs to, or nil.
func (t *Table) ByLease(from *socket.Peer) *Session { return t.byLease.Get(flowOf(from)) }

// find returns a player's UDP session with a server, or nil.
func (t *Table) find(player *socket.Peer, id *route.ID) *Session {
	for p := t.byPlayer.Get(flowOf(player)); p != nil; p = p.next.Load() {
		if p.session.server.id == *id {
			return p.session
		}
	}
	return nil
}

// Move gives a UDP session another player side. The server notices nothing.
func (t *Table) Move(s *Session, to socket.Peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.ended == 0 {
		t.seat(s, to)
	}
}

// End ends a session, unless it has ended.
func (t *Table) End(s *Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end(s)
}

// add enters an admitted session in every index but the players'.
func (t *Table) add(s *Session, e *route.Endpoint, token string) {
	if s.server = t.servers[e.ID]; s.server == nil {
		s.server = &server{id: e.ID, uid: e.UID}
		t.servers[e.ID] = s.server
	}
	s.server.sessions.add(ofServer, s)
	t.setCredential(s, token)
	if s.protocol() == meter.UDP {
		t.byLease.Set(flowOf(&s.Lease), s)
		t.timers.set(s, s.lastHeard()+t.config.IdleTimeout)
	}
	t.size++
	t.config.Meter.Sessions[s.protocol()].Opened()
}

func (t *Table) end(s *Session) {
	if s.ended != 0 {
		return
	}
	s.ended = t.Now()
	t.size--
	t.config.Meter.Sessions[s.protocol()].Ended(s.ended - s.opened)
	t.setCredential(s, "")
	if s.server.sessions.remove(ofServer, s); s.server.sessions.size == 0 {
		delete(t.servers, s.server.id)
	}
	if s.protocol() == meter.TCP {
		t.timers.clear(s)
		s.hangUp()
		return
	}
	t.unseat(s.player.Swap(nil))
	t.config.Shortcut.Changed(s)
	t.timers.set(s, s.ended+leaseRest)
}

func (t *Table) endAll(server *server) {
	for s := range server.sessions.all(ofServer) {
		t.end(s)
	}
}

func (t *Table) seat(s *Session, at socket.Peer) {
	p, key := &Player{Peer: at, session: s}, flowOf(&at)
	p.next.Store(t.byPlayer.Get(key))
	t.byPlayer.Set(key, p)
	if old := s.player.Swap(p); old != nil {
		t.unseat(old)
	}
	t.config.Shortcut.Changed(s)
}

// unseat leaves p's own link, for readers that stand on it.
func (t *Table) unseat(p *Player) {
	key, next := flowOf(&p.Peer), p.next.Load()
	switch before := t.byPlayer.Get(key); {
	case before != p:
		for before.next.Load() != p {
			before = before.next.Load()
		}
		before.next.Store(next)
	case next != nil:
		t.byPlayer.Set(key, next)
	default:
		t.byPlayer.Delete(key)
	}
}

func (t *Table) setCredential(s *Session, token string) {
	if old := s.credential.Load(); old != nil {
		if old.sessions.remove(ofCredential, s); old.sessions.size == 0 {
			delete(t.credentials, old.token)
		}
	}
	c := t.credentials[token]
	if token != "" {
		if c == nil {
			c = &credential{token: token}
			t.credentials[token] = c
		}
		c.sessions.add(ofCredential, s)
	}
	s.credential.Store(c)
}
