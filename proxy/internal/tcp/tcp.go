// Package tcp takes connections through admission, and relays them.
package tcp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/internal/drop"
	"github.com/postern-proxy/postern/proxy/internal/door"
	"github.com/postern-proxy/postern/proxy/internal/meter"
	"github.com/postern-proxy/postern/proxy/internal/session"
	"github.com/postern-proxy/postern/proxy/internal/socket"
	"github.com/postern-proxy/postern/route"
)

// maxOpenings bounds the connections that have yet to reach a server.
const maxOpenings = 4096

// Relay serves any number of listeners. Every field is required.
type Relay struct {
	Routes                      *route.Table
	Sessions                    *session.Table
	Traffic                     *meter.Traffic
	Log                         *slog.Logger
	OpeningTimeout, DialTimeout time.Duration

	openings atomic.Int32
	running  sync.WaitGroup
}

// Serve accepts connections in the background until the listener is closed.
// Those that have no session yet are closed when ctx ends.
func (r *Relay) Serve(ctx context.Context, listener net.Listener, in *door.Door) {
	r.running.Go(func() {
		for {
			conn, err := listener.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil: // out of descriptors, most likely: let some close
				r.Log.Warn("cannot accept a TCP connection", "err", err)
				time.Sleep(50 * time.Millisecond)
			case r.openings.Load() >= maxOpenings:
				r.refuse(conn, drop.OpeningLimit)
			default:
				r.openings.Add(1)
				r.running.Go(func() {
					defer r.openings.Add(-1)
					if err := r.open(ctx, conn, in); err != nil {
						r.refuse(conn, err)
					}
				})
			}
		}
	})
}

// Wait returns once every listener and connection has ended.
func (r *Relay) Wait() { r.running.Wait() }

func (r *Relay) refuse(conn net.Conn, why error) {
	r.Traffic.Read.Dropped(why, 1)
	conn.Close()
}

// open routes a connection by its opening, to the first of its servers that answers.
func (r *Relay) open(ctx context.Context, player net.Conn, in *door.Door) error {
	chain := in.Chain()
	size, err := chain.Opening()
	if err != nil {
		return drop.NoStreams
	}
	opening, err := r.readOpening(ctx, player, size)
	if err != nil {
		return drop.OpeningIncomplete
	}
	p := &filters.Packet{Routes: r.Routes, Stream: true, From: socket.AddrOf(player.RemoteAddr())}
	p.Reset(opening, 0, size)
	if err := in.Route(chain, p); err != nil {
		return err
	}
	for i := range p.Servers() {
		if err = r.connect(player, chain, p, i); err == nil {
			break
		}
	}
	return err
}

// readOpening reads no byte more than size, so nothing is left in a buffer of ours.
func (r *Relay) readOpening(ctx context.Context, player net.Conn, size int) ([]byte, error) {
	defer context.AfterFunc(ctx, func() { player.Close() })()
	opening := make([]byte, size)
	_ = player.SetReadDeadline(time.Now().Add(r.OpeningTimeout))
	if _, err := io.ReadFull(player, opening); err != nil {
		return nil, err
	}
	return opening, player.SetReadDeadline(time.Time{})
}

// connect starts relaying between a player and server i of the opening. If it
// fails, the player's connection is untouched.
func (r *Relay) connect(player net.Conn, chain *filters.Chain, opening *filters.Packet, i int) error {
	ctx, hangUp := context.WithCancel(context.Background())
	s, err := r.Sessions.Stream(&socket.Peer{Remote: opening.From}, opening.Servers()[i], opening.Credential(i).Secret, hangUp)
	if err != nil {
		hangUp()
		return err
	}
	server, err := r.dial(ctx, s, chain, opening)
	if err != nil {
		r.Sessions.End(s)
		return err
	}
	context.AfterFunc(ctx, func() { player.Close(); server.Close() })
	r.relay(s, player, server)
	return nil
}

func (r *Relay) dial(ctx context.Context, s *session.Session, chain *filters.Chain, opening *filters.Packet) (net.Conn, error) {
	if err := chain.Write(&filters.Packet{Routes: r.Routes, Stream: true, From: s.Lease.Remote, To: opening.From}); err != nil {
		return nil, err
	}
	server, err := (&net.Dialer{Timeout: r.DialTimeout}).DialContext(ctx, "tcp", s.Lease.Remote.String())
	if rest := opening.Bytes(); err == nil && len(rest) > 0 {
		_ = server.SetWriteDeadline(time.Now().Add(r.DialTimeout))
		if _, err = server.Write(rest); err == nil {
			r.Traffic.Read.Sent(1, len(rest))
			return server, server.SetWriteDeadline(time.Time{})
		}
		server.Close()
	}
	if err != nil {
		r.Log.Debug("cannot reach a server over TCP", "err", err)
		return nil, drop.DialFailed
	}
	return server, nil
}
