package report

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A Page is a Markdown file with a pair of markers for each scenario:
//
//	<!-- bench:NAME -->
//	<!-- /bench:NAME -->
//
// Its plots go into the folder plots beside it.
type Page string

// Check reports whether the page has a place for a scenario.
func (p Page) Check(name string) error {
	_, _, err := p.around(name)
	return err
}

// Write replaces what stands between a scenario's markers.
func (p Page) Write(name string, s *Section) error {
	before, after, err := p.around(name)
	if err != nil {
		return err
	}
	var images string
	for _, plot := range s.plots {
		link := "plots/" + plot.Name + ".svg"
		path := filepath.Join(filepath.Dir(string(p)), link)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(plot.svg()), 0o644); err != nil {
			return err
		}
		images += fmt.Sprintf("![%s](%s)\n\n", plot.Title, link)
	}
	return os.WriteFile(string(p), []byte(before+"\n\n"+images+s.String()+"\n"+after), 0o644)
}

// around returns the page up to and from the markers, inclusive.
func (p Page) around(name string) (before, after string, err error) {
	text, err := os.ReadFile(string(p))
	if err != nil {
		return "", "", err
	}
	opening, closing := "<!-- bench:"+name+" -->", "<!-- /bench:"+name+" -->"
	before, rest, _ := strings.Cut(string(text), opening)
	_, after, found := strings.Cut(rest, closing)
	if !found {
		return "", "", fmt.Errorf("%s has no place for these results: add the lines %s and %s", p, opening, closing)
	}
	return before + opening, closing + after, nil
}
