package connect

import (
	"net"
	"slices"
	"time"

	"github.com/postern-proxy/postern/internal/quality"
	"github.com/postern-proxy/postern/internal/tunnel/wire"
	"github.com/postern-proxy/postern/ticket"
)

// path is one socket to one edge, and what the sidecar's answers have shown of it.
type path struct {
	edge   string
	invite *ticket.Invite
	conn   net.Conn // nil while it is being opened
	closed bool
	failed error // why it could not be opened, or has broken

	openedAt, heardAt, answeredAt, probedAt, greetedAt moment
	// waitingSince is when the oldest probe went that no answer has followed, or zero.
	waitingSince moment
	probes       [32]sentProbe // newest first
	lastAnswered sentProbe     // the newest probe that has had an answer
	probeNow     bool          // the sidecar has news to hear
	rtt, jitter  time.Duration
	figures      quality.Figures // of the route that has brought that answer

	routes     []route
	distrusted []wire.PathName // routes that were found to lose the game's packets
	edgeID     uint32
	draining   bool   // its edge is about to stop
	outdated   bool   // a later invite has come
	carryUntil moment // it carries the game until then, beside the primary

	sent, sentAll uint32 // the game's packets, and all
	received      wire.PathCounter

	refusal     string
	refusedAt   moment // the first time since the last answer
	cookiesLeft int    // that it may sign before its next probe
}

type sentProbe struct {
	id            uint32
	at            moment
	sent, sentAll uint32 // the path's counts at that time
}

// route is one of the sidecar's ways to a socket. As a rule there is one. There are more just after
// the player's address has changed, or while someone copies our packets and passes the answers on.
// We cannot tell which is honest, so the sidecar is asked to send on them all.
type route struct {
	name       wire.PathName
	answeredAt moment
	// Paths are chosen by up and down, which count only the game's packets: a relay may pass probes and
	// drop the rest. The gauge is for the support desk. It counts probes too, so it also measures a spare.
	up, down lossMeter
	gauge    quality.Gauge
}

// loss is that of the route's worse direction.
func (r *route) loss() float64 { return max(r.up.loss(), r.down.loss()) }

const (
	maxRoutes, maxDistrusted = 4, 64
	// deadAfter is how long a path's probes must go unanswered, beyond its round trip, for it to be given up.
	deadAfter = time.Second
)

// works reports whether the sidecar has answered on the path, and it has not gone quiet for long since.
func (p *path) works(now moment) bool {
	return p.answeredAt != 0 && p.failed == nil && (p.waitingSince == 0 || now-p.waitingSince < p.rtt+deadAfter)
}

// isLeaving reports whether the game is to move off the path, however well that works.
func (p *path) isLeaving() bool { return p.draining || p.outdated }

// mayHoldReplies reports whether some of the game's replies may still be queued on the path, as after a stall.
// None is once a probe has been answered that went after the game had moved off it.
func (p *path) mayHoldReplies() bool { return p.failed == nil && p.lastAnswered.at < p.carryUntil }

// isSure reports whether no answer is overdue.
func (p *path) isSure(now moment) bool { return p.works(now) && p.overdue(now) <= 0 }

// isAsUsual reports whether the path's usual loss would explain any answers that are overdue.
// At a loss of 10%, for example, four probes in a row may well go unanswered.
func (p *path) isAsUsual(now moment) bool {
	return p.works(now) && p.overdue(now) <= time.Duration(40*p.loss()*float64(carryingProbeGap))
}

// overdue is how long ago the next answer should have come, if that is positive.
func (p *path) overdue(now moment) time.Duration {
	if p.waitingSince == 0 {
		return 0
	}
	return now - p.waitingSince - p.rtt - max(4*p.jitter, 30*time.Millisecond)
}

// loss is that of the best route that has carried the game.
func (p *path) loss() float64 {
	loss, _ := p.measuredLoss()
	return loss
}

func (p *path) measuredLoss() (least float64, measured bool) {
	for _, r := range p.routes {
		if loss := r.loss(); max(r.up.sent, r.down.sent) >= 2*enoughPackets && (!measured || loss < least) {
			least, measured = loss, true
		}
	}
	return least, measured
}

// noteAnswer reports false for an answer to no recent probe of this path.
func (p *path) noteAnswer(a *wire.Answer, now moment) bool {
	at := slices.IndexFunc(p.probes[:], func(probe sentProbe) bool { return probe.id == a.ProbeID && probe.at != 0 })
	if at < 0 {
		return false
	}
	probe := p.probes[at]
	if p.lastAnswered.at-probe.at > deadAfter {
		return false
	}
	r := p.routeFor(a.Path, now)
	if r == nil {
		return false
	}
	r.answeredAt = now
	r.up.note(probe.sent, a.Received)
	r.down.note(a.Sent, p.received.Count)
	r.gauge.Note(quality.Sample{SentAt: probe.at, AnsweredAt: now, Sent: probe.sentAll, Received: p.received.All, Far: a.Stamp})
	// Someone who relays copies can get further answers, and hold them back. So the path's
	// times and health come only from an answer that is the first to get this far.
	if probe.id <= p.lastAnswered.id {
		return true
	}
	p.lastAnswered, p.figures = probe, r.gauge.Figures()
	if sample := now - probe.at; p.answeredAt == 0 {
		p.rtt = sample
	} else {
		p.rtt, p.jitter = p.rtt+(sample-p.rtt)/8, p.jitter+((sample-p.rtt).Abs()-p.jitter)/4
	}
	p.edgeID, p.draining = a.Edge, a.Draining
	p.answeredAt, p.waitingSince, p.refusedAt = now, 0, 0
	for _, later := range p.probes {
		if later.at > probe.at && (p.waitingSince == 0 || later.at < p.waitingSince) {
			p.waitingSince = later.at
		}
	}
	return true
}

// routeFor returns nil if a new route has to stay out. A newcomer never displaces routes that work.
func (p *path) routeFor(name wire.PathName, now moment) *route {
	p.routes = slices.DeleteFunc(p.routes, func(r route) bool { return r.name != name && now-r.answeredAt > 2*idleProbeGap+p.rtt })
	if i := slices.IndexFunc(p.routes, func(r route) bool { return r.name == name }); i >= 0 {
		return &p.routes[i]
	}
	if len(p.routes) == maxRoutes {
		// The oldest route gives way if it answers probes but loses the game's packets, as a stranger's relay may.
		if p.routes[0].loss() < 0.5 || slices.Contains(p.distrusted, name) {
			return nil
		}
		p.distrusted = append(p.distrusted[max(len(p.distrusted)+1-maxDistrusted, 0):], p.routes[0].name)
		p.routes = slices.Delete(p.routes, 0, 1)
	}
	p.routes, p.probeNow = append(p.routes, route{name: name}), true
	return &p.routes[len(p.routes)-1]
}

func (p *path) names() (names []wire.PathName) {
	for _, r := range p.routes {
		names = append(names, r.name)
	}
	return names
}

// lossMeter compares the two ends' counts of one direction, over about the last hundred packets.
type lossMeter struct {
	lastSent, lastArrived uint32
	started               bool
	sent, arrived         float64
}

const enoughPackets = 8

func (m *lossMeter) note(sent, arrived uint32) {
	newSent, newArrived := int32(sent-m.lastSent), int32(arrived-m.lastArrived)
	// A count that has gone back is of an answer that was overtaken, or of a path that the sidecar had forgotten.
	if m.started && newSent >= 0 && newArrived >= 0 {
		keep := 100 / (100 + float64(newSent))
		m.sent, m.arrived = (m.sent+float64(newSent))*keep, (m.arrived+float64(newArrived))*keep
	}
	m.lastSent, m.lastArrived, m.started = sent, arrived, true
}

func (m *lossMeter) loss() float64 {
	if m.sent < enoughPackets {
		return 0
	}
	return max(1-m.arrived/m.sent, 0)
}
