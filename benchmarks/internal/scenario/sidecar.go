//go:build linux

package scenario

import (
	"github.com/postern-proxy/postern/benchmarks/internal/lab"
	"github.com/postern-proxy/postern/benchmarks/internal/peer"
	"github.com/postern-proxy/postern/benchmarks/internal/report"
)

// sidecar leaves out Quilkin, which drops datagrams from a loopback address.
func sidecar(r *run) {
	peers, count := []*peer.Peer{peer.Postern, peer.PosternKernel, peer.Nginx}, r.sessionCounts(256)[0]
	cost := r.datagramCost(peers, lab.Layout{Sessions: count, PerServer: count, Wiring: lab.Sidecar})
	r.costTable(report.Count(count)+" sessions, a game on loopback", perDatagram, peers, cost)
	r.headline("CPU ns per datagram, as a sidecar", cost.nets())
	r.AtLeast("nginx ÷ postern-kernel", 5, cost.ratio(peer.Nginx, peer.PosternKernel))
}

// edgeSidecar has one server. More would share a namespace, and so pay for each other's programs.
func edgeSidecar(r *run) {
	batch, kernel, count := peer.Postern.WithSidecars(), peer.PosternKernel.WithSidecars(), r.sessionCounts(256)[0]
	compared := []twins{{batch, batch.Baseline()}, {kernel, kernel.Baseline()}}
	peers := r.withBaseline([]*peer.Peer{peer.Postern, batch, kernel, peer.Nginx}, compared)
	cost := r.datagramCost(peers, lab.Layout{Sessions: count, PerServer: count})
	r.costTable(report.Count(count)+" sessions, one server", perDatagram, peers, cost)
	r.headline("CPU ns per datagram, edge plus sidecar (nginx: one hop)", samples{
		peer.Postern: cost.net(batch), peer.PosternKernel: cost.net(kernel), peer.Nginx: cost.net(peer.Nginx),
	})
	r.judgeBaseline("per datagram", cost, compared)
	r.AtLeast("one nginx ÷ edge plus sidecar, both on kernel", 2.5, cost.ratio(peer.Nginx, kernel))
}
