package filters

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// metrics has Quilkin's names and labels. A filter looks its series up once, when
// it is built, and they outlive it: a reload resets and freezes nothing.
type metrics struct {
	counters   *prometheus.CounterVec
	histograms *prometheus.HistogramVec
}

func newMetrics() metrics {
	return metrics{
		counters: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "filter_int_counter",
			Help: "What filters count: id is the filter, and label is the count.",
		}, []string{"id", "label", "help", "event"}),
		histograms: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "filter_histogram",
			Help:    "What filters measure, in seconds: id is the filter, and label is the measure.",
			Buckets: []float64{0, 1, 2, 5, 10, 30, 60, 300, 900, 3600},
		}, []string{"id", "label", "help", "event", "shared_metadata_1"}),
	}
}

// Describe and Collect make a Registry a [prometheus.Collector]. The names have
// no prefix: add one with [prometheus.WrapRegistererWithPrefix].
func (m metrics) Describe(descs chan<- *prometheus.Desc) {
	m.counters.Describe(descs)
	m.histograms.Describe(descs)
}

// Collect sends the series of every filter that the registry has built.
func (m metrics) Collect(series chan<- prometheus.Metric) {
	m.counters.Collect(series)
	m.histograms.Collect(series)
}

func (s settings) counter(label, help, event string) prometheus.Counter {
	return s.registry.counters.WithLabelValues(s.name, label, help, event)
}

func (s settings) histogram(label, help, event, key string) prometheus.Observer {
	return s.registry.histograms.WithLabelValues(s.name, label, help, event, strings.ToValidUTF8(key, "?"))
}
