package session

import (
	"errors"
	"net/netip"
	"time"

	"github.com/postern-proxy/postern/proxy/internal/socket"
	"github.com/postern-proxy/postern/route"
)

// Record is a UDP session written out. It holds the token, so it is a secret.
type Record struct {
	Server route.ID `json:"server"`
	UID    string   `json:"uid,omitempty"`
	Token  []byte   `json:"token,omitempty"`
	// Upstream and Slot are the lease.
	Upstream netip.AddrPort `json:"upstream"`
	Slot     int            `json:"slot"`
	// Player is zero if the session has ended and only its lease rests.
	Player netip.AddrPort `json:"player,omitzero"`
	// Local and Port are where the player sends to.
	Local netip.Addr    `json:"local,omitzero"`
	Port  uint16        `json:"port,omitempty"`
	Age   time.Duration `json:"age"`
	Idle  time.Duration `json:"idle"`
}

// Records lists the UDP sessions, and returns their upstream sockets by slot.
func (t *Table) Records() (records []Record, sockets map[int]*socket.Socket) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, sockets := t.Now(), map[int]*socket.Socket{}
	for s := range t.byLease.Values() {
		t.config.Shortcut.Refresh(s)
		r := Record{
			Server: s.server.id, UID: s.server.uid, Token: []byte(s.Token()),
			Upstream: s.Lease.Remote, Slot: int(s.slot),
			Age: now - s.opened, Idle: now - s.lastHeard(),
		}
		if p := s.Player(); p != nil {
			r.Player, r.Local, r.Port = p.Remote, p.Local, p.Socket.Addr.Port()
		}
		records, sockets[r.Slot] = append(records, r), s.Lease.Socket
	}
	return records, sockets
}

// Restore enters a session that another table wrote out, on its upstream socket
// and its listener. No limit applies: the match is under way. If the routes no
// longer allow it, or listener is nil, only its lease is entered, to rest.
func (t *Table) Restore(r Record, upstream, listener *socket.Socket) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if upstream == nil || r.Slot < 0 || r.Slot > 0xffff {
		return errors.New("the session has no upstream socket")
	}
	now, shared := t.Now(), t.leases.at(r.Slot)
	s := &Session{Lease: socket.Peer{Socket: upstream, Remote: r.Upstream}, opened: now - r.Age}
	if shared.Socket != nil && shared.Socket != upstream || t.ByLease(&s.Lease) != nil {
		return errors.New("the session's lease is taken")
	}
	shared.Socket = upstream
	t.leases.occupy(s, t.leases.pool(r.Upstream), r.Slot)
	s.HeardPlayer(now - r.Idle)
	s.HeardServer(now - r.Idle)

	e := t.config.Routes.Get(r.Server)
	if listener != nil && r.Player.IsValid() && e != nil && e.UID == r.UID && e.UDP == r.Upstream &&
		e.State != route.Closed && t.opens(r.Token, e.ID) && t.config.Policy.Check(e) == nil {
		t.add(s, e, string(r.Token))
		t.seat(s, socket.Peer{Socket: listener, Remote: r.Player, Local: r.Local})
		return nil
	}
	s.server, s.ended = &server{id: r.Server, uid: r.UID}, now
	t.byLease.Set(flowOf(&s.Lease), s)
	t.timers.set(s, now+leaseRest)
	return nil
}
