package socket

import (
	"net"
	"sync"

	"github.com/postern-proxy/postern/internal/index"
)

// registry knows a path's open sockets, and keeps the overflows of closed ones.
type registry struct {
	open index.Map[uint32, registered] // by socket id

	mu             sync.Mutex
	closed         bool
	owned, unowned uint64
}

type registered struct {
	*Socket
	counted uint32 // the kernel's count, which wraps
}

func (r *registry) add(s *Socket) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return net.ErrClosed
	}
	r.open.Set(s.id, &registered{Socket: s, counted: overflows(s.FD())})
	return nil
}

// remove must come before the descriptor is closed. It reports whether the
// socket was still there.
func (r *registry) remove(id uint32) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry := r.open.Get(id)
	if entry != nil {
		r.count(entry)
		r.open.Delete(id)
	}
	return entry != nil
}

func (r *registry) count(entry *registered) {
	total, now := &r.unowned, overflows(entry.FD())
	if entry.Owner != nil {
		total = &r.owned
	}
	*total += uint64(now - entry.counted)
	entry.counted = now
}

func (r *registry) Overflows() (owned, unowned uint64) {
	// The lock is taken per socket, because a worker that opens one waits for it.
	for entry := range r.open.Values() {
		if !entry.stirred.Swap(false) {
			continue
		}
		r.mu.Lock()
		if r.open.Get(entry.id) == entry {
			r.count(entry)
		}
		r.mu.Unlock()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.owned, r.unowned
}

func (r *registry) closeAll() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	for entry := range r.open.Values() {
		entry.Close()
	}
}

// stir notes that a socket was read. Only such a one can have overflowed, which
// spares a system call for each quiet socket when metrics are gathered.
func (s *Socket) stir() {
	if !s.stirred.Load() {
		s.stirred.Store(true)
	}
}
