package proxy

import (
	"cmp"
	"crypto/tls"
	"errors"

	"github.com/postern-proxy/postern/proxy/internal/meter"
	"github.com/postern-proxy/postern/proxy/internal/web"
)

// WebOptions configure the door for HTTP, WebSocket and WebTransport. It takes the
// routes' tokens and, if the chain has a Ticket filter, tickets.
type WebOptions struct {
	// Port is the number for both TCP and HTTP/3. Zero is no door.
	Port uint16
	// Certificate is asked at each handshake. Nil serves plain HTTP, and no HTTP/3.
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// Open routes a request that has no credential by its host name.
	Open bool
	// AllowedOrigins are the pages that may connect, such as "https://*.example.com".
	// Empty allows all.
	AllowedOrigins []string
	// MaxConnections is by default 50,000. One address may have MaxSessionsPerSource.
	MaxConnections int
}

func (p *Proxy) openWeb() error {
	o := &p.options
	origins, err := web.ParseOrigins(o.Web.AllowedOrigins)
	switch {
	case err != nil:
		return err
	case o.PortRange.has(o.Web.Port):
		return errors.New("the range of dedicated ports includes the web port")
	case o.Web.MaxConnections < 0:
		return errors.New("the limit of web connections is negative")
	}
	p.web = web.New(web.Config{
		Relay: p.streams, Datagrams: p.meter.NewTraffic(meter.UDP), Certificate: o.Web.Certificate,
		Open: o.Web.Open, Domain: o.Domain, Origins: origins, IdleTimeout: o.IdleTimeout,
		MaxConnections: cmp.Or(o.Web.MaxConnections, 50_000), MaxPerSource: o.MaxSessionsPerSource,
	})
	p.onClose(p.web.Close)
	if o.Web.Certificate != nil {
		l, err := p.listeners.openPacket(o.Web.Port)
		if err != nil {
			return err
		}
		if err := p.web.ServeUDP(l.packet); err != nil {
			return err
		}
	}
	l, err := p.listeners.openTCP(o.Web.Port)
	if err == nil {
		p.web.ServeTCP(l.tcp)
	}
	return err
}
