package source

import (
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/postern-proxy/postern/"

// layers lists every package, lowest first. A package imports only from its own
// layer and from lower ones; its tests may import from any.
var layers = []packages{
	`internal/certs internal/document internal/drop internal/filewatch internal/handle internal/handover internal/index
	 internal/keyfile internal/keyhealth internal/localaddr internal/pause internal/quiclisten internal/resolve internal/sender internal/value internal/version`,
	"route ticket internal/sendqueue internal/quality",
	"internal/tunnel/...",
	"connect",
	"lib/...",
	"filters internal/policy internal/desk internal/k8s/...",
	"config internal/configfile",
	"provider/...",
	"proxy/internal/line proxy/internal/socket proxy/internal/meter proxy/internal/proxyheader proxy/internal/hostname proxy/internal/nlconn",
	"proxy/internal/allowance proxy/internal/grant proxy/internal/intrusive proxy/internal/record proxy/internal/slot",
	"proxy/internal/session",
	"proxy/internal/announce proxy/internal/permit proxy/internal/refusal proxy/internal/voucher",
	"proxy/internal/admission proxy/internal/source",
	"proxy/internal/balancer proxy/internal/edge",
	"proxy/internal/udp proxy/internal/tcp proxy/internal/kernel",
	"proxy/internal/tunnel proxy/internal/web",
	"proxy/internal/sidecar",
	"proxy",
	"cmd/internal/... cmd/postern/internal/... cmd/postern-load/internal/...",
	"cmd/postern cmd/postern-connect cmd/postern-load examples/... deploy/roots deploy/version",
	"internal/testkit/...",
	"benchmarks/... e2e/...",
}

// bans forbid imports that the order of the layers would allow.
var bans = []struct {
	from, except, to packages
	reason           string
}{
	{from: "route ticket", to: "route ticket", reason: "route and ticket stand alone"},
	{from: "proxy/...", to: "provider/... config internal/configfile internal/k8s/...", reason: "the proxy sees only the route table"},
	{from: "connect lib/... cmd/postern-connect", to: "route filters provider/... proxy/... internal/k8s/... k8s.io/...", reason: "the player's end stays small"},
	{from: "benchmarks/...", to: "proxy/... filters config cmd/...", reason: "benchmarks drive the binary"},
	{from: "...", except: "provider/xds/...", to: "connectrpc.com/... google.golang.org/...", reason: "gRPC stays inside provider/xds"},
	{
		from: "...", except: "internal/k8s/kube internal/testkit/...",
		to: "k8s.io/client-go/... k8s.io/api/...", reason: "only internal/k8s/kube speaks client-go",
	},
}

// packages is a list of paths, in which "a/..." is a and all below it.
type packages string

func (list packages) has(name string) bool {
	return slices.ContainsFunc(strings.Fields(string(list)), func(pattern string) bool {
		parent, isTree := strings.CutSuffix(pattern, "...")
		return name == pattern || isTree && strings.HasPrefix(name+"/", parent)
	})
}

// layerOf returns -1 for a package that is in none, as those of other modules are.
func layerOf(name string) int {
	return slices.IndexFunc(layers, func(layer packages) bool { return layer.has(name) })
}

func TestImportsFollowTheLayers(t *testing.T) {
	for name, file := range goFiles(t) {
		from := path.Dir(name)
		if layerOf(from) < 0 {
			t.Errorf("%s is in no layer: add it to the list in e2e/source/layers_test.go", from)
			continue
		}
		if strings.HasSuffix(name, "_test.go") && !strings.HasPrefix(name, "benchmarks/") {
			continue
		}
		for _, spec := range file.Imports {
			to, isOurs := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if isOurs && layerOf(to) > layerOf(from) {
				t.Errorf("%s imports %s, which is in a higher layer", name, to)
			}
			for _, ban := range bans {
				if ban.from.has(from) && !ban.except.has(from) && ban.to.has(to) {
					t.Errorf("%s imports %s, but %s", name, to, ban.reason)
				}
			}
		}
	}
}
