package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/spf13/pflag"

	"github.com/postern-proxy/postern/cmd/postern-load/internal/load"
)

func echo(flags *pflag.FlagSet) func(context.Context, io.Writer, io.Writer) error {
	address := option(flags, "listen", "l", "127.0.0.1:7654", hostPort, "`HOST:PORT` to answer on; :7654 for all addresses")
	protocol := option(flags, "protocol", "", "both", oneOf("both", "udp", "tcp"), "`both|udp|tcp`")

	return func(ctx context.Context, _, stderr io.Writer) error {
		if flags.NArg() > 0 {
			return usageError{fmt.Errorf("unexpected argument %q: the address goes after --listen", flags.Arg(0))}
		}
		var servers sync.WaitGroup
		defer servers.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		if *protocol != "tcp" {
			conn, err := net.ListenPacket("udp", *address)
			if err != nil {
				return err
			}
			servers.Go(func() { load.EchoUDP(ctx, conn.(*net.UDPConn)) })
			fmt.Fprintln(stderr, "echoing UDP on", conn.LocalAddr())
		}
		if *protocol != "udp" {
			listener, err := net.Listen("tcp", *address)
			if err != nil {
				return err
			}
			servers.Go(func() { load.EchoTCP(ctx, listener) })
			fmt.Fprintln(stderr, "echoing TCP on", listener.Addr())
		}
		<-ctx.Done()
		return nil
	}
}
