package main

import (
	"github.com/postern-proxy/postern/config"
	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/internal/value"
	"github.com/postern-proxy/postern/provider"
	"github.com/postern-proxy/postern/provider/file"
)

// sourceFlags say where a proxy gets its routes and its filters.
type sourceFlags struct {
	to                       []string
	config                   string
	useAgones, useSDK        bool
	agones                   *agonesFlags
	tokenSuffix, tokenPrefix int
}

func declareSources(f *flagSet) *sourceFlags {
	s := &sourceFlags{}
	f.group("Routes (sources combine)")
	many(f, &s.to, "to,t", staticAddress, "a static server at `HOST:PORT`; repeatable")
	one(f, &s.config, "config,c", "", text, "read and watch filters and static servers in this `FILE`")
	f.BoolVar(&s.useAgones, "agones", false, "watch the GameServers of a Kubernetes cluster")
	f.BoolVar(&s.useSDK, "agones-sdk", false, "as a sidecar, give the --to servers the state and tokens of this pod's GameServer")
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
func (s *sourceFlags) build(svc *service, reload func(*filters.Chain)) (providers []provider.Provider, chain *filters.Chain, err error) {
	add := func(wanted bool, open func() (provider.Provider, error)) {
		if wanted && err == nil {
			var p provider.Provider
			p, err = open()
			providers = append(providers, p)
		}
	}
	static := file.Options{Log: svc.log, IPFamily: s.agones.options.IPFamily, Filters: filters.NewRegistry(svc.log)}
	svc.metrics.MustRegister(static.Filters)
	chain = s.chain(nil)
	add(s.useSDK, func() (provider.Provider, error) { return s.agones.fromSDK("local/sdk", s.to, svc.log) })
	add(len(s.to) > 0 && !s.useSDK, func() (provider.Provider, error) { return file.Static(s.to, static) })
	add(s.config != "", func() (provider.Provider, error) {
		p, err := file.Open(s.config, static)
		if err == nil {
			chain = s.chain(p.Config().Filters)
			p.OnFilters = func(list []filters.Filter) { reload(s.chain(list)) }
		}
		return p, err
	})
	add(s.useAgones && s.agones.file == "", func() (provider.Provider, error) { return s.agones.fromCluster("local/agones", svc.log) })
	add(s.agones.file != "", func() (provider.Provider, error) { return s.agones.fromFile("local/file", svc.log) })
	if err == nil && len(providers) == 0 {
		err = usagef("no source of routes: give --to, --config, --agones, --gameservers-file or --agent")
	}
	return providers, chain, err
}

// chain puts the filters that flags ask for before those of the config file.
func (s *sourceFlags) chain(configured []filters.Filter) *filters.Chain {
	var first []filters.Filter
	switch {
	case s.tokenSuffix > 0:
		first = filters.TokenSuffix(s.tokenSuffix)
	case s.tokenPrefix > 0:
		first = filters.TokenPrefix(s.tokenPrefix)
	}
	return filters.NewChain(append(first, configured...)...)
}

func staticAddress(typed string) (string, error) {
	_, err := config.ParseEndpoint(typed)
	return typed, err
}
