package configfile

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/postern-proxy/postern/internal/document"
	"github.com/postern-proxy/postern/internal/value"
)

// Endpoint has the fields of config.Endpoint, which says what they mean.
type Endpoint struct {
	Address, Host string
	Port          uint16
	UDPOnly       bool
	Locality      string
	Tokens        []string
}

const addressWords = "HOST:PORT or udp://HOST:PORT, where HOST is an IP address (IPv6 in brackets) or a DNS name"

// ParseEndpoint reads an address as the config file spells it.
func ParseEndpoint(address string) (Endpoint, error) {
	e := Endpoint{Address: strings.TrimSpace(address)}
	hostPort := e.Address
	if scheme, rest, found := strings.Cut(hostPort, "://"); found && strings.EqualFold(scheme, "udp") {
		hostPort, e.UDPOnly = rest, true
	}
	host, digits, err := net.SplitHostPort(hostPort)
	if err != nil {
		return e, value.Bad(address, addressWords)
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		e.Host = ip.Unmap().String()
	} else if value.IsHostName(host) {
		e.Host = strings.ToLower(host)
	} else {
		return e, value.Bad(address, addressWords)
	}
	e.Port, err = value.Port(digits)
	return e, err
}

func readClusters(list document.Node) []Endpoint {
	type place struct {
		index int
		node  document.Node
	}
	var clusters [][]Endpoint
	places := map[string]place{}
	for i, cluster := range list.Items() {
		cluster.Expect("endpoints", "locality", "version")
		locality := cluster.Get("locality").Text()
		if earlier, ok := places[locality]; ok {
			clusters[earlier.index] = nil
			earlier.node.Report(document.Warning,
				"ignored: the cluster on line %d has the same locality and replaces it; join them, or give each a locality", cluster.Line())
		}
		places[locality] = place{i, cluster}
		clusters = append(clusters, readEndpoints(cluster.Need("endpoints"), locality))
	}
	return slices.Concat(clusters...)
}

func readEndpoints(list document.Node, locality string) (endpoints []Endpoint) {
	lines := map[string]int{}
	for _, item := range list.Items() {
		address := item.Only("address", "metadata").Need("address")
		e, ok := document.Read(address, addressWords, ParseEndpoint)
		e.Locality = locality
		e.Tokens = readTokens(item.Get("metadata").Secret())
		if !ok {
			continue
		}
		key := net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port)))
		if line, repeated := lines[key]; repeated {
			address.Errorf("%q is repeated: it is also on line %d", e.Address, line)
		}
		lines[key] = address.Line()
		endpoints = append(endpoints, e)
	}
	return endpoints
}

func readTokens(metadata document.Node) (tokens []string) {
	const ours = "quilkin.dev"
	for _, field := range metadata.Fields() {
		// Other keys are the user's own, but these would lose the tokens in silence.
		if _, near := value.Nearest(field.Name, ours, ours+"/tokens", "tokens"); near && field.Name != ours {
			field.Key.Report(document.Warning, "ignored: tokens belong under %q, then \"tokens\"", ours)
		}
	}
	lines := map[string]int{}
	for _, item := range metadata.Get(ours).Expect("tokens").Get("tokens").Items() {
		if token, ok := document.Read(item, "a token in base64", value.Token); ok {
			if line, repeated := lines[token]; repeated {
				item.Errorf("the token is repeated: it is also on line %d", line)
			}
			lines[token] = item.Line()
			tokens = append(tokens, token)
		}
	}
	return tokens
}
