package kernel

import (
	"net/netip"
	"slices"
	"testing"
	"unsafe"

	"github.com/postern-proxy/postern/proxy/internal/line"
	"github.com/postern-proxy/postern/proxy/internal/session"
	"github.com/postern-proxy/postern/proxy/internal/socket"
)

// onHeap returns what the allocator takes for a value with pointers. Above 512 bytes, it adds a header.
func onHeap(size uintptr) int {
	if size > 512 {
		size += 8
	}
	return cap(slices.Grow([]byte(nil), int(size)))
}

// The test is here because only this package sees all that a session may own.
func TestQualityCostsASessionAtMost64Bytes(t *testing.T) {
	type stream struct {
		netip.AddrPort
		line.TCP
	}
	own := onHeap(unsafe.Sizeof(session.Session{}))
	for _, c := range []struct {
		name          string
		size, without int
	}{
		{"UDP, in the kernel", own + onHeap(unsafe.Sizeof(entry{})) + onHeap(unsafe.Sizeof([directions]rule{})), 512 + 80 + 896},
		{"TCP", own + onHeap(unsafe.Sizeof(socket.Socket{})) + onHeap(unsafe.Sizeof(line.TCP{})) + onHeap(unsafe.Sizeof(stream{})), 512 + 128 + 32},
	} {
		t.Logf("%s: %d bytes more", c.name, c.size-c.without)
		if c.size > c.without+64 {
			t.Fail()
		}
	}
}
