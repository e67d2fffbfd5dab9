package provider_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync/atomic"

	"github.com/postern-proxy/postern/provider"
	"github.com/postern-proxy/postern/route"
)

// lobby publishes the servers of a matchmaker, which sends its whole list each time.
type lobby struct {
	lists  <-chan []*route.Endpoint
	synced atomic.Bool
}

func (l *lobby) Run(ctx context.Context, table *route.Table) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case servers := <-l.lists:
			if err := table.Replace("lobby", servers); err != nil {
				slog.Error("the old list keeps serving", "error", err)
			} else {
				l.synced.Store(true)
			}
		}
	}
}

func (l *lobby) Status() []provider.Status {
	return []provider.Status{{Name: "lobby", Synced: l.synced.Load()}}
}

// A source of routes of your own. A proxy that is given the table follows it.
func ExampleProvider() {
	lists, table := make(chan []*route.Endpoint), route.NewTable(slog.Default())
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		lists <- []*route.Endpoint{{
			ID: route.ID{Cluster: "lobby", Name: "arena"}, State: route.Open, Tokens: []string{"456"},
			UDP: netip.MustParseAddrPort("127.0.0.1:7654"),
		}}
	}()
	var source provider.Provider = &lobby{lists: lists}
	if err := source.Run(ctx, table); err != nil {
		fmt.Println(err)
	}

	servers, _ := table.ByToken([]byte("456"))
	fmt.Println(source.Status()[0].Synced, servers[0].ID, servers[0].UDP)
	// Output: true lobby/arena 127.0.0.1:7654
}
