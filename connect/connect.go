// Package connect is the player's end of Postern's tunnel. It carries a game's UDP and TCP to
// its server, encrypted, through whichever of an invite's edges works best.
//
//	invite, err := ticket.ParseInvite(text)
//	tunnel, err := connect.Open(invite, connect.Options{})
//	defer tunnel.Close()
//	addr, err := tunnel.Listen(netip.MustParseAddrPort("127.0.0.1:7777"), "") // which the game then dials
package connect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/postern-proxy/postern/internal/pause"
	"github.com/postern-proxy/postern/internal/tunnel/stream"
	"github.com/postern-proxy/postern/internal/tunnel/wire"
	"github.com/postern-proxy/postern/ticket"
)

// Options configure a Tunnel. The zero value is fine.
type Options struct {
	// Redundant sends everything on two paths at once, so that neither loss on one nor its death costs a datagram.
	Redundant bool
	// Ports are the names of the server's ports that the game needs beside the main one.
	Ports []string
	// TLS is for edges that are given as wss://. Nil trusts the system's authorities.
	TLS *tls.Config
	// Dial, if not nil, opens each path in the place of a UDP socket or a WebSocket. Each Read and
	// Write of the result is one packet, and Write must not wait.
	Dial func(ctx context.Context, edge string) (net.Conn, error)
}

// ErrClosed is the Err of a tunnel after Close.
var ErrClosed = errors.New("the tunnel is closed")

// Tunnel is one player's connection to one game server. Its methods may be called from any goroutine.
type Tunnel struct {
	options Options
	ports   []string // "" for the main port, then Options.Ports; flows name a port by its index here
	run     uint64
	began   time.Time

	ended     context.Context
	end       context.CancelCauseFunc
	connected chan struct{} // closed by the first answer
	wake      chan struct{}
	running   sync.WaitGroup
	resolver  resolver

	// mu guards the rest, and all of each path. Nothing waits while it is held.
	mu             sync.Mutex
	invite         *ticket.Invite // the latest
	keys, lastKeys *wire.Keys
	handshake      handshake
	renewal        renewal
	paths          []*path
	primary        *path
	changes        int             // of the primary
	carrying       []*path         // the paths that the game's traffic takes
	choice         []wire.PathName // the same, as the sidecar knows them
	scouting       scouting
	lastProbeID    uint32
	gameAt         moment // when the game last sent or received
	answeredAt     moment // on any path
	trouble        error  // the latest known reason why no path works
	sidecarRun     uint64
	joined         uint64 // the first sidecarRun
	flows          map[wire.Flow]*Flow
	lastFlow       int
	portStates     [wire.MaxPorts]portState // by the same index as ports
	early          []earlyDatagram
	streams        *streams
	packet         []byte // scratch space
}

// moment is the time since the tunnel began. Zero is never.
type moment = time.Duration

func (t *Tunnel) now() moment { return time.Since(t.began) + 1 }

// Open starts to connect, and returns at once. What the game sends meanwhile is held back, up
// to a limit. The tunnel then mends itself until Close, or until Done says that it has given up.
func Open(invite ticket.Invite, options Options) (*Tunnel, error) {
	if _, err := ticket.ParseInvite(invite.Text()); err != nil {
		return nil, err
	}
	if len(options.Ports) >= wire.MaxPorts {
		return nil, fmt.Errorf("more than the limit of %d named ports", wire.MaxPorts-1)
	}
	for _, name := range options.Ports {
		if name == "" || len(name) > wire.MaxPortName || strings.Contains(name, ",") {
			return nil, fmt.Errorf("%.80q is not the name of a port", name)
		}
	}
	t := &Tunnel{
		invite: &invite, options: options, ports: slices.Concat([]string{""}, options.Ports), run: rand.Uint64(), began: time.Now(),
		connected: make(chan struct{}), wake: make(chan struct{}, 1), flows: map[wire.Flow]*Flow{}, packet: make([]byte, 0, wire.MaxPacket),
	}
	t.ended, t.end = context.WithCancelCause(context.Background())
	t.handshake.keyNumber, t.resolver.names = byte(rand.Uint32()), map[string]*resolved{}
	t.running.Go(t.maintain)
	return t, nil
}

// Connected is closed once the sidecar has answered for the first time.
func (t *Tunnel) Connected() <-chan struct{} { return t.connected }

// Done is closed when the tunnel has ended for good. Err then says why, in words for a player.
func (t *Tunnel) Done() <-chan struct{} { return t.ended.Done() }

// Err returns nil until Done. A refusal is a [*RefusedError].
func (t *Tunnel) Err() error { return context.Cause(t.ended) }

// Close ends the tunnel and its listeners, and returns when nothing of it is left running.
// It must not be called from a flow's receiver.
func (t *Tunnel) Close() {
	t.awaitLastWords()
	t.finishStreams()
	t.end(ErrClosed)
	t.running.Wait()
}

// awaitLastWords lets the listeners read what the game has only just sent, such as its goodbye.
// It pauses several times, since one long pause could pass while a busy machine runs none of them.
func (t *Tunnel) awaitLastWords() {
	for i := 0; i < 5 && t.Status().Edge != ""; i++ {
		pause.For(t.ended, busyTick)
	}
}

const (
	// A tunnel that has never worked gives up sooner than one that is in mid-match.
	connectTimeout, outageTimeout = 15 * time.Second, stream.IdleTimeout
	// busyFor is how long after the game's last packet the paths are still watched closely.
	busyFor            = 2 * time.Second
	busyTick, idleTick = 10 * time.Millisecond, 100 * time.Millisecond
)

// maintain watches the paths until the tunnel ends.
func (t *Tunnel) maintain() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for t.Err() == nil {
		t.mu.Lock()
		now, next := t.now(), idleTick
		t.tend(now)
		if t.isBusy(now) {
			next = busyTick
		}
		t.mu.Unlock()
		timer.Reset(next)
		select {
		case <-timer.C:
		case <-t.wake:
		case <-t.Done():
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropStreams()
	t.primary, t.carrying, t.choice = nil, nil, nil
	for _, p := range t.paths {
		t.closePath(p)
	}
	t.paths = nil
}

// tend chooses, closes, opens and probes paths, and repeats the handshake, as far as each is due.
// It runs on a timer, and also after each answer, so that nothing waits for a tick.
func (t *Tunnel) tend(now moment) {
	if err := t.giveUp(now); err != nil {
		t.end(err)
		return
	}
	t.undoFailedRenewal(now)
	t.choose(now)
	t.prune(now)
	t.scout(now)
	t.tendHandshake(now)
	for _, p := range t.paths {
		t.probeIfDue(p, now)
	}
	t.sendEarly(now)
}

func (t *Tunnel) isBusy(now moment) bool {
	return t.keys == nil || t.gameAt != 0 && now-t.gameAt < busyFor
}

// noteGame wakes maintain if the game has been quiet.
func (t *Tunnel) noteGame(now moment) {
	if !t.isBusy(now) {
		select {
		case t.wake <- struct{}{}:
		default:
		}
	}
	t.gameAt = now
}
