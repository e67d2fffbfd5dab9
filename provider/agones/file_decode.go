package agones

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/postern-proxy/postern/internal/value"
)

var errEmpty = errors.New("the file is empty, as if it were being written: to remove every server, write []")

// jsonStart tells JSON from YAML in flow style. JSON has a reader of its own
// because that is several times as fast, and needs no tree of a long List.
var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

// visitor hears of a GameServer and the line on which it starts.
type visitor func(gs *gameServer, line int) error

// decodeFile visits the GameServers in a file's documents and Lists.
func decodeFile(data []byte, visit visitor) error {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if jsonStart.Match(data) && !bytes.Contains(data, []byte("\n---")) {
		return decodeJSONFile(data, visit)
	}
	dec, err := yaml.NewDecoder(bytes.NewReader(data)), errEmpty
	for {
		var doc yaml.Node
		if bad := dec.Decode(&doc); errors.Is(bad, io.EOF) {
			return err
		} else if bad != nil {
			return errors.New(strings.TrimPrefix(bad.Error(), "yaml: "))
		}
		if root := doc.Content[0]; root.Tag != "!!null" {
			if err = visit.yaml(root, 0); err != nil {
				return err
			}
		}
	}
}

// object passes over other kinds, but not a mistyped one. A missing kind is what
// half a List looks like, since kubectl prints a List's kind last.
func (visit visitor) object(gs *gameServer, line int) error {
	switch {
	case gs.Kind == "":
		return fmt.Errorf("line %d: kind is missing: want a GameServer or a List", line)
	case is(gs.Kind, "GameServer"):
		return visit(gs, line)
	case gs.APIVersion == "agones.dev/v1" && !is(gs.Kind, "Fleet", "GameServerSet"):
		return fmt.Errorf("line %d: kind: %w", line, value.Bad(gs.Kind, "GameServer, Fleet or GameServerSet"))
	}
	return nil
}

func isList(kind string) bool { return strings.HasSuffix(strings.ToLower(kind), "list") }

func (visit visitor) yaml(node *yaml.Node, depth int) error {
	var doc struct {
		Object gameServer `yaml:",inline"`
		Items  yaml.Node  `yaml:"items"`
	}
	items := node
	if node.Kind != yaml.SequenceNode {
		err := node.Decode(&doc)
		if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
			doc.Object.flaw = yamlFlaw(wrong.Errors[0])
		} else if err != nil {
			return fmt.Errorf("line %d: %w", node.Line, err)
		}
		if doc.Object.flaw != nil && (doc.Object.Kind == "" || isList(doc.Object.Kind)) {
			return doc.Object.flaw
		}
		if items = &doc.Items; !isList(doc.Object.Kind) {
			if !items.IsZero() && doc.Object.Kind != "" {
				return fmt.Errorf("line %d: kind: %w", node.Line, value.Bad(doc.Object.Kind, "List"))
			}
			return visit.object(&doc.Object, node.Line)
		}
	}
	if depth > 1 || items.Kind != yaml.SequenceNode && items.ShortTag() != "!!null" {
		return fmt.Errorf("line %d: want a list of GameServers", items.Line)
	}
	for i, item := range items.Content {
		if err := visit.yaml(item, depth+1); err != nil {
			return err
		}
		items.Content[i] = nil // let a long List's tree go as its servers come
	}
	return nil
}

// yamlFlaw rewords the library's message, which names Go types and may quote a token.
func yamlFlaw(message string) error {
	line, _, wrongType := strings.Cut(message, ": cannot unmarshal ")
	if !wrongType {
		return errors.New(message)
	}
	want := "a mapping"
	if into := message[strings.LastIndex(message, " into ")+len(" into "):]; strings.HasPrefix(into, "[]") {
		want = "a list"
	} else if into == "string" || into == "agones.scalar" {
		want = "a single value"
	}
	return fmt.Errorf("%s: want %s", line, want)
}

func decodeJSONFile(data []byte, visit visitor) error {
	line, counted := 1, 0
	// lineOf returns the line of the first value from offset on.
	lineOf := func(offset int64) int {
		start := max(counted, len(data)-len(bytes.TrimLeft(data[offset:], ", \t\r\n")))
		line, counted = line+bytes.Count(data[counted:start], []byte("\n")), start
		return line
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	for len(bytes.TrimSpace(data[dec.InputOffset():])) > 0 {
		start := dec.InputOffset()
		startLine := lineOf(start)
		var refused error
		list, err := decodeJSONList(dec, func(gs *gameServer, after int64) error {
			refused = visit.object(gs, lineOf(after))
			return refused
		})
		switch {
		case refused != nil:
			return refused
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("line %d: the JSON ends too early", lineOf(int64(len(data))))
		case err != nil:
			return fmt.Errorf("line %d, or in the value that starts there: %w", lineOf(dec.InputOffset()), err)
		case !isList(list.kind):
			whole := data[start:dec.InputOffset()]
			gs, _ := decodeJSON(func(v any) error { return json.Unmarshal(whole, v) }) // its syntax is good
			if err := visit.object(gs, startLine); err != nil {
				return err
			}
		}
	}
	return nil
}
