package tcp

import (
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// pump copies until the end of src. Between two plain sockets it waits with no
// buffer at all, copies small messages, and splices bulk.
func pump(dst, src net.Conn, moved func(int)) error {
	from, plainSrc := src.(*net.TCPConn)
	to, plainDst := dst.(*net.TCPConn)
	if !plainSrc || !plainDst {
		return copyPortable(Quick(dst), Quick(src), moved)
	}
	p := &socketPump{moved: moved}
	p.flush = p.flushTo
	p.dst, _ = to.SyscallConn() // fails only for a nil connection
	raw, _ := from.SyscallConn()
	if err := raw.Read(p.drain); err != nil {
		return err
	}
	if p.err == io.EOF { //nolint:errorlint // ours, never wrapped
		return nil
	}
	return p.err
}

type socketPump struct {
	dst   syscall.RawConn
	flush func(fd uintptr) bool // flushTo, bound once
	moved func(int)
	bulk  bool // the last read was large, so the next is worth a pipe
	err   error

	// The bytes in flight are in one of these.
	buffered []byte
	pipe     *pipe
	piped    int
}

// drain moves all that the source has. It returns false to wait for more.
func (p *socketPump) drain(src uintptr) (done bool) {
	for busy := streak(0); p.err == nil; {
		busy.extend()
		var n int
		var errno unix.Errno
		if p.bulk {
			p.pipe = takePipe()
		}
		if p.pipe != nil {
			n, errno = p.spliceOnce(src)
		} else {
			n, errno = p.copyOnce(src)
		}
		switch {
		case errno == unix.EAGAIN:
			return false
		case errno == unix.EINTR:
		case errno != 0:
			p.err = errno
		case n == 0:
			p.err = io.EOF
		case p.err == nil:
			p.bulk = n >= bufferSize
			p.moved(n)
		}
	}
	return true
}

func (p *socketPump) copyOnce(src uintptr) (int, unix.Errno) {
	buf := buffers.Get().(*[bufferSize]byte)
	n, errno := transfer(unix.SYS_RECVFROM, src, buf[:])
	if errno == 0 && n > 0 {
		p.buffered = buf[:n]
		p.send()
		p.buffered = nil
	}
	buffers.Put(buf)
	return n, errno
}

func (p *socketPump) spliceOnce(src uintptr) (int, unix.Errno) {
	n, errno := splice(src, uintptr(p.pipe.in), pipeSize)
	if errno == 0 && n > 0 {
		p.piped = n
		p.send()
	}
	p.pipe.release(p.piped == 0)
	p.pipe = nil
	return n, errno
}

func (p *socketPump) send() {
	if p.dst.Write(p.flush) != nil {
		p.err = errWrite
	}
}

// flushTo returns false to wait for room.
func (p *socketPump) flushTo(dst uintptr) (done bool) {
	for len(p.buffered) > 0 || p.piped > 0 {
		var n int
		var errno unix.Errno
		if p.piped > 0 {
			n, errno = splice(uintptr(p.pipe.out), dst, p.piped)
			p.piped -= n
		} else {
			n, errno = transfer(unix.SYS_SENDTO, dst, p.buffered)
			p.buffered = p.buffered[n:]
		}
		if errno == unix.EAGAIN {
			return false
		}
		if errno != 0 && errno != unix.EINTR {
			p.err = errWrite
			break
		}
	}
	return true
}
