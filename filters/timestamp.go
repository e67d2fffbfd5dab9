package filters

import (
	"encoding/binary"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// timestamp measures the age of a captured time: 8 bytes of Unix seconds.
type timestamp struct {
	readOnly
	key string
	age prometheus.Observer
}

func newTimestamp(s settings) Filter {
	key := s.Expect("metadataKey").Need("metadataKey").Text()
	return &timestamp{key: key, age: s.histogram("duration", "Seconds since the captured time.", "read", key)}
}

func (*timestamp) Traits() Traits { return Traits{Name: "Timestamp", Role: Transform} }

func (t *timestamp) Read(p *Packet) error {
	if stamp, _ := p.Value(t.key); len(stamp) == 8 {
		t.age.Observe(float64(time.Now().Unix()) - float64(int64(binary.BigEndian.Uint64(stamp))))
	}
	return nil
}
