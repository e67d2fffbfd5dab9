// Package config reads Postern's config file, which has Quilkin's format.
package config

import (
	"regexp"

	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/internal/document"
	"github.com/postern-proxy/postern/internal/value"
)

// Config is a checked config file.
type Config struct {
	// ID names this proxy, and QCMPPort is its ping port. Each is zero if not set.
	ID       string
	QCMPPort uint16
	// Filters are ready to run, in the file's order.
	Filters []filters.Filter
	// FiltersJSON is their list in one spelling, however the file is laid out. It may hold secrets.
	FiltersJSON []byte
	// Endpoints are those of all clusters, in the file's order.
	Endpoints []Endpoint
	// Warnings tell of what is allowed but has no effect, each with its place.
	Warnings []string
}

// Parse checks the content of a config file, YAML or JSON. The error lists every
// mistake on a line of its own, as NAME:LINE:COLUMN: FIELD: MESSAGE. A nil
// registry means the built-in filters.
func Parse(name string, data []byte, registry *filters.Registry) (*Config, error) {
	if registry == nil {
		registry = filters.NewRegistry(nil)
	}
	file := document.Parse(name, data)
	c := readOne(file.Documents, registry)
	if c == nil && file.Err() == nil {
		// A file that is being rewritten is empty too, and must not lift the filters.
		file.Errorf("the file is empty: for a config with no settings, write {}")
	}
	if err := file.Err(); err != nil {
		return nil, err
	}
	for _, warning := range file.Problems() {
		c.Warnings = append(c.Warnings, warning.String())
	}
	return c, nil
}

// Check reports to their file what Parse would find in some documents, with the
// built-in filters. It serves postern validate; other programs use Parse.
func Check(documents []document.Node) { readOne(documents, filters.NewRegistry(nil)) }

func readOne(documents []document.Node, registry *filters.Registry) *Config {
	if len(documents) == 0 {
		return nil
	}
	if len(documents) > 1 {
		documents[1].Errorf("a second document: want one config in a file")
	}
	return read(documents[0], registry)
}

func read(root document.Node, registry *filters.Registry) *Config {
	root.Only("version", "id", "filters", "clusters", "qcmp_port", "icao_code", "datacenters")
	root.Get("version").Choice("v1alpha1")
	document.Read(root.Get("icao_code"), icaoWords, icaoCode)
	if n := root.Get("datacenters"); n.Present() {
		n.Report(document.Warning, "ignored: Postern does not measure the distance to datacenters")
	}
	c := &Config{
		ID:        root.Get("id").Text(),
		QCMPPort:  uint16(root.Get("qcmp_port").Int(1, 65535)),
		Filters:   registry.Build(root.Get("filters")),
		Endpoints: readClusters(root.Get("clusters")),
	}
	if len(c.Filters) > 0 {
		c.FiltersJSON = root.Get("filters").JSON()
	}
	return c
}

const icaoWords = "four letters from A to Z"

var icaoPattern = regexp.MustCompile(`^[A-Za-z]{4}$`)

func icaoCode(typed string) (string, error) {
	if !icaoPattern.MatchString(typed) {
		return "", value.Bad(typed, icaoWords)
	}
	return typed, nil
}
