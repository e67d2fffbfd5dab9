package tunnel_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/postern-proxy/postern/connect"
)

// stall holds back what each of the player's sockets sends or gets, for a time of its own, and loses nothing.
// Full queues and starved machines do that.
func (w *world) stall(holds func(*flight) bool, longest time.Duration) {
	began, ends := time.Now(), map[netip.AddrPort]time.Time{}
	w.setLink(func(f *flight) bool {
		if !holds(f) {
			return true
		}
		socket := f.from
		if f.isDown() {
			socket = f.to
		}
		if ends[socket].IsZero() {
			ends[socket] = began.Add(time.Duration(w.random.Int64N(int64(longest))))
		}
		f.delay = max(f.delay, time.Until(ends[socket]))
		return true
	})
}

var directions = map[string]func(*flight) bool{"up": (*flight).isUp, "down": (*flight).isDown}

func TestPathsThatStallLoseNothing(t *testing.T) {
	const longest = 4 * time.Second
	for name, holds := range directions {
		for _, redundant := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, redundant %v", name, redundant), func(t *testing.T) {
				simulate(t, 2, func(w *world) {
					p := w.join(w.invite(time.Second), connect.Options{Redundant: redundant})
					p.play(3 * time.Second)
					for range 8 {
						w.stall(holds, longest)
						p.play(longest + 2*time.Second)
					}
					p.expectNoLoss()
				})
			})
		}
	}
}

// While all paths are late, the client offers to shake hands again. New keys would void what a stalled path holds.
func TestAStalledPathOutlastsStallsOfTheOther(t *testing.T) {
	for name, holds := range directions {
		t.Run(name, func(t *testing.T) {
			simulate(t, 2, func(w *world) {
				p := w.join(w.invite(time.Second), connect.Options{})
				p.play(3 * time.Second)
				edge, began := p.edgeInUse().addr, time.Now()
				w.setLink(func(f *flight) bool {
					const stall, beat = 3 * time.Second, 600 * time.Millisecond
					switch since := time.Since(began); {
					case !holds(f) || since > stall:
					case f.from == edge || f.to == edge:
						f.delay += stall - since
					default: // the other edge's packets come in bunches
						f.delay += beat - since%beat
					}
					return true
				})
				p.play(6 * time.Second)
				p.expectNoLoss()
			})
		})
	}
}

// holdReplies holds back all that goes to the player, for a time.
func (w *world) holdReplies(length time.Duration) {
	end := time.Now().Add(length)
	w.setLink(func(f *flight) bool {
		if f.isDown() {
			f.delay = max(f.delay, time.Until(end))
		}
		return true
	})
}

// A short stall begins a handshake that is never finished. The next stall comes just as the sidecar would forget that.
func TestAStallBringsNoKeysThatTheSidecarHasForgotten(t *testing.T) {
	for short := 300 * time.Millisecond; short <= 400*time.Millisecond; short += 25 * time.Millisecond {
		t.Run(short.String(), func(t *testing.T) {
			simulate(t, 2, func(w *world) {
				p := w.join(w.invite(time.Minute), connect.Options{Redundant: true})
				p.play(3 * time.Second)
				w.holdReplies(short)
				p.play(9500 * time.Millisecond)
				w.holdReplies(2 * time.Second)
				p.play(4 * time.Second)
				p.expectNoLoss()
			})
		})
	}
}

// Responses are lost until the sidecar is about to forget the handshake, and the next ones are slow.
func TestAHandshakeThatTookLongGivesKeysThatWork(t *testing.T) {
	for lostFor := 9 * time.Second; lostFor < 10*time.Second; lostFor += 200 * time.Millisecond {
		t.Run(lostFor.String(), func(t *testing.T) {
			simulate(t, 2, func(w *world) {
				w.setLink(func(f *flight) bool { return !f.isDown() })
				p := w.join(w.invite(time.Minute), connect.Options{})
				p.play(frame)
				time.Sleep(lostFor)
				w.holdReplies(1500 * time.Millisecond)
				<-p.Connected()
				p.play(time.Second)
				p.expectNoLoss()
			})
		})
	}
}

// A starved machine reads each of its sockets late, again and again. Each socket still keeps its order.
func TestAPlayerWhoseMachineIsStarvedLosesNothing(t *testing.T) {
	for seed := range uint64(16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulate(t, 2, func(w *world) {
				p := w.join(w.invite(time.Minute), connect.Options{Redundant: seed%2 == 0})
				p.play(time.Second)
				random, readAt := rand.New(rand.NewPCG(seed, 0)), map[netip.AddrPort]time.Time{}
				longest := time.Duration(1+seed/2%8) * time.Second / 2
				w.setLink(func(f *flight) bool {
					if f.isDown() {
						if time.Until(readAt[f.to]) < f.delay {
							readAt[f.to] = time.Now().Add(f.delay + time.Duration(random.Int64N(int64(longest))))
						}
						f.delay = time.Until(readAt[f.to])
					}
					return true
				})
				p.play(30 * time.Second)
				w.setLink(nil)
				p.play(longest + time.Second)
				p.expectNoLoss()
			})
		})
	}
}
