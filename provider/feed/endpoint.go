package feed

import (
	"encoding/binary"
	"net/netip"

	"github.com/postern-proxy/postern/internal/value"
	"github.com/postern-proxy/postern/route"
)

// The fields of a server. A new one takes the next tag, and needs no new version.
const (
	tagNamespace = iota + 1
	tagName
	tagUID
	tagUDP
	tagTCP
	tagState
	tagToken // repeated
	tagSkipped
)

// putFrame leaves out Static and Rank, which only a proxy's own operator may
// set, and the cluster, which the hello gave.
func putFrame(e *route.Endpoint) frame {
	f := idFrame(kindPut, e.ID).with(tagUID, e.UID).
		with(tagUDP, encodeAddress(e.UDP)).with(tagTCP, encodeAddress(e.TCP)).
		withNumber(tagState, uint64(e.State))
	for _, token := range e.Tokens {
		f = f.with(tagToken, token)
	}
	return f.with(tagSkipped, e.Skipped)
}

func idFrame(k kind, id route.ID) frame {
	return newFrame(k).with(tagNamespace, id.Namespace).with(tagName, id.Name)
}

// decodeEndpoint decodes a put, or a delete, which has only the ID.
func decodeEndpoint(f frame, cluster string) (*route.Endpoint, error) {
	e := &route.Endpoint{ID: route.ID{Cluster: cluster}}
	var state uint64
	err := f.fields(func(tag uint64, v []byte) bool {
		switch tag {
		case tagNamespace:
			e.Namespace = string(v)
		case tagName:
			e.Name = string(v)
		case tagUID:
			e.UID = string(v)
		case tagUDP:
			return decodeAddress(v, &e.UDP)
		case tagTCP:
			return decodeAddress(v, &e.TCP)
		case tagState:
			return number(v, &state) && state <= uint64(route.Leaving)
		case tagToken:
			e.Tokens = append(e.Tokens, string(v))
			return len(v) > 0 && len(v) <= value.MaxToken
		case tagSkipped:
			e.Skipped = string(v)
		}
		return true
	})
	if e.State = route.State(state); err == nil && e.Name == "" {
		err = f.flaw("the server has no name")
	}
	return e, err
}

func encodeAddress(addr netip.AddrPort) string {
	if !addr.IsValid() {
		return ""
	}
	return string(binary.BigEndian.AppendUint16(addr.Addr().AsSlice(), addr.Port()))
}

func decodeAddress(v []byte, into *netip.AddrPort) bool {
	ip, ok := netip.AddrFromSlice(v[:max(len(v)-2, 0)])
	if ok {
		*into = netip.AddrPortFrom(ip, binary.BigEndian.Uint16(v[len(v)-2:]))
	}
	return ok
}
