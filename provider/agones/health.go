package agones

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern-proxy/postern/provider"
)

const (
	minRetry = 100 * time.Millisecond
	maxRetry = 2 * time.Second
	// remind is how often a fault that lasts is logged again.
	remind = 30 * time.Second
)

// health is the status of a provider, which has one link for each stream that it follows.
type health struct {
	name   string
	links  []*link
	synced atomic.Bool
}

// Status reports the worst of the links.
func (h *health) Status() []provider.Status {
	status := provider.Status{Name: h.name, Synced: h.synced.Load()}
	for _, l := range h.links {
		l.mu.Lock()
		if status.Err = cmp.Or(status.Err, l.err); !l.steady || l.err != nil {
			status.Age = max(status.Age, time.Since(l.current))
		}
		l.mu.Unlock()
	}
	return []provider.Status{status}
}

func (h *health) newLink(log *slog.Logger, steady bool) *link {
	l := &link{log: log.With("source", h.name), steady: steady, current: time.Now()}
	h.links = append(h.links, l)
	return l
}

type link struct {
	log *slog.Logger
	// steady marks a local source, whose silence means that nothing has changed.
	steady bool

	mu      sync.Mutex
	current time.Time
	err     error
	logged  time.Time
	retry   time.Duration
}

// confirm records that the routes are current.
func (l *link) confirm() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		l.log.Info("the GameServers are current again")
	}
	l.current, l.err, l.logged, l.retry = time.Now(), nil, time.Time{}, 0
}

// fail records a fault, and returns how long to wait before the next attempt.
func (l *link) fail(err error) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.steady && l.err == nil {
		l.current = time.Now()
	}
	// Network errors differ in their ports alone, so their text is no news.
	news := l.err == nil || statusCode(err) != statusCode(l.err) || l.steady && err.Error() != l.err.Error()
	if l.err = err; news || time.Since(l.logged) > remind {
		l.log.Error("cannot read the GameServers, so their routes stay as they are", "error", err)
		l.logged = time.Now()
	}
	l.retry = min(max(2*l.retry, minRetry), maxRetry)
	return l.retry/2 + rand.N(l.retry/2)
}
