package web

import (
	"net/netip"
	"sync"

	"github.com/postern-proxy/postern/internal/drop"
	"github.com/postern-proxy/postern/internal/sender"
)

// crowd bounds something in total, and for each source.
type crowd struct {
	total, each int

	mu       sync.Mutex
	size     int
	bySource map[sender.Key]int
}

// halfFull reports whether one more would take it past half of either limit.
func (c *crowd) halfFull(source netip.Addr) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.size >= c.total/2 || c.bySource[sender.Of(source)] >= c.each/2
}

// join counts one more, until leave is first called. The zero address stands for
// a gateway, which speaks for many sources and so has no limit of its own.
func (c *crowd) join(source netip.Addr) (leave func(), err error) {
	key := sender.Of(source)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case source.IsValid() && c.bySource[key] >= c.each:
		return nil, drop.SourceLimit
	case c.size >= c.total:
		return nil, drop.ConnectionLimit
	case c.bySource == nil:
		c.bySource = map[sender.Key]int{}
	}
	c.size++
	c.bySource[key]++
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.size--
		if c.bySource[key]--; c.bySource[key] == 0 {
			delete(c.bySource, key)
		}
	}), nil
}
