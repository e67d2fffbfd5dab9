package filters

import "github.com/postern-proxy/postern/internal/drop"

const (
	maxConnectionID = 255
	quicLongHeader  = 0x80 // in the first byte
	quicIDLengthAt  = 5    // in a long header; a short one has no length
)

// captureQUIC stores the start of a QUIC packet's destination connection ID.
type captureQUIC struct {
	readOnly
	key  string
	size int
}

func (*captureQUIC) Traits() Traits {
	return Traits{Name: "Capture (quicDcid)", Role: Router, Streams: StreamsRefuse}
}

func (c *captureQUIC) Read(p *Packet) error {
	payload, start := p.Bytes(), 1
	if len(payload) > 0 && payload[0]&quicLongHeader != 0 {
		if len(payload) <= quicIDLengthAt || int(payload[quicIDLengthAt]) < c.size {
			return drop.NoCapture
		}
		start = quicIDLengthAt + 1
	}
	if len(payload) < start+c.size {
		return drop.NoCapture
	}
	p.SetValue(c.key, payload[start:start+c.size])
	return nil
}
