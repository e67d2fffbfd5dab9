package proxy

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"github.com/postern-proxy/postern/proxy/internal/door"
	"github.com/postern-proxy/postern/proxy/internal/socket"
)

// port is one protocol of one port number.
type port struct {
	number uint16
	tcp    bool
}

// listeners are the sockets that face players.
type listeners struct {
	bind netip.Addr
	path socket.Path

	mu   sync.Mutex
	open map[port]*listener
}

type listener struct {
	addr   netip.AddrPort
	udp    []*socket.Socket
	tcp    net.Listener
	packet *net.UDPConn // read by its owner, not by the path
}

// openUDP serves a port through a door, on count sockets. Port 0 is any free one.
func (ls *listeners) openUDP(number uint16, count int, in *door.Door) (*listener, error) {
	conns, err := socket.Listen(netip.AddrPortFrom(ls.bind, number), count)
	if err != nil {
		return nil, err
	}
	l := &listener{addr: socket.AddrOf(conns[0].LocalAddr())}
	for i, conn := range conns {
		if s, failed := ls.path.Serve(conn, int(number)+i, in); failed != nil {
			err = failed
		} else {
			l.udp = append(l.udp, s)
		}
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return ls.add(l), nil
}

// openPacket binds a UDP port, for the caller to serve.
func (ls *listeners) openPacket(number uint16) (*listener, error) {
	conns, err := socket.Listen(netip.AddrPortFrom(ls.bind, number), 1)
	if err != nil {
		return nil, err
	}
	return ls.add(&listener{addr: socket.AddrOf(conns[0].LocalAddr()), packet: conns[0]}), nil
}

// openTCP listens on a port, for the caller to serve.
func (ls *listeners) openTCP(number uint16) (*listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // on by default, and slower to relay
	network, address := socket.Target("tcp", netip.AddrPortFrom(ls.bind, number))
	tcp, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	return ls.add(&listener{addr: socket.AddrOf(tcp.Addr()), tcp: tcp}), nil
}

func (ls *listeners) add(l *listener) *listener {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.open[port{l.addr.Port(), l.tcp != nil}] = l
	return l
}

// get returns the listener on a port, or nil.
func (ls *listeners) get(p port) *listener {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.open[p]
}

func (ls *listeners) close(p port) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.open[p]; l != nil {
		l.close()
		delete(ls.open, p)
	}
}

func (ls *listeners) closeAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.open {
		l.close()
	}
	clear(ls.open)
}

func (l *listener) close() {
	for _, s := range l.udp {
		s.Close()
	}
	if l.tcp != nil {
		l.tcp.Close()
	}
	if l.packet != nil {
		l.packet.Close()
	}
}
