// Package load simulates players, and a game server for them to talk to.
package load

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// MaxPlayers bounds a run's players and an echo server's connections.
const MaxPlayers = 50_000

// EchoUDP returns each datagram to its sender until ctx ends.
func EchoUDP(ctx context.Context, conn *net.UDPConn) {
	context.AfterFunc(ctx, func() { conn.Close() })
	_ = conn.SetReadBuffer(4 << 20) // the system may grant less
	buffer := make([]byte, 1<<16)
	for ctx.Err() == nil {
		// An error concerns one datagram, which its player counts as lost.
		if n, from, err := conn.ReadFromUDPAddrPort(buffer); err == nil {
			_, _ = conn.WriteToUDPAddrPort(buffer[:n], from)
		}
	}
}

// EchoTCP returns each stream to its sender until ctx ends.
func EchoTCP(ctx context.Context, listener net.Listener) {
	context.AfterFunc(ctx, func() { listener.Close() })
	var streams sync.WaitGroup
	defer streams.Wait()
	seats := make(chan struct{}, MaxPlayers)
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, until a player leaves
			time.Sleep(10 * time.Millisecond)
			continue
		}
		select {
		case seats <- struct{}{}:
			streams.Go(func() {
				stop := context.AfterFunc(ctx, func() { conn.Close() })
				// Hiding the type prevents splice, which holds two more descriptors.
				plain := struct{ io.ReadWriter }{conn}
				_, _ = io.Copy(plain, plain)
				stop()
				conn.Close()
				<-seats
			})
		default:
			conn.Close()
		}
	}
}
