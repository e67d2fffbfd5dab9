package session

import (
	"slices"

	"github.com/postern-proxy/postern/route"
)

// follow ends the sessions that changes of route no longer allow. It locks per
// change, so that a large snapshot does not hold up new players.
func (t *Table) follow(changes []route.Change) {
	for _, c := range changes {
		t.mu.Lock()
		t.followServer(c)
		t.followCredentials(c.Old)
		t.followCredentials(c.New) // a new claim can contest one that is in use
		t.mu.Unlock()
	}
}

func (t *Table) followServer(c route.Change) {
	server := t.servers[c.ID()]
	if server == nil || c.Old == nil {
		return
	}
	if c.New == nil || c.New.UID != server.uid || matchIsOver(c.Old.State, c.New.State) {
		t.endAll(server)
		return
	}
	server.current.Store(c.New)
	if c.New.UDP != c.Old.UDP || c.New.TCP != c.Old.TCP || !slices.Equal(c.New.Ports, c.Old.Ports) || !slices.Equal(c.New.Banned, c.Old.Banned) {
		for s := range server.sessions.all(ofServer) {
			t.review(s)
		}
	}
}

func matchIsOver(was, is route.State) bool {
	return is == route.Closed || is == route.Standby && was != route.Standby
}

func (t *Table) followCredentials(e *route.Endpoint) {
	if e == nil || len(t.credentials) == 0 {
		return
	}
	for _, token := range e.Tokens {
		if c := t.credentials[credentialKey{secret: token}]; c != nil {
			t.noteShared(c)
			for s := range c.sessions.all(ofCredential) {
				if t.review(s); c.shared.Load() {
					t.changed(s)
				}
			}
		}
	}
	for _, port := range e.Ports {
		if c := t.credentials[credentialKey{port: port.Public}]; c != nil {
			for s := range c.sessions.all(ofCredential) {
				t.review(s)
			}
		}
	}
}

// review ends a session unless its credential still leads to its lease's address.
func (t *Table) review(s *Session) {
	if by := s.Credential(); !t.leadsTo(s, t.config.Routes.Get(s.server.id), &by) {
		t.end(s)
	}
}

func (t *Table) leadsTo(s *Session, e *route.Endpoint, by *route.Credential) bool {
	return e != nil && t.config.Routes.Honours(by, e) && s.address(e, by) == s.Lease.Remote
}
