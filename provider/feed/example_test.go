package feed_test

import (
	"context"
	"log"
	"log/slog"

	"github.com/postern-proxy/postern/provider/feed"
	"github.com/postern-proxy/postern/route"
)

// A program that embeds the proxy fills its table from two replicas of an agent.
func ExampleClient() {
	ctx := context.Background()
	credentials, err := feed.SharedKey(ctx, "feed.key", nil)
	if err != nil {
		log.Fatal(err)
	}
	client, err := feed.NewClient(feed.ClientOptions{
		Agents:      []string{"agent-0.example:7800", "agent-1.example:7800"},
		Credentials: credentials,
	})
	if err != nil {
		log.Fatal(err)
	}
	table := route.NewTable(slog.Default())
	if err := client.Run(ctx, table); err != nil {
		log.Fatal(err)
	}
}
