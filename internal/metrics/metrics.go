// Package metrics shows a daemon's figures to Prometheus. Apart from RPCs, they
// are read at each scrape from what the daemon counts anyway, so they cost a
// download nothing.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const prefix = "spate_"

// Registry is the metrics of one daemon, of which a process may run several.
type Registry struct{ registry *prometheus.Registry }

// New returns a registry that has the Go runtime's and the process's metrics.
func New() *Registry {
	r := prometheus.NewRegistry()
	r.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return &Registry{r}
}

// Handler answers scrapes.
func (r *Registry) Handler() http.Handler {
	return promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// Sample adds a function that is called at each scrape, possibly at several at once.
func (r *Registry) Sample(sample func(Scrape)) { r.registry.MustRegister(sampler(sample)) }

type sampler func(Scrape)

// Describe is silent because a sample's series come and go.
func (sampler) Describe(chan<- *prometheus.Desc)       {}
func (s sampler) Collect(out chan<- prometheus.Metric) { s(Scrape{out}) }

// Scrape takes the present values of metrics. Names get the prefix "spate_".
type Scrape struct{ out chan<- prometheus.Metric }

// Family is one metric in a scrape.
type Family struct {
	out  chan<- prometheus.Metric
	desc *prometheus.Desc
	kind prometheus.ValueType
}

// Gauge is a metric that goes up and down.
func (s Scrape) Gauge(name, help string, labels ...string) Family {
	return Family{s.out, prometheus.NewDesc(prefix+name, help, labels, nil), prometheus.GaugeValue}
}

// Counter is a metric that only grows while the daemon runs.
func (s Scrape) Counter(name, help string, labels ...string) Family {
	return Family{s.out, prometheus.NewDesc(prefix+name, help, labels, nil), prometheus.CounterValue}
}

// Float gives the value of the series with these labels, once in a scrape.
func (f Family) Float(value float64, labels ...string) {
	metric, err := prometheus.NewConstMetric(f.desc, f.kind, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(f.desc, err)
	}
	f.out <- metric
}

// Int is Float for a count.
func (f Family) Int(value int64, labels ...string) { f.Float(float64(value), labels...) }

// Bool is Float for 1 or 0.
func (f Family) Bool(value bool, labels ...string) {
	if value {
		f.Float(1, labels...)
	} else {
		f.Float(0, labels...)
	}
}
