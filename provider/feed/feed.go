// Package feed carries one cluster's routes from an agent to any number of
// proxies, over QUIC: a snapshot, applied whole, then changes in order.
//
// Both ends are providers. A [Server] wraps the source of the routes, and a
// [Client] follows the servers of one or more clusters. The wire format is in
// docs/feed-protocol.md.
package feed

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/postern-proxy/postern/internal/value"
)

const (
	// beat is how often each end says that it is there.
	beat = 250 * time.Millisecond
	// silence is how long a proxy waits for an agent, in a handshake too.
	silence = 2 * time.Second
	// patience is how long an agent waits for a proxy.
	patience = 10 * time.Second
	// remind is how often a fault that lasts is logged again.
	remind = 30 * time.Second
)

var clusterName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// CheckCluster returns an error unless name can name a cluster: a DNS label.
func CheckCluster(name string) error {
	if !clusterName.MatchString(name) {
		return value.Bad(name, "up to 63 lower-case letters, digits and hyphens")
	}
	return nil
}

// quicConfig keeps to QUIC's smallest packets, which pass a path whose MTU is
// 1,280 bytes, or becomes so.
func quicConfig(incomingStreams int64) *quic.Config {
	return &quic.Config{
		InitialPacketSize: 1200, DisablePathMTUDiscovery: true,
		HandshakeIdleTimeout: silence, MaxIdleTimeout: patience,
		MaxIncomingStreams: incomingStreams, MaxIncomingUniStreams: -1,
	}
}

// A reason is why one end hangs up. It travels as QUIC's error code, so the
// values never change.
type reason uint8

const (
	done reason = iota
	badVersion
	malformed
	tooLarge
	tooSlow
	tooMany
	untrusted
	reasons // how many there are
)

func (r reason) String() string {
	return [reasons]string{"done", "version", "malformed", "too_large", "too_slow", "too_many", "untrusted"}[r]
}

// refusal is an error that the other end gets to hear.
type refusal struct {
	reason reason
	text   string
}

func (r *refusal) Error() string { return r.text }

func (r reason) errorf(format string, args ...any) error {
	return &refusal{r, fmt.Sprintf(format, args...)}
}

// refusalIn returns the refusal that err wraps, or one for no fault at all.
func refusalIn(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	return &refusal{done, "closing"}
}

func hangUp(conn *quic.Conn, err error) {
	r := refusalIn(err)
	_ = conn.CloseWithError(quic.ApplicationErrorCode(r.reason), r.text)
}
