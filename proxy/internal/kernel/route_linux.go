package kernel

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Why the program cannot send as the stack would.
var (
	errNoRoute     = errors.New("the host has no route to one side")
	errOwnAddress  = errors.New("a side is at this host's own address, or at a link-local one")
	errNotAttached = errors.New("a side is beyond a tunnel or an interface that is not attached")
	errEncap       = errors.New("the route to one side encapsulates its packets")
	errIPsec       = errors.New("an IPsec policy covers its packets")
	errByDSCP      = errors.New("the host routes its packets by their DSCP")
	errByMark      = errors.New("the firewall may mark its packets, and so change their route")
)

// hop is how the stack sends a flow's packets.
type hop struct {
	ifindex, mtu, hopLimit int
	next                   netip.Addr
}

// query has all that the stack's choice of a route can depend on, but for the user,
// whom the kernel takes from the process that asks.
type query struct {
	source, dest netip.AddrPort // with no address in source, the kernel picks one
	device, mark uint32
	tos          uint8
}

// way returns the hop that the stack would give every packet that one of our sockets
// sends to dest, and the packets' source address. It fails if there is no single such
// hop, or if the program cannot take it. Only replies have a DSCP of their own.
func (n *network) way(source, dest netip.AddrPort, anyDSCP bool) (hop, netip.Addr, error) {
	q := query{source: source, dest: dest, device: n.socket.device, mark: n.socket.mark}
	h, from, err := n.lookUp(q)
	switch {
	case err != nil:
		return hop{}, from, err
	case source.Addr().Is6() && !n.isLocal(from): // an IPv4 look-up checks this by itself
		return hop{}, from, errNoRoute
	case n.policy.encrypts(netip.AddrPortFrom(from, source.Port()), dest, q.mark):
		return hop{}, from, errIPsec
	}
	selectors := n.policy.selectors[familyOf(from)]
	if anyDSCP && !n.agree(h, q, []uint32{q.mark}, selectors.classes[1:]) {
		return hop{}, from, errByDSCP
	}
	// When the firewall changes a packet's mark or DSCP, the stack routes it again, now with its source address.
	q.source = netip.AddrPortFrom(from, source.Port())
	if n.policy.firewallMarks && (selectors.unpredictable || !n.agree(h, q, selectors.marks, selectors.classes)) {
		return hop{}, from, errByMark
	}
	return h, from, nil
}

// agree reports whether q leads to want with each of the marks and traffic classes.
func (n *network) agree(want hop, q query, marks, classes []uint32) bool {
	for _, mark := range marks {
		for _, class := range classes {
			q.mark, q.tos = mark, uint8(class)
			if got, _, err := n.lookUp(q); err != nil || got != want {
				return false
			}
		}
	}
	return true
}

// lookUp accepts plain unicast through an attached interface, and traffic between loopback addresses.
func (n *network) lookUp(q query) (h hop, source netip.Addr, err error) {
	kind, route, err := n.getRoute(q)
	if err != nil {
		return h, source, errNoRoute
	}
	dest := q.dest.Addr()
	source = cmp.Or(q.source.Addr(), route.addr(unix.RTA_PREFSRC))
	h.ifindex = int(route.number(unix.RTA_OIF))
	out := n.attached[h.ifindex]
	plain := kind == unix.RTN_UNICAST && h.ifindex != loopback
	local := kind == unix.RTN_LOCAL && dest.IsLoopback() && source.IsLoopback()
	switch {
	case !source.IsValid():
		return h, source, errNoRoute
	case !plain && !local || dest.IsLinkLocalUnicast():
		return h, source, errOwnAddress
	case route.has(unix.RTA_ENCAP_TYPE):
		return h, source, errEncap
	case out == nil:
		return h, source, errNotAttached
	}

	h.next = cmp.Or(route.addr(unix.RTA_GATEWAY), dest)
	if via := route[unix.RTA_VIA]; via != nil { // a gateway of the other family, after that family's number
		h.next, _ = netip.AddrFromSlice(via[2:])
	}
	mtu, hopLimit := out.mtu, n.sysctl("ipv4/ip_default_ttl")
	if dest.Is6() {
		mtu, hopLimit = n.sysctl("ipv6/conf/"+out.name+"/mtu"), n.sysctl("ipv6/conf/"+out.name+"/hop_limit")
	}
	metrics := route.nested(unix.RTA_METRICS)
	h.mtu = min(out.mtu, cmp.Or(int(metrics.number(unix.RTAX_MTU)), mtu, out.mtu))
	h.hopLimit = cmp.Or(int(metrics.number(unix.RTAX_HOPLIMIT)), hopLimit, usualHopLimit)
	return h, source, nil
}

// usualHopLimit serves where /proc/sys is hidden.
const usualHopLimit = 64

func (n *network) isLocal(addr netip.Addr) bool {
	kind, _, err := n.getRoute(query{dest: netip.AddrPortFrom(addr, 0), device: n.socket.device})
	return err == nil && kind == unix.RTN_LOCAL
}

// getRoute is "ip route get". The ports count in policy rules, and in the choice among a route's next hops.
func (n *network) getRoute(q query) (kind uint8, route attributes, err error) {
	dest := q.dest.Addr()
	header := routeHeader(familyOf(dest))
	header.Dst_len, header.Tos = uint8(dest.BitLen()), q.tos
	parts := []nl.NetlinkRequestData{
		header,
		nl.NewRtAttr(unix.RTA_DST, dest.AsSlice()),
		nl.NewRtAttr(unix.RTA_IP_PROTO, []byte{unix.IPPROTO_UDP}),
		nl.NewRtAttr(unix.RTA_SPORT, nl.BEUint16Attr(q.source.Port())),
		nl.NewRtAttr(unix.RTA_DPORT, nl.BEUint16Attr(q.dest.Port())),
		numberAttribute(unix.RTA_OIF, q.device),
		numberAttribute(unix.RTA_MARK, q.mark),
	}
	if source := q.source.Addr(); source.IsValid() {
		header.Src_len = header.Dst_len
		parts = append(parts, nl.NewRtAttr(unix.RTA_SRC, source.AsSlice()))
	}
	err = n.routes.Request(unix.RTM_GETROUTE, 0, func(message []byte) {
		header, route = parseRoute(message)
	}, parts...)
	return header.Type, route, err
}

// socketDefaults are what the process's cgroup gives each new socket, as "ip vrf exec" does.
type socketDefaults struct{ device, mark uint32 }

func readSocketDefaults() (socketDefaults, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return socketDefaults{}, fmt.Errorf("open a socket: %w", err)
	}
	defer unix.Close(fd)
	device, deviceErr := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX)
	mark, markErr := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK)
	return socketDefaults{uint32(device), uint32(mark)}, errors.Join(deviceErr, markErr)
}

// sysctl remembers a setting until the next poll.
func (n *network) sysctl(name string) int {
	if _, known := n.sysctls[name]; !known {
		n.sysctls[name] = readSysctl(name)
	}
	return n.sysctls[name]
}
