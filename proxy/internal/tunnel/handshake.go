package tunnel

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/postern-proxy/postern/internal/drop"
	"github.com/postern-proxy/postern/internal/tunnel/wire"
	"github.com/postern-proxy/postern/proxy/internal/admission"
	"github.com/postern-proxy/postern/proxy/internal/session"
	"github.com/postern-proxy/postern/proxy/internal/socket"
	"github.com/postern-proxy/postern/proxy/internal/voucher"
)

// Anyone who has seen an initiation can send it again. So a handshake is only pending, and
// replaces nothing, until a packet under its keys shows that the player has finished it.
const maxPending, pendingFor = 64, 10 * time.Second

// Whoever copies an initiation can change its probe ID, and so have us answer a probe of their choice.
// So a finished handshake's initiation is answered only for repeatFor, which the player's slower paths need.
const repeatFor = time.Second

// handshake is an initiation that we have read, with the resulting keys. Only Keys and at change, under the tunnel's mutex.
type handshake struct {
	wire.Handshake
	message []byte
	grant   session.Grant // the invite's, marked as admitted so that its expiry no longer counts
	run     uint64        // the tunnel's run, if this handshake begins one
	at      session.Time  // when its initiation last came while it was pending
}

func (h *handshake) sealClose(why drop.Reason) []byte {
	return h.Keys.Seal(nil, []byte{wire.KindClose}, []byte(why.Error()))
}

// respond answers an initiation, on the path that has brought it.
func (s *Server) respond(c *Carrier, from *session.ClientAddr, packet []byte, out *admission.Replies, now session.Time) error {
	probeID, message, ok := wire.SplitInitiation(packet)
	invite, sealed := c.Invite()
	if !ok || !sealed {
		return drop.BadTunnelPacket
	}
	by := c.grant
	h, err := s.byPlayer.Get(c.Claims.Player).findHandshake(message, &by)
	if err == nil {
		err = s.permit(c.server, from, &by)
	}
	if err == nil && h == nil { // this takes long, so no lock is held
		shaken, failed := wire.Respond(invite.Ticket, invite.Secret, wire.NewEphemeral(), message)
		if failed != nil {
			return drop.BadTunnelPacket
		}
		h = &handshake{*shaken, bytes.Clone(message), by, uint64(time.Now().UnixNano()), now}
		h.grant.MayOpen, h.grant.Expired, h.grant.Proven = true, false, true
	}
	var t *tunnel
	if err == nil {
		t, err = s.tunnelOf(c, now)
	}
	c.sendReceipt(&out.Receipts, voucher.Receipt{})
	if err != nil {
		out.Answers.Add(&c.peer, nil, wire.Refusal(invite.Secret, drop.Of(err).Error()), 0)
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return drop.NoSession
	}
	if known := t.handshakeOf(message); known != nil { // perhaps another worker has just made it
		h = known
	} else {
		t.pending = append(t.pending[max(len(t.pending)+1-maxPending, 0):], h)
	}
	switch {
	case h != t.current && h != t.last:
		h.at = now
	case now-h.at > repeatFor:
		return drop.BadTunnelPacket
	}
	if t.hasKeys(h.Keeps) { // the player's line has only stalled, and its probes will be answered
		return nil
	}
	t.answer(c, t.pathOf(c), probeID, h, bytes.Clone(h.Response), out, now)
	return nil
}

// findHandshake returns the handshake that a message has begun before, if any. It also edits the grant: a
// player who has the tunnel may shake hands again although the server is leaving, and with the
// tunnel's own invite although that has expired. The tunnel may be nil.
func (t *tunnel) findHandshake(message []byte, by *session.Grant) (*handshake, error) {
	if t == nil {
		return nil, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current != nil && (!by.Expired || bytes.Equal(by.Secret, t.current.grant.Secret)) {
		by.MayOpen, by.Expired = true, false
	}
	if t.isReplaced(by) {
		return t.handshakeOf(message), drop.TicketReplaced
	}
	return t.handshakeOf(message), nil
}

// isReplaced reports whether an invite with a later expiry has taken the seat.
func (t *tunnel) isReplaced(by *session.Grant) bool {
	return t.current != nil && by.Expires < t.current.grant.Expires
}

func (t *tunnel) handshakeOf(message []byte) *handshake {
	for _, h := range append([]*handshake{t.current, t.last}, t.pending...) {
		if h != nil && bytes.Equal(h.message, message) {
			return h
		}
	}
	return nil
}

// hasKeys reports whether a packet under some keys would open, and leave them the current ones.
func (t *tunnel) hasKeys(id wire.KeysID) bool {
	has := func(h *handshake) bool { return h != nil && h.Keys.ID == id }
	return has(t.current) || slices.ContainsFunc(t.pending, has)
}

// open decrypts a packet in place. The first packet under a pending handshake's keys promotes that handshake.
func (t *tunnel) open(c *Carrier, sealed []byte, out *socket.Outbox) (packet wire.Packet, ok bool) {
	var room [2]*handshake
	candidates := room[:0]
	for _, list := range [...][]*handshake{{t.current, t.last}, t.pending} {
		for _, h := range list {
			if h != nil && h.Keys.MayOpen(sealed) {
				candidates = append(candidates, h)
			}
		}
	}
	for i, h := range candidates {
		try := sealed
		if i < len(candidates)-1 { // a failed decryption wipes the bytes
			try = bytes.Clone(sealed)
		}
		if packet, ok = h.Keys.Open(try); ok {
			return packet, h == t.current || h == t.last || t.promote(c, h, out)
		}
	}
	return packet, false
}

// isNewClient reports whether a handshake is from a run of the client that does not have the tunnel.
func (t *tunnel) isNewClient(h *handshake) bool { return t.current == nil || t.current.Run != h.Run }

// isTakeover reports whether a handshake would take the tunnel from another run of the client.
func (t *tunnel) isTakeover(h *handshake) bool { return t.current != nil && t.isNewClient(h) }

// isComeback reports whether a handshake is from a client that has lost the tunnel to a newer one, and
// has not heard of it. Only a later invite wins the tunnel back.
func (t *tunnel) isComeback(h *handshake) bool {
	return t.isTakeover(h) && h.Joined != 0 && h.Joined < t.joined && h.grant.Expires <= t.current.grant.Expires
}

// runFor returns the run that a handshake's client is told. A takeover ends the streams, so it changes the run.
func (t *tunnel) runFor(h *handshake) uint64 {
	if t.isNewClient(h) {
		return h.run
	}
	return t.run
}

// promote makes a pending handshake the current one. If its client has been replaced, promote tells
// that client so and reports false. A refusal would not do: the other client has the same secret.
func (t *tunnel) promote(c *Carrier, h *handshake, out *socket.Outbox) bool {
	at := slices.Index(t.pending, h)
	if t.isReplaced(&h.grant) || t.isComeback(h) {
		t.pending = slices.Delete(t.pending, at, at+1)
		out.Add(&c.peer, nil, h.sealClose(drop.TicketReplaced), 0)
		return false
	}
	// Earlier handshakes go too, or a packet that was held back could give the tunnel to a run that has ended.
	t.pending = slices.Delete(t.pending, 0, at+1)
	if t.isNewClient(h) {
		t.early, t.joined = [][]byte{}, cmp.Or(h.Joined, h.run)
	}
	t.last, t.run = t.current, t.runFor(h)
	if t.isTakeover(h) {
		t.sayClosed(out, drop.TicketReplaced)
		for _, p := range slices.Clone(t.paths) {
			t.dropPath(p)
		}
		t.dropStreams()
		t.last = nil
	}
	t.current, t.choice.keys, t.hasTCP = h, nil, c.Claims.Path.State&voucher.UDPOnly == 0
	t.dropRenamedFlows()
	return true
}
