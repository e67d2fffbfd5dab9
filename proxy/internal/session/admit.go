package session

import (
	"slices"

	"github.com/postern-proxy/postern/internal/drop"
	"github.com/postern-proxy/postern/proxy/internal/meter"
	"github.com/postern-proxy/postern/proxy/internal/socket"
	"github.com/postern-proxy/postern/route"
)

// Datagram returns the session for a datagram that a door has routed, and opens
// it if need be.
func (t *Table) Datagram(from *socket.Peer, to *route.Endpoint, token []byte, now Time) (*Session, error) {
	if s := t.find(from, &to.ID); s != nil && s.Token() == string(token) {
		s.HeardPlayer(now)
		return s, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.find(from, &to.ID); s != nil {
		// A player who changes to another good token keeps the session.
		if !t.opens(token, to.ID) {
			return nil, drop.UnknownToken
		}
		t.setCredential(s, string(token))
		t.config.Shortcut.Changed(s)
		s.HeardPlayer(now)
		return s, nil
	}
	s := &Session{opened: now}
	if err := t.admit(s, from, to.ID, token); err != nil {
		return nil, err
	}
	t.seat(s, *from)
	return s, nil
}

// Stream opens the session for a connection that a door has routed. When the
// session ends, hangUp is called with the table locked: it must not wait.
func (t *Table) Stream(from *socket.Peer, to *route.Endpoint, token []byte, hangUp func()) (*Session, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := &Session{opened: t.Now(), hangUp: hangUp}
	if err := t.admit(s, from, to.ID, token); err != nil {
		return nil, err
	}
	return s, nil
}

// admit is where every way in ends. It reads the routes again under the lock:
// a change since the door's look-up is either seen here, or yet to reach follow.
func (t *Table) admit(s *Session, from *socket.Peer, id route.ID, token []byte) error {
	e := t.config.Routes.Get(id)
	err := t.refusal(s, e, token)
	if err == nil {
		s.Lease.Remote = s.address(e)
		if s.protocol() == meter.UDP {
			err = t.lease(s, from)
		}
	}
	if err != nil {
		t.config.Meter.Sessions[s.protocol()].Rejected()
		return err
	}
	if earlier := t.servers[id]; earlier != nil && earlier.uid != e.UID {
		t.endAll(earlier)
	}
	s.HeardPlayer(s.opened)
	t.add(s, e, string(token))
	return nil
}

func (t *Table) refusal(s *Session, e *route.Endpoint, token []byte) error {
	switch {
	case e == nil || e.State != route.Open:
		return drop.ServerClosed
	case !t.opens(token, e.ID):
		return drop.UnknownToken
	case !s.address(e).IsValid():
		return drop.ProtocolNotOffered
	case t.config.Policy.Check(e) != nil:
		return drop.ForbiddenUpstream
	case t.draining:
		return drop.Draining
	case t.size >= t.config.MaxSessions:
		return drop.SessionLimit
	}
	return nil
}

// lease keeps a server's last source ports for senders who try again, which a
// flood of one-packet sessions does not.
func (t *Table) lease(s *Session, from *socket.Peer) error {
	if t.leases.scarce(s.Lease.Remote) && !t.knocks.again(flowOf(from)) {
		return drop.NoSourcePort
	}
	if t.leases.take(s) != nil {
		return drop.NoSourcePort
	}
	return nil
}

// opens reports whether a token, if there is one, leads to a server now.
func (t *Table) opens(token []byte, id route.ID) bool {
	if len(token) == 0 {
		return true
	}
	servers, _ := t.config.Routes.ByToken(token)
	return slices.ContainsFunc(servers, func(e *route.Endpoint) bool { return e.ID == id })
}
