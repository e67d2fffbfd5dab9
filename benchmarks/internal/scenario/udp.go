//go:build linux

package scenario

import (
	"fmt"

	"github.com/postern-proxy/postern/benchmarks/internal/lab"
	"github.com/postern-proxy/postern/benchmarks/internal/peer"
	"github.com/postern-proxy/postern/benchmarks/internal/report"
	"github.com/postern-proxy/postern/benchmarks/internal/traffic"
)

const perDatagram = "CPU ns per datagram"

func udp(r *run) {
	peers, count := r.withBaseline(udpPeers, plainTwins), r.sessionCounts(256)[0]
	cost, at := r.datagramCost(peers, lab.Matches(count)), report.Count(count)+" sessions"
	r.costTable(at, perDatagram, peers, cost)
	r.headline("CPU ns per datagram, at the edge", cost.nets())
	plot := r.Plot(report.Plot{Name: fmt.Sprint("udp-", count), Title: perDatagram + ", " + at})
	for _, p := range udpPeers {
		plot.Add(p.Name, 0, cost.net(p))
	}
	r.judgeBaseline(at, cost, plainTwins)
	r.AtLeast("nginx ÷ postern-kernel", 6, cost.ratio(peer.Nginx, peer.PosternKernel))
	r.AtMost("postern-kernel ÷ routing", 1.2, cost.ratio(peer.PosternKernel, peer.Routing))
}

// datagramCost measures one layout by the one-core method.
func (r *run) datagramCost(peers []*peer.Peer, layout lab.Layout) (cost samples) {
	r.together(peers, plainUDP, layout, func(all candidates) { cost = r.saturate(all, r.saturateUDP) })
	return cost
}

func (r *run) saturateUDP(c *candidate) (datagrams float64, err error) {
	err = c.udp.Saturate(r.Window, turn)
	return datagramsIn(r.take(c)), err
}

// datagramsIn counts what a peer delivered: two in each round trip.
func datagramsIn(tally traffic.Tally) float64 { return 2 * float64(tally.Returned) }
