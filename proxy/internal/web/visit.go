package web

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern-proxy/postern/internal/drop"
	"github.com/postern-proxy/postern/proxy/internal/session"
)

// visit is one connection, TCP or QUIC. It is an opening, which gives way in a
// flood, until one of its requests shows a good credential. It has a deadline
// until one is admitted.
type visit struct {
	server *Server
	from   session.Caller // after any PROXY header
	asked  atomic.Bool    // a request has come

	hangUp   func()      // at once, whatever is being read or written
	deadline *time.Timer // calls hangUp

	mu      sync.Mutex
	settled bool
	release func() // gives up its place, as an opening or as a connection; nil once ended
}

type visitKey struct{}

func visitOf(r *http.Request) *visit { return r.Context().Value(visitKey{}).(*visit) }

func (s *Server) newVisit(from session.Caller, opened, hangUp func()) *visit {
	deadline := time.AfterFunc(s.Relay.OpeningTimeout+routeWait, hangUp)
	return &visit{server: s, from: from, hangUp: hangUp, deadline: deadline, release: opened}
}

// settle turns an opening into a connection, if there is room for one.
func (v *visit) settle() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.release == nil {
		return drop.OpeningIncomplete
	}
	if v.settled {
		return nil
	}
	source := v.from.Real.Addr()
	if v.isGateway() {
		source = netip.Addr{}
	}
	leave, err := v.server.connections.Join(source)
	if err == nil {
		v.release()
		v.settled, v.release = true, leave
		v.deadline.Reset(v.server.Relay.OpeningTimeout + v.server.Relay.DialTimeout)
	}
	return err
}

// admitted notes that a request has got a session.
func (v *visit) admitted() { v.deadline.Stop() }

// leaving follows a connection's last response. Before net/http closes it, it
// waits for the rest of the request's body, with no deadline of its own.
func (v *visit) leaving() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.release != nil && v.settled {
		v.deadline.Reset(v.server.Relay.OpeningTimeout)
	}
}

// end may be called more than once.
func (v *visit) end(why error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.release == nil {
		return
	}
	v.deadline.Stop()
	v.release()
	if v.release = nil; !v.asked.Load() {
		v.server.Relay.Traffic.Read.Dropped(why, 1)
	}
}

func (v *visit) isGateway() bool { return v.server.Relay.Doors.Trusts(v.from.Real.Addr()) }

// caller returns who a request is from. Each gateway adds its own client to
// X-Forwarded-For, so the list is believed from the right, up to the first stranger.
func (v *visit) caller(header http.Header) (session.Caller, error) {
	from, list := v.from, strings.Join(header.Values("X-Forwarded-For"), ",")
	for _, hop := range slices.Backward(strings.Split(list, ",")) {
		if list == "" || !v.server.Relay.Doors.Trusts(from.Real.Addr()) {
			break
		}
		hop = strings.TrimSpace(hop)
		client, err := netip.ParseAddrPort(hop)
		if err != nil {
			addr, err := netip.ParseAddr(strings.Trim(hop, "[]"))
			if err != nil {
				return from, drop.BadProxyHeader
			}
			client = netip.AddrPortFrom(addr, from.Real.Port())
		}
		from.Real = netip.AddrPortFrom(client.Addr().Unmap().WithZone(""), client.Port())
	}
	return from, nil
}
