//go:build linux

package scenario

import (
	"errors"
	"fmt"

	"github.com/postern-proxy/postern/benchmarks/internal/lab"
	"github.com/postern-proxy/postern/benchmarks/internal/peer"
	"github.com/postern-proxy/postern/benchmarks/internal/report"
)

const mbPerKB = 1024 / 1e6

func routes(r *run) error {
	layout := lab.Layout{Sessions: 500_000, PerServer: 10}
	return r.alone([]*peer.Peer{peer.Postern}, "udp", layout, func(i *peer.Instance) error {
		held, err := r.atRest(i)
		if err != nil {
			return err
		}
		servers, errServers := i.Metric("postern_route_servers")
		tokens, errTokens := i.Metric("postern_route_tokens")
		if int(servers) != layout.Servers() || int(tokens) != layout.Sessions {
			return errors.Join(fmt.Errorf("the table holds only %.0f servers and %.0f tokens", servers, tokens), errServers, errTokens)
		}
		resident, peak := report.Sample{held.ResidentKB * mbPerKB}, report.Sample{held.PeakKB * mbPerKB}
		r.Table("GameServers", "Tokens", "Resident MB", "Peak MB, while loading").Row(report.Number(servers), report.Number(tokens), resident, peak)
		r.AtMost("postern, peak MB", 300, peak)
		return nil
	})
}
