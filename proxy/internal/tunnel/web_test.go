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

// joinWithWeb has the first edge by UDP, and the second by the web. Calling block cuts UDP off.
func (w *world) joinWithWeb() (p *player, block func()) {
	udp, web := w.edges[0].addr, "wss://"+w.edges[1].addr.String()
	invite := w.invite(time.Hour, udp.String(), web)
	p = w.join(invite, connect.Options{Dial: func(_ context.Context, edge string) (net.Conn, error) {
		if addr, isWeb := strings.CutPrefix(edge, "wss://"); isWeb {
			return webConn{w.dial(home, at(addr)), invite.Ticket}, nil
		}
		return w.dial(home, at(edge)), nil
	}})
	return p, func() { w.setLink(func(f *flight) bool { return !f.isUp() || f.to != udp }) }
}

func TestTheWebTakesOverWhenUDPHasFailedForASecond(t *testing.T) {
	simulate(t, 2, func(w *world) {
		p, block := w.joinWithWeb()
		p.play(5 * time.Second)
		if n := w.edges[1].sessions.Len(); n > 0 {
			w.Errorf("the web was tried %d times while UDP worked", n)
		}
		block()
		p.play(4 * time.Second)
		p.expectGapUnder(1600 * time.Millisecond)
	})
}

func TestUDPTakesOverAgainSoonAfterALongBlock(t *testing.T) {
	simulate(t, 2, func(w *world) {
		p, block := w.joinWithWeb()
		block()
		p.play(70 * time.Second)
		w.setLink(nil)
		p.play(7 * time.Second)
		if p.Status().Edge != w.edges[0].addr.String() {
			w.Errorf("the status is %+v", p.Status())
		}
	})
}
