package tcp

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/postern-proxy/postern/proxy/internal/meter"
	"github.com/postern-proxy/postern/proxy/internal/session"
)

// errWrite stands for any failure to write. It ends only its own direction,
// because the peer's last words may still wait to be read the other way.
var errWrite = errors.New("the peer takes no more bytes")

// relay starts a goroutine for each direction. They are new ones because an idle
// connection should not keep the stack that dialling grew.
func (r *Relay) relay(s *session.Session, player, server net.Conn) {
	var finished atomic.Int32
	start := func(dst, src net.Conn, flow *meter.Flow, heard func(session.Time)) {
		moved := func(n int) {
			flow.Sent(1, n)
			heard(r.Sessions.Now())
		}
		r.running.Go(func() {
			err := pump(dst, src, moved)
			if err == nil {
				err = closeWrite(dst)
			}
			if finished.Add(1) == 2 || err != nil && !errors.Is(err, errWrite) {
				r.Sessions.End(s)
			} else {
				// No read is left that would notice if this side vanished.
				r.Sessions.ExpireWhenIdle(s)
			}
		})
	}
	start(server, player, &r.Traffic.Read, s.HeardPlayer)
	start(player, server, &r.Traffic.Write, s.HeardServer)
}

func closeWrite(conn net.Conn) error {
	half, ok := conn.(interface{ CloseWrite() error })
	if !ok {
		return errors.ErrUnsupported
	}
	if half.CloseWrite() != nil {
		return errWrite
	}
	return nil
}

const bufferSize = 16 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// copyPortable copies until the end of src. It waits with a small buffer of its
// own, and borrows a large one only while reads fill what they are given.
func copyPortable(dst, src net.Conn, moved func(int)) error {
	small := make([]byte, 512)
	for {
		full, err := copyOnce(dst, src, small, moved)
		if full && err == nil {
			large := buffers.Get().(*[bufferSize]byte)
			for full && err == nil {
				full, err = copyOnce(dst, src, large[:], moved)
			}
			buffers.Put(large)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func copyOnce(dst, src net.Conn, buf []byte, moved func(int)) (full bool, err error) {
	n, err := src.Read(buf)
	if n > 0 {
		if _, err := dst.Write(buf[:n]); err != nil {
			return false, errWrite
		}
		moved(n)
	}
	return n == len(buf), err
}
