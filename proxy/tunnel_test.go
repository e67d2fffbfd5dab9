package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/postern-proxy/postern/connect"
	"github.com/postern-proxy/postern/internal/desk"
	"github.com/postern-proxy/postern/internal/drop"
	"github.com/postern-proxy/postern/internal/testkit/gametest"
	"github.com/postern-proxy/postern/internal/testkit/testenv"
	"github.com/postern-proxy/postern/route"
	"github.com/postern-proxy/postern/ticket"
)

// These tests take the tunnel through real sockets. Those of proxy/internal/tunnel are about time, loss and copies.

func (c *cluster) invite(player uint64, ttl time.Duration, edges ...string) ticket.Invite {
	for i := 0; len(edges) == i && i < len(c.edges); i++ {
		edges = append(edges, c.edges[i].at(c.rig.proxyIP[4]).String())
	}
	return testenv.Must(testenv.Must(ticket.NewKeys(ticketKey)).Invite(c.endpoint.Namespace, c.endpoint.Name, c.endpoint.Match, player, time.Now().Add(ttl), edges...))
}

// tunnelled is a player's machine. Its game is on this test's loopback, wherever its paths start.
type tunnelled struct {
	*connect.Tunnel
	addr netip.AddrPort
	t    *testing.T
}

func (c *cluster) dialEdge(_ context.Context, edge string) (conn net.Conn, err error) {
	c.rig.asPlayer(func() { conn, err = net.Dial("udp", edge) })
	return conn, err
}

func (c *cluster) connect(invite ticket.Invite, options connect.Options) *tunnelled {
	if c.rig.path == Kernel && options.Dial == nil {
		options.Dial = c.dialEdge
	}
	tunnel := testenv.Must(connect.Open(invite, options))
	c.rig.Cleanup(tunnel.Close)
	return &tunnelled{tunnel, testenv.Must(tunnel.Listen(netip.MustParseAddrPort("127.0.0.1:0"), "")), c.rig.T}
}

func (p *tunnelled) socket() *gametest.Player           { return gametest.NewPlayer(p.t, p.addr) }
func (p *tunnelled) dial(first string) *gametest.Stream { return gametest.Dial(p.t, p.addr, first) }

func (p *tunnelled) expectRefusal(reason drop.Reason) {
	p.t.Helper()
	testenv.Eventually(p.t, "the tunnel to end", func() bool { return p.Err() != nil })
	if refused, _ := errors.AsType[*connect.RefusedError](p.Err()); refused == nil || refused.Reason != reason.Error() {
		p.t.Errorf("got %v, want %v", p.Err(), reason)
	}
}

// awaitEcho plays until a datagram comes back, and returns the source that the game sees.
func (c *cluster) awaitEcho(socket *gametest.Player) (source netip.AddrPort) {
	c.rig.Helper()
	text, buf := strings.Repeat("x", 1+rand.IntN(1000)), make([]byte, 2000)
	testenv.Eventually(c.rig.T, "the game to go on", func() bool {
		socket.Send(text)
		_ = c.UDP.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
		n, from, err := c.UDP.ReadFromUDPAddrPort(buf)
		source = from
		if err == nil {
			c.Send(string(buf[:n]), from)
		}
		_ = socket.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
		n, _ = socket.Read(buf)
		return err == nil && n == len(text)
	})
	return source
}

func TestAGamePlaysThroughTheTunnel(t *testing.T) {
	onEveryPath(t, func(r *rig) {
		c, voice, voicePort := newCluster(r, ""), gametest.Listen(r.T, "127.0.0.1"), gametest.FreePort(r.T)
		c.sidecar.options.NamedPorts = map[uint16]string{voicePort: "voice"}
		c.restartSidecar()
		c.change(func(e *route.Endpoint) {
			e.NamedPorts = []route.NamedPort{{Name: "voice", UDP: voice.Addr, TCP: voice.Addr}, {Name: "admin", UDP: voice.Addr, TCP: voice.Addr}}
		})
		p := c.connect(c.invite(42, time.Minute), connect.Options{Ports: []string{"voice", "admin"}})
		first, second := p.socket(), p.socket()
		source := c.exchange(first, "")
		if c.exchange(second, "") == source {
			r.Error("two of the game's sockets have one source")
		}
		large := strings.Repeat("large", 13000)
		first.Send(large)
		c.Send(large, c.Expect(large))
		first.Expect(large)

		free := netip.MustParseAddrPort("127.0.0.1:0")
		voiceAt, adminAt := testenv.Must(p.Listen(free, "voice")), testenv.Must(p.Listen(free, "admin"))
		gametest.NewPlayer(r.T, adminAt).Send("private")
		gametest.Dial(r.T, adminAt, "private").ExpectEnd()
		c.sidecar.awaitDrops(2, drop.ProtocolNotOffered)
		gametest.NewPlayer(r.T, voiceAt).Send("talk")
		voice.Expect("talk")
		gametest.Dial(r.T, voiceAt, "chat")
		voice.Accept().Expect("chat")

		for _, e := range []*rig{c.edges[0].rig, c.edges[1].rig, c.sidecar} {
			testenv.Eventually(r.T, "each proxy to know the game's source", func() bool {
				found, _ := e.Desk().Sessions(desk.ParseQuery(source.String()), 0, 10)
				return len(found) > 0 && found[0].WayIn == "invite" && *found[0].Player == 42
			})
		}
		if r.path == Kernel {
			testenv.Eventually(r.T, "an edge's kernel to carry the tunnel", func() bool {
				carried := func() float64 {
					return c.edges[0].metric("kernel_packets_total") + c.edges[1].metric("kernel_packets_total")
				}
				before := carried()
				for range 20 {
					c.expectSource(source, first, "")
				}
				return carried()-before >= 40
			})
		}
	})
}

func TestATunnelKeepsItsSourcesThroughARestartOfTheSidecar(t *testing.T) {
	aloneOnEveryPath(t, func(r *rig) {
		c := newCluster(r, PerPlayerSource)
		p := c.connect(c.invite(42, 2*time.Second), connect.Options{})
		sockets := []*gametest.Player{p.socket(), p.socket()}
		sources := []netip.AddrPort{c.exchange(sockets[0], ""), c.exchange(sockets[1], "")}
		stream := p.dial("before")
		c.Accept().Expect("before")
		for began := time.Now(); time.Since(began) < 2*time.Second; time.Sleep(20 * time.Millisecond) { // it expires, and reaches the kernel path
			c.expectSource(sources[0], sockets[0], "")
		}
		c.restartSidecar()
		for _, i := range []int{1, 0} {
			if got := c.awaitEcho(sockets[i]); got != sources[i] || got.Addr().String() != "127.0.1.43" {
				r.Errorf("socket %d was at %v, and is at %v", i, sources[i], got)
			}
		}
		stream.ExpectEnd()
		p.dial("after")
		c.Accept().Expect("after")
	})
}

// muffled is a path that loses all it would receive while isOn is set.
type muffled struct {
	net.Conn
	isOn *atomic.Bool
}

func (m muffled) Read(b []byte) (n int, err error) {
	for n, err = m.Conn.Read(b); err == nil && m.isOn.Load(); {
		n, err = m.Conn.Read(b)
	}
	return n, err
}

func TestAClientThatWinsItsSeatBackLearnsThatItsConnectionsAreGone(t *testing.T) {
	onEveryPath(t, func(r *rig) {
		c, deaf := newCluster(r, ""), new(atomic.Bool)
		invite := c.invite(1, time.Minute)
		first := c.connect(invite, connect.Options{Dial: func(ctx context.Context, edge string) (net.Conn, error) {
			conn, err := c.dialEdge(ctx, edge)
			return muffled{conn, deaf}, err
		}})
		stream := first.dial("before")
		c.Accept().Expect("before")
		deaf.Store(true)
		second := c.connect(invite, connect.Options{})
		c.exchange(second.socket(), "")
		testenv.Must(0, first.Renew(c.invite(1, time.Hour)))
		time.Sleep(time.Second / 2) // until the sidecar's word of the replacement has passed
		deaf.Store(false)
		second.expectRefusal(drop.TicketReplaced)
		stream.ExpectEnd()
		first.dial("after")
		c.Accept().Expect("after")
	})
}

func TestTunnelledConnectionsEndAsTheyWereEnded(t *testing.T) {
	needsLinux(t)
	onEveryPath(t, func(r *rig) {
		c := newCluster(r, "")
		p := c.connect(c.invite(1, time.Minute), connect.Options{})
		bulk := make([]byte, 300_000)
		_, _ = rand.NewChaCha8([32]byte{}).Read(bulk)
		for _, playerEnds := range []bool{true, false} {
			open := func() (leaver, other *gametest.Stream) {
				player, server := p.dial(""), c.Accept()
				server.Send("the server may speak first")
				player.Expect("the server may speak first")
				if playerEnds {
					return player, server
				}
				return server, player
			}
			leaver, other := open()
			go func() { _, _ = leaver.Write(bulk); _ = leaver.CloseWrite() }()
			other.Expect(string(bulk))
			other.ExpectEnd()
			other.Send("after the half-close")
			leaver.Expect("after the half-close")
			other.Close()
			if rest, err := io.ReadAll(leaver); err != nil || len(rest) > 0 {
				r.Errorf("a clean end came as %q (%v)", rest, err)
			}

			leaver, other = open()
			leaver.Send("last words")
			testenv.Must(0, errors.Join(leaver.SetLinger(0), leaver.Close()))
			_ = other.SetReadDeadline(time.Now().Add(testenv.Patience))
			if got, err := io.ReadAll(other); !errors.Is(err, syscall.ECONNRESET) || !bytes.Equal(got, []byte("last words")) {
				r.Errorf("a reset by the player (%t) came as %q (%v)", playerEnds, got, err)
			}
		}
		c.sidecar.awaitMetric(0, "session_active", `protocol="tcp"`)
	})
}

func TestATunnelGetsNoTCPThatItsServerDoesNotOffer(t *testing.T) {
	onEveryPath(t, func(r *rig) {
		c := newCluster(r, "")
		c.change(onlyUDP)
		c.connect(c.invite(1, time.Minute), connect.Options{}).dial("console").ExpectEnd()
		c.sidecar.awaitDrops(1, drop.ProtocolNotOffered)
	})
}

func TestAnInvitesTicketIsNoPlainTicket(t *testing.T) {
	onEveryPath(t, func(r *rig) {
		c := newCluster(r, "")
		invite, e := c.invite(1, time.Minute), c.edges[0]
		bare := string(invite.Ticket[:])
		e.dial(bare + "hello").ExpectEnd()
		e.ask(get("/?ticket="+inURL(bare))).expectAnswer(403, "bad_ticket")
		e.ask(get("/?ticket="+inURL(bare+strings.Repeat("?", 16)))).expectAnswer(403, "bad_ticket")
		e.player().Send("hello" + bare)
		c.sidecar.awaitDrops(1, drop.BadTunnelPacket)
		c.ExpectNothing()

		c.game.change(func(e *route.Endpoint) { e.Sidecar, e.UDP = false, c.Addr })
		c.connect(invite, connect.Options{}).expectRefusal(drop.NoSidecar)
		c.ExpectNothing()
	})
}

func TestWhereUDPIsBlockedTheTunnelTakesTheWeb(t *testing.T) {
	onEveryPath(t, func(r *rig) {
		if r.path == Kernel {
			return // the client's own dialler cannot start in the players' namespace
		}
		c, web := newCluster(r, ""), *r
		site := web.startWeb(Options{EdgeKeyFile: r.edgeKeyFile(), Filters: r.byTicket()})
		blackHole := gametest.Listen(r.T, "127.0.0.1").Addr.String()
		edge := fmt.Sprint("wss://127.0.0.1:", site.port)
		p := c.connect(c.invite(1, time.Minute, blackHole, edge), connect.Options{TLS: site.trust})
		c.exchange(p.socket(), "")
		p.dial("chat")
		c.Accept().Expect("chat")
		if s := p.Status(); s.Edge != edge {
			r.Errorf("the status is %+v", s)
		}
		c.connect(c.invite(2, -time.Minute, edge), connect.Options{TLS: site.trust}).expectRefusal(drop.TicketExpired)
	})
}

func TestEndingOnePathEndsTheTunnel(t *testing.T) {
	onEveryPath(t, func(r *rig) {
		c := newCluster(r, "")
		p := c.connect(c.invite(42, time.Minute), connect.Options{Redundant: true})
		c.exchange(p.socket(), "")
		stream := p.dial("chat")
		c.Accept().Expect("chat")
		testenv.Eventually(r.T, "an operator to end a path", func() bool {
			found, _ := c.edges[0].Desk().Sessions(desk.ParseQuery("42 active"), 0, 1)
			if len(found) == 0 {
				return false
			}
			_, wasLive := c.edges[0].Desk().End(found[0].ID)
			return wasLive
		})
		p.expectRefusal(drop.Kicked)
		stream.ExpectEnd()
		c.edges[1].awaitMetric(0, "session_active")
	})
}

func TestAServerCanRefuseAllButInvites(t *testing.T) {
	onEveryPath(t, func(r *rig) {
		c := newCluster(r, "")
		byToken := c.edges[0].player()
		source := c.exchange(byToken, "abc")
		c.change(func(e *route.Endpoint) { e.InvitesOnly = true })
		c.Send("late", source)
		byToken.ExpectNothing()
		byToken.Send("moveabc")
		c.edges[0].dial(c.ticket(1)).ExpectEnd()
		c.edges[0].awaitDrops(2, drop.InviteRequired)

		c.game.change(func(e *route.Endpoint) { e.InvitesOnly = false }) // the edges have yet to hear
		byToken.Send("moveabc")
		c.sidecar.awaitDrops(1, drop.InviteRequired)
		c.exchange(c.connect(c.invite(1, time.Minute), connect.Options{}).socket(), "")
	})
}
