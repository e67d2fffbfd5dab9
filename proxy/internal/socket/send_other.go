//go:build !unix

package socket

import "net"

// sendAtOnce may wait after all: Windows' sockets are asynchronous, not non-blocking.
func sendAtOnce(conn *net.UDPConn, payload, info []byte, to *Peer) error {
	_, _, err := conn.WriteMsgUDPAddrPort(payload, info, to.Remote)
	return err
}
