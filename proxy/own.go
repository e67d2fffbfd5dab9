package proxy

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// ownListeners knows the addresses that lead back into this process.
type ownListeners struct {
	udp, tcp []netip.AddrPort

	mu     sync.Mutex
	hosts  []net.Addr // of this machine's interfaces
	readAt time.Time
}

func newOwnListeners(shared netip.AddrPort, o *Options) *ownListeners {
	own := &ownListeners{udp: slices.Clone(o.OwnListeners), tcp: slices.Clone(o.OwnListeners)}
	if !o.NoUDP {
		own.udp = append(own.udp, shared)
	}
	if !o.NoTCP {
		own.tcp = append(own.tcp, shared)
	}
	return own
}

func (own *ownListeners) has(addr netip.AddrPort, tcp bool) bool {
	listeners := own.udp
	if tcp {
		listeners = own.tcp
	}
	return slices.ContainsFunc(listeners, func(l netip.AddrPort) bool {
		return l.Port() == addr.Port() && own.reaches(addr.Addr(), l.Addr().Unmap())
	})
}

// reaches reports whether what is sent to addr arrives at a socket bound to bound.
func (own *ownListeners) reaches(addr, bound netip.Addr) bool {
	switch {
	case !bound.IsUnspecified():
		return addr == bound
	case bound.Is4() && !addr.Is4():
		return false
	}
	return addr.IsLoopback() || own.isHost(addr)
}

func (own *ownListeners) isHost(addr netip.Addr) bool {
	own.mu.Lock()
	defer own.mu.Unlock()
	if time.Since(own.readAt) > time.Second {
		if hosts, err := net.InterfaceAddrs(); err == nil {
			own.hosts = hosts
		}
		own.readAt = time.Now()
	}
	return slices.ContainsFunc(own.hosts, func(host net.Addr) bool {
		block, ok := host.(*net.IPNet)
		return ok && block.IP.Equal(addr.AsSlice())
	})
}
