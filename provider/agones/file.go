package agones

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/postern-proxy/postern/internal/filewatch"
	"github.com/postern-proxy/postern/provider"
	"github.com/postern-proxy/postern/route"
)

const maxFileSize = 512 << 20

var errTooMany = fmt.Errorf("more than the limit of %d GameServers", route.MaxServers)

type file struct {
	health
	rules *rules
	link  *link
	path  string
}

// FromFile returns a provider that follows the GameServers in a YAML or JSON
// file. A bad file ends its Run at the start, and later keeps the last routes.
func FromFile(path string, options Options) (provider.Provider, error) {
	r, err := options.check()
	if err != nil {
		return nil, err
	}
	f := &file{health: health{name: "gameservers-file"}, rules: r, path: path}
	f.link = f.newLink(r.log, true)
	return f, nil
}

func (f *file) Run(ctx context.Context, table *route.Table) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	st := newStore(ctx, f.rules, table)
	var fatal error
	err := filewatch.Follow(ctx, f.path, maxFileSize, func(data []byte, err error) {
		if err == nil {
			err = f.load(st, data)
		}
		switch {
		case err != nil && !f.synced.Load():
			fatal = err
			stop()
		case err != nil:
			f.link.fail(err)
		case !f.synced.Load():
			st.settle()
			f.synced.Store(true)
		default:
			f.link.confirm()
		}
	})
	return errors.Join(fatal, err)
}

func (f *file) load(st *store, data []byte) error {
	servers, lines := map[route.ID]*server{}, map[route.ID]int{}
	err := decodeFile(data, func(gs *gameServer, line int) error {
		meta := &gs.Metadata
		if meta.Namespace == "" {
			meta.Namespace = "default"
		}
		if meta.Name == "" {
			meta.Name, gs.flaw = fmt.Sprintf("(unnamed %d)", len(lines)+1), errors.New("metadata.name is missing")
		}
		id := f.rules.id(gs)
		switch first, twice := lines[id]; {
		case twice:
			return fmt.Errorf("line %d: GameServer %q is already on line %d", line, meta.Namespace+"/"+meta.Name, first)
		case len(lines) >= route.MaxServers:
			return errTooMany
		case f.selects(meta):
			s := f.rules.trim(gs)
			if s.unreachable != nil {
				s.unreachable = fmt.Errorf("%w (GameServer at %s:%d)", s.unreachable, f.path, line)
			}
			servers[id] = s
		}
		lines[id] = line
		return nil
	})
	if errors.Is(err, errEmpty) && !f.synced.Load() {
		err = nil // there are no routes to lose yet
	}
	if err == nil {
		err = st.replace("", servers)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return nil
}

// selects does what the API server does for a cluster.
func (f *file) selects(meta *metadata) bool {
	if len(f.rules.namespaces) > 0 && !slices.Contains(f.rules.namespaces, meta.Namespace) {
		return false
	}
	set := make(labels.Set, len(meta.Labels))
	for key, label := range meta.Labels {
		set[key] = string(label)
	}
	return f.rules.selector.Matches(set)
}
