// Package door is the first half of admission, the same for every protocol:
// judge a player's packet, and pick its servers. Package session does the rest.
package door

import (
	"sync/atomic"

	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/internal/drop"
)

// Door is a way in.
type Door struct {
	chain *atomic.Pointer[filters.Chain]
}

// Shared returns the door at which the filters pick the server.
func Shared(chain *atomic.Pointer[filters.Chain]) *Door {
	return &Door{chain: chain}
}

// Chain returns the filters that apply at the door now.
func (d *Door) Chain() *filters.Chain { return d.chain.Load() }

// Route runs chain, which came from Chain, on a packet from a player. If it
// returns nil, the packet has at least one server.
func (d *Door) Route(chain *filters.Chain, p *filters.Packet) error {
	if err := chain.Read(p); err != nil {
		return err
	}
	if len(p.Servers()) == 0 {
		return drop.NoRoute
	}
	return nil
}
