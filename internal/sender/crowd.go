package sender

import (
	"net/netip"
	"sync"

	"github.com/postern-proxy/postern/internal/drop"
)

// Crowd bounds something in total, and for each source.
type Crowd struct {
	Total, Each int

	mu       sync.Mutex
	size     int
	bySource map[Key]int
}

// Len returns how many have joined and not left.
func (c *Crowd) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.size
}

// HalfFull reports whether one more would take it past half of either limit.
func (c *Crowd) HalfFull(source netip.Addr) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.size >= c.Total/2 || c.bySource[Of(source)] >= c.Each/2
}

// Join counts one more, until leave is first called. The zero address stands for
// a gateway, which speaks for many sources and so has no limit of its own.
func (c *Crowd) Join(source netip.Addr) (leave func(), err error) {
	key := Of(source)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case source.IsValid() && c.bySource[key] >= c.Each:
		return nil, drop.SourceLimit
	case c.size >= c.Total:
		return nil, drop.ConnectionLimit
	case c.bySource == nil:
		c.bySource = map[Key]int{}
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
