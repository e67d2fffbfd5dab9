package nlconn

import (
	"errors"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Conn is one netlink socket.
type Conn struct {
	protocol int
	handle   nl.SocketHandle
}

// Dial opens a socket in the caller's network namespace.
func Dial(protocol int) (*Conn, error) {
	s, err := nl.Subscribe(protocol) // to no group
	if err != nil {
		return nil, err
	}
	_ = unix.SetsockoptInt(s.GetFd(), unix.SOL_NETLINK, unix.NETLINK_GET_STRICT_CHK, 1) // without it, dumps ignore their filters
	return &Conn{protocol, nl.SocketHandle{Socket: s}}, nil
}

// Request passes each message of the answer to read.
func (c *Conn) Request(kind, flags int, read func(message []byte), parts ...nl.NetlinkRequestData) error {
	r := nl.NewNetlinkRequest(kind, flags)
	r.Data, r.Sockets = parts, map[int]*nl.SocketHandle{c.protocol: &c.handle}
	return r.ExecuteIter(c.protocol, 0, func(message []byte) bool { read(message); return true })
}

// Change makes a request whose only answer is whether it has worked.
func (c *Conn) Change(kind, flags int, parts ...nl.NetlinkRequestData) error {
	return c.Request(kind, flags|unix.NLM_F_ACK, func([]byte) {}, parts...)
}

// Dump requests a listing. If that has to start again, read gets some messages twice.
func (c *Conn) Dump(kind int, read func(message []byte), parts ...nl.NetlinkRequestData) error {
	return UntilWhole(func() error { return c.Request(kind, unix.NLM_F_DUMP, read, parts...) })
}

// Close does nothing if c is nil.
func (c *Conn) Close() {
	if c != nil {
		c.handle.Close()
	}
}

// UntilWhole repeats a listing that a change has interrupted, as a node's pods do by coming and going.
func UntilWhole(list func() error) error {
	err := list()
	for tries := 0; errors.Is(err, nl.ErrDumpInterrupted) && tries < 10; tries++ {
		err = list()
	}
	return err
}
