//go:build linux

package scenario

import (
	"github.com/postern-proxy/postern/benchmarks/internal/lab"
	"github.com/postern-proxy/postern/benchmarks/internal/peer"
)

// dscp gives each process a turn of each kind in every round, and takes many rounds:
// the difference is small.
func dscp(r *run) {
	const unmarked, expedited = 0, 46
	peers := r.withBaseline(datapaths, plainTwins)
	cost, first := map[int]samples{unmarked: {}, expedited: {}}, map[*peer.Peer]int{}
	r.together(peers, plainUDP, lab.Matches(r.sessionCounts(256)[0]), func(all candidates) {
		all.alternate(2*r.rounds(turn), func(c *candidate) {
			first[c.Peer] ^= expedited // the second turn finds warmer caches
			for _, mark := range []int{first[c.Peer], first[c.Peer] ^ expedited} {
				c.check(c.udp.Mark(mark))
				cost[mark].measure(c, r.saturateUDP)
			}
		})
	})
	table := r.Table(perDatagram, "Unmarked replies", "Marked replies")
	for _, p := range peers {
		table.Row(p.Name, cost[unmarked].net(p), cost[expedited].net(p))
	}
	for _, c := range plainTwins {
		p := c.ours
		r.AtMost(p.Name+", marked ÷ unmarked", 1.03, cost[expedited].net(p).Over(cost[unmarked].net(p)))
		if r.Setup.BaselinePath != "" {
			r.AtMost("marked, "+p.Name+" ÷ "+c.theirs.Name, 1.03, cost[expedited].ratio(p, c.theirs))
		}
	}
}
