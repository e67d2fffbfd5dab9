//go:build linux

package peer

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"github.com/postern-proxy/postern/benchmarks/internal/lab"
)

// Quilkin is version 0.10 or later on io_uring, with the same token filters.
var Quilkin = &Peer{Name: "quilkin", stripsToken: true, start: startQuilkin}

const quilkinConfig = `version: v1alpha1
filters:
  - name: quilkin.filters.capture.v1alpha1.Capture
    config: {suffix: {size: %d, remove: true}}
  - name: quilkin.filters.token_router.v1alpha1.TokenRouter
clusters:
  - endpoints:
%s`

func startQuilkin(i *Instance) error {
	if _, err := i.find("quilkin", "--version"); err != nil {
		return err
	}
	help, _ := exec.Command("quilkin", "--help").Output()
	if !strings.Contains(string(help), "--service.udp") {
		return leftOut("version %s is older than 0.10", i.Version)
	}
	var endpoints strings.Builder
	for server := range i.Layout.Servers() {
		tokens := strings.ReplaceAll(joinTokens(i.Layout.Tokens(server)), ",", `","`)
		fmt.Fprintf(&endpoints, `      - {address: "%s", metadata: {quilkin.dev: {tokens: ["%s"]}}}`+"\n", lab.Server(server), tokens)
	}
	if err := i.write("quilkin.yaml", fmt.Sprintf(quilkinConfig, lab.TokenSize, &endpoints)); err != nil {
		return err
	}
	command := []string{
		"quilkin", "--config", i.file("quilkin.yaml"), "--admin.address", adminAddress,
		"--service.udp", "--service.udp.port", strconv.Itoa(lab.ProxyPort), "--service.udp.workers", "1",
	}
	// Versions after 0.10.0 stop at 5,000 sessions, and may choose XDP by themselves.
	for flag, value := range map[string]string{"--service.udp.sessions.limit": "1000000", "--service.udp.backend": "completion"} {
		if strings.Contains(string(help), flag) {
			command = append(command, flag, value)
		}
	}
	if err := i.run(command...); err != nil {
		return err
	}
	return i.awaitReady()
}
