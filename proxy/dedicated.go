package proxy

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/postern-proxy/postern/proxy/internal/tcp"
	"github.com/postern-proxy/postern/route"
)

// dedicatedPorts opens and closes listeners as servers claim and give up ports.
type dedicatedPorts struct {
	*Proxy
	wakeUp chan struct{}

	mu    sync.Mutex
	stale map[uint16]bool // whose listeners may not match the routes
}

func (p *Proxy) startDedicatedPorts() {
	d := &dedicatedPorts{Proxy: p, wakeUp: make(chan struct{}, 1), stale: map[uint16]bool{}}
	unsubscribe := p.options.Routes.Subscribe(d.follow)
	failed := d.updateStale()

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			var retry <-chan time.Time
			if failed {
				retry = time.After(time.Second)
			}
			select {
			case <-ctx.Done():
				return
			case <-d.wakeUp:
			case <-retry:
			}
			failed = d.updateStale()
		}
	})
	p.onClose(func() { unsubscribe(); cancel(); running.Wait() })
}

// follow only takes notes: binding would hold up the table's writer.
func (d *dedicatedPorts) follow(changes []route.Change) {
	for _, c := range changes {
		for _, e := range []*route.Endpoint{c.Old, c.New} {
			for i := 0; e != nil && i < len(e.Ports); i++ {
				switch number := e.Ports[i].Public; {
				case d.options.PortRange.has(number):
					d.markStale(number)
					select {
					case d.wakeUp <- struct{}{}:
					default:
					}
				case e == c.New && (c.Old == nil || !slices.Contains(c.Old.Ports, e.Ports[i])):
					d.options.Log.Warn("a server claims a port outside --port-range", "server", e.ID, "port", number)
				}
			}
		}
	}
}

func (d *dedicatedPorts) markStale(number uint16) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stale[number] = true
}

func (d *dedicatedPorts) updateStale() (failed bool) {
	d.mu.Lock()
	stale := d.stale
	d.stale = map[uint16]bool{}
	d.mu.Unlock()
	unopened := 0
	for number := range stale {
		if err := d.update(number); err != nil {
			d.options.Log.Warn("cannot open a dedicated port, and will try again", "err", err)
			d.markStale(number)
			unopened++
		}
	}
	d.meter.UnopenedPorts.Store(uint64(unopened))
	return unopened > 0
}

// update opens a port for the protocols that its server offers, and no others.
func (d *dedicatedPorts) update(number uint16) error {
	d.listeners.changing.Lock()
	defer d.listeners.changing.Unlock()
	if d.listeners.retired {
		return nil
	}
	var udpAddr, tcpAddr netip.AddrPort
	if e := d.options.Routes.ByPort(number); e != nil {
		udpAddr, tcpAddr = e.Addresses(number)
	}
	in := d.doors.Dedicated(number)
	return errors.Join(
		d.set(port{number, false}, udpAddr.IsValid() && !d.options.NoUDP, func() error {
			_, err := d.listeners.openUDP(number, 1, in)
			return err
		}),
		d.set(port{number, true}, tcpAddr.IsValid() && !d.options.NoTCP, func() error {
			return d.serveTCP(number, tcp.Through(in))
		}),
	)
}

func (d *dedicatedPorts) set(p port, wanted bool, open func() error) error {
	if !wanted {
		d.listeners.close(p)
	} else if d.listeners.get(p) == nil {
		return open()
	}
	return nil
}
