package socket

import "net/netip"

// Virtual returns a socket whose datagrams go to a function, not to the kernel.
// Workers call send: it must not wait, and must copy what it keeps.
func Virtual(addr netip.AddrPort, owner any, send func(payload []byte) error, closed func()) *Socket {
	return &Socket{Addr: addr, Owner: owner, id: lastID.Add(1), transport: virtual{send, closed}}
}

type virtual struct {
	deliver func([]byte) error
	closed  func()
}

func (v virtual) send(_ *scratch, out []message) (int, error) { return 1, v.deliver(out[0].payload) }
func (v virtual) Close()                                      { v.closed() }
