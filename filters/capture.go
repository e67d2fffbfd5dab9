package filters

import "github.com/postern-proxy/postern/internal/drop"

// captureKey is where Capture stores, and TokenRouter looks, by default.
const captureKey = "quilkin.dev/capture"

// TokenSuffix returns the filters that route by the last size bytes of each
// datagram, and remove them.
func TokenSuffix(size int) []Filter {
	return []Filter{&captureEnd{key: captureKey, size: size, suffix: true, remove: true}, &tokenRouter{key: captureKey}}
}

// TokenPrefix is like TokenSuffix, for the first size bytes.
func TokenPrefix(size int) []Filter {
	return []Filter{&captureEnd{key: captureKey, size: size, remove: true}, &tokenRouter{key: captureKey}}
}

// captureEnd stores a fixed number of bytes from one end of a packet.
type captureEnd struct {
	readOnly
	key            string
	size           int
	suffix, remove bool
}

func (c *captureEnd) Traits() Traits {
	t := Traits{Name: "Capture", Role: Router, Needs: c.size, PerSession: true}
	if c.remove {
		t.Grows = -c.size
	}
	return t
}

func (c *captureEnd) Read(p *Packet) error {
	payload := p.Bytes()
	if len(payload) < c.size {
		return drop.NoCapture
	}
	captured, front, back := payload[:c.size], c.size, 0
	if c.suffix {
		captured, front, back = payload[len(payload)-c.size:], 0, c.size
	}
	p.SetValue(c.key, captured)
	if c.remove {
		p.Trim(front, back)
	}
	return nil
}
