package filters

import (
	"encoding/base64"
	"errors"
	"strings"

	"github.com/postern-proxy/postern/internal/document"
)

// concatenate adds fixed bytes, such as a player's token, to each packet.
type concatenate struct {
	bytes           []byte
	onRead, onWrite func(*Packet, []byte) error // nil does nothing
}

func newConcatenate(s settings) Filter {
	s.Expect("bytes", "on_read", "on_write")
	strategies := map[string]func(*Packet, []byte) error{"APPEND": (*Packet).Append, "PREPEND": (*Packet).Prepend}
	c := &concatenate{
		onRead:  strategies[s.Get("on_read").Choice("APPEND", "PREPEND", "DO_NOTHING")],
		onWrite: strategies[s.Get("on_write").Choice("APPEND", "PREPEND", "DO_NOTHING")],
	}
	c.bytes, _ = document.Read(s.Need("bytes"), "base64", func(typed string) ([]byte, error) {
		bytes, err := base64.StdEncoding.DecodeString(strings.TrimSpace(typed))
		if err != nil || len(bytes) > MaxPacket { // not quoted: it may be a token
			return nil, errors.New("the value is not valid: want standard base64, with padding, that fits in a packet")
		}
		return bytes, nil
	})
	return c
}

func (c *concatenate) Traits() Traits {
	t := Traits{Name: "Concatenate", Role: Transform}
	if c.onRead != nil {
		t.Grows = len(c.bytes)
	}
	return t
}

func (c *concatenate) Read(p *Packet) error {
	if c.onRead == nil {
		return nil
	}
	return c.onRead(p, c.bytes)
}

func (c *concatenate) Write(p *Packet) error {
	if c.onWrite == nil {
		return nil
	}
	return c.onWrite(p, c.bytes)
}
