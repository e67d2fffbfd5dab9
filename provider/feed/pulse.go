package feed

import (
	"sync"
	"time"

	"github.com/postern-proxy/postern/provider"
)

// replayTime is how long a source that is back counts as stale. A watch resumes
// by replaying what it missed, and calls itself current at the first event.
const replayTime = time.Second

// pulse turns the status of an agent's source into heartbeats.
type pulse struct {
	source func() []provider.Status

	mu      sync.Mutex
	staleAt time.Time // when the source was last seen stale
	stale   heartbeat // what it said then
}

// take must be called often, whether or not anyone listens.
func (p *pulse) take() heartbeat {
	h := heartbeat{synced: true}
	for _, status := range p.source() {
		h.synced, h.age = h.synced && status.Synced, max(h.age, status.Age)
		if status.Err != nil {
			h.fault = status.Err.Error()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if h.synced && !h.fresh() {
		p.staleAt, p.stale = time.Now(), h
	} else if since := time.Since(p.staleAt); since < replayTime {
		h = p.stale
		h.age += since
	}
	return h
}
