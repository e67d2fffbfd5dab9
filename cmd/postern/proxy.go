package main

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/internal/admin"
	"github.com/postern-proxy/postern/internal/handover"
	"github.com/postern-proxy/postern/internal/value"
	"github.com/postern-proxy/postern/proxy"
)

var proxyCommand = command{
	name:    "proxy",
	summary: "Relay players' UDP and TCP to game servers",
	examples: `
  # At the edge: route by the last 3 bytes of each datagram
  postern proxy --agones --address-type InternalIP --token-suffix 3

  # As a sidecar: everything goes to one server
  postern proxy --to 127.0.0.1:7654`,
	declare: func(f *flagSet) func([]string) error {
		p := &proxyFlags{}
		p.declare(f)
		return p.run
	},
}

type proxyFlags struct {
	options                      proxy.Options
	protocol, datapath, announce string
	drainDelay, drainTimeout     time.Duration
	handover                     string
	qcmpPort                     uint16
	sources                      *sourceFlags
	web                          webFlags
	service                      *serviceFlags
}

func (p *proxyFlags) declare(f *flagSet) {
	o := &p.options
	f.group("Listening")
	one(f, &o.Port, "port,p", "7777", value.Port, "`PORT` for players, UDP and TCP")
	one(f, &o.Bind, "bind", "", ipAddress, "`IP` to listen on (default all addresses, both families)")
	one(f, &p.protocol, "protocol", "both", oneOf("both", "udp", "tcp"), "`both|udp|tcp`")
	one(f, &p.datapath, "datapath", "", oneOf("batch", "kernel", "portable"), "`batch|kernel|portable` (default batch on Linux)")
	many(f, &o.Interfaces, "interface", text, "attach the kernel datapath only to this `NAME`; repeatable (default every Ethernet interface)")
	one(f, &o.Workers, "workers,w", "", between(1, 1024), "`N` packet workers (default one per core)")
	one(f, &p.qcmpPort, "qcmp-port,q", "", value.Port, "answer latency pings on this UDP `PORT`, usually 7600 (default off)")

	p.sources = declareSources(f)

	f.group("Other ways in")
	one(f, &o.PortRange, "port-range", "", portRange, "give servers the dedicated ports that they claim, from `LOW-HIGH`")
	one(f, &o.Domain, "domain", "", text, "a server's host name is NAME.`DOMAIN`")
	one(f, &o.TLSPassthroughPort, "tls-passthrough-port", "", value.Port, "route TLS on this `PORT` by its server name, without decrypting")
	one(f, &o.MinecraftPort, "minecraft-port", "", value.Port, "route Minecraft Java on this `PORT` by its handshake")

	p.web.declare(f)

	f.group("Players' real addresses")
	many(f, &o.TrustedProxies, "trusted-proxies", value.Prefix, "believe PROXY headers and X-Forwarded-For from these address `BLOCKS`")
	one(f, &p.announce, "send-proxy-protocol", "", oneOf("first", "every"), "put a PROXY v2 header before each stream, and before the `first|every` datagram")

	f.group("Sessions and limits")
	one(f, &o.IdleTimeout, "idle-timeout", "60s", atLeast(time.Millisecond), "end a UDP or half-closed TCP session after this `TIME` of silence")
	one(f, &o.OpeningTimeout, "opening-timeout", "5s", atLeast(time.Millisecond), "`TIME` that a TCP client has to send its token")
	one(f, &o.DialTimeout, "dial-timeout", "5s", atLeast(time.Millisecond), "`TIME` that a server has to accept a TCP connection")
	one(f, &o.MaxSessions, "max-sessions", "250000", between(1, 10_000_000), "refuse new sessions past `N`, UDP and TCP together")
	one(f, &o.MaxSessionsPerSource, "max-sessions-per-source", "10000", between(1, 10_000_000), "`N` for one IPv4 address or IPv6 /64")
	one(f, &o.MaxSessionsPerServer, "max-sessions-per-server", "20000", between(1, 10_000_000), "`N` for one server")
	one(f, &o.MaxNewSessions, "max-new-sessions", "100000", between(1, 10_000_000), "open at most `N` sessions a second")
	one(f, &o.MaxOpenings, "max-openings", "4096", between(1, 1_000_000), "past `N` TCP and TLS openings under way, the slowest gives way")
	one(f, &o.SessionPacketRate, "session-packet-rate", "", between(0, 10_000_000), "let each player send `N` datagrams a second (default no limit)")
	one(f, &o.SessionByteRate, "session-byte-rate", "", between(0, 2_000_000_000), "let each player send `N` bytes a second (default no limit)")
	one(f, &o.UnprovenBytes, "unproven-bytes", "4096", between(1, 1<<30), "send about `N` bytes to an address that has no token and has not answered")

	f.group("Stopping and upgrading")
	one(f, &p.drainDelay, "drain-delay", "5s", atLeast(0), "`TIME` after SIGTERM in which newcomers are still taken, while load balancers catch up")
	one(f, &p.drainTimeout, "drain-timeout", "30m", atLeast(0), "`TIME` that matches get to finish after SIGTERM or a handover, the delay included")
	one(f, &p.handover, "handover", "", text, "take over from the proxy that listens on this socket `PATH`, then listen there for the next")

	p.service = declareService(f)
	declareQuilkin(f)
}

func (p *proxyFlags) run([]string) error {
	if err := cmp.Or(p.sources.check(), p.web.check(&p.options)); err != nil {
		return err
	}
	s, err := p.service.start()
	if err != nil {
		return err
	}
	// A reload may come before the proxy is there.
	var starting sync.Mutex
	var relay *proxy.Proxy
	providers, chain, err := p.sources.build(s, func(next *filters.Chain) {
		starting.Lock()
		defer starting.Unlock()
		if p.options.Filters = next; relay != nil {
			relay.SetFilters(next)
		}
	})
	if err != nil {
		return err
	}
	p.options.Filters = chain
	defer s.follow(providers)()

	if p.handover != "" {
		s.handover = handover.At(p.handover, s.log)
	}
	if s.handover.Occupied() {
		s.log.Info("will take over from the running process once the routes are in")
		if synced, err := s.awaitRoutes(); !synced {
			return err
		}
	}
	if err := s.handover.Begin(); err != nil {
		return err
	}
	if err := s.openAdmin(); err != nil {
		return err
	}

	p.options.OwnListeners = s.listeners()
	stopPings, err := p.answerPings(s)
	if err != nil {
		return err
	}
	defer stopPings()
	s.pages["GET /config"] = admin.ConfigPage(s.routes, p.settings)

	starting.Lock()
	o := p.options
	o.Routes, o.Handover, o.Log = s.routes, s.handover, s.log
	o.NoUDP, o.NoTCP, o.Datapath = p.protocol == "tcp", p.protocol == "udp", proxy.Datapath(p.datapath)
	o.SendProxyProtocol = proxy.ProxyProtocol(p.announce)
	o.AllowedUpstreams = p.sources.agones.allowed
	if o.Web, err = p.web.build(s.log); err != nil {
		return err
	}
	relay, err = proxy.Listen(o)
	if starting.Unlock(); err != nil {
		return err
	}
	defer relay.Close()
	s.metrics.MustRegister(relay.Metrics())
	s.about = p.describe(relay)

	return s.serve(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, p.drainTimeout)
		defer cancel()
		s.log.Info("draining; signal again to stop at once", "timeout", p.drainTimeout.String())
		select {
		case <-s.handover.Done():
			stopPings()
		case <-time.After(p.drainDelay):
		case <-ctx.Done():
		}
		s.log.Info("taking no new sessions")
		s.log.Info("drained", "sessions_cut", relay.Drain(ctx))
	})
}

func portRange(typed string) (r proxy.PortRange, err error) {
	r.Low, r.High, err = value.PortRange(typed)
	return r, err
}
