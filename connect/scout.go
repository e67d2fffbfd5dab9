package connect

import (
	"slices"
	"time"

	"github.com/postern-proxy/postern/internal/tunnel/wire"
)

// scouting is the search for new paths. It goes round the invite's edges. Behind a load
// balancer, each new socket to the same address is another try at another edge.
type scouting struct {
	turn, tries int
	lastAt      moment
	hadSpare    bool
	udpWorkedAt moment
	udpTriedAt  moment
}

const (
	maxPaths = 32
	// A new path has this long to show that it works.
	trial, webTrial = 2 * time.Second, 10 * time.Second
	// linger is the longest that a path is still read, once the game has moved off it.
	linger = 5 * time.Second
	// webAfter is how long UDP must have failed before the web listeners are tried.
	webAfter = time.Second
	// udpRetry is how often UDP is tried while the web carries the game.
	udpRetry = 5 * time.Second
)

// scout opens a new path when it is time for one.
func (t *Tunnel) scout(now moment) {
	s := &t.scouting
	if t.best(now, func(p *path) bool { return !isWeb(p.edge) && p.isAsUsual(now) }) != nil {
		s.udpWorkedAt = now
	}
	t.retryUDP(now)
	hasSpare := t.spare(now) != nil
	if hasSpare != s.hadSpare {
		s.hadSpare, s.tries = hasSpare, 0
	}
	count := 1
	if s.lastAt == 0 { // at the start all edges race
		count = max(len(t.invite.Edges), 2)
	} else if now-s.lastAt < t.scoutingGap(now) {
		return
	}
	s.lastAt, s.tries = now, s.tries+1
	edges := t.udpEdges()
	if len(edges) == 0 || now-s.udpWorkedAt >= webAfter {
		edges = t.invite.Edges
	} else {
		count = min(count, max(len(edges), 2))
	}
	for ; count > 0 && len(t.paths) < maxPaths; count-- {
		t.openPath(edges[s.turn%len(edges)], now)
		s.turn++
	}
}

func (t *Tunnel) udpEdges() []string { return slices.DeleteFunc(slices.Clone(t.invite.Edges), isWeb) }

// retryUDP keeps a steady pace, because the search for a spare slows down to one try a minute.
func (t *Tunnel) retryUDP(now moment) {
	s := &t.scouting
	if t.primary == nil || !isWeb(t.primary.edge) || now-max(s.udpWorkedAt, s.udpTriedAt) < udpRetry {
		return
	}
	s.udpTriedAt = now
	if edges := t.udpEdges(); len(edges) > 0 && len(t.paths) < maxPaths {
		t.openPath(edges[int(now/udpRetry)%len(edges)], now)
	}
}

// scoutingGap grows with each try that finds no spare, since there may be only one edge.
func (t *Tunnel) scoutingGap(now moment) time.Duration {
	const quick, longest = 100 * time.Millisecond, time.Minute
	gap := min(quick<<min(max(t.scouting.tries-2*len(t.invite.Edges)-4, 0), 10), longest)
	switch {
	case t.best(now, func(p *path) bool { return p.isAsUsual(now) && !p.isLeaving() }) == nil:
		// In a long outage the tries slow down, because each opens a session at an edge that may be healthy.
		gap = min(gap, max(2*quick, (now-t.answeredAt)/10), time.Second)
	case t.scouting.hadSpare && t.scouting.udpWorkedAt == now: // a better edge may have come back
		gap = longest
	}
	if !t.isBusy(now) {
		gap = max(gap, 2*time.Second)
	}
	return gap
}

// prune closes the paths that are of no more use.
func (t *Tunnel) prune(now moment) {
	second, outage := t.second(now), t.best(now, func(*path) bool { return true }) == nil
	t.paths = slices.DeleteFunc(t.paths, func(p *path) bool {
		limit := trial
		if isWeb(p.edge) {
			limit = webTrial
		}
		switch {
		case p == second, slices.Contains(t.carrying, p):
		case p.answeredAt == 0 && now-p.openedAt < limit:
		case p.mayHoldReplies() && now < p.carryUntil+linger:
		case outage && p.answeredAt != 0 && p.failed == nil:
			// Keep it: once the invite has expired, only an edge that still has our session can reach a restarted sidecar.
		default:
			t.closePath(p)
		}
		return p.closed
	})
}

func (t *Tunnel) openPath(edge string, now moment) {
	p := &path{edge: edge, invite: t.invite, openedAt: now}
	t.paths = append(t.paths, p)
	t.running.Go(func() {
		conn, err := t.dial(edge, p.invite)
		if err == nil {
			defer conn.Close()
			if t.adopt(p, conn) {
				err = t.read(p, conn)
			}
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.noteFailure(p, err)
	})
}

// closePath tells the sidecar, so that the edge can end its session without waiting for a timeout.
func (t *Tunnel) closePath(p *path) {
	p.closed = true
	if p.conn == nil {
		return
	}
	if len(p.routes) > 0 {
		t.sendFrame(p, (&wire.Probe{Echo: p.names(), Leaving: true, Choice: t.choice}).Frame())
	}
	conn := p.conn
	t.running.Go(func() { conn.Close() })
}
