package proxy

import (
	"context"
	"net"
	"net/netip"

	"github.com/postern-proxy/postern/proxy/internal/socket"
)

// port is the sockets of one port number, until they are served.
type port struct {
	addr netip.AddrPort
	udp  []*net.UDPConn
	tcp  net.Listener
}

// bindPort tries again if it was free to choose, because a number that is free
// for UDP may be taken for TCP.
func bindPort(addr netip.AddrPort, o *Options) (*port, error) {
	for tries := 1; ; tries++ {
		p := &port{addr: addr}
		err := p.bind(addr.Addr(), o)
		if err == nil {
			return p, nil
		}
		p.close()
		if addr.Port() != 0 || tries == 20 {
			return nil, err
		}
	}
}

func (p *port) bind(host netip.Addr, o *Options) (err error) {
	if !o.NoUDP {
		count := o.Workers
		if o.Datapath == Portable {
			count = 1
		}
		if p.udp, err = socket.Listen(p.addr, count); err != nil {
			return err
		}
		p.addr = socket.AddrOf(p.udp[0].LocalAddr())
	}
	if !o.NoTCP {
		var config net.ListenConfig
		config.SetMultipathTCP(false) // on by default, and slower to relay
		network, address := socket.Target("tcp", netip.AddrPortFrom(host, p.addr.Port()))
		if p.tcp, err = config.Listen(context.Background(), network, address); err != nil {
			return err
		}
		p.addr = socket.AddrOf(p.tcp.Addr())
	}
	return nil
}

func (p *port) close() {
	for _, conn := range p.udp {
		conn.Close()
	}
	if p.tcp != nil {
		p.tcp.Close()
	}
}
