//go:build linux

package scenario

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/postern-proxy/postern/benchmarks/internal/lab"
	"github.com/postern-proxy/postern/benchmarks/internal/peer"
	"github.com/postern-proxy/postern/benchmarks/internal/report"
	"github.com/postern-proxy/postern/benchmarks/internal/traffic"
)

// turn is short, so that all peers meet the machine in the same mood.
const turn = 40 * time.Millisecond

// A lane is a running peer with its load, whose sessions are open.
type lane struct {
	*peer.Instance
	udp   *traffic.UDP
	tcp   *traffic.TCP
	wss   *traffic.WSS
	flood *traffic.Flood
}

type lanes []*lane

// A load is a kind of traffic.
type load struct {
	protocol string
	open     func(*run, *lane) error
}

var (
	plainUDP = load{"udp", func(r *run, l *lane) error { return l.openUDP(r.Window, false) }}
	timedUDP = load{"udp", func(r *run, l *lane) error { return l.openUDP(r.Window, true) }}
	plainTCP = load{"tcp", func(_ *run, l *lane) (err error) {
		l.tcp, err = traffic.NewTCP(l.Path())
		return err
	}}
)

func (l *lane) openUDP(window int, timed bool) (err error) {
	if l.udp, err = traffic.NewUDP(l.Path(), timed); err != nil {
		return err
	}
	if err = l.udp.Open(window); err == nil {
		err = l.udp.Saturate(window, turn) // warm up
	}
	l.udp.Take()
	return err
}

func (l *lane) closeLoad() {
	if l.udp != nil {
		l.udp.Close()
	}
	if l.tcp != nil {
		l.tcp.Close()
	}
	if l.wss != nil {
		l.wss.Close()
	}
	if l.flood != nil {
		l.flood.Close()
	}
}

// together starts the peers side by side, and peer.Direct as the last lane.
func (r *run) together(peers []*peer.Peer, kind load, layout lab.Layout, measure func(lanes) error) error {
	var all lanes
	for _, p := range append(peers[:len(peers):len(peers)], peer.Direct) {
		instance, err := r.start(p, kind.protocol, layout)
		if err != nil {
			return err
		}
		if instance == nil {
			continue
		}
		l := &lane{Instance: instance}
		defer l.Close()
		defer l.closeLoad()
		if err := blame(instance, kind.open(r, l)); err != nil {
			if p.IsPostern() || p == peer.Direct {
				return err
			}
			r.Note("**Failed the traffic check, and has no figure:** %v.", err)
			continue
		}
		if p == peer.PosternKernel {
			if err := r.awaitHandover(l); err != nil {
				return blame(instance, err)
			}
		}
		if all = append(all, l); l.Process != nil {
			fmt.Fprintf(r.Progress, "  %s is pid %d on CPU %d, with %s sessions\n", l.Name, l.Process.PID(), l.Core.ID, report.Count(layout.Sessions))
		}
	}
	return measure(all)
}

// awaitHandover plays until the kernel carries the traffic, which shows as a
// process that has next to nothing to do.
func (r *run) awaitHandover(l *lane) error {
	const patience = 15 * time.Second
	defer l.udp.Take()
	for start, idleTurns := time.Now(), 0; idleTurns < 3; {
		used, err := l.Core.Measure(l.Process, func() error { return l.udp.Saturate(r.Window, turn) })
		if err != nil {
			return err
		}
		if idleTurns++; used.Peer > used.Core/50 {
			idleTurns = 0
		}
		if time.Since(start) > patience {
			r.Note("With %s sessions, %s still worked in user space after %v of traffic.", report.Count(l.Layout.Sessions), l.Name, patience)
			break
		}
	}
	return nil
}

// rounds is how many turns of this length fill the duration.
func (r *run) rounds(length time.Duration) int { return max(int(r.Duration/length), 3) }

// alternate gives each lane one turn a round, in a new order every time.
func (all lanes) alternate(rounds int, take func(*lane) error) error {
	random := rand.New(rand.NewPCG(1, 2))
	for range rounds {
		for _, n := range random.Perm(len(all)) {
			if err := take(all[n]); err != nil {
				return blame(all[n].Instance, err)
			}
		}
	}
	return nil
}

// samples has a figure for each round of each peer.
type samples map[*peer.Peer]report.Sample

func (s samples) add(p *peer.Peer, figure float64) { s[p] = append(s[p], figure) }

// measure adds the core's nanoseconds for each unit of one turn's work.
func (s samples) measure(l *lane, work func(*lane) (units float64, err error)) (lab.Usage, error) {
	var units float64
	used, err := l.Core.Measure(l.Process, func() (err error) {
		units, err = work(l)
		return err
	})
	s.add(l.Peer, float64(used.Core)/units)
	return used, err
}

// net is what a peer adds to the figure with no proxy.
func (s samples) net(p *peer.Peer) report.Sample { return s[p].Minus(s[peer.Direct]) }

// ratio is how many times as much as b that a adds.
func (s samples) ratio(a, b *peer.Peer) report.Sample { return s.net(a).Over(s.net(b)) }

// saturate is the one-core method. Work keeps the core busy for a turn and says
// how many units it delivered; the result is the core's nanoseconds for each.
func (r *run) saturate(all lanes, work func(*lane) (units float64, err error)) (samples, error) {
	cost, busy := samples{}, samples{}
	err := all.alternate(r.rounds(turn), func(l *lane) error {
		used, err := cost.measure(l, work)
		busy.add(l.Peer, float64(used.Core)/float64(used.Wall))
		return err
	})
	for _, l := range all {
		if share := busy[l.Peer].Median(); share < 0.85 {
			r.Note("**Doubtful:** with %s, the meters saw less than 85%% of the core's time.", l.Name)
		}
	}
	return cost, err
}

// take returns a lane's tally, and reports any loss.
func (r *run) take(l *lane) traffic.Tally {
	tally := l.udp.Take()
	if tally.Lost > 0 {
		r.Note("%s lost datagrams in some rounds with %s sessions; they count as cost, not as delivered.", l.Name, report.Count(l.Layout.Sessions))
	}
	return tally
}

// costTable lists each peer's net cost, beside Postern's and the baseline's.
func (r *run) costTable(title, unit string, peers []*peer.Peer, cost samples) {
	table := r.Table(title, unit, "× postern")
	for _, p := range peers {
		if cost[p] != nil {
			table.Row(p.Name, cost.net(p), cost.ratio(p, peer.Postern))
		}
	}
	table.Row("subtracted: "+peer.Direct.Name, cost[peer.Direct], "")
}

// names heads a table that has a column for each peer.
func names(first string, peers []*peer.Peer) []string {
	headings := []string{first}
	for _, p := range peers {
		headings = append(headings, p.Name)
	}
	return headings
}
