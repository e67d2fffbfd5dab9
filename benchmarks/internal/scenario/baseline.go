//go:build linux

package scenario

import (
	"fmt"
	"slices"

	"github.com/postern-proxy/postern/benchmarks/internal/peer"
)

var baseline, baselineKernel = peer.Postern.Baseline(), peer.PosternKernel.Baseline()

// twins are a form of Postern, and the same form of the Postern that it is compared with.
type twins struct{ ours, theirs *peer.Peer }

var plainTwins = []twins{{peer.Postern, baseline}, {peer.PosternKernel, baselineKernel}}

// withBaseline adds the other Postern's forms, if the user has named one.
func (r *run) withBaseline(peers []*peer.Peer, compared []twins) []*peer.Peer {
	if r.Setup.BaselinePath != "" {
		for _, c := range compared {
			peers = append(slices.Clip(peers), c.theirs)
		}
	}
	return peers
}

// judgeBaseline allows 5% for noise.
func (r *run) judgeBaseline(at string, cost samples, compared []twins) {
	if r.Setup.BaselinePath != "" {
		for _, c := range compared {
			r.AtMost(fmt.Sprintf("CPU, %s ÷ %s, %s", c.ours.Name, c.theirs.Name, at), 1.05, cost.ratio(c.ours, c.theirs))
		}
	}
}
