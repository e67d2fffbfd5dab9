package filters

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
)

// maxLogged is how many bytes of a payload Debug shows.
const maxLogged = 256

// debug logs every packet.
type debug struct {
	log *slog.Logger
	// discreet leaves the payload out, because it may hold a token.
	discreet bool
}

func newDebug(s settings) Filter {
	log := s.registry.log
	if id := s.Expect("id").Get("id").Text(); id != "" {
		log = log.With("id", id)
	}
	return &debug{log: log}
}

func (*debug) Traits() Traits { return Traits{Name: "Debug", Role: Transform} }

func (d *debug) Read(p *Packet) error {
	d.show("packet from a player", p)
	return nil
}

func (d *debug) Write(p *Packet) error {
	d.show("packet from a server", p, slog.String("dest", p.To.String()))
	return nil
}

func (d *debug) show(message string, p *Packet, attrs ...slog.Attr) {
	payload, contents := p.Bytes(), "(withheld: may hold a token)"
	if !d.discreet {
		quoted := strconv.QuoteToASCII(string(payload[:min(len(payload), maxLogged)]))
		contents = quoted[1 : len(quoted)-1]
	}
	d.log.LogAttrs(context.Background(), slog.LevelInfo, message, append(attrs,
		slog.String("source", p.From.String()), slog.Int("size", len(payload)), slog.String("contents", contents))...)
}

// hideTokens returns a copy of a chain's filters in which Debug is discreet
// wherever a token may be in the payload. It is settled beforehand, since a
// Debug that stands before a Capture cannot tell from the packet.
func hideTokens(filters []Filter) []Filter {
	hidden := slices.Clone(filters)
	for i, f := range filters {
		before, after := tokenAround(f)
		for j := range hidden {
			if j < i && before || j > i && after {
				hidden[j] = discreet(hidden[j])
			}
		}
	}
	return hidden
}

// tokenAround says on which sides of a filter the payload may hold a token.
func tokenAround(f Filter) (before, after bool) {
	switch f := f.(type) {
	case *tokenRouter, *loadBalancer:
		return false, false
	case *concatenate:
		return false, f.onRead != nil
	case *match:
		for _, inner := range f.filters() {
			b, a := tokenAround(inner)
			before, after = before || b, after || a
		}
		return before, after
	}
	t := f.Traits()
	return t.Role == Router, t.Role == Router && t.Grows >= 0
}

func discreet(f Filter) Filter {
	switch f := f.(type) {
	case *debug:
		return &debug{log: f.log, discreet: true}
	case *match:
		return &match{f.onRead.with(discreet), f.onWrite.with(discreet), f.traits}
	}
	return f
}
