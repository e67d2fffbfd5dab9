package web

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Origins are the pages that may connect. With none, all may.
type Origins []string

// ParseOrigins writes each origin as a browser would. The first label of a host
// may be *, for any subdomain.
func ParseOrigins(typed []string) (origins Origins, err error) {
	defaultPorts := map[string]string{"http": ":80", "https": ":443"}
	for _, text := range typed {
		origin := strings.TrimSuffix(strings.ToLower(text), "/")
		u, err := url.Parse(origin)
		if err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host || strings.Contains(strings.TrimPrefix(u.Host, "*."), "*") {
			return nil, fmt.Errorf("the allowed origin %q is not like https://play.example.com or https://*.example.com", text)
		}
		origins = append(origins, strings.TrimSuffix(origin, defaultPorts[u.Scheme]))
	}
	return origins, nil
}

// allow passes a request with no Origin: only a browser can be made to tell the truth.
func (o Origins) allow(origin string) bool {
	origin = strings.ToLower(origin)
	return len(o) == 0 || origin == "" || slices.ContainsFunc(o, func(allowed string) bool {
		scheme, domain, wild := strings.Cut(allowed, "*")
		return origin == allowed || wild && strings.HasPrefix(origin, scheme) && strings.HasSuffix(origin, domain)
	})
}
