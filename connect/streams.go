package connect

import (
	"time"

	"github.com/quic-go/quic-go"

	"github.com/postern-proxy/postern/internal/pause"
	"github.com/postern-proxy/postern/internal/tunnel/stream"
	"github.com/postern-proxy/postern/internal/tunnel/wire"
)

// streams is the QUIC connection, which is made when the game first opens a TCP connection.
// It outlives new handshakes, but not the sidecar's process.
type streams struct {
	link  *stream.Link
	ready chan struct{} // closed once conn or err is set
	conn  *quic.Conn
	err   error

	// The tunnel's mutex guards these.
	open   bool   // conn is set
	lastAt moment // when its last packet went or came
	inARow int
}

// openStream waits for the tunnel's first path.
func (t *Tunnel) openStream(port int) (*stream.Conn, error) {
	select {
	case <-t.connected:
	case <-t.Done():
	}
	s, err := t.currentStreams()
	if err != nil {
		return nil, err
	}
	<-s.ready
	if s.err != nil {
		return nil, s.err
	}
	return stream.Open(t.ended, s.conn, port)
}

func (t *Tunnel) currentStreams() (*streams, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.streams != nil || t.Err() != nil {
		return t.streams, t.Err()
	}
	s := &streams{ready: make(chan struct{})}
	s.link = stream.NewLink(func(packet []byte) { t.sendStream(s, packet) })
	t.streams = s
	t.running.Go(func() {
		s.conn, s.err = s.link.Dial(t.ended)
		close(s.ready)
		if s.err == nil {
			t.mu.Lock()
			s.open = true
			t.mu.Unlock()
			<-s.conn.Context().Done()
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.streams == s {
			t.dropStreams()
		}
	})
	return s, nil
}

func (t *Tunnel) sendStream(s *streams, packet []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.streams == s {
		t.noteStream(t.now())
		t.sendOnChosenPaths(t.keys.Seal(t.packet, []byte{wire.KindStream}, packet))
	}
}

// noteStream takes packets in quick succession for the game's. A lone one and its acknowledgement
// may be only QUIC's keep-alive, which must not have an idle tunnel probed as a busy one.
func (t *Tunnel) noteStream(now moment) {
	s := t.streams
	if now-s.lastAt > busyFor {
		s.inARow = 0
	}
	s.lastAt, s.inARow = now, s.inARow+1
	if s.inARow > 4 {
		t.noteGame(now)
	}
}

// dropStreams resets all TCP connections. Closing waits for QUIC, which may be waiting for our mutex.
func (t *Tunnel) dropStreams() {
	if t.streams != nil {
		t.running.Go(t.streams.link.Close)
		t.streams = nil
	}
}

// finishStreams gives the game's last bytes a moment to arrive, and then tells the sidecar.
func (t *Tunnel) finishStreams() {
	for deadline := t.now() + time.Second; t.Err() == nil; pause.For(t.ended, busyTick) {
		t.mu.Lock()
		s, now := t.streams, t.now()
		open := s != nil && s.open
		quiet := open && now-s.lastAt > 2*t.primary.rtt+50*time.Millisecond
		t.mu.Unlock()
		if !open {
			return
		}
		if quiet || now > deadline {
			_ = s.conn.CloseWithError(0, "")
			return
		}
	}
}

// isOutage reports whether QUIC may have backed off during a silence. An idle tunnel is silent
// for two seconds whenever a probe is lost, which is no reason to wake it.
func (t *Tunnel) isOutage(silence time.Duration, now moment) bool {
	return silence > 3*idleProbeGap || t.isBusy(now) && silence > time.Second/2 && t.best(now, func(p *path) bool { return p.isSure(now) }) == nil
}
