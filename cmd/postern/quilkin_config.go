package main

import (
	"encoding/json"

	"github.com/postern-proxy/postern/config"
	"github.com/postern-proxy/postern/internal/admin"
	"github.com/postern-proxy/postern/internal/document"
	"github.com/postern-proxy/postern/internal/filewatch"
)

// settings returns what the admin page /config shows, in Quilkin's spelling.
func (p *proxyFlags) settings() admin.Settings {
	serving := p.sources.serving()
	return admin.Settings{
		ID: serving.ID, QCMPPort: p.qcmpPort,
		Filters: append(p.sources.flagFilters(), fileFilters(p.sources.config, serving)...),
	}
}

// flagFilters spells out --token-suffix or --token-prefix.
func (s *sourceFlags) flagFilters() []any {
	end, size := "suffix", s.tokenSuffix
	if size == 0 {
		end, size = "prefix", s.tokenPrefix
	}
	if size == 0 {
		return nil
	}
	type object = map[string]any
	return []any{
		object{"name": "quilkin.filters.capture.v1alpha1.Capture", "config": object{end: object{"size": size, "remove": true}}},
		object{"name": "quilkin.filters.token_router.v1alpha1.TokenRouter"},
	}
}

// fileFilters returns the serving filters as the file spells them, or only their
// names if the file no longer says the same.
func fileFilters(path string, serving *config.Config) (list []any) {
	if len(serving.Filters) == 0 {
		return nil
	}
	data, _ := filewatch.Read(path, document.MaxSize) // Parse refuses no data
	if onDisk, err := config.Parse(path, data, nil); err == nil && onDisk.SameFilters(serving) {
		_ = json.Unmarshal(document.Parse(path, data).Documents[0].Get("filters").JSON(), &list)
		return list
	}
	for _, filter := range serving.Filters {
		list = append(list, map[string]any{"name": filter.Traits().Name})
	}
	return list
}
