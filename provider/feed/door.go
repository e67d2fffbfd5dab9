package feed

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"github.com/quic-go/quic-go"
)

const (
	maxHandshakes = 512
	maxProxies    = 4096
)

// door counts an agent's connections. Strangers and proxies have a limit each,
// so that no number of the one displaces the other.
type door struct {
	maxHandshakes, maxProxies int64
	refused                   func(net.Addr, *refusal)

	handshakes, proxies atomic.Int64
}

type handshakeOver struct{}

// crowded makes newcomers prove their address, so that forged ones fill no place.
func (d *door) crowded(net.Addr) bool { return d.handshakes.Load() >= d.maxHandshakes/8 }

// knock admits a handshake. The context ends with the connection.
func (d *door) knock(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
	if err := d.take(&d.handshakes, d.maxHandshakes, "handshakes"); err != nil {
		d.refused(client.RemoteAddr, refusalIn(err))
		return nil, err
	}
	over := sync.OnceFunc(func() { d.handshakes.Add(-1) })
	context.AfterFunc(ctx, func() {
		over()
		if err := distrustIn(context.Cause(ctx), proxyRole); err != nil {
			d.refused(client.RemoteAddr, refusalIn(err))
		}
	})
	return context.WithValue(ctx, handshakeOver{}, over), nil
}

// enter admits a proxy that has authenticated. Unless it fails, leave must follow.
func (d *door) enter(conn *quic.Conn) error {
	conn.Context().Value(handshakeOver{}).(func())()
	return d.take(&d.proxies, d.maxProxies, "proxies")
}

func (d *door) leave() { d.proxies.Add(-1) }

func (d *door) take(count *atomic.Int64, limit int64, what string) error {
	if count.Add(1) > limit {
		count.Add(-1)
		return tooMany.errorf("the agent is at its limit of %d %s", limit, what)
	}
	return nil
}
