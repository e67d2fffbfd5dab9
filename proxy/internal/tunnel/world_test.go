package tunnel_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-proxy/postern/connect"
	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/internal/testkit/testenv"
	"github.com/postern-proxy/postern/proxy/internal/admission"
	"github.com/postern-proxy/postern/proxy/internal/edge"
	"github.com/postern-proxy/postern/proxy/internal/meter"
	"github.com/postern-proxy/postern/proxy/internal/permit"
	"github.com/postern-proxy/postern/proxy/internal/refusal"
	"github.com/postern-proxy/postern/proxy/internal/session"
	"github.com/postern-proxy/postern/proxy/internal/sidecar"
	"github.com/postern-proxy/postern/proxy/internal/socket"
	"github.com/postern-proxy/postern/proxy/internal/source"
	"github.com/postern-proxy/postern/proxy/internal/tunnel"
	"github.com/postern-proxy/postern/proxy/internal/udp"
	"github.com/postern-proxy/postern/proxy/internal/voucher"
	"github.com/postern-proxy/postern/route"
	"github.com/postern-proxy/postern/ticket"
)

var (
	at                  = netip.MustParseAddrPort
	sidecarAddr, gameAt = at("127.1.0.1:7777"), at("127.1.0.2:7654")
	home                = netip.MustParseAddr("192.0.2.1")
	arena               = route.ID{Namespace: "default", Name: "arena"}
	ticketKey           = bytes.Repeat([]byte("k"), 32)
	edgeKey             = []byte("the edge key")
	quiet               = slog.New(slog.DiscardHandler)
)

// world is the real client, edges and sidecar, with only their sockets and their time simulated.
type world struct {
	*testing.T
	*network
	tickets filters.Filter
	edges   []*node
	sidecar *node
	game    game
}

func simulate(t *testing.T, edges int, test func(*world)) {
	t.Parallel()
	simulateAlone(t, edges, test)
}

func simulateAlone(t *testing.T, edges int, test func(*world)) {
	file := filepath.Join(t.TempDir(), "key")
	testenv.Must(0, os.WriteFile(file, base64.StdEncoding.AppendEncode(nil, ticketKey), 0o600))
	tickets := testenv.Must(filters.Ticket(t.Context(), file, quiet))
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, network: newNetwork(t), tickets: tickets}
		for n := range edges {
			w.edges = append(w.edges, w.startEdge(at(fmt.Sprintf("198.51.100.%d:7777", n+1))))
		}
		w.startSidecar()
		w.game.sources = map[netip.AddrPort]bool{}
		w.bind(gameAt, func(from netip.AddrPort, datagram []byte) {
			w.game.note(datagram)
			w.game.do(func() { w.game.sources[from] = true })
			w.send(gameAt, from, datagram)
		})
		test(w)
	})
}

// node is a proxy.
type node struct {
	addr      netip.AddrPort
	rules     permit.Rules
	frontends admission.Frontends
	sessions  *session.Table
	keys      *voucher.Keys
	handle    socket.Handler
	listener  *socket.Socket
	role      *edge.Edge // nil for the sidecar
	stop      func()
	// divert, if set, hears where each datagram would go, and none is sent.
	divert atomic.Pointer[func(to netip.AddrPort)]
}

func (w *world) newNode(addr netip.AddrPort, chain *filters.Chain, server route.Endpoint) (*node, *voucher.Keys) {
	n, keys := &node{addr: addr}, new(voucher.Keys)
	keys.Set([][]byte{edgeKey})
	n.keys = keys
	n.rules.Routes = route.NewTable(quiet)
	server.ID, server.State, server.Allocated, server.Sidecar = arena, route.Open, true, true
	testenv.Must(0, n.rules.Routes.Put(&server))
	n.frontends.Routes, n.frontends.AwaitingRoutes, n.frontends.Refusals = n.rules.Routes, new(atomic.Bool), new(refusal.Log)
	n.frontends.SetChains(admission.NewChains(chain))
	return n, keys
}

// serve gives a node its sessions, its packet loop and its listener.
func (w *world) serve(n *node, config session.Config) {
	open := func(addr netip.AddrPort, owner any) (s *socket.Socket) {
		addr, unbind := w.bind(addr, func(from netip.AddrPort, datagram []byte) {
			n.handle([]socket.Datagram{{Peer: socket.Peer{Socket: s, Remote: from}, Buf: append(make([]byte, socket.Headroom), datagram...), Size: len(datagram)}})
		})
		s = socket.Simulated(addr, owner, func(to netip.AddrPort, header, payload []byte) {
			if divert := n.divert.Load(); divert != nil {
				(*divert)(to)
			} else {
				w.send(addr, to, slices.Concat(header, payload))
			}
		}, unbind)
		return s
	}
	config.Routes, config.Meter, config.IdleTimeout, config.MaxSockets, config.Workers = n.rules.Routes, new(meter.Meter), time.Minute, 24_000, 1
	config.OpenSocket = func(int, bool) (*socket.Socket, error) { return open(netip.AddrPortFrom(n.addr.Addr(), 0), nil), nil }
	n.sessions = session.NewTable(config)
	n.sessions.Start()
	n.handle = (&udp.Loop{Routes: n.rules.Routes, Sessions: n.sessions, Errors: &meter.SocketErrors{Log: quiet}}).NewHandler(new(meter.Traffic))
	n.listener = open(n.addr, n.frontends.Shared(""))
	n.stop = sync.OnceFunc(func() { n.listener.Close(); n.sessions.Close() })
	w.Cleanup(func() { n.stop() })
}

func (w *world) startEdge(addr netip.AddrPort) *node {
	n, keys := w.newNode(addr, filters.NewChain(w.tickets), route.Endpoint{UDP: sidecarAddr})
	n.role = &edge.Edge{Rules: &n.rules, Keys: keys, InviteSecret: n.frontends.InviteSecret}
	n.frontends.Answer = n.role.Answer
	w.serve(n, session.Config{Terms: n.role, Uplinks: n.role.NewUplink, Observer: n.role.Observe})
	n.role.Sessions = n.sessions
	return n
}

func (w *world) startSidecar() {
	n, keys := w.newNode(sidecarAddr, filters.NewChain(), route.Endpoint{UDP: gameAt, Static: true})
	role := &sidecar.Sidecar{Rules: &n.rules, Keys: keys, Sources: source.Shared(quiet)}
	n.frontends.Hop, n.frontends.SkipRouters, n.frontends.Answer = role, true, role.Answer
	w.serve(n, session.Config{Terms: role})
	role.Sessions, role.Tunnels = n.sessions, tunnel.NewServer(tunnel.Config{
		Routes: n.rules.Routes, Sessions: n.sessions, Terms: role, Kicks: &n.rules.Kicks, IdleTimeout: time.Minute, MaxTunnels: 10,
		Frontends: map[string]*admission.Frontend{"": n.frontends.Shared(""), "voice": n.frontends.Shared("voice"), "chat": n.frontends.Shared("chat")},
	})
	stop := n.stop
	n.stop = func() { stop(); role.Tunnels.Close() }
	w.sidecar = n
}

func (w *world) restartSidecar() {
	w.sidecar.stop()
	w.startSidecar()
}

// change edits the server at every proxy.
func (w *world) change(edit func(*route.Endpoint)) {
	changeAt(append([]*node{w.sidecar}, w.edges...), edit)
}

func changeAt(nodes []*node, edit func(*route.Endpoint)) {
	for _, n := range nodes {
		e := *n.rules.Routes.Get(arena)
		edit(&e)
		testenv.Must(0, n.rules.Routes.Put(&e))
	}
}

// invite is for all edges, unless it is given addresses.
func (w *world) invite(ttl time.Duration, addresses ...string) ticket.Invite {
	for i := 0; len(addresses) == i && i < len(w.edges); i++ {
		addresses = append(addresses, w.edges[i].addr.String())
	}
	return testenv.Must(testenv.Must(ticket.NewKeys(ticketKey)).Invite(arena.Namespace, arena.Name, w.edges[0].rules.Routes.Get(arena).Match, 42, time.Now().Add(ttl), addresses...))
}

// arrivals is what one end has got of the numbered datagrams.
type arrivals struct {
	mu          sync.Mutex
	counts      map[uint32]int
	altered     int
	first, last time.Time
	longestGap  time.Duration
}

func (a *arrivals) do(look func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	look()
}

const secretText = "a move that no one else may read"

func numbered(n uint32) []byte { return append(binary.BigEndian.AppendUint32(nil, n), secretText...) }

func (a *arrivals) note(datagram []byte) {
	a.do(func() {
		if len(datagram) < 4 || !bytes.HasPrefix(datagram[4:], []byte(secretText)) {
			a.altered++
			return
		}
		if a.counts == nil {
			a.counts, a.first, a.last = map[uint32]int{}, time.Now(), time.Now()
		}
		a.counts[binary.BigEndian.Uint32(datagram)]++
		a.last, a.longestGap = time.Now(), max(a.longestGap, time.Since(a.last))
	})
}

type game struct {
	arrivals
	sources map[netip.AddrPort]bool
}

// player sends to the game, which echoes.
type player struct {
	*connect.Tunnel
	arrivals
	world *world
	flow  *connect.Flow
	sent  uint32
}

func (w *world) dialFrom(host netip.Addr) func(context.Context, string) (net.Conn, error) {
	return func(_ context.Context, edge string) (net.Conn, error) { return w.dial(host, at(edge)), nil }
}

func (w *world) join(invite ticket.Invite, options connect.Options) *player {
	if options.Dial == nil {
		options.Dial = w.dialFrom(home)
	}
	p := &player{Tunnel: testenv.Must(connect.Open(invite, options)), world: w}
	w.Cleanup(p.Close)
	p.flow = testenv.Must(p.NewFlow("", p.note))
	return p
}

const frame = time.Second / 60

func (p *player) play(duration time.Duration) {
	for range duration / frame {
		_ = p.flow.Send(numbered(p.sent))
		p.sent++
		time.Sleep(frame)
	}
}

// edgeInUse returns the edge whose address the player names.
func (p *player) edgeInUse() *node {
	for _, e := range p.world.edges {
		if e.addr.String() == p.Status().Edge {
			return e
		}
	}
	p.world.Fatalf("no edge is in use: %+v", p.Status())
	return nil
}

// finish requires that nothing came twice or altered. It returns how many echoes are missing, and the longest gap at either end.
func (p *player) finish() (lost int, gap time.Duration) {
	p.world.Helper()
	time.Sleep(time.Second)
	for _, end := range []*arrivals{&p.world.game.arrivals, &p.arrivals} {
		end.do(func() {
			for n, count := range end.counts {
				if count > 1 {
					p.world.Errorf("datagram %d came %d times", n, count)
				}
			}
			if end.altered > 0 || end.counts[p.sent-1]+end.counts[p.sent-2] == 0 {
				p.world.Errorf("%d were altered, and %d of %d came, but perhaps not the last: %+v", end.altered, len(end.counts), p.sent, p.Status())
			}
			lost, gap = int(p.sent)-len(end.counts), max(gap, end.longestGap)
		})
	}
	return lost, gap
}

func (p *player) expectGapUnder(limit time.Duration) {
	p.world.Helper()
	_, gap := p.finish()
	p.world.Logf("the longest gap was %v", gap)
	p.world.game.do(func() {
		if gap >= limit || len(p.world.game.sources) != 1 {
			p.world.Errorf("a gap of %v, and the sources %v", gap, p.world.game.sources)
		}
	})
}

func (p *player) expectNoLoss() {
	p.world.Helper()
	if lost, _ := p.finish(); lost > 0 {
		p.world.Errorf("%d of %d were lost", lost, p.sent)
	}
}

func (p *player) expectRefusal(reason string, within time.Duration) {
	p.world.Helper()
	p.play(within)
	if refused, _ := p.Err().(*connect.RefusedError); refused == nil || refused.Reason != reason { //nolint:errorlint // it is not wrapped
		p.world.Errorf("got %v, want the refusal %s: %+v", p.Err(), reason, p.Status())
	}
}
