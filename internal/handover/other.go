//go:build !linux

package handover

import (
	"errors"
	"net"
	"os"
)

var errLinux = errors.New("handover needs Linux")

func checkUser(*net.UnixConn) error                          { return errLinux }
func sendWithDescriptors(*net.UnixConn, []byte, []int) error { return errLinux }

func receiveWithDescriptors(*net.UnixConn, []byte) (int, []*os.File, error) {
	return 0, nil, errLinux
}
