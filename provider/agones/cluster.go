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
	return newCluster(r, api, r.scope(options.AllNamespaces, home)), nil
}

// scope returns the namespaces to watch, where an empty name stands for all.
func (r *rules) scope(all bool, home string) []string {
	switch {
	case all:
		return []string{""}
	case len(r.namespaces) == 0:
		return []string{home}
	}
	return r.namespaces
}

func newCluster(r *rules, api *client, namespaces []string) *cluster {
	c := &cluster{health: health{name: "agones"}, rules: r, api: api}
	c.watchers = newWatchers(r, api, namespaces, &c.health)
	return c
}

func newWatchers(r *rules, api *client, namespaces []string, h *health) (watchers []*watcher) {
	for _, namespace := range namespaces {
		link := h.newLink(r.log.With("namespace", cmp.Or(namespace, "(all)")), false)
		watchers = append(watchers, &watcher{api: api, namespace: namespace, selector: r.selector, link: link, listed: make(chan struct{})})
	}
	return watchers
}

// watchAll starts the watchers, and waits for their first lists unless ctx ends.
func watchAll(ctx context.Context, running *sync.WaitGroup, watchers []*watcher, into sink) (listed bool) {
	for _, w := range watchers {
		w.sink = into
		running.Go(func() { w.run(ctx) })
	}
	for _, w := range watchers {
		select {
		case <-w.listed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (c *cluster) Run(ctx context.Context, table *route.Table) error {
	st := newStore(ctx, c.rules, table)
	st.pods = &podFinder{api: c.api, inFlight: make(chan struct{}, maxPodRequests)}
	var running sync.WaitGroup
	defer c.api.http.CloseIdleConnections()
	defer running.Wait()
	if watchAll(ctx, &running, c.watchers, st) {
		st.settle()
		c.synced.Store(true)
	}
	return nil
}

// The rest make a store a watcher's sink.

func (st *store) listing(namespace string) (add func(*gameServer), commit func() error) {
	servers := map[route.ID]*server{}
	return func(gs *gameServer) { servers[st.id(gs)] = st.trim(gs) }, func() error { return st.replace(namespace, servers) }
}

func (st *store) changed(gs *gameServer) error { return st.put(st.trim(gs)) }

func (st *store) deleted(gs *gameServer) { st.delete(st.id(gs)) }
