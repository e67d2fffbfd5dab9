package agones

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/postern-proxy/postern/internal/pause"
	"github.com/postern-proxy/postern/route"
)

const (
	pageSize    = 500
	listSilence = 30 * time.Second
	// A watch is short because its punctual end is the only proof that a quiet
	// one is alive: a load balancer answers pings for a dead API server.
	watchSeconds = 5
	watchSilence = (watchSeconds + 2) * time.Second
)

// sink takes what watchers see.
type sink interface {
	// listing starts a list of a namespace, which counts only once it is committed.
	listing(namespace string) (add func(*gameServer), commit func() error)
	changed(*gameServer) error
	deleted(*gameServer)
}

// watcher lists and then watches one namespace, or all of them. It stands in
// for client-go's reflector, which backs off for up to a minute.
type watcher struct {
	api       *client
	sink      sink
	selector  labels.Selector
	link      *link
	namespace string

	listed     chan struct{} // closed after the first list
	listedOnce sync.Once
	version    string // where to resume; empty calls for a list
}

func (w *watcher) run(ctx context.Context) {
	for failed := false; ; {
		began := time.Now()
		err := w.attempt(ctx, failed)
		wait := minRetry - time.Since(began)
		switch failed = err != nil; {
		case ctx.Err() != nil:
			return
		case statusCode(err) == http.StatusGone && w.version != "": // routine: the history has moved on
			w.version = ""
		case failed:
			wait = w.link.fail(w.advise(err))
		}
		if !pause.For(ctx, wait) {
			return
		}
	}
}

func (w *watcher) attempt(ctx context.Context, afterFailure bool) error {
	if afterFailure && w.version != "" {
		if err := w.checkVersion(ctx); err != nil {
			return err
		}
	}
	if w.version == "" {
		if err := w.list(ctx); err != nil {
			return err
		}
		w.link.confirm()
		w.listedOnce.Do(func() { close(w.listed) })
	}
	return w.watch(ctx)
}

// checkVersion calls for a list if the cluster has gone back in time, as after
// a restore. A watch from the future would be accepted, and say nothing.
func (w *watcher) checkVersion(ctx context.Context) error {
	return w.api.get(ctx, w.path(), url.Values{"limit": {"1"}}, watchSilence, func(dec *json.Decoder) error {
		page, err := decodeJSONList(dec, func(*gameServer, int64) error { return nil })
		order, unordered := resourceversion.CompareResourceVersion(string(page.metadata.ResourceVersion), w.version)
		if err == nil && (order < 0 || unordered != nil) {
			w.version = ""
		}
		return err
	})
}

// list leaves the table alone until the last page is in.
func (w *watcher) list(ctx context.Context) error {
	keep, commit := w.sink.listing(w.namespace)
	count := 0
	add := func(gs *gameServer, _ int64) error {
		if count++; count > route.MaxServers {
			return errTooMany
		}
		keep(gs)
		return nil
	}
	query := w.query()
	query.Set("limit", strconv.Itoa(pageSize))
	for {
		var page listHeader
		err := w.api.get(ctx, w.path(), query, listSilence, func(dec *json.Decoder) (err error) {
			page, err = decodeJSONList(dec, add)
			return err
		})
		switch {
		case err != nil:
			return err
		case page.metadata.ResourceVersion == "":
			return errors.New("the answer is not a list of GameServers")
		case page.metadata.Continue != "":
			query.Set("continue", page.metadata.Continue)
			continue
		}
		if err = commit(); err == nil {
			w.version = string(page.metadata.ResourceVersion)
		}
		return err
	}
}

func (w *watcher) watch(ctx context.Context) error {
	query := w.query()
	query.Set("watch", "true")
	query.Set("resourceVersion", w.version)
	query.Set("allowWatchBookmarks", "true")
	query.Set("timeoutSeconds", strconv.Itoa(watchSeconds))
	return w.api.get(ctx, w.path(), query, watchSilence, func(dec *json.Decoder) error {
		for {
			var e event
			if err := dec.Decode(&e); errors.Is(err, io.EOF) {
				w.link.confirm()
				return nil
			} else if err != nil {
				return fmt.Errorf("the watch broke off: %w", err)
			}
			if err := w.apply(e); err != nil {
				return err
			}
			w.link.confirm()
		}
	})
}

type event struct {
	Type   string          `json:"type"`
	Object json.RawMessage `json:"object"`
}

func (w *watcher) apply(e event) error {
	if e.Type == "ERROR" {
		refusal := new(apiError)
		_ = json.Unmarshal(e.Object, refusal) // it is an error in any case
		if refusal.Code != http.StatusGone && refusal.Code != http.StatusTooManyRequests {
			w.version = "" // resuming would meet it again
		}
		return refusal
	}
	gs, err := decodeJSON(func(v any) error { return json.Unmarshal(e.Object, v) })
	if err != nil {
		w.version = ""
		return err
	}
	switch e.Type {
	case "ADDED", "MODIFIED":
		if err := w.sink.changed(gs); err != nil {
			w.version = "" // only a list can get past a change that does not fit
			return err
		}
	case "DELETED":
		w.sink.deleted(gs)
	}
	w.version = string(gs.Metadata.ResourceVersion)
	return nil
}

func (w *watcher) path() string { return gameServersPath(w.namespace) }

func gameServersPath(namespace string) string {
	if namespace == "" {
		return "/apis/agones.dev/v1/gameservers"
	}
	return "/apis/agones.dev/v1/namespaces/" + namespace + "/gameservers"
}

func (w *watcher) query() url.Values {
	if w.selector.Empty() {
		return url.Values{}
	}
	return url.Values{"labelSelector": {w.selector.String()}}
}

// advise says what to do about the refusals that an operator must fix.
func (w *watcher) advise(err error) error {
	switch statusCode(err) {
	case http.StatusUnauthorized:
		return fmt.Errorf("the API server does not accept our credentials: renew those in the kubeconfig (%w)", err)
	case http.StatusNotFound:
		return fmt.Errorf("the cluster has no CRD gameservers.agones.dev (v1): install Agones, or check that this is the right cluster (%w)", err)
	case http.StatusForbidden:
		with := "in namespace " + w.namespace + ", with a Role and a RoleBinding"
		if w.namespace == "" {
			with = "in all namespaces, with a ClusterRole and a ClusterRoleBinding"
		}
		return fmt.Errorf("access is denied: grant list and watch on gameservers.agones.dev %s (%w)", with, err)
	}
	return err
}
