package proxy

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// isOwn reports whether an address leads back into this process.
func (p *Proxy) isOwn(addr netip.AddrPort, tcp bool) bool {
	o := &p.options
	if o.PortRange.has(addr.Port()) || p.listeners.get(port{addr.Port(), tcp}) != nil {
		if p.host.reaches(addr.Addr(), o.Bind) {
			return true
		}
	}
	return slices.ContainsFunc(o.OwnListeners, func(l netip.AddrPort) bool {
		return l.Port() == addr.Port() && p.host.reaches(addr.Addr(), l.Addr().Unmap())
	})
}

// host knows this machine's addresses.
type host struct {
	mu     sync.Mutex
	addrs  []net.Addr
	readAt time.Time
}

// reaches reports whether what is sent to addr arrives at a socket bound to bound.
func (h *host) reaches(addr, bound netip.Addr) bool {
	switch {
	case bound.IsValid() && !bound.IsUnspecified():
		return addr == bound
	case bound.Is4() && !addr.Is4():
		return false
	}
	return addr.IsLoopback() || h.has(addr)
}

func (h *host) has(addr netip.Addr) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.readAt) > time.Second {
		if addrs, err := net.InterfaceAddrs(); err == nil {
			h.addrs = addrs
		}
		h.readAt = time.Now()
	}
	return slices.ContainsFunc(h.addrs, func(a net.Addr) bool {
		block, ok := a.(*net.IPNet)
		return ok && block.IP.Equal(addr.AsSlice())
	})
}
