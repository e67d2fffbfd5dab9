package agones

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/postern-proxy/postern/provider"
	"github.com/postern-proxy/postern/route"
)

type cluster struct {
	health
	rules    *rules
	api      *client
	watchers []*watcher
}

// FromCluster returns a provider that follows the GameServers of a Kubernetes
// cluster. Whatever goes wrong there shows in its status, and it keeps trying.
func FromCluster(options Options) (provider.Provider, error) {
	r, err := options.check()
	if err != nil {
		return nil, err
	}
	api, home, err := connect(options.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	namespaces := r.namespaces
	if options.AllNamespaces {
		namespaces = []string{""}
	} else if len(namespaces) == 0 {
		namespaces = []string{home}
	}
	return newCluster(r, api, namespaces), nil
}

func newCluster(r *rules, api *client, namespaces []string) *cluster {
	c := &cluster{health: health{name: "agones"}, rules: r, api: api}
	for _, namespace := range namespaces {
		link := c.newLink(r.log.With("namespace", cmp.Or(namespace, "(all)")), false)
		c.watchers = append(c.watchers, &watcher{api: api, namespace: namespace, link: link, listed: make(chan struct{})})
	}
	return c
}

func (c *cluster) Run(ctx context.Context, table *route.Table) error {
	st := newStore(ctx, c.rules, table)
	st.pods = &podFinder{api: c.api, inFlight: make(chan struct{}, maxPodRequests)}
	var running sync.WaitGroup
	defer c.api.http.CloseIdleConnections()
	defer running.Wait()
	for _, w := range c.watchers {
		w.store = st
		running.Go(func() { w.run(ctx) })
	}
	for _, w := range c.watchers {
		select {
		case <-w.listed:
		case <-ctx.Done():
			return nil
		}
	}
	st.settle()
	c.synced.Store(true)
	return nil
}
