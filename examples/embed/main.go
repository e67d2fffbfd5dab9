// Embed is a proxy of your own: Postern's packages, and one more filter that its
// config file can name. It listens on 127.0.0.1:7777.
//
//	go run ./examples/embed examples/embed/config.yaml
package main

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"

	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/provider/file"
	"github.com/postern-proxy/postern/proxy"
	"github.com/postern-proxy/postern/route"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: embed CONFIG")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	return serve(ctx, args[0], netip.MustParseAddrPort("127.0.0.1:7777"))
}

// serve relays, and follows the config file, until ctx ends.
func serve(ctx context.Context, path string, listen netip.AddrPort) error {
	registry := filters.NewRegistry(slog.Default())
	registry.Register("example.com/Magic", newMagic)
	source, err := file.Open(path, file.Options{Filters: registry})
	if err != nil {
		return err
	}

	routes := route.NewTable(slog.Default())
	relay, err := proxy.Listen(proxy.Options{
		Routes: routes, Filters: filters.NewChain(source.Config().Filters...),
		Bind: listen.Addr(), Port: listen.Port(),
	})
	if err != nil {
		return err
	}
	defer relay.Close()

	source.OnFilters = func(list []filters.Filter) { relay.SetFilters(filters.NewChain(list...)) }
	return source.Run(ctx, routes)
}
