package handover

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

func checkUser(conn *net.UnixConn) error {
	peer, err := unix.GetsockoptUcred(SocketOf("", conn).FD, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err == nil && int(peer.Uid) != os.Geteuid() {
		err = fmt.Errorf("the other process belongs to user %d, not %d", peer.Uid, os.Geteuid())
	}
	return err
}

func sendWithDescriptors(conn *net.UnixConn, data []byte, fds []int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_, _, err := conn.WriteMsgUnix(data, rights, nil)
	return err
}

func receiveWithDescriptors(conn *net.UnixConn, buf []byte) (n int, files []*os.File, err error) {
	control := make([]byte, unix.CmsgSpace(4*maxSockets))
	n, controlSize, flags, _, err := conn.ReadMsgUnix(buf, control)
	if err != nil {
		return 0, nil, err
	}
	messages, _ := unix.ParseSocketControlMessage(control[:controlSize])
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "inherited socket"))
		}
	}
	switch {
	case n == 0:
		err = io.EOF
	case flags&unix.MSG_TRUNC != 0:
		err = errors.New("an oversized message")
	}
	return n, files, err
}
