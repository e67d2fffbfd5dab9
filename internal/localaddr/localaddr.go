// Package localaddr lets a UDP socket that is bound to all addresses reply from
// the one that it was sent to. A NAT or a connected socket would discard any other.
package localaddr

import (
	"net"
	"net/netip"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// ControlSize is room for the control messages that Ask brings.
const ControlSize = 128

// Ask has each datagram's destination come with it. Windows cannot, and picks the
// source of replies by itself.
func Ask(conn *net.UDPConn) {
	if conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Is4() {
		_ = ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst, true)
	} else {
		_ = ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst, true) // covers mapped IPv4 too
	}
}

// Destination returns the address in a datagram's control messages, or zero.
func Destination(control []byte) netip.Addr {
	if len(control) == 0 {
		return netip.Addr{}
	}
	var v6 ipv6.ControlMessage
	_ = v6.Parse(control)
	ip := v6.Dst
	if ip == nil {
		var v4 ipv4.ControlMessage
		_ = v4.Parse(control)
		ip = v4.Dst
	}
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// From returns the control message that makes a datagram leave from source.
func From(source netip.Addr) []byte {
	switch {
	case source.Is4():
		return (&ipv4.ControlMessage{Src: source.AsSlice()}).Marshal()
	case source.Is6():
		return (&ipv6.ControlMessage{Src: source.AsSlice()}).Marshal()
	}
	return nil
}
