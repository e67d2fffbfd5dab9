package connect

import (
	"slices"
	"time"

	"github.com/postern-proxy/postern/internal/tunnel/wire"
)

const (
	// overlap is how long a second path goes on carrying the game, once it is no longer needed.
	overlap = time.Second
	// lossy is the share of lost packets from which a second path is worth its cost.
	lossy = 0.02
)

// cost orders the paths. It is the round trip, plus a penalty for each of the path's other faults.
func (p *path) cost(now moment) time.Duration {
	cost := p.rtt + time.Duration(p.loss()*float64(time.Second))
	if isWeb(p.edge) { // one lost segment holds up all that follow
		cost += 200 * time.Millisecond
	}
	if p.isLeaving() {
		cost += 10 * time.Second
	}
	if !p.works(now) {
		cost += time.Minute
	}
	return cost
}

// best returns the cheapest of the paths that work and that pass a test, or nil.
func (t *Tunnel) best(now moment, passes func(*path) bool) (best *path) {
	for _, p := range t.paths {
		if p.works(now) && passes(p) && (best == nil || p.cost(now) < best.cost(now)) {
			best = p
		}
	}
	return best
}

// spare returns the best path that would outlive the primary's edge, or nil.
func (t *Tunnel) spare(now moment) *path {
	return t.best(now, func(p *path) bool { return t.primary != nil && p.edgeID != t.primary.edgeID && !p.isLeaving() })
}

// second returns the path that can carry the game beside the primary, or nil. That is the spare or,
// with Options.Redundant and no spare, another path to the same edge.
func (t *Tunnel) second(now moment) *path {
	if spare := t.spare(now); spare != nil || !t.options.Redundant {
		return spare
	}
	return t.best(now, func(p *path) bool { return p != t.primary })
}

// choose picks the paths that carry the game: the primary, and others while the primary is in doubt or
// has just changed. The next probes tell the sidecar, which then replies on the same paths.
func (t *Tunnel) choose(now moment) {
	best := t.best(now, func(p *path) bool { return p.isSure(now) })
	switch {
	case best == nil:
	case t.primary == nil:
		t.primary = best
	case best.cost(now) >= t.primary.cost(now)*4/5-10*time.Millisecond: // a change must be worth it
	case t.primary.works(now) && !t.primary.isLeaving() && !hasCarried(best):
		// Quick answers may come from a relay that passes nothing else, so it must first show that it carries the game.
		if t.isBusy(now) {
			best.carryUntil = now + overlap
		}
	default:
		if best.edgeID != t.primary.edgeID { // the new primary needs a spare, so search quickly again
			t.scouting.tries = 0
		}
		t.primary.carryUntil, t.primary, t.changes = now+overlap+t.primary.rtt, best, t.changes+1
	}
	if t.primary == nil {
		return
	}
	if second := t.second(now); second != nil && (t.options.Redundant || !t.primary.isSure(now) || t.primary.loss() > lossy) {
		second.carryUntil = now + overlap
	}
	if best != nil && !t.primary.isSure(now) {
		best.carryUntil = now + overlap
	}

	t.carrying = append(t.carrying[:0], t.primary)
	for _, p := range t.paths {
		if p != t.primary && now < p.carryUntil && len(t.carrying) < wire.MaxNames/maxRoutes {
			t.carrying = append(t.carrying, p)
		}
	}
	var room [wire.MaxNames]wire.PathName
	choice := room[:0]
	for _, p := range t.carrying {
		for _, r := range p.routes {
			choice = append(choice, r.name)
		}
	}
	if !slices.Equal(choice, t.choice) {
		t.choice = slices.Clone(choice)
		for _, p := range t.carrying {
			p.probeNow = true
		}
	}
}

func hasCarried(p *path) bool {
	_, measured := p.measuredLoss()
	return measured
}

// The time between a path's probes.
const (
	quietProbeGap    = 50 * time.Millisecond  // the game is busy, and nothing has come on a path that carries it
	carryingProbeGap = 100 * time.Millisecond // packets come, but ours may not be arriving
	spareProbeGap    = 250 * time.Millisecond
	idleProbeGap     = time.Second
)

func (t *Tunnel) probeIfDue(p *path, now moment) {
	gap := spareProbeGap
	switch carries := slices.Contains(t.carrying, p); {
	case !t.isBusy(now) && (p.isSure(now) || !p.works(now)):
		gap = idleProbeGap
	case carries && p.works(now) && now-p.heardAt >= quietProbeGap:
		gap = quietProbeGap
	case carries:
		gap = carryingProbeGap
	}
	if p.conn != nil && t.keys != nil && (p.probeNow || p.probedAt == 0 || now-p.probedAt >= gap) {
		p.probeNow, p.probedAt = false, now
		t.sendFrame(p, (&wire.Probe{ID: t.newProbe(p, now), Echo: p.names(), Choice: t.choice, Figures: p.figures}).Frame())
	}
}

// newProbe records a probe that is about to be sent on a path, and returns its ID.
func (t *Tunnel) newProbe(p *path, now moment) uint32 {
	t.lastProbeID++
	copy(p.probes[1:], p.probes[:])
	p.probes[0], p.cookiesLeft = sentProbe{t.lastProbeID, now, p.sent, p.sentAll}, maxCookies
	if p.waitingSince == 0 {
		p.waitingSince = now
	}
	return t.lastProbeID
}
