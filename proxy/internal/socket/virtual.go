package socket

import "net/netip"

// Virtual returns a socket whose datagrams go to a function, not to the kernel.
// Workers call send: it must not wait, and must copy what it keeps. When its
// session ends, closed is called, and must not wait either.
func Virtual(addr netip.AddrPort, owner any, send func(payload []byte) error, closed func()) *Socket {
	id := lastID.Add(1)
	return &Socket{Addr: addr, Owner: owner, Channel: id, id: id, transport: virtual{send, closed}}
}

type virtual struct {
	deliver func([]byte) error
	closed  func()
}

func (v virtual) send(_ *scratch, out []message) (int, error) { return 1, v.deliver(out[0].payload) }
func (v virtual) Close()                                      { v.closed() }
