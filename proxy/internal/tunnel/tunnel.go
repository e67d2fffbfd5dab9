package tunnel

import (
	"crypto/rand"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/internal/drop"
	"github.com/postern-proxy/postern/internal/tunnel/stream"
	"github.com/postern-proxy/postern/internal/tunnel/wire"
	"github.com/postern-proxy/postern/proxy/internal/admission"
	"github.com/postern-proxy/postern/proxy/internal/session"
	"github.com/postern-proxy/postern/proxy/internal/socket"
	"github.com/postern-proxy/postern/proxy/internal/voucher"
	"github.com/postern-proxy/postern/route"
)

// tunnel is the state of one player number. It survives new handshakes, new invites and restarts of the client.
type tunnel struct {
	*Server
	game    route.ID
	player  uint64
	nameKey [32]byte                       // makes the names of its paths
	source  atomic.Pointer[netip.AddrPort] // where the game first saw the player, for edges to show
	// connections counts its TCP sessions. A half-closed one can outlast its QUIC connection, so QUIC's limit is not enough.
	connections atomic.Int32

	mu            sync.Mutex
	ended         bool
	run           uint64 // see wire.Answer
	joined        uint64 // the first run that the present client had, perhaps from an earlier process
	heardAt       session.Time
	current, last *handshake // last is for packets that are still on their way
	pending       []*handshake
	paths         []*path
	carrying      []*path // the paths that the player has chosen for the game's replies
	primary       *path   // the first of carrying; it keeps its value while carrying is empty
	choice        choice
	early         [][]byte       // the game's first replies, sealed; nil once they are no longer kept
	address       netip.AddrPort // the player's
	hasTCP        bool           // the edge has said that the main port takes TCP
	flows         map[wire.Flow]*flow
	renamedAt     []session.Time // when each renamed flow was dropped; it counts against maxFlows while its session lingers
	streams       *stream.Link   // nil until the first of its packets
}

func newTunnel(s *Server, c *Carrier, now session.Time) *tunnel {
	t := &tunnel{Server: s, game: c.server, player: c.Claims.Player, heardAt: now, address: c.Claims.Real, flows: map[wire.Flow]*flow{}}
	rand.Read(t.nameKey[:])
	return t
}

func (t *tunnel) playerAddress() netip.AddrPort {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.address
}

// receive decrypts a packet, and handles probes and stream data itself. If the packet holds one of the
// game's datagrams, receive passes it to deliver, and the packet loop then forwards it.
func (t *tunnel) receive(c *Carrier, from *session.ClientAddr, p *filters.Packet, out *admission.Replies, now session.Time) (hasPayload bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	packet, ok := t.open(c, p.Bytes(), &out.Answers)
	if !ok || packet.Age == wire.Stale {
		return false, drop.BadTunnelPacket
	}
	fresh, path := packet.Age == wire.Fresh, t.pathOf(c)
	if fresh {
		t.heardAt = now
	}
	if path != nil && !path.noteReceived(c, &packet, out, now) && !fresh {
		return false, nil
	}
	switch kind := packet.Frame.Kind(); {
	case kind == wire.KindProbe:
		return false, t.handleProbe(c, path, &packet, out, now)
	case !fresh: // it has come by another path too
	case kind == wire.KindStream:
		t.receiveStream(packet.Frame[1:])
	default:
		if id, datagram, ok := packet.Datagram(now); ok {
			if err = t.deliver(id, datagram, from, p); err != nil {
				t.sendVerdict(&out.Answers, wire.Verdict{Port: byte(id.Port()), Refusal: drop.Of(err).Error()})
			}
			return err == nil, err
		}
	}
	return false, nil
}

// send queues a sealed packet on each path that the player has chosen.
func (t *tunnel) send(out *socket.Outbox, packet []byte, dscp uint8) {
	for _, p := range t.carrying {
		p.sent++
		out.Add(&p.peer, nil, packet, dscp)
	}
}

// sendVerdict queues a verdict on each path that the player has chosen.
func (t *tunnel) sendVerdict(out *socket.Outbox, v wire.Verdict) {
	for _, p := range t.carrying {
		p.answered++
		out.Add(&p.peer, nil, t.current.Keys.Seal(nil, v.Frame(), nil), 0)
	}
}

// outboxes are for what is sent outside a worker's batch.
var outboxes = sync.Pool{New: func() any { return new(socket.Outbox) }}

// flush sends what an outbox from the pool holds, and returns it to the pool. The tunnel's mutex need not be held.
func flush(out *socket.Outbox) {
	out.Flush()
	outboxes.Put(out)
}

// review drops what has fallen silent, and ends the tunnel if its player could no longer get in.
func (t *tunnel) review(now session.Time) {
	t.mu.Lock()
	t.pending = slices.DeleteFunc(t.pending, func(h *handshake) bool { return now-h.at > pendingFor })
	t.renamedAt = slices.DeleteFunc(t.renamedAt, func(at session.Time) bool { return now-at > t.IdleTimeout })
	for _, p := range slices.Clone(t.paths) {
		if now-p.heardAt > pathTimeout || p.carrier.Load().Signer.Removed() {
			t.dropPath(p)
		}
	}
	if t.current != nil && now-t.current.at > earlyFor {
		t.early = nil
	}
	idle, current, from := t.takeIdleFlows(now), t.current, &session.ClientAddr{Real: t.address}
	over := len(t.pending) == 0 && now-t.heardAt > pendingFor && (current == nil || now-t.heardAt > max(t.IdleTimeout, stream.IdleTimeout))
	t.mu.Unlock()

	for _, f := range idle {
		t.Sessions.Release(&f.peer, session.ErrClosed)
	}
	if over {
		t.end(nil)
	} else if current != nil {
		switch err := t.permit(t.game, from, &current.grant); {
		case errors.Is(err, drop.BadTicket), errors.Is(err, drop.ServerClosed): // this invite was good, so its match has ended
			t.end(drop.TicketSpent)
		case err != nil:
			t.end(err)
		}
	}
}

// end closes the tunnel and its sessions. If there is a reason, it tells the player and the edges.
func (t *tunnel) end(why error) {
	if why != nil {
		t.endStreams(why)
	}
	out := outboxes.Get().(*socket.Outbox)
	t.mu.Lock()
	if t.ended {
		t.mu.Unlock()
		return
	}
	if why != nil {
		t.sayClosed(out, drop.Of(why))
	}
	for _, p := range slices.Clone(t.paths) {
		if why != nil {
			p.carrier.Load().sendReceipt(out, voucher.Receipt{Released: true})
		}
		t.dropPath(p)
	}
	flows := t.flows
	t.ended, t.current, t.last, t.pending, t.flows, t.early = true, nil, nil, nil, nil, nil
	t.dropStreams()
	t.remove(t)
	t.mu.Unlock()

	flush(out)
	for _, f := range flows {
		if c := t.Sessions.ByPeer(&f.peer); c != nil && why != nil {
			t.Sessions.End(c.Session(), why)
		}
		t.Sessions.Release(&f.peer, session.ErrClosed)
	}
}

func (t *tunnel) sayClosed(out *socket.Outbox, why drop.Reason) {
	for _, p := range t.paths {
		out.Add(&p.peer, nil, t.current.sealClose(why), 0)
	}
}
