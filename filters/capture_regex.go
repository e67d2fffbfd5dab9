package filters

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/postern-proxy/postern/internal/document"
	"github.com/postern-proxy/postern/internal/drop"
)

const (
	maxPattern = 1024
	// maxMatches bounds the work on one packet, since each match is a new search.
	maxMatches = 64
)

// captureRegex stores the match of a pattern, or the list of several.
type captureRegex struct {
	readOnly
	key     string
	pattern *regexp.Regexp
	// binary makes each byte a character. Go's regexp knows only UTF-8, so the
	// packet is widened from Latin-1 for the search.
	binary bool
}

// binaryFlag finds Rust's way to ask for bytes, such as (?-u) or (?s-u).
var binaryFlag = regexp.MustCompile(`^\(\?([imsU]*)-u\)`)

func newCaptureRegex(key string, pattern document.Node) Filter {
	c := &captureRegex{key: key}
	c.pattern, _ = document.Read(pattern, "a regular expression", func(typed string) (*regexp.Regexp, error) {
		if len(typed) > maxPattern {
			return nil, fmt.Errorf("the pattern has %d bytes: want at most %d", len(typed), maxPattern)
		}
		c.binary = binaryFlag.MatchString(typed)
		compiled, err := regexp.Compile(strings.TrimPrefix(binaryFlag.ReplaceAllString(typed, "(?$1)"), "(?)"))
		if err != nil {
			return nil, fmt.Errorf("%.200q is not valid: %w", typed, err)
		}
		return compiled, nil
	})
	return c
}

func (*captureRegex) Traits() Traits {
	return Traits{Name: "Capture (regex)", Role: Router, Streams: StreamsRefuse}
}

// Read allocates, as package regexp does for the place of each match.
func (c *captureRegex) Read(p *Packet) error {
	payload := p.Bytes()
	matches := c.find(p)
	switch {
	case len(matches) == 0 || len(matches) > maxMatches:
		return drop.NoCapture
	case len(matches) == 1:
		p.SetValue(c.key, payload[matches[0][0]:matches[0][1]])
	default:
		list := p.scratch(len(payload) + maxMatches)[:0]
		for _, match := range matches {
			list = appendItem(list, payload[match[0]:match[1]])
		}
		p.setList(c.key, list)
	}
	return nil
}

func (c *captureRegex) find(p *Packet) [][]int {
	if !c.binary {
		return c.pattern.FindAllIndex(p.Bytes(), maxMatches+1)
	}
	wide := p.scratch(2 * len(p.Bytes()))[:0]
	for _, b := range p.Bytes() {
		wide = utf8.AppendRune(wide, rune(b))
	}
	matches := c.pattern.FindAllIndex(wide, maxMatches+1)
	wideAt, at := 0, 0
	for _, match := range matches {
		for i, end := range match {
			at += utf8.RuneCount(wide[wideAt:end])
			wideAt, match[i] = end, at
		}
	}
	return matches
}
