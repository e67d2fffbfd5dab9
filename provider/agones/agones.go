// Package agones turns Agones GameServers into routes.
//
// A source (a cluster, a file or the SDK) decodes each GameServer, the rules
// trim it to a server, and the store finds that server's address and writes it
// to the table.
package agones

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/postern-proxy/postern/internal/annotation"
	"github.com/postern-proxy/postern/internal/resolve"
	"github.com/postern-proxy/postern/internal/value"
)

// Options say which GameServers become routes, and how. Each field takes what
// the flag of the same name takes, and the zero value is that flag's default.
type Options struct {
	// Cluster is the cluster of every route. No other provider may use it.
	Cluster string
	// Log is slog.Default() if nil.
	Log *slog.Logger

	Kubeconfig string
	// Namespaces defaults to the kubeconfig's namespace, or to all of a file.
	Namespaces    []string
	AllNamespaces bool
	Selector      string

	States       []string
	AddressTypes []string
	IPFamily     string
	PortName     string
	DefaultPort  string

	lookup resolve.LookupFunc
}

// openable are the states that can be open. Shutdown and Unhealthy never are.
var openable = []string{"Allocated", "Ready", "Reserved", "RequestReady", "Scheduled", "Starting", "Creating", "PortAllocation"}

// rules are Options, checked.
type rules struct {
	cluster string
	log     *slog.Logger
	lookup  resolve.LookupFunc

	namespaces   []string // empty if none was named
	selector     labels.Selector
	states       []string
	addressTypes []string
	family       resolve.Family
	portName     string
	defaultPort  annotation.Target
}

// Validate returns the first mistake in the options. The constructors do so too.
func (o Options) Validate() error {
	_, err := o.check()
	return err
}

func (o Options) check() (*rules, error) {
	r := &rules{
		cluster: o.Cluster, log: cmp.Or(o.Log, slog.Default()), lookup: o.lookup,
		namespaces:   slices.Compact(slices.Sorted(slices.Values(o.Namespaces))),
		addressTypes: o.AddressTypes, portName: o.PortName,
	}
	if r.lookup == nil {
		r.lookup = resolve.System
	}
	for _, namespace := range r.namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return nil, fmt.Errorf("--namespace: %w", value.Bad(namespace, "up to 63 lower-case letters, digits and hyphens"))
		}
	}
	if o.AllNamespaces {
		r.namespaces = nil
	}
	var err error
	if r.selector, err = labels.Parse(o.Selector); err != nil {
		return nil, fmt.Errorf("--selector: %w: %w", value.Bad(o.Selector, "a label selector such as agones.dev/fleet=arena"), err)
	}
	for _, typed := range o.States {
		state, err := value.Choice(typed, openable...)
		if err != nil {
			return nil, fmt.Errorf("--states: %w", err)
		}
		r.states = append(r.states, state)
	}
	if len(r.states) == 0 {
		r.states = []string{"Allocated"}
	}
	family, err := value.Choice(cmp.Or(o.IPFamily, resolve.Any.String()), resolve.FamilyNames...)
	if err != nil {
		return nil, fmt.Errorf("--ip-family: %w", err)
	}
	r.family = resolve.Family(slices.Index(resolve.FamilyNames, family))
	if o.DefaultPort != "" {
		if r.defaultPort, err = annotation.ParseTarget(o.DefaultPort); err != nil {
			return nil, fmt.Errorf("--default-port: %w", err)
		}
	}
	return r, nil
}

// is reports whether text is one of options, in any letter case.
func is(text string, options ...string) bool {
	return slices.ContainsFunc(options, func(option string) bool { return strings.EqualFold(text, option) })
}
