package filters

import (
	"hash/fnv"
	"math/rand/v2"
	"net/netip"
	"sync/atomic"

	"github.com/postern-proxy/postern/internal/drop"
)

// maxPicks bounds the search for a server that offers the packet's protocol.
const maxPicks = 64

// loadBalancer sends each packet to one of the open servers.
type loadBalancer struct {
	readOnly
	position func(sender netip.AddrPort) uint64
	sticky   bool
}

func newLoadBalancer(s settings) Filter {
	switch s.Expect("policy").Get("policy").Choice("ROUND_ROBIN", "RANDOM", "HASH") {
	case "RANDOM":
		return &loadBalancer{position: func(netip.AddrPort) uint64 { return rand.Uint64() }}
	case "HASH":
		return &loadBalancer{position: hashSender, sticky: true}
	}
	var turns atomic.Uint64
	return &loadBalancer{position: func(netip.AddrPort) uint64 { return turns.Add(1) - 1 }}
}

// hashSender has no seed, so that neither a reload nor a restart moves a player.
func hashSender(sender netip.AddrPort) uint64 {
	addr, hash := sender.Addr().As16(), fnv.New64a()
	hash.Write(addr[:])
	hash.Write([]byte{byte(sender.Port() >> 8), byte(sender.Port())})
	return hash.Sum64() ^ hash.Sum64()>>32 // FNV's low bits alone follow the port's
}

func (b *loadBalancer) Traits() Traits {
	return Traits{Name: "LoadBalancer", Role: Router, PerSession: b.sticky}
}

func (b *loadBalancer) Read(p *Packet) error {
	position := b.position(p.From)
	for i := range uint64(maxPicks) {
		server := p.Routes.Pick(position + i)
		if server == nil {
			return drop.NoRoute
		}
		if p.Stream && server.TCP.IsValid() || !p.Stream && server.UDP.IsValid() {
			p.SendTo(server, nil)
			return nil
		}
	}
	return drop.ProtocolNotOffered
}
