package main

import (
	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/internal/value"
	"github.com/postern-proxy/postern/provider"
)

// sourceFlags say where a proxy gets its routes and its filters.
type sourceFlags struct {
	useAgones                bool
	agones                   *agonesFlags
	tokenSuffix, tokenPrefix int
}

func declareSources(f *flagSet) *sourceFlags {
	s := &sourceFlags{}
	f.group("Routes (sources combine)")
	f.BoolVar(&s.useAgones, "agones", false, "watch the GameServers of a Kubernetes cluster")
	one(f, &s.tokenSuffix, "token-suffix", "", between(1, value.MaxToken), "route by the last `N` bytes of each datagram (a TCP stream's first), and remove them")
	one(f, &s.tokenPrefix, "token-prefix", "", between(1, value.MaxToken), "the same, for the first `N` bytes")
	s.agones = declareAgones(f)
	return s
}

func (s *sourceFlags) check() error {
	if s.tokenSuffix > 0 && s.tokenPrefix > 0 {
		return usagef("give --token-suffix or --token-prefix, not both")
	}
	return nil
}

// build returns the providers and the first chain. Later chains go to reload.
func (s *sourceFlags) build(svc *service, _ func(*filters.Chain)) (providers []provider.Provider, chain *filters.Chain, err error) {
	add := func(wanted bool, open func() (provider.Provider, error)) {
		if wanted && err == nil {
			var p provider.Provider
			p, err = open()
			providers = append(providers, p)
		}
	}
	add(s.useAgones && s.agones.file == "", func() (provider.Provider, error) { return s.agones.fromCluster("local/agones", svc.log) })
	add(s.agones.file != "", func() (provider.Provider, error) { return s.agones.fromFile("local/file", svc.log) })
	if err == nil && len(providers) == 0 {
		err = usagef("no source of routes: give --to, --config, --agones, --gameservers-file or --agent")
	}
	return providers, filters.NewChain(s.tokenFilters()...), err
}

func (s *sourceFlags) tokenFilters() []filters.Filter {
	switch {
	case s.tokenSuffix > 0:
		return filters.TokenSuffix(s.tokenSuffix)
	case s.tokenPrefix > 0:
		return filters.TokenPrefix(s.tokenPrefix)
	}
	return nil
}
