package web

import (
	"fmt"
	"slices"
	"strings"

	"github.com/postern-proxy/postern/internal/value"
)

// Origins are the pages that may connect. With none, all may.
type Origins []string

// ParseOrigins takes each as value.Origin does.
func ParseOrigins(typed []string) (origins Origins, err error) {
	origins = make(Origins, len(typed))
	for i, text := range typed {
		if origins[i], err = value.Origin(text); err != nil {
			return nil, fmt.Errorf("allowed origins: %w", err)
		}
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
