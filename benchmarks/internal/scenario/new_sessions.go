//go:build linux

package scenario

import (
	"time"

	"github.com/postern-proxy/postern/benchmarks/internal/lab"
	"github.com/postern-proxy/postern/benchmarks/internal/peer"
	"github.com/postern-proxy/postern/benchmarks/internal/report"
	"github.com/postern-proxy/postern/benchmarks/internal/traffic"
)

// newSessions starts each peer afresh for every round, so that the growth of
// its tables is paid for.
func newSessions(r *run) {
	layout, cost := lab.Matches(r.sessionCounts(16_000)[0]), samples{}
	peers := r.withBaseline([]*peer.Peer{peer.Postern, peer.PosternKernel, peer.Nginx, peer.Quilkin, peer.Nftables}, plainTwins)
	alternate(append(peers, peer.Direct), r.rounds(100*time.Millisecond), func(p *peer.Peer) {
		r.alone([]*peer.Peer{p}, "udp", layout, func(c *candidate) {
			players, err := traffic.NewUDP(c.Path(), false)
			c.check(err)
			used := c.measure(func() error { return players.Open(r.Window) })
			cost.add(c.Peer, float64(used.Core)/float64(layout.Sessions))
		})
	})
	table := r.Table("From 0 to "+report.Count(layout.Sessions)+" sessions", "New sessions per CPU-second")
	for _, p := range peers {
		if cost[p] != nil {
			table.Row(p.Name, cost.net(p).Rate())
		}
	}
	r.judgeBaseline("per new session", cost, plainTwins)
	r.headline("New sessions per CPU-second", cost.rates())
}
