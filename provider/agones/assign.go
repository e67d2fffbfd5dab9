package agones

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/postern-proxy/postern/internal/election"
	"github.com/postern-proxy/postern/internal/value"
)

// AssignOptions say how dedicated ports are given out.
type AssignOptions struct {
	// Low and High are the first and the last port of the range.
	Low, High uint16
	// PublicHost, if set, is written with each server's port to postern.dev/address.
	PublicHost string
	// Rest is how long a freed port stays unused.
	Rest time.Duration
	// LeaseNamespace defaults to the kubeconfig's namespace, or this pod's.
	// Replicas must name the same Lease.
	LeaseNamespace, LeaseName string
}

// Assigner gives every GameServer a dedicated port, by writing its annotations.
// Any number of replicas may run; the one that holds the Lease does the work.
type Assigner struct {
	options    AssignOptions
	rules      *rules
	log        *slog.Logger
	api        *client
	namespaces []string
	election   *election.Election

	term               atomic.Pointer[term] // nil while another leads
	assigned, failures atomic.Uint64
}

// NewAssigner returns an assigner for the GameServers that selection picks, in any state.
func NewAssigner(selection Options, options AssignOptions) (*Assigner, error) {
	r, err := selection.check()
	switch {
	case err != nil:
		return nil, err
	case options.Low == 0 || options.Low > options.High:
		return nil, fmt.Errorf("%d-%d is no range of ports", options.Low, options.High)
	case len(validation.IsDNS1123Subdomain(options.LeaseName)) > 0:
		return nil, fmt.Errorf("the Lease's name %w", value.Bad(options.LeaseName, "lower-case letters, digits, hyphens and dots"))
	}
	api, home, err := connect(selection.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	a := &Assigner{options: options, rules: r, log: r.log, api: api, namespaces: r.scope(selection.AllNamespaces, home)}
	a.election, err = election.New(api.config, api.http, cmp.Or(options.LeaseNamespace, home), options.LeaseName, a.log)
	return a, err
}

// Run works until ctx ends, and then hands the Lease on. It outlasts every
// fault, and logs what to do about it.
func (a *Assigner) Run(ctx context.Context) {
	defer a.api.http.CloseIdleConnections()
	a.election.Run(ctx, func(ctx context.Context) {
		a.log.Info("this replica now assigns ports", "identity", a.election.Identity)
		defer a.log.Info("this replica no longer assigns ports")
		t := newTerm(a)
		a.term.Store(t)
		defer a.term.Store(nil)
		t.run(ctx)
	})
}

var (
	leaderMetric   = prometheus.NewDesc("assign_leader", "1 on the agent that assigns ports. The sum over the replicas should be 1.", nil, nil)
	portsMetric    = prometheus.NewDesc("assign_ports", "The ports of --port-range that are free, held or resting; 0 except on the leader.", []string{"state"}, nil)
	starvedMetric  = prometheus.NewDesc("assign_starved_servers", "GameServers that wait because --port-range is exhausted.", nil, nil)
	assignedMetric = prometheus.NewDesc("assign_assigned_total", "Ports that this agent has written to GameServers.", nil, nil)
	failuresMetric = prometheus.NewDesc("assign_failures_total", "Writes of annotations and Events that failed, lost races aside.", nil, nil)
)

// Metrics returns the assigner's metrics, whose names have no prefix.
func (a *Assigner) Metrics() prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		var leader, free, held, resting, starved int
		if t := a.term.Load(); t != nil {
			t.mu.Lock()
			free, held, resting = t.pool.Count()
			leader, starved = 1, t.starved
			t.mu.Unlock()
		}
		gauge := func(desc *prometheus.Desc, n int, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(n), labels...)
		}
		gauge(leaderMetric, leader)
		gauge(portsMetric, free, "free")
		gauge(portsMetric, held, "held")
		gauge(portsMetric, resting, "resting")
		gauge(starvedMetric, starved)
		out <- prometheus.MustNewConstMetric(assignedMetric, prometheus.CounterValue, float64(a.assigned.Load()))
		out <- prometheus.MustNewConstMetric(failuresMetric, prometheus.CounterValue, float64(a.failures.Load()))
	})
}
