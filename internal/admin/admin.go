// Package admin serves health and metrics over HTTP.
package admin

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
)

const (
	maxConnections = 256
	maxHeaderBytes = 16 << 10
)

// Config is what the server shows.
type Config struct {
	// Ready returns why the process should get no new players, or nil.
	Ready   func() error
	Metrics prometheus.Gatherer
	Log     *slog.Logger
}

// Serve answers on listener in the background, until stop is called.
func Serve(listener net.Listener, config Config) (stop func()) {
	mux := http.NewServeMux()
	mux.Handle("GET /live", probe(func() error { return nil }))
	mux.Handle("GET /ready", probe(config.Ready))
	mux.Handle("GET /metrics", promhttp.HandlerFor(config.Metrics, promhttp.HandlerOpts{}))

	server := &http.Server{
		Handler:        mux,
		ReadTimeout:    10 * time.Second,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			config.Log.Error("the admin server stopped", "err", err)
		}
	}()
	return func() { server.Close() }
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, "ok")
	}
}
