package proxy_test

import (
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/proxy"
	"github.com/postern-proxy/postern/route"
)

// A proxy before one game server, which holds the token "456".
func Example() {
	loopback := netip.MustParseAddr("127.0.0.1")
	game, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback.AsSlice()})
	if err != nil {
		log.Fatal(err)
	}
	routes := route.NewTable(slog.Default())
	err = routes.Put(&route.Endpoint{
		ID: route.ID{Name: "arena"}, State: route.Open, Tokens: []string{"456"},
		UDP: netip.MustParseAddrPort(game.LocalAddr().String()),
	})
	if err != nil {
		log.Fatal(err)
	}
	relay, err := proxy.Listen(proxy.Options{Routes: routes, Filters: filters.NewChain(filters.TokenSuffix(3)...), Bind: loopback})
	if err != nil {
		log.Fatal(err)
	}
	player, err := net.Dial("udp", relay.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer game.Close()
	defer relay.Close()
	defer player.Close()

	fmt.Fprint(player, "hello456")
	received := make([]byte, 100)
	_ = game.SetReadDeadline(time.Now().Add(time.Minute))
	n, err := game.Read(received)
	fmt.Println(string(received[:n]), err)
	// Output: hello <nil>
}
