package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/postern-proxy/postern/internal/value"
)

const maxSuggestions = 4

func suggestCommand(typed string) string {
	var names []string
	for _, c := range commands {
		names = append(names, c.name)
	}
	return didYouMean(typed, "", names)
}

// explain adds to the error for an unknown flag what the user may have meant.
func (f *flagSet) explain(err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	typed := unknown.GetSpecifiedName()
	var names []string
	for _, flag := range f.declared() {
		if !flag.Hidden {
			names = append(names, flag.Name)
		}
	}
	hint := didYouMean(typed, "--", names)
	if owners := commandsWith(typed); len(owners) > 0 {
		hint = " (it goes after postern " + strings.Join(owners, " or ") + ")"
	}
	return explainDotted(fmt.Errorf("%w%s", err, hint))
}

func commandsWith(flag string) (names []string) {
	for _, c := range commands {
		f := newFlagSet()
		if c.declare(f); f.Lookup(flag) != nil {
			names = append(names, c.name)
		}
	}
	return names
}

// didYouMean offers the name that typed misspells, or else the few that contain it.
func didYouMean(typed, dashes string, names []string) string {
	var offers []string
	for _, name := range names {
		if strings.Contains(name, typed) {
			offers = append(offers, name)
		}
	}
	if nearest, found := value.Nearest(typed, names...); found {
		offers = []string{nearest}
	}
	if len(offers) == 0 || len(offers) > maxSuggestions {
		return ""
	}
	return " (did you mean " + dashes + strings.Join(offers, " or "+dashes) + "?)"
}

// refuseOneDash keeps -namespace from being read as -n amespace.
func (f *flagSet) refuseOneDash(args []string) error {
	for _, arg := range args {
		if arg == "--" {
			break
		}
		typed, _, _ := strings.Cut(arg, "=")
		if name, dashed := strings.CutPrefix(typed, "-"); dashed && f.Lookup(name) != nil {
			return fmt.Errorf("unknown flag: %s (did you mean -%[1]s?)", typed)
		}
	}
	return nil
}
