package tunnel_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern-proxy/postern/connect"
	"github.com/postern-proxy/postern/ticket"
)

// webConn stands for a WebSocket, which has shown its ticket once. The simulated edge wants it on each packet.
type webConn struct {
	net.Conn
	ticket ticket.Ticket
}

func (c webConn) Write(packet []byte) (int, error) {
	return c.Conn.Write(slices.Concat(packet, c.ticket[:]))
}

func TestTheWebTakesOverWhenUDPHasFailedForASecond(t *testing.T) {
	simulate(t, 2, func(w *world) {
		udp, web := w.edges[0].addr, "wss://"+w.edges[1].addr.String()
		invite := w.invite(time.Minute, udp.String(), web)
		p := w.join(invite, connect.Options{Dial: func(_ context.Context, edge string) (net.Conn, error) {
			if addr, isWeb := strings.CutPrefix(edge, "wss://"); isWeb {
				return webConn{w.dial(home, at(addr)), invite.Ticket}, nil
			}
			return w.dial(home, at(edge)), nil
		}})
		p.play(5 * time.Second)
		if n := w.edges[1].sessions.Len(); n > 0 {
			w.Errorf("the web was tried %d times while UDP worked", n)
		}
		w.setLink(func(f *flight) bool { return !f.isUp() || f.to != udp })
		p.play(4 * time.Second)
		p.expectGapUnder(1600 * time.Millisecond)
	})
}
