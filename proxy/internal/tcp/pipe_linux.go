package tcp

import (
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/postern-proxy/postern/proxy/internal/socket"
)

const pipeSize = 1 << 20

// pipe is what splice moves bytes through. It is borrowed only while they move.
type pipe struct {
	out, in int
	cleanup runtime.Cleanup // for when the pool lets go of it
}

var pipes sync.Pool

// takePipe returns nil when descriptors run out; copying needs none.
func takePipe() *pipe {
	if p, ok := pipes.Get().(*pipe); ok {
		return p
	}
	var fds [2]int
	if unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	if socket.Reserved(fds[1]) {
		closePipe(fds)
		return nil
	}
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize) // a smaller one works too
	p := &pipe{out: fds[0], in: fds[1]}
	p.cleanup = runtime.AddCleanup(p, closePipe, fds)
	return p
}

// release reuses only an empty pipe, so that no bytes reach another connection.
func (p *pipe) release(empty bool) {
	if empty {
		pipes.Put(p)
		return
	}
	p.cleanup.Stop()
	closePipe([2]int{p.out, p.in})
}

func closePipe(fds [2]int) { _, _ = unix.Close(fds[0]), unix.Close(fds[1]) }
