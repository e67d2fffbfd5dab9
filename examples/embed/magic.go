package main

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/postern-proxy/postern/filters"
)

// magic lets in only what starts with the game's magic bytes, and removes them.
type magic struct{ prefix []byte }

// errNoMagic is made once, so that a dropped packet costs no allocation.
var errNoMagic = errors.New("not a packet of this game")

func newMagic(config []byte) (filters.Filter, error) {
	var settings struct{ Prefix string }
	if err := json.Unmarshal(config, &settings); err != nil {
		return nil, err
	}
	if settings.Prefix == "" {
		return nil, errors.New("a prefix is required")
	}
	return &magic{[]byte(settings.Prefix)}, nil
}

// Traits says how many bytes a TCP client must send before it is let in.
func (m *magic) Traits() filters.Traits {
	return filters.Traits{Name: "Magic", Role: filters.Guard, Needs: len(m.prefix), Grows: -len(m.prefix)}
}

func (m *magic) Read(p *filters.Packet) error {
	if !bytes.HasPrefix(p.Bytes(), m.prefix) {
		return errNoMagic
	}
	p.Trim(len(m.prefix), 0)
	return nil
}

func (*magic) Write(*filters.Packet) error { return nil }
