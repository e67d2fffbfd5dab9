package session

import (
	"cmp"
	"net/netip"

	"github.com/postern-proxy/postern/internal/drop"
	"github.com/postern-proxy/postern/internal/sender"
	"github.com/postern-proxy/postern/proxy/internal/allowance"
	"github.com/postern-proxy/postern/proxy/internal/intrusive"
	"github.com/postern-proxy/postern/proxy/internal/meter"
	"github.com/postern-proxy/postern/proxy/internal/socket"
)

// Limits bound what players can take.
type Limits = allowance.Limits

// A flood from forged addresses makes only tentative sessions, which give way to newcomers.
// These limits count their resting ports too.
const (
	maxTentative          = 16_384
	maxTentativePerServer = 4096
)

// scope is a set of sessions that has a limit.
type scope struct {
	size, streams int
	tentative     intrusive.List[Session]
}

// senderScope is the sessions of one sender.
type senderScope struct {
	scope
	key sender.Key
}

// scopes are a session's: its sender's, its server's and the table's.
type scopes [3]*scope

func (t *Table) scopesOf(sender *senderScope, server *server) scopes {
	return scopes{&sender.scope, &server.scope, &t.all}
}

// underLoad reports whether a new sender must send twice before it gets a session: because
// the server's source ports are running out, or there are too many tentative sessions.
func (t *Table) underLoad(server netip.AddrPort, tentative bool) bool {
	used, allTentative := t.slots.Usage(server)
	if used.Sources >= t.config.MaxSockets*3/4 {
		return true
	}
	return tentative && (allTentative >= maxTentative || used.Tentative >= maxTentativePerServer ||
		t.newSessions.Ahead(t.Now()) >= allowance.Burst/2)
}

// realFlow tells senders apart even if a proxy before this one gives them the same port in turn.
func (c *ClientAddr) realFlow() socket.Flow { return socket.FlowOf(c.Real, c.LocalAddr()) }

// leavesRoom reports whether a newcomer must leave the last part of each limit to players with a credential.
func (t *Table) leavesRoom(by *Grant) bool {
	return !by.HasCredential() && t.config.TakesCredentials != nil && t.config.TakesCredentials()
}

func (t *Table) isFull(in scopes, i int, by *Grant) bool {
	l := &t.config.Limits
	limit := [...]int{l.PerSource, l.PerServer, l.Total}[i]
	if t.leavesRoom(by) {
		limit -= (limit + 2) / 4
	}
	return limit > 0 && in[i].size >= limit
}

// checkRoom applies the limits to a newcomer. Tentative sessions count as room.
func (t *Table) checkRoom(in scopes, by *Grant) error {
	// This reads the clock anew. By the time of a request that was held up, the rate would seem used up.
	if ahead := t.newSessions.Ahead(t.Now()); ahead >= allowance.Burst || ahead >= allowance.Burst*3/4 && t.leavesRoom(by) {
		return drop.NewSessionRate
	}
	for i, reason := range [...]drop.Reason{drop.SourceLimit, drop.ServerLimit, drop.SessionLimit} {
		if t.isFull(in, i, by) && in[i].tentative.First() == nil {
			return reason
		}
	}
	return nil
}

// These bound the provisional sessions of a secret that holds no seat, and that anyone may have copied.
// Past the first limit, a sender must be Proven.
const maxUnproven, maxProvisional = 8, 64

// checkProvisional returns the oldest of them if that has to give way.
func (t *Table) checkProvisional(by *Grant) (evicted *Session, err error) {
	var count int
	key, _ := by.Key()
	for s := range t.byCredential[key].All(ofCredential) {
		if s.Grant().IsProvisional() {
			evicted, count = cmp.Or(evicted, s), count+1
		}
	}
	switch {
	case count >= maxUnproven && !by.Proven:
		return nil, drop.NeedsCookie
	case count < maxProvisional:
		return nil, nil
	}
	return evicted, nil
}

// makeRoom takes what checkRoom has found.
func (t *Table) makeRoom(in scopes, by *Grant) {
	t.newSessions.Spend(1, t.config.Limits.NewPerSecond, t.Now())
	for i, scope := range in {
		if oldest := scope.tentative.First(); oldest != nil && t.isFull(in, i, by) {
			t.recentSenders.Add(oldest.Client().realFlow()) // if it is real, it will be back
			t.end(oldest, byNewcomer)
		}
	}
}

func (t *Table) joinScopes(s *Session) {
	if s.State() == Tentative {
		s.tentativeLinks = new([3]link)
	}
	for i, scope := range t.scopesOf(s.sender, s.server) {
		scope.size++
		if s.Protocol() == meter.TCP {
			scope.streams++
		}
		if s.State() == Tentative {
			scope.tentative.Add(tentativeOf[i], s)
		}
	}
	t.senders[s.sender.key] = s.sender
}

func (t *Table) leaveScopes(s *Session) {
	for i, scope := range t.scopesOf(s.sender, s.server) {
		scope.size--
		if s.Protocol() == meter.TCP {
			scope.streams--
		}
		if s.State() == Tentative {
			scope.tentative.Remove(tentativeOf[i], s)
		}
	}
	s.tentativeLinks = nil
	if s.sender.size == 0 {
		delete(t.senders, s.sender.key)
	}
}

// senderOf returns a sender's scope, which is only kept once a session has joined it.
func (t *Table) senderOf(addr netip.Addr) *senderScope {
	key := sender.Of(addr)
	if known := t.senders[key]; known != nil {
		return known
	}
	return &senderScope{key: key}
}
