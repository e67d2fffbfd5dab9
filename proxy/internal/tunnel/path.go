package tunnel

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync/atomic"
	"time"

	"github.com/postern-proxy/postern/internal/drop"
	"github.com/postern-proxy/postern/internal/quality"
	"github.com/postern-proxy/postern/internal/tunnel/wire"
	"github.com/postern-proxy/postern/proxy/internal/admission"
	"github.com/postern-proxy/postern/proxy/internal/session"
	"github.com/postern-proxy/postern/proxy/internal/socket"
	"github.com/postern-proxy/postern/proxy/internal/voucher"
)

const (
	maxPaths = 2 * wire.MaxNames
	// pathTimeout is shorter than the time for which an edge keeps a closed session's port unused.
	// So the next player at that port gets none of this tunnel's packets.
	pathTimeout = 5 * time.Second
)

// path is one way to the player: a session at an edge. Our answers to probes give each such session
// a name, and it becomes a path ("is vouched for") when the player echoes that name. Nothing is
// stored before then, so copied packets cannot push out the player's real paths.
type path struct {
	tunnel  *tunnel
	peer    socket.Peer
	name    wire.PathName
	carrier atomic.Pointer[Carrier] // the latest

	// The tunnel's mutex guards the rest.
	heardAt  session.Time
	received wire.PathCounter
	sent     uint32 // the game's packets
	answered uint32 // our own: answers and verdicts
	caughtUp bool   // see catchUp
	// whole is the player's measurement of the entire path. network is the edge's, from there to us.
	whole, network quality.Figures
}

// choice is the paths on which the player wants the game's traffic, as of its latest probe.
type choice struct {
	names   []wire.PathName
	keys    *wire.Keys
	counter uint32
}

func (t *tunnel) pathOf(c *Carrier) *path {
	for _, p := range t.paths {
		if known := p.carrier.Load(); known == c || p.peer.Remote == c.peer.Remote && known.Claims.Serial == c.Claims.Serial {
			return p
		}
	}
	return nil
}

func (t *tunnel) nameOf(c *Carrier) wire.PathName {
	mac := hmac.New(sha256.New, t.nameKey[:])
	text, _ := c.peer.Remote.AppendBinary(binary.BigEndian.AppendUint32(nil, c.Claims.Serial))
	mac.Write(text)
	return wire.PathName(binary.BigEndian.Uint64(mac.Sum(nil)))
}

// noteReceived records an authentic packet, and reports whether it is new on this path.
func (p *path) noteReceived(c *Carrier, packet *wire.Packet, out *admission.Replies, now session.Time) bool {
	if !p.received.IsNew(packet) {
		return false
	}
	p.heardAt = now
	if p.carrier.Load() != c {
		p.carrier.Store(c)
	}
	if packet.Frame.Kind() == wire.KindProbe { // that is often enough to make up for a lost receipt
		receipt := voucher.Receipt{Vouched: true}
		if source := p.tunnel.source.Load(); source != nil {
			receipt.Source, receipt.OwnAddress = *source, p.tunnel.OwnAddresses
		}
		c.sendReceipt(&out.Receipts, receipt)
	}
	return true
}

// handleProbe answers a probe, even a recent duplicate, because a copy may have come first by another
// path. p is nil if the edge's session is not yet vouched for.
func (t *tunnel) handleProbe(c *Carrier, p *path, packet *wire.Packet, out *admission.Replies, now session.Time) error {
	var room [2 * wire.MaxNames]wire.PathName
	probe, ok := packet.Frame.Probe(&room)
	if !ok {
		return drop.BadTunnelPacket
	}
	if packet.Keys == t.current.Keys && (t.choice.keys == nil || packet.Counter > t.choice.counter) {
		t.choice = choice{append(t.choice.names[:0], probe.Choice...), packet.Keys, packet.Counter}
	}
	switch echoed := p != nil && slices.Contains(probe.Echo, p.name) || p == nil && slices.Contains(probe.Echo, t.nameOf(c)); {
	case probe.Leaving && echoed:
		t.dropPath(p)
		c.sendReceipt(&out.Receipts, voucher.Receipt{Released: true})
	case p != nil, probe.Leaving:
	case echoed && len(t.paths) < maxPaths:
		p = t.addPath(c)
		p.noteReceived(c, packet, out, now)
	default:
		c.sendReceipt(&out.Receipts, voucher.Receipt{})
	}
	if p != nil && probe.Figures.Known() {
		p.whole = probe.Figures
	}
	t.followChoice()
	t.catchUp(&out.Answers)
	if !probe.Leaving {
		t.answer(c, p, probe.ID, t.current, nil, out, now)
	}
	return nil
}

// answer queues the Answer to a probe. In a handshake, before is the response, which shares the datagram.
func (t *tunnel) answer(c *Carrier, p *path, probeID uint32, h *handshake, before []byte, out *admission.Replies, now session.Time) {
	a := wire.Answer{ProbeID: probeID, Run: t.runFor(h), Edge: c.Claims.Path.Edge, Draining: c.Claims.Path.State&voucher.Draining != 0}
	if p != nil {
		a.Path, a.Received, a.Sent = p.name, p.received.Count, p.sent
		p.answered++
	} else {
		a.Path = t.nameOf(c)
	}
	a.Stamp = p.stamp(now)
	var frame [wire.AnswerSize]byte
	room := append(out.Answers.Room(len(before)+wire.AnswerSize+wire.Overhead), before...)
	out.Answers.Add(&c.peer, nil, h.Keys.Seal(room, a.AppendFrame(frame[:0]), nil), 0)
}

func (t *tunnel) addPath(c *Carrier) *path {
	p := &path{tunnel: t, peer: c.peer, name: t.nameOf(c)}
	p.carrier.Store(c)
	for _, other := range t.paths { // until the edge has measured this path, another of its paths stands in
		if other.network.Known() && other.carrier.Load().Claims.Path.Edge == c.Claims.Path.Edge {
			p.network = other.network
		}
	}
	t.paths = append(t.paths, p)
	t.Server.mu.Lock()
	defer t.Server.mu.Unlock()
	t.byPeer.Set(p.peer.Flow(), p)
	return p
}

// dropPath does nothing if the path is nil, or was dropped before.
func (t *tunnel) dropPath(p *path) {
	at := slices.Index(t.paths, p)
	if at < 0 {
		return
	}
	t.paths = slices.Delete(t.paths, at, at+1)
	t.followChoice()
	t.Server.mu.Lock()
	defer t.Server.mu.Unlock()
	if t.byPeer.Get(p.peer.Flow()) == p {
		t.byPeer.Delete(p.peer.Flow())
	}
}

// followChoice sets the paths that carry the game's replies to those that the player has chosen.
func (t *tunnel) followChoice() {
	t.carrying = t.carrying[:0]
	for _, name := range t.choice.names {
		if at := slices.IndexFunc(t.paths, func(p *path) bool { return p.name == name }); at >= 0 && !slices.Contains(t.carrying, t.paths[at]) {
			t.carrying = append(t.carrying, t.paths[at])
		}
	}
	if len(t.carrying) > 0 {
		t.primary = t.carrying[0]
		t.address = t.primary.carrier.Load().Claims.Real
	}
}
