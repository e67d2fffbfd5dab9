//go:build linux

package scenario

import (
	"errors"
	"fmt"

	"github.com/postern-proxy/postern/benchmarks/internal/lab"
	"github.com/postern-proxy/postern/benchmarks/internal/peer"
	"github.com/postern-proxy/postern/benchmarks/internal/report"
)

func floodMemory(r *run) error {
	layout := lab.Matches(r.sessionCounts(256)[0])
	table := r.Table("Door", "Datagrams from each address", "Sessions that the flood holds", "MB added")
	for _, attack := range []struct {
		door   string
		peer   *peer.Peer
		repeat int
	}{
		{"tokens", peer.Postern, 1},
		{"dedicated ports", peer.PosternDedicated, 1},
		{"dedicated ports", peer.PosternDedicated, 2},
	} {
		err := r.alone([]*peer.Peer{attack.peer}, "udp", layout, func(i *peer.Instance) error {
			added, err := r.floodGrowth(&lane{Instance: i}, attack.repeat)
			if err != nil {
				return err
			}
			sessions, err := i.Metric("postern_session_active")
			table.Row(attack.door, attack.repeat, report.Count(int(sessions)-layout.Sessions), added)
			r.AtMost(fmt.Sprintf("MB added, %s, %d from each address", attack.door, attack.repeat), 50, added)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) floodGrowth(l *lane, repeat int) (mb report.Sample, err error) {
	defer l.closeLoad()
	if err := floodedUDP.open(r, l); err != nil {
		return nil, err
	}
	before, err := l.Process.Footprint()
	l.flood.Repeat = repeat
	for bursts := 0; err == nil && l.flood.Sent < repeat*lab.Strangers; bursts++ {
		if err = l.flood.Burst(r.Window); err == nil && bursts%16 == 0 {
			err = l.udp.Volley(r.Window) // the matches go on
		}
	}
	if err != nil {
		return nil, err
	}
	if lost := l.udp.Take().Lost; lost > 0 {
		return nil, fmt.Errorf("players lost %d datagrams", lost)
	}
	unread, errMetric := l.Metric("postern_packets_dropped_total", `reason="receive_overflow"`)
	if unread > 0 {
		return nil, fmt.Errorf("%.0f datagrams overflowed a socket, and were never judged", unread)
	}
	after, err := l.Process.Footprint()
	return report.Sample{(after.PeakKB - before.ResidentKB) * mbPerKB}, errors.Join(err, errMetric)
}
