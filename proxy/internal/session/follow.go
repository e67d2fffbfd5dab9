package session

import "github.com/postern-proxy/postern/route"

// follow ends the sessions that changes of route no longer allow. It locks per
// change, so that a large snapshot does not hold up new players.
func (t *Table) follow(changes []route.Change) {
	for _, c := range changes {
		t.mu.Lock()
		t.followServer(c)
		t.followTokens(c.Old)
		t.followTokens(c.New) // a new claim can contest a token that is in use
		t.mu.Unlock()
	}
}

func (t *Table) followServer(c route.Change) {
	server := t.servers[c.ID()]
	switch {
	case server == nil || c.Old == nil:
	case c.New == nil || c.New.UID != server.uid || matchIsOver(c.Old.State, c.New.State):
		t.endAll(server)
	case c.New.UDP != c.Old.UDP || c.New.TCP != c.Old.TCP:
		for s := range server.sessions.all(ofServer) {
			if s.address(c.New) != s.Lease.Remote {
				t.end(s)
			}
		}
	}
}

func matchIsOver(was, is route.State) bool {
	return is == route.Closed || is == route.Standby && was != route.Standby
}

func (t *Table) followTokens(e *route.Endpoint) {
	if e == nil || len(t.credentials) == 0 {
		return
	}
	for _, token := range e.Tokens {
		if c := t.credentials[token]; c != nil {
			holders, _ := t.config.Routes.ByToken([]byte(token))
			for s := range c.sessions.all(ofCredential) {
				if !t.opens([]byte(token), s.server.id) {
					t.end(s)
				} else if len(holders) > 1 {
					t.config.Shortcut.Changed(s)
				}
			}
		}
	}
}
