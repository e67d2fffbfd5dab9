package kernel

import (
	"encoding/binary"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// attributes are those of a message, by type.
type attributes map[uint16][]byte

func attributesOf(b []byte) attributes {
	list, _ := nl.ParseRouteAttr(b)
	all := make(attributes, len(list))
	for _, a := range list {
		all[a.Attr.Type&nl.NLA_TYPE_MASK] = a.Value
	}
	return all
}

func (a attributes) has(kind uint16) bool { return a[kind] != nil }

func (a attributes) nested(kind uint16) attributes { return attributesOf(a[kind]) }

func (a attributes) text(kind uint16) string { return unix.ByteSliceToString(a[kind]) }

// number returns 0 for an attribute that is absent.
func (a attributes) number(kind uint16) uint32 {
	if len(a[kind]) < 4 {
		return 0
	}
	return binary.NativeEndian.Uint32(a[kind])
}

func (a attributes) addr(kind uint16) netip.Addr {
	addr, _ := netip.AddrFromSlice(a[kind])
	return addr
}

// parseRoute splits a message about a route, or about a policy rule, whose header has the same layout.
func parseRoute(message []byte) (*nl.RtMsg, attributes) {
	return nl.DeserializeRtMsg(message), attributesOf(message[unix.SizeofRtMsg:])
}

func routeHeader(family uint8) *nl.RtMsg { return &nl.RtMsg{RtMsg: unix.RtMsg{Family: family}} }

func numberAttribute(kind int, n uint32) *nl.RtAttr { return nl.NewRtAttr(kind, nl.Uint32Attr(n)) }

func familyOf(addr netip.Addr) uint8 {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}
