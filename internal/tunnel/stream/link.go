// Package stream carries TCP connections through the tunnel, as the streams of one QUIC
// connection. QUIC brings retransmission and flow control. It sees one unchanging path,
// whichever edges the tunnel's packets take.
package stream

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/postern-proxy/postern/internal/pause"
)

const (
	// MaxStreams is how many connections one tunnel carries at a time.
	MaxStreams = 128
	// IdleTimeout is the longest outage that they survive.
	IdleTimeout = 2 * time.Minute

	// maxConnections bounds a tunnel's QUIC connections at the sidecar, unfinished handshakes included.
	// An honest player has one, and for a while also the one that it has given up.
	maxConnections = 4

	maxQueued = 1024 // packets that QUIC has yet to read
	protocol  = "postern-tunnel"
)

// The windows bound what each end buffers for a reader that is slow.
var config = &quic.Config{
	HandshakeIdleTimeout: IdleTimeout / 2, MaxIdleTimeout: IdleTimeout, KeepAlivePeriod: 20 * time.Second,
	InitialStreamReceiveWindow: 256 << 10, MaxStreamReceiveWindow: 1 << 20,
	InitialConnectionReceiveWindow: 8 << 20, MaxConnectionReceiveWindow: 8 << 20,
	MaxIncomingStreams: MaxStreams, MaxIncomingUniStreams: -1,
	InitialPacketSize: 1200, DisablePathMTUDiscovery: true,
	EnableStreamResetPartialDelivery: true, // so that a reset does not overtake the last bytes
}

// Link is one end's QUIC. It must be closed.
type Link struct {
	packets   packetConn
	transport quic.Transport
	accepted  atomic.Int32 // the other end's connections that have not ended
}

// NewLink returns a link that sends its packets through a function, which must not wait or keep them.
func NewLink(send func(packet []byte)) *Link {
	l := &Link{packets: packetConn{send: send, queue: make(chan []byte, maxQueued)}}
	l.packets.stopped, l.packets.stop = context.WithCancel(context.Background())
	l.transport.Conn, l.transport.ConnContext = &l.packets, l.admit
	return l
}

// admit counts a connection from its first packet until its context ends.
func (l *Link) admit(ctx context.Context, _ *quic.ClientInfo) (context.Context, error) {
	if l.accepted.Add(1) > maxConnections {
		l.accepted.Add(-1)
		return nil, errors.New("too many connections")
	}
	context.AfterFunc(ctx, func() { l.accepted.Add(-1) })
	return ctx, nil
}

// Receive takes a packet from the other end. It never waits: QUIC sends a lost one again.
func (l *Link) Receive(packet []byte) {
	select {
	case l.packets.queue <- bytes.Clone(packet):
	default:
	}
}

// After a long outage the first nudges may be lost, since a new path takes a round trip or two before it carries replies.
const maxNudges, nudgeGap = 8, 250 * time.Millisecond

// Nudge is for the player's end, when an outage is over. QUIC has by then backed off at both ends, for up to a
// minute. Sending its last packets again draws an acknowledgement, which ends that. An empty packet asks the other
// end to do the same. Nudge returns within two seconds, and at once when the link is closed.
func (l *Link) Nudge(outage time.Duration) {
	for range min(1+outage/time.Second, maxNudges) {
		l.packets.repeat()
		l.packets.send(nil)
		if !pause.For(l.packets.stopped, nudgeGap) {
			return
		}
	}
}

// Dial starts the connection, at the player's end.
func (l *Link) Dial(ctx context.Context) (*quic.Conn, error) {
	// The tunnel has already proven who is at the other end.
	return l.transport.Dial(ctx, tunnelAddr{}, &tls.Config{
		InsecureSkipVerify: true, ServerName: protocol, NextProtos: []string{protocol}, CurvePreferences: []tls.CurveID{tls.X25519},
	}, config)
}

// Listen is the sidecar's side of Dial.
func (l *Link) Listen() (*quic.Listener, error) {
	return l.transport.Listen(&tls.Config{Certificates: certificate(), NextProtos: []string{protocol}, SessionTicketsDisabled: true}, config)
}

// Close ends every stream at once, and waits for QUIC's goroutines.
func (l *Link) Close() { _ = l.transport.Close() }

// certificate is there because QUIC needs one. No one checks it.
var certificate = sync.OnceValue(func() []tls.Certificate {
	public, private, _ := ed25519.GenerateKey(nil)
	der, _ := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	return []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}
})

// packetConn is the tunnel as package quic wants it.
type packetConn struct {
	send func([]byte)
	sent atomic.Uint32
	// last is a ring of the packets that were sent last. The very last may be a bare acknowledgement or a ping.
	last    [8]atomic.Pointer[[]byte]
	queue   chan []byte
	stopped context.Context
	stop    context.CancelFunc
}

type tunnelAddr struct{}

func (tunnelAddr) Network() string { return protocol }
func (tunnelAddr) String() string  { return protocol }

func (c *packetConn) ReadFrom(b []byte) (int, net.Addr, error) {
	for {
		select {
		case packet := <-c.queue:
			if len(packet) > 0 {
				return copy(b, packet), tunnelAddr{}, nil
			}
			c.repeat()
		case <-c.stopped.Done():
			return 0, nil, os.ErrDeadlineExceeded
		}
	}
}

// repeat sends the last packets again, oldest first. QUIC passes over those that it has had.
func (c *packetConn) repeat() {
	for i := range uint32(len(c.last)) {
		if packet := c.last[(c.sent.Load()+1+i)%uint32(len(c.last))].Load(); packet != nil {
			c.send(*packet)
		}
	}
}

func (c *packetConn) WriteTo(b []byte, _ net.Addr) (int, error) {
	c.last[c.sent.Add(1)%uint32(len(c.last))].Store(new(bytes.Clone(b)))
	c.send(b)
	return len(b), nil
}

// SetReadDeadline is how a transport stops its reader. It sets a deadline for no other reason.
func (c *packetConn) SetReadDeadline(deadline time.Time) error {
	if !deadline.IsZero() {
		return c.Close()
	}
	return nil
}

func (c *packetConn) Close() error {
	c.stop()
	return nil
}

func (c *packetConn) LocalAddr() net.Addr            { return tunnelAddr{} }
func (*packetConn) SetDeadline(time.Time) error      { return nil }
func (*packetConn) SetWriteDeadline(time.Time) error { return nil }
func (*packetConn) SetReadBuffer(int) error          { return nil }
func (*packetConn) SetWriteBuffer(int) error         { return nil }
