package tcp

import (
	"io"
	"net"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/postern-proxy/postern/proxy/internal/socket"
)

const pipeSize = 1 << 20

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
	for turn := 1; p.err == nil; turn++ {
		if turn%16 == 0 {
			socket.StillBusy()
		}
		var n int
		var errno unix.Errno
		if p.bulk && p.takePipe() {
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
	if p.piped == 0 {
		pipes.Put(p.pipe)
	} else { // it holds this connection's bytes
		p.pipe.cleanup.Stop()
		closePipe([2]int{p.pipe.out, p.pipe.in})
	}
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

// transfer and splice never block, so they need not tell the scheduler.
func transfer(trap, fd uintptr, buf []byte) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), unix.MSG_NOSIGNAL, 0, 0)
	return max(int(n), 0), errno
}

func splice(from, to uintptr, size int) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SPLICE, from, 0, to, 0, uintptr(size), unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK)
	return max(int(n), 0), errno
}

type pipe struct {
	out, in int
	cleanup runtime.Cleanup // for when the pool lets go of it
}

var pipes sync.Pool

// takePipe fails when descriptors run out; copying needs none.
func (p *socketPump) takePipe() bool {
	if p.pipe, _ = pipes.Get().(*pipe); p.pipe != nil {
		return true
	}
	var fds [2]int
	if unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return false
	}
	if socket.Reserved(fds[1]) {
		closePipe(fds)
		return false
	}
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize) // a smaller one works too
	p.pipe = &pipe{out: fds[0], in: fds[1]}
	p.pipe.cleanup = runtime.AddCleanup(p.pipe, closePipe, fds)
	return true
}

func closePipe(fds [2]int) { _, _ = unix.Close(fds[0]), unix.Close(fds[1]) }
