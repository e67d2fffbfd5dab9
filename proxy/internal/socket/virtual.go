package socket

import (
	"errors"
	"net/netip"
)

// errQueued is neither sent nor failed: whoever empties the queue does the counting.
var errQueued = errors.New("queued")

// Virtual returns a socket whose datagrams go to a function, not to the kernel.
// Workers call send: it must not wait, and must copy what it keeps and count
// what becomes of it. When its session ends, closed is called, and must not wait either.
func Virtual(addr netip.AddrPort, owner any, send func(payload []byte), closed func()) *Socket {
	id := lastID.Add(1)
	return &Socket{Addr: addr, Owner: owner, Channel: id, id: id, transport: virtual{send, closed}}
}

type virtual struct {
	deliver func([]byte)
	closed  func()
}

func (v virtual) send(_ *scratch, out []message) (int, error) {
	v.deliver(out[0].payload)
	return 0, errQueued
}

func (v virtual) Close() { v.closed() }

func (virtual) FD() int { return -1 }
