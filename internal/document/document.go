// Package document reads YAML and JSON that people wrote, and says where it is wrong.
//
// Reading a [Node] never fails. A bad value is reported to its [File] and read
// as the zero value, so that one pass finds every problem:
//
//	file := document.Parse(name, data)
//	for _, root := range file.Documents {
//		root.Only("host", "port")
//		port := root.Need("port").Int(1, 65535)
//	}
//	err := file.Err()
package document

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// The limits of one file.
const (
	// MaxSize bounds the file in bytes, and also what its aliases add to it.
	MaxSize = 16 << 20
	// MaxDepth bounds how deeply lists and mappings nest.
	MaxDepth = 100
	// MaxProblems bounds how many problems of each severity are kept.
	MaxProblems = 1000
)

// File is a parsed file, and the problems found in it.
type File struct {
	// Documents holds the root of each document that is not empty.
	Documents []Node

	name     string
	data     []byte
	lines    [][]byte // of data, once they are needed
	survey   survey
	problems Problems
	seen     map[Problem]bool
	reported map[Severity]int
}

// Parse reads UTF-8, or UTF-16 with a byte order mark. It stops at a syntax
// error or a limit, and keeps the documents before that.
func Parse(name string, data []byte) *File {
	f := &File{name: name, data: data, survey: survey{anchors: map[*yaml.Node]extent{}},
		seen: map[Problem]bool{}, reported: map[Severity]int{}}
	if len(data) > MaxSize {
		f.Errorf("larger than the limit of %d bytes", MaxSize)
		return f
	}
	f.Documents, _ = f.parse(data, origin{})
	return f
}

func (f *File) parse(data []byte, from origin) (documents []Node, complete bool) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return documents, true
		} else if err != nil {
			p := syntaxProblem(err)
			p.Line, p.Column = from.place(p.Line, p.Column)
			p.Path, p.Message = from.path.String(), p.Message+syntaxHint(data, from)
			f.report(p)
			return documents, false
		}
		from.move(&doc)
		root := Node{file: f}.child(doc.Content[0], from.path)
		if _, ok := f.survey.measure(root, doc.Content[0], 0); !ok {
			return documents, false
		}
		if root.Present() {
			documents = append(documents, root)
		}
	}
}

var (
	syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	// The library counts lines from 0 in these errors, and from 1 in the others.
	grammarError = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
	syntaxHints  = map[string]string{
		"found character that cannot start any token":    " (indent with spaces, not tabs; remove a ``` fence; quote a value that starts with @, % or `)",
		"mapping values are not allowed in this context": " (check the indentation, and that a plain space, not a no-break one, follows each key's colon here and above)",
	}
)

// syntaxProblem takes the line out of the library's text. It gives no column.
func syntaxProblem(err error) Problem {
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	message := "not valid YAML or JSON: " + parts[2] + syntaxHints[parts[2]]
	if grammarError.MatchString(parts[2]) {
		line++
		message += " (check the indentation and brackets from this line on)"
	}
	return Problem{Line: max(line, 1), Column: 1, Severity: Error, Message: message}
}
