package tunnel_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/postern-proxy/postern/connect"
	"github.com/postern-proxy/postern/internal/testkit/testenv"
	"github.com/postern-proxy/postern/proxy/internal/session"
	"github.com/postern-proxy/postern/route"
	"github.com/postern-proxy/postern/ticket"
)

func TestAnExpiredInviteResumesButOpensNothing(t *testing.T) {
	simulate(t, 2, func(w *world) {
		w.join(w.invite(-time.Second), connect.Options{}).expectRefusal("ticket_expired", 3*time.Second)

		invite := w.invite(2 * time.Second)
		first := w.join(invite, connect.Options{})
		first.play(5 * time.Second)
		first.expectNoLoss()
		first.Close()
		w.join(w.invite(-time.Second), connect.Options{}).expectRefusal("ticket_expired", 3*time.Second)
		again := w.join(invite, connect.Options{})
		again.sent, again.counts = first.sent, first.counts
		again.play(time.Second)
		again.expectNoLoss()
	})
}

func TestAFreshInviteTakesTheSeatAndVoidsTheLast(t *testing.T) {
	simulate(t, 2, func(w *world) {
		earlier := w.invite(time.Minute)
		first := w.join(earlier, connect.Options{})
		first.play(time.Second)
		fresh := w.join(w.invite(time.Hour), connect.Options{})
		fresh.sent = 1000
		fresh.play(time.Second)
		first.expectRefusal("ticket_replaced", frame)
		w.join(earlier, connect.Options{}).expectRefusal("ticket_replaced", 3*time.Second)
		fresh.play(time.Second)
		fresh.finish()
	})
}

func (w *world) cutOff(host netip.Addr) {
	w.setLink(func(f *flight) bool { return f.from.Addr() != host && f.to.Addr() != host })
}

// replaceUnheard has two clients use one invite. The first is on a laptop that is left cut off, so it
// does not hear that it has been replaced.
func (w *world) replaceUnheard() (first, second *player) {
	invite, laptop := w.invite(time.Hour), home.Next()
	first = w.join(invite, connect.Options{Dial: w.dialFrom(laptop)})
	first.play(time.Second)
	w.cutOff(laptop)
	time.Sleep(6 * time.Second)
	second = w.join(invite, connect.Options{})
	second.sent = 1000
	second.play(time.Second)
	return first, second
}

func TestAReplacedClientThatComesBackDoesNotTakeTheSeat(t *testing.T) {
	for name, meanwhile := range map[string]func(*world){
		"the sidecar has stayed":    func(*world) {},
		"the sidecar has restarted": (*world).restartSidecar,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 2, func(w *world) {
				first, second := w.replaceUnheard()
				meanwhile(w)
				second.play(time.Second)
				w.setLink(nil)
				first.expectRefusal("ticket_replaced", 3*time.Second)
				second.play(time.Second)
				second.finish()
			})
		})
	}
}

func TestTheNewerOfTwoClientsGetsTheSeatAtARestartedSidecar(t *testing.T) {
	simulate(t, 2, func(w *world) {
		first, second := w.replaceUnheard()

		w.cutOff(home) // so the first is the first to come back
		for range 2 {
			w.restartSidecar()
			first.play(2 * time.Second)
		}
		w.setLink(nil)
		second.play(2 * time.Second)
		first.expectRefusal("ticket_replaced", frame)
		second.finish()
	})
}

func TestThePlayerIsToldWhyTheTunnelEnds(t *testing.T) {
	for reason, end := range map[string]func(*world, *player){
		"banned": func(w *world, _ *player) { w.change(func(e *route.Endpoint) { e.Banned = []uint64{42} }) },
		"ticket_spent": func(w *world, _ *player) {
			w.change(func(e *route.Endpoint) { e.State, e.Allocated = route.Standby, false })
		},
		"kicked": func(_ *world, p *player) { // at one edge, for all paths
			edge := p.edgeInUse()
			for s := range edge.sessions.Live {
				edge.sessions.End(s, session.ErrOperator)
			}
		},
	} {
		t.Run(reason, func(t *testing.T) {
			simulate(t, 2, func(w *world) {
				p := w.join(w.invite(time.Minute), connect.Options{Redundant: true})
				p.play(time.Second)
				end(w, p)
				time.Sleep(time.Millisecond)
				last := p.sent
				p.expectRefusal(reason, 4*time.Second)
				w.game.do(func() {
					if w.game.counts[last] > 0 || w.sidecar.sessions.Len() > 0 {
						w.Error("the player still reached the game")
					}
				})
			})
		})
	}
}

func TestALeavingServerKeepsItsPlayerAndTakesNoOther(t *testing.T) {
	simulate(t, 3, func(w *world) {
		p := w.join(w.invite(time.Minute), connect.Options{})
		p.play(time.Second)
		w.change(func(e *route.Endpoint) { e.State = route.Leaving })
		for range 2 {
			p.edgeInUse().stop()
			p.play(4 * time.Second)
		}
		p.expectGapUnder(longestGap)
		p.Close()
		time.Sleep(3 * time.Minute) // the sidecar forgets
		w.join(w.invite(time.Minute), connect.Options{}).expectRefusal("server_closed", 16*time.Second)
	})
}

func TestAServerWithNoSidecarSaysSo(t *testing.T) {
	simulate(t, 2, func(w *world) {
		w.change(func(e *route.Endpoint) { e.Sidecar = false })
		w.join(w.invite(time.Minute), connect.Options{}).expectRefusal("no_sidecar", 3*time.Second)
	})
}

func TestAWrongEdgeKeyIsNotBlamedOnThePlayersNetwork(t *testing.T) {
	simulate(t, 2, func(w *world) {
		w.sidecar.keys.Set([][]byte{[]byte("another key")})
		w.join(w.invite(time.Minute), connect.Options{}).expectRefusal("wrong_edge_key", 16*time.Second)
	})
}

func TestATunnelThatGetsNoAnswerGivesUpInWords(t *testing.T) {
	simulate(t, 1, func(w *world) {
		w.edges[0].stop()
		p := w.join(w.invite(time.Minute), connect.Options{})
		<-p.Done()
		if text := p.Err().Error(); !strings.Contains(text, "no answer from "+w.edges[0].addr.String()) {
			w.Error(text)
		}
	})
}

func TestARenewedInviteTakesOverWithNoBreak(t *testing.T) {
	simulate(t, 4, func(w *world) {
		first := w.invite(time.Minute, w.edges[0].addr.String(), w.edges[1].addr.String())
		p := w.join(first, connect.Options{})
		p.play(time.Second)
		if p.Renew(first) == nil {
			w.Error("the same invite counts as a later one")
		}
		if err := p.Renew(w.invite(time.Hour, w.edges[2].addr.String(), w.edges[3].addr.String())); err != nil {
			w.Fatal(err)
		}
		p.play(3 * time.Second)
		if left := w.edges[0].sessions.Len() + w.edges[1].sessions.Len(); left > 0 {
			w.Errorf("%d sessions are left at the first edges", left)
		}
		w.game.do(func() {
			if len(w.game.sources) != 1 {
				w.Errorf("the game sees %v", w.game.sources)
			}
		})
		w.join(first, connect.Options{}).expectRefusal("ticket_replaced", 3*time.Second)
		p.play(time.Second)
		p.expectNoLoss()
	})
}

func TestARenewalThatDoesNotWorkIsUndone(t *testing.T) {
	simulate(t, 2, func(w *world) {
		p := w.join(w.invite(time.Minute), connect.Options{})
		p.play(time.Second)
		keys := testenv.Must(ticket.NewKeys(ticketKey))
		wrong := testenv.Must(keys.Invite(arena.Namespace, arena.Name, "another match", 42, time.Now().Add(time.Hour), w.edges[0].addr.String()))
		testenv.Must(0, p.Renew(wrong))
		p.play(20 * time.Second)
		if !p.Status().RenewalUndone {
			w.Error("the status does not tell of it")
		}
		w.restartSidecar()
		p.play(3 * time.Second)
		p.finish()
	})
}
