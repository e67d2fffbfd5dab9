package web

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/internal/drop"
	"github.com/postern-proxy/postern/proxy/internal/door"
	"github.com/postern-proxy/postern/proxy/internal/session"
	"github.com/postern-proxy/postern/proxy/internal/tcp"
	"github.com/postern-proxy/postern/route"
	"github.com/postern-proxy/postern/ticket"
)

// A player can be quicker than the news of its allocation. A datagram would be
// sent again, but a browser does not retry, so its request waits.
const (
	routeWait, routePoll            = time.Second, 25 * time.Millisecond
	maxWaiting, maxWaitingPerSource = 1024, 128
)

// pass is a request whose credential leads to a server. Guards and limits have
// yet to admit it.
type pass struct {
	offer
	from   session.Caller
	server *route.Endpoint
	by     route.Credential
	door   *door.Door
}

// check finds a request's server, and takes its credential out.
func (s *Server) check(r *http.Request) (p *pass, err error) {
	v := visitOf(r)
	v.asked.Store(true)
	p = &pass{offer: takeOffer(r)}
	if p.from, err = v.caller(r.Header); err != nil {
		return nil, err
	}
	if err = s.vet(r); err == nil {
		err = s.lookUp(p, r.Host)
	}
	if err != nil {
		// Wrong guesses count against rate limits, and one whom the firewall denies
		// gets the same answer for any credential.
		if denied := s.guard(p.from.Real); denied != nil {
			return nil, denied
		}
		if err = s.awaitRoute(r.Context(), p, r.Host, err); err != nil {
			return nil, err
		}
	}
	p.scrub(r.Header)
	id := p.server.ID
	p.door = s.Relay.Doors.To(func(t *route.Table) *route.Endpoint { return t.Get(id) }, p.by, drop.ServerClosed)
	p.door.KnowsCaller = true
	return p, v.settle()
}

// vet refuses what could be read in two ways once it is written as HTTP/1.1.
func (s *Server) vet(r *http.Request) error {
	switch target := r.URL.RequestURI(); {
	case r.Method == http.MethodConnect && !isWebTransport(r),
		!strings.HasPrefix(target, "/"), strings.ContainsAny(r.Method+target, " \t\r\n"),
		isWebSocket(r) && r.ContentLength != 0:
		return drop.BadRequest
	case !s.Origins.allow(r.Header.Get("Origin")):
		return drop.OriginDenied
	}
	return nil
}

// guard runs the guards alone, on a packet with no bytes.
func (s *Server) guard(from netip.AddrPort) error {
	guards := slices.DeleteFunc(s.filters(), func(f filters.Filter) bool { return f.Traits().Role != filters.Guard })
	return filters.NewChain(guards...).Read(&filters.Packet{Routes: s.Relay.Routes, From: from})
}

func (s *Server) filters() []filters.Filter { return s.Relay.Doors.Shared().Chain().Filters() }

func (s *Server) lookUp(p *pass, host string) error {
	err := s.byCredential(p)
	// Behind a gateway that authenticates, an Authorization may well be for others.
	if err != nil && s.Open && (p.kind == "" || p.kind == bearerKind) {
		if p.server = s.byHost(host); p.server != nil {
			p.credential, p.by = credential{}, route.Credential{}
			return nil
		}
		if p.kind == "" {
			return drop.UnknownHostname
		}
	}
	return err
}

func (s *Server) byCredential(p *pass) error {
	secret, ok := p.secret()
	switch {
	case !ok:
		return drop.NoCredential
	case p.kind == ticketKind:
		return s.byTicket(p, secret)
	case p.kind == bearerKind && s.byTicket(p, secret) == nil:
		return nil
	}
	holders, err := s.Relay.Routes.ByToken(secret)
	if err == nil {
		open := slices.IndexFunc(holders, func(e *route.Endpoint) bool { return e.State == route.Open })
		p.server, p.by = holders[max(open, 0)], route.Credential{Secret: secret}
	}
	return err
}

// byTicket asks the chain's Ticket filter, which has the keys.
func (s *Server) byTicket(p *pass, secret []byte) error {
	all := s.filters()
	i := slices.IndexFunc(all, func(f filters.Filter) bool { return f.Traits().Name == "Ticket" })
	if i < 0 || len(secret) != ticket.Size {
		return drop.BadTicket
	}
	packet := filters.Packet{Routes: s.Relay.Routes, From: p.from.Real}
	packet.Reset(secret, 0, len(secret))
	err := filters.NewChain(all[i]).Read(&packet)
	if err == nil {
		p.server, p.by = packet.Servers()[0], packet.Credential(0)
	}
	return err
}

func (s *Server) byHost(host string) *route.Endpoint {
	name := strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
	if named := s.Relay.Routes.ByHostname(name, s.Domain); named != nil || s.Domain != "" {
		return named
	}
	if static := s.Relay.Routes.Static(); len(static) > 0 && len(static[0].Tokens) == 0 {
		return static[0] // a sidecar
	}
	return nil
}

// awaitRoute tries a look-up again for a while, if a new route could cure its error.
func (s *Server) awaitRoute(ctx context.Context, p *pass, host string, err error) error {
	early := func() bool { return errors.Is(err, drop.UnknownToken) || errors.Is(err, drop.UnknownTicket) }
	if !early() {
		return err
	}
	leave, full := s.waiting.join(p.from.Real.Addr())
	if full != nil {
		return err
	}
	defer leave()
	for deadline := time.Now().Add(routeWait); early() && ctx.Err() == nil && time.Now().Before(deadline); {
		time.Sleep(routePoll)
		err = s.lookUp(p, host)
	}
	return err
}

// dial admits one connection to the server's TCP port.
func (s *Server) dial(ctx context.Context, p *pass) (*tcp.Link, error) {
	return s.Relay.Dial(ctx, &tcp.Opening{From: p.from, Door: p.door, Chain: p.door.Chain()})
}
