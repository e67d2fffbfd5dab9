package feed

import (
	"context"
	"net"
	"sync/atomic"

	"github.com/quic-go/quic-go"

	"github.com/postern-proxy/postern/internal/sender"
)

const (
	maxHandshakes, maxHandshakesPerSender = 1024, 256
	maxUnproven                           = 64
	maxProxies                            = 4096
)

// door counts an agent's connections. Strangers and proxies have a limit each,
// so that no number of the one displaces the other.
type door struct {
	maxProxies int64
	refused    func(net.Addr, *refusal)

	handshakes sender.Crowd
	proxies    atomic.Int64
}

type handshakeOver struct{}

// crowded makes newcomers prove their address, so that forged ones fill no place.
func (d *door) crowded(net.Addr) bool { return d.handshakes.Len() >= maxUnproven }

// knock admits a handshake. The context ends with the connection.
func (d *door) knock(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
	over, err := d.handshakes.Join(client.RemoteAddr.(*net.UDPAddr).AddrPort().Addr())
	if err != nil {
		err = tooMany.errorf("the agent is at its limit of %d handshakes, or of %d from one address", maxHandshakes, maxHandshakesPerSender)
		d.refused(client.RemoteAddr, refusalIn(err))
		return nil, err
	}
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
	if d.proxies.Add(1) > d.maxProxies {
		d.leave()
		return tooMany.errorf("the agent is at its limit of %d proxies", d.maxProxies)
	}
	return nil
}

func (d *door) leave() { d.proxies.Add(-1) }
