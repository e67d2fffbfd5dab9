package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/postern-proxy/postern/internal/value"
	"github.com/postern-proxy/postern/provider"
	"github.com/postern-proxy/postern/provider/feed"
)

// credentialFlags say how both ends of the feed authenticate.
type credentialFlags struct {
	sharedKey, cert, key, ca string
}

func (c *credentialFlags) declare(f *flagSet) {
	one(f, &c.sharedKey, "feed-key-file", "", text, "authenticate the feed with the base64 keys in this `FILE`, one a line")
	one(f, &c.cert, "feed-tls-cert", "", text, "or with mutual TLS: this end's certificate `FILE`")
	one(f, &c.key, "feed-tls-key", "", text, "the `FILE` with that certificate's key")
	one(f, &c.ca, "feed-tls-ca", "", text, "the `FILE` with the authorities that vouch for the other end")
}

func (c *credentialFlags) load(log *slog.Logger) (*feed.Credentials, error) {
	// quic-go asks for buffers of several megabytes, which the feed does well without.
	_ = os.Setenv("QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING", "true")
	switch anyTLS := c.cert+c.key+c.ca != ""; {
	case c.sharedKey != "" && anyTLS:
		return nil, usagef("give --feed-key-file or the --feed-tls flags, not both")
	case c.sharedKey != "":
		return feed.SharedKey(context.Background(), c.sharedKey, log)
	case !anyTLS:
		return nil, usagef("the feed always authenticates: give --feed-key-file (make one with: openssl rand -base64 32), " +
			"or --feed-tls-cert, --feed-tls-key and --feed-tls-ca")
	case c.cert == "" || c.key == "" || c.ca == "":
		return nil, usagef("mutual TLS needs all of --feed-tls-cert, --feed-tls-key and --feed-tls-ca")
	}
	return feed.MutualTLS(context.Background(), c.cert, c.key, c.ca, log)
}

// feedFlags are a proxy's flags for taking routes from agents.
type feedFlags struct {
	options     feed.ClientOptions
	credentials credentialFlags
}

func declareFeed(f *flagSet) *feedFlags {
	s := new(feedFlags)
	f.group("Routes from agents")
	many(f, &s.options.Agents, "agent", agentAddress, "take routes from the agent at `HOST:PORT`; repeatable, for replicas and for other clusters")
	s.credentials.declare(f)
	one(f, &s.options.ServerName, "feed-tls-name", "", text, "the `NAME` that agents' certificates must bear (default: the HOST of each --agent)")
	one(f, &s.options.StaleAfter, "stale-after", "", atLeast(0), "drop a cluster's routes after this `TIME` without an agent (default: never)")
	return s
}

func (s *feedFlags) wanted() bool { return len(s.options.Agents) > 0 }

func (s *feedFlags) open(svc *service) (_ provider.Provider, err error) {
	options := s.options
	options.Log = svc.log
	if options.Credentials, err = s.credentials.load(svc.log); err != nil {
		return nil, err
	}
	client, err := feed.NewClient(options)
	if err != nil {
		return nil, err
	}
	return client, svc.metrics.Register(client.Metrics())
}

func agentAddress(typed string) (string, error) {
	_, _, err := value.Agent(typed)
	return typed, err
}
