package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/postern-proxy/postern/internal/gametest"
	"github.com/postern-proxy/postern/internal/testenv"
)

// mockSDK streams the updates that it is given, in the form of the Agones SDK's HTTP API.
func mockSDK(t *testing.T, addr netip.AddrPort) (update func(state, tokens, deleted string), stop func()) {
	lines, mux := make(chan string), http.NewServeMux()
	mux.HandleFunc("GET /watch/gameserver", func(w http.ResponseWriter, r *http.Request) {
		for {
			select {
			case line := <-lines:
				fmt.Fprintln(w, line)
				w.(http.Flusher).Flush()
			case <-r.Context().Done():
				return
			}
		}
	})
	server, listener := &http.Server{Handler: mux}, testenv.Must(net.Listen("tcp", addr.String()))
	go func() { _ = server.Serve(listener) }()
	stop = func() { server.Close() }
	t.Cleanup(stop)
	return func(state, tokens, deleted string) {
		select {
		case lines <- fmt.Sprintf(`{"result":{"object_meta":{"name":"arena","namespace":"games","uid":"u1","resource_version":"7",`+
			`"generation":"1","creation_timestamp":"1772366467","deletion_timestamp":%q,"annotations":{"quilkin.dev/tokens":%q},"labels":{}},`+
			`"spec":{"health":{"disabled":false}},"status":{"state":%q,"address":"10.0.0.1","addresses":[],`+
			`"ports":[{"name":"game","port":7001}],"players":null,"counters":{},"lists":{}}}}`, deleted, tokens, state):
		case <-time.After(testenv.Patience):
			t.Fatal("no one watches the SDK")
		}
	}, stop
}

// launchSidecar runs the command of the example Fleet.
func launchSidecar(t *testing.T, sdk, game netip.AddrPort) *process {
	_, line, _ := strings.Cut(fleetDocuments("sidecar.yaml")[0], "args: ")
	line, _, _ = strings.Cut(line, "\n")
	var args []string
	decodeInto(t, strings.Replace(line, "127.0.0.1:7654", game.String(), 1), &args)
	addr := freeAddr(t)
	p := launch(t, []string{fmt.Sprint("AGONES_SDK_HTTP_PORT=", sdk.Port()), fmt.Sprint("POSTERN_PORT=", addr.Port())}, args...)
	p.addr = addr
	return p
}

func TestASidecarFollowsItsOwnGameServer(t *testing.T) {
	sdk := freeAddr(t)
	p := launchSidecar(t, sdk, gametest.Echo(t, "127.0.0.1", "game:").Addr)
	p.awaitMetric(0, "source_healthy", `source="agones-sdk"`)
	p.awaitStatus("/ready", http.StatusServiceUnavailable)

	update, stop := mockSDK(t, sdk)
	update("Ready", "YWJj", "0")
	p.awaitStatus("/ready", http.StatusOK)
	player := gametest.NewPlayer(t, p.addr)
	player.Send("earlyabc")
	player.ExpectNothing()

	update("Allocated", "YWJj,eHl6", "0")
	awaitAnswer(t, player, "hiabc", "game:hi")
	stays, leaves := gametest.Dial(t, p.addr, "abc"), gametest.Dial(t, p.addr, "xyz")
	stays.Expect("game:")
	leaves.Expect("game:")

	stop()
	p.awaitMetric(0, "source_healthy", `source="agones-sdk"`)
	awaitAnswer(t, gametest.NewPlayer(t, p.addr), "lateabc", "game:late")

	update, _ = mockSDK(t, sdk)
	update("Allocated", "YWJj", "1772366999")
	leaves.ExpectEnd()
	gametest.Dial(t, p.addr, "abc").ExpectEnd()
	stays.Send("still")
	stays.Expect("still")
}

func TestASidecarNeedsItsGameServersAddress(t *testing.T) {
	if r := run(t, "proxy", "--agones-sdk", "--no-admin"); r.code != 2 || !strings.Contains(r.stderr, "--to") {
		t.Errorf("got %+v", r)
	}
}
