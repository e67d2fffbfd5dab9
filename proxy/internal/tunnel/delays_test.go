package tunnel_test

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/postern-proxy/postern/connect"
	"github.com/postern-proxy/postern/internal/tunnel/wire"
)

// These tests have someone who records the player's packets, and uses them later.

func TestAnswersThatAreHeldBackDoNotSpoilAPath(t *testing.T) {
	simulate(t, 1, func(w *world) {
		p := w.join(w.invite(time.Minute), connect.Options{})
		p.play(time.Second)
		var initiations int
		w.setLink(func(f *flight) bool {
			switch {
			case f.isUp():
				if wire.TypeOf(f.bytes) == wire.TypeInitiation {
					initiations++
				}
				w.inject(flight{from: strangerAt(0, f.from.Port()), to: f.to, bytes: f.bytes, delay: time.Millisecond})
			case f.isDown() && !f.isPlayers():
				w.inject(flight{from: f.from, to: netip.AddrPortFrom(home, f.to.Port()), bytes: f.bytes, delay: 800 * time.Millisecond})
			}
			return true
		})
		p.play(10 * time.Second)
		status := p.Status()
		w.do(func() {
			if status.Edge == "" || status.RoundTrip > 3*oneWay || initiations > 0 {
				w.Errorf("after %d more initiations the status is %+v", initiations, status)
			}
		})
		p.expectNoLoss()
	})
}

// An initiation's probe ID is not authenticated, so a copy of one draws an answer to any probe.
func TestCopiesOfAnInitiationDoNotKeepTheHonestRouteOut(t *testing.T) {
	for name, gap := range map[string]time.Duration{"a busy game": 0, "a game that waits for its server": time.Second} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(w *world) {
				var first flight // the player's other sockets get nowhere
				var probes uint32
				w.setLink(func(f *flight) bool {
					isProbe := f.isUp() && len(f.bytes) != len(numbered(0))+56
					if isProbe {
						probes++
						if probes == 1 {
							first = *f
						}
					}
					switch {
					case f.isUp() && f.from != first.from:
						return false
					case isProbe:
						initiation := slices.Clone(first.bytes)
						binary.BigEndian.PutUint32(initiation[1:], probes)
						for n := range 4 {
							w.inject(flight{from: strangerAt(n, 1), to: f.to, bytes: initiation, delay: time.Millisecond})
						}
					case f.isDown() && !f.isPlayers():
						w.inject(flight{from: f.from, to: first.from, bytes: f.bytes, delay: time.Millisecond})
					}
					return true
				})
				p := w.join(w.invite(time.Minute), connect.Options{})
				for began := time.Now(); time.Since(began) < 6*time.Second; time.Sleep(gap) {
					p.play(frame)
				}
				p.finish()
			})
		})
	}
}

func TestAnEarlierRunsHandshakeCannotBeFinishedLater(t *testing.T) {
	simulate(t, 1, func(w *world) {
		var held []flight
		w.setLink(func(f *flight) bool {
			if f.isUp() && wire.TypeOf(f.bytes) == wire.MinSealed {
				held = append(held, *f)
				return false
			}
			return true
		})
		invite := w.invite(time.Minute)
		first := w.join(invite, connect.Options{})
		time.Sleep(4 * oneWay)
		first.Close()
		w.setLink(nil)

		p := w.join(invite, connect.Options{})
		p.play(time.Second)
		w.do(func() {
			for _, f := range held {
				w.inject(f)
			}
		})
		p.play(time.Second)
		p.expectNoLoss()
	})
}

// Each handshake has the next key number, so a packet's first five bytes name its key and its nonce.
func TestNoTwoPacketsShareAKeyAndACounterThroughRestarts(t *testing.T) {
	simulate(t, 2, func(w *world) {
		type nonce struct {
			up   bool
			head [5]byte
		}
		sealed := map[nonce]string{}
		w.setLink(func(f *flight) bool {
			if f.isPlayers() && wire.TypeOf(f.bytes) == wire.MinSealed {
				n := nonce{f.isUp(), [5]byte(f.bytes)}
				if earlier, seen := sealed[n]; seen && earlier != string(f.bytes) {
					w.Errorf("%+v was used twice", n)
				}
				sealed[n] = string(f.bytes)
			}
			return true
		})
		p := w.join(w.invite(time.Minute), connect.Options{Redundant: true})
		for range 3 {
			p.play(time.Second)
			w.restartSidecar()
		}
		p.play(time.Second)
		p.finish()
	})
}
