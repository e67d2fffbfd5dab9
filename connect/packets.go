package connect

import (
	"cmp"
	"net"

	"github.com/postern-proxy/postern/internal/tunnel/wire"
)

// write sends a packet with the ticket after it. If that fails, the path's silence will show it.
func (t *Tunnel) write(p *path, packet []byte) {
	if !isWeb(p.edge) { // a WebSocket has shown its ticket once
		packet = append(packet, p.invite.Ticket[:]...)
	}
	p.sentAll++
	_, _ = p.conn.Write(packet)
}

func (t *Tunnel) sendFrame(p *path, f wire.Frame) { t.write(p, t.keys.Seal(t.packet, f, nil)) }

// sendOnChosenPaths sends a sealed packet on each path that is chosen for the game's traffic.
func (t *Tunnel) sendOnChosenPaths(packet []byte) {
	for _, p := range t.carrying {
		p.sent++
		t.write(p, packet)
	}
}

// adopt gives a path its connection, and reports whether it is still wanted.
func (t *Tunnel) adopt(p *path, conn net.Conn) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !p.closed {
		p.conn = conn
		t.tend(t.now())
	}
	return p.conn != nil
}

// read takes a path's packets until it is closed or breaks.
func (t *Tunnel) read(p *path, conn net.Conn) error {
	buf := make([]byte, wire.MaxPacket)
	for {
		n, err := conn.Read(buf)
		if err != nil {
			return err
		}
		t.mu.Lock()
		flow, datagram := t.receive(p, buf[:n], t.now())
		t.mu.Unlock()
		if flow != nil {
			flow.receive(datagram)
		}
	}
}

// receive handles one packet. If that is a datagram for the game, it returns it with its flow.
func (t *Tunnel) receive(p *path, packet []byte, now moment) (*Flow, []byte) {
	if p.closed {
		return nil, nil
	}
	switch wire.TypeOf(packet) {
	case wire.TypeChallenge:
		if len(packet) == 1+wire.ChallengeSize && p.cookiesLeft > 0 {
			p.cookiesLeft--
			t.write(p, wire.Cookie(p.invite.Secret, packet[1:]))
			if p.cookiesLeft == maxCookies-1 {
				t.repeatOpening(p, now)
			}
		}
		return nil, nil
	case wire.TypeRefusal:
		if reason, ok := wire.Verify(p.invite.Secret, packet); ok {
			p.noteRefusal(string(reason), now)
		}
		return nil, nil
	case wire.TypeResponse:
		t.takeResponse(packet)
		packet = wire.AfterResponse(packet)
	}
	keys := t.keys
	if t.lastKeys.MayOpen(packet) {
		keys = t.lastKeys
	}
	opened, ok := keys.Open(packet)
	if !ok || opened.Age == wire.Stale || !p.received.IsNew(&opened) && opened.Age != wire.Fresh {
		return nil, nil
	}
	p.heardAt = now
	return t.receiveFrame(p, &opened, now)
}

// maxCookies is how many challenges a path answers for each probe. We cannot tell a challenge
// meant for us from one that an attacker relays, so the limit must leave room for both.
const maxCookies = 64

// repeatOpening sends the initiation or probe again that an edge has met with a challenge. The
// repeat does not renew the path's allowance of cookies, or we would answer such an edge without end.
func (t *Tunnel) repeatOpening(p *path, now moment) {
	left := p.cookiesLeft
	p.greetedAt, p.probeNow = 0, true
	t.tend(now)
	p.cookiesLeft = left
}

func (t *Tunnel) receiveFrame(p *path, packet *wire.Packet, now moment) (*Flow, []byte) {
	switch f := packet.Frame; {
	case f.Kind() == wire.KindAnswer: // even as a duplicate, since a copy may have come first to another socket
		if a, ok := f.Answer(); ok && packet.Keys == t.keys {
			t.takeAnswer(p, &a, now)
		}
	case packet.Age != wire.Fresh:
	case f.Kind() == wire.KindClose:
		t.end(&RefusedError{Reason: string(f[1:])})
	case f.Kind() == wire.KindVerdict:
		if v, ok := f.Verdict(); ok {
			t.takeVerdict(v)
		}
	case f.Kind() == wire.KindStream && t.streams != nil:
		t.noteStream(now)
		t.streams.link.Receive(f[1:])
	default:
		if id, datagram, ok := packet.Datagram(now); ok {
			t.noteGame(now)
			t.portStates[id.Port()].noteReply()
			return t.flows[id], datagram
		}
	}
	return nil, nil
}

func (t *Tunnel) takeAnswer(p *path, a *wire.Answer, now moment) {
	if a.Run != t.sidecarRun {
		// The sidecar has started again, or another client has had the tunnel. It has lost the streams, and names the paths anew.
		if t.sidecarRun != 0 {
			t.dropStreams()
		}
		t.sidecarRun, t.joined = a.Run, cmp.Or(t.joined, a.Run)
		for _, other := range t.paths {
			other.routes = nil
		}
	}
	silence := now - t.answeredAt
	afterOutage := t.isOutage(silence, now)
	if !p.noteAnswer(a, now) {
		return
	}
	if t.answeredAt == 0 {
		close(t.connected)
	}
	t.answeredAt = now
	t.tend(now)
	if s := t.streams; afterOutage && s != nil {
		t.running.Go(func() { s.link.Nudge(silence) })
	}
}
