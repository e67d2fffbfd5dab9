// Package sender decides who counts as one, wherever there is a limit for each.
package sender

import "net/netip"

// Key is an IPv4 address, or an IPv6 /64: within that, a host can change its
// address at will.
type Key [16]byte

// Of returns the sender that an address belongs to.
func Of(addr netip.Addr) Key {
	key := addr.As16()
	if !addr.Unmap().Is4() {
		clear(key[8:])
	}
	return key
}
