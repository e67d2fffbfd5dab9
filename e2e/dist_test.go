//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/postern-proxy/postern/internal/gametest"
	"github.com/postern-proxy/postern/internal/testenv"
)

const distVersion = "v0.0.0-test"

// unpack builds this host's archive, checks its sum and unpacks it, outside the checkout.
var unpack = sync.OnceValues(func() (folder string, err error) {
	dist := filepath.Join(filepath.Dir(postern), "dist")
	name := fmt.Sprintf("postern_%s_%s_%s", distVersion, runtime.GOOS, runtime.GOARCH)
	for _, step := range [][]string{
		{"make", "-C", testenv.Repo(), "dist", "DIST=" + dist, "VERSION=" + distVersion, "TARGETS=" + runtime.GOOS + "/" + runtime.GOARCH},
		{"sha256sum", "-c", "SHA256SUMS"},
		{"tar", "-xzf", name + ".tar.gz"},
	} {
		cmd := exec.Command(step[0], step[1:]...)
		cmd.Dir = dist
		_ = os.Mkdir(dist, 0o755)
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w: %s", step, err, output)
		}
	}
	return filepath.Join(dist, name), nil
})

// released returns the path of a file from this host's archive.
func released(t *testing.T, file string) string {
	t.Helper()
	testenv.Program(t, "make")
	testenv.Program(t, "sha256sum")
	return filepath.Join(testenv.Must(unpack()), file)
}

// installed is this machine, with another binary in place of the tests' own.
type installed struct {
	thisHost
	binary string
}

func (i installed) Start(cmd *exec.Cmd) error {
	cmd.Path, cmd.Dir = i.binary, filepath.Dir(i.binary)
	return cmd.Start()
}

func TestTheArchiveHoldsAVersionedProxyThatRelays(t *testing.T) {
	binary := released(t, "postern")
	if got := string(testenv.Must(exec.Command(binary, "version").Output())); !strings.HasPrefix(got, "postern "+distVersion+" ") {
		t.Errorf("the version is %q", got)
	}
	if strings.Contains(string(testenv.Must(os.ReadFile(binary))), testenv.Repo("cmd", "postern")) {
		t.Error("the binary names the folder that it was built in")
	}
	server, addr := gametest.Echo(t, "127.0.0.1", ""), freeAddr(t)
	p := launchOn(t, installed{binary: binary}, nil, "proxy", "--port", fmt.Sprint(addr.Port()), "--to", server.Addr.String())
	p.awaitStatus("/ready", http.StatusOK)
	for _, protocol := range []string{"udp", "tcp"} {
		play := exec.Command(released(t, "postern-load"), "play", addr.String(), "--protocol", protocol, "--duration=200ms", "--timeout=20s", "--max-loss=0")
		if output, err := play.CombinedOutput(); err != nil {
			t.Errorf("postern-load over %s: %v: %s", protocol, err, output)
		}
	}
}
