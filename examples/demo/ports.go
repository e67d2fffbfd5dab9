package main

import (
	"fmt"
	"net"
)

// listen opens the first loopback port, from a number on, that is free for both UDP and TCP.
func listen(from int) (udp net.PacketConn, tcp net.Listener, err error) {
	for port := from; port < from+100; port++ {
		address := fmt.Sprint("127.0.0.1:", port)
		if tcp, err = net.Listen("tcp", address); err != nil {
			continue
		}
		if udp, err = net.ListenPacket("udp", address); err == nil {
			return udp, tcp, nil
		}
		tcp.Close()
	}
	return nil, nil, err
}

// freePort finds a port for the proxy. If there is none, the proxy will say so.
func freePort(from int) string {
	udp, tcp, err := listen(from)
	if err != nil {
		return fmt.Sprint(from)
	}
	udp.Close()
	tcp.Close()
	return portOf(tcp)
}

func portOf(l net.Listener) string { return fmt.Sprint(l.Addr().(*net.TCPAddr).Port) }
