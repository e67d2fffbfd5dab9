package stream

import (
	"bytes"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-proxy/postern/internal/testkit/testenv"
)

// line takes 25 ms to bring a packet to a link, unless it is down.
type line struct {
	to     *Link
	isDown atomic.Bool
}

func (l *line) send(packet []byte) {
	if !l.isDown.Load() {
		packet = bytes.Clone(packet)
		time.AfterFunc(25*time.Millisecond, func() { l.to.Receive(packet) })
	}
}

func TestStreamsGoOnSoonAfterALongOutage(t *testing.T) {
	for _, lost := range []struct{ up, down bool }{{true, true}, {true, false}, {false, true}} {
		for _, size := range []int{10, 200_000} {
			for _, outage := range []time.Duration{20 * time.Second, 45 * time.Second, 100 * time.Second} {
				t.Run(fmt.Sprintf("%+v, %d bytes, %v", lost, size, outage), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						var up, down line
						player, sidecar := NewLink(up.send), NewLink(down.send)
						up.to, down.to = sidecar, player
						defer time.Sleep(time.Second) // for the packets that are under way
						defer sidecar.Close()
						defer player.Close()
						listener := testenv.Must(sidecar.Listen())
						ours := testenv.Must(testenv.Must(player.Dial(t.Context())).OpenStream())
						testenv.Must(ours.Write([]byte{0}))
						theirs := testenv.Must(testenv.Must(listener.Accept(t.Context())).AcceptStream(t.Context()))
						testenv.Must(theirs.Read([]byte{0}))
						time.Sleep(time.Second)

						up.isDown.Store(lost.up)
						down.isDown.Store(lost.down)
						for _, end := range []io.Writer{ours, theirs} {
							go func() { _, _ = end.Write(make([]byte, size)) }()
						}
						time.Sleep(outage)
						// The first nudges are lost, as they are while a new path is yet to be vouched for.
						go player.Nudge(outage)
						time.Sleep(300 * time.Millisecond)
						up.isDown.Store(false)
						down.isDown.Store(false)
						back := time.Now()
						for _, end := range []io.Reader{ours, theirs} {
							testenv.Must(io.ReadFull(end, make([]byte, size)))
						}
						if took := time.Since(back); took > 5*time.Second {
							t.Errorf("the last bytes came after %v", took)
						}
					})
				})
			}
		}
	}
}
