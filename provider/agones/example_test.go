package agones_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/postern-proxy/postern/provider/agones"
	"github.com/postern-proxy/postern/route"
)

// A provider keeps a table true for as long as it runs. FromCluster takes the same options.
func Example() {
	source, err := agones.FromFile("testdata/servers.yaml", agones.Options{AddressTypes: []string{"InternalIP"}})
	if err != nil {
		log.Fatal(err)
	}
	table := route.NewTable(slog.Default())
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		if err := source.Run(ctx, table); err != nil {
			log.Fatal(err)
		}
	}()

	for !source.Status()[0].Synced {
		time.Sleep(10 * time.Millisecond)
	}
	for server := range table.All() {
		fmt.Println(server.Name, server.State, server.UDP)
	}
	// Output: arena open 10.0.0.4:7001
}
