package connect

import (
	"time"

	"github.com/postern-proxy/postern/internal/tunnel/wire"
	"github.com/postern-proxy/postern/ticket"
)

// handshake is the player's side of getting keys.
type handshake struct {
	// attempt is reused until a response completes it. So an eavesdropper collects few different
	// initiations, and cannot fill the sidecar's list of pending handshakes by replaying them.
	attempt     *wire.Initiator
	wanted      bool
	keyNumber   byte
	finishedFor *ticket.Invite // the invite that the present keys are from
}

// greetingGap is the time between initiations on one path, and how long all paths must have
// been silent before we suspect that the sidecar has lost our keys.
const greetingGap = 200 * time.Millisecond

func (t *Tunnel) tendHandshake(now moment) {
	h := &t.handshake
	// Silence is more often a stall than a restart. Keys that are still good therefore stay unless
	// the sidecar has lost them, since each change can void the packets that a stall is holding.
	var keeps wire.KeysID
	areGood := h.finishedFor == t.invite && !t.keys.IsWorn()
	if areGood {
		keeps = t.keys.ID
	}
	h.wanted = !areGood || t.best(now, func(p *path) bool { return p.waitingSince == 0 || now-p.waitingSince < p.rtt+greetingGap }) == nil
	if !h.wanted {
		return
	}
	if h.attempt == nil || h.attempt.Keeps() != keeps {
		h.keyNumber++
		greeting := wire.Greeting{KeyNumber: h.keyNumber % wire.MinSealed, Run: t.run, Ports: t.ports, Keeps: keeps, Joined: t.joined}
		h.attempt = wire.NewInitiator(*t.invite, greeting, wire.NewEphemeral())
	}
	gap := greetingGap
	if !t.isBusy(now) {
		gap = idleProbeGap
	}
	for _, p := range t.paths {
		if p.conn != nil && !p.outdated && (p.greetedAt == 0 || now-p.greetedAt >= gap) {
			p.greetedAt = now
			if t.keys == nil { // the response is this path's first answer
				p.probedAt = now
			}
			t.write(p, h.attempt.Initiation(t.newProbe(p, now)))
		}
	}
}

// takeResponse installs new keys. The previous keys stay, for packets that are still on their way.
func (t *Tunnel) takeResponse(response []byte) {
	if h := &t.handshake; h.wanted && h.attempt != nil {
		if keys := h.attempt.Finish(response); keys != nil {
			t.keys, t.lastKeys, h.attempt, h.finishedFor = keys, t.keys, nil, t.invite
			for _, p := range t.carrying {
				p.probeNow = true // the sidecar changes keys with our first packet
			}
		}
	}
}
