package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/postern-proxy/postern/internal/value"
)

// parse reads the arguments, then the environment for the flags that they leave out.
func parse(flags *pflag.FlagSet, args []string) error {
	set := func(flag *pflag.Flag, where, typed string) error {
		flag.Changed = true
		// Not flags.Set, whose error would quote a token.
		if err := flag.Value.Set(typed); err != nil {
			return fmt.Errorf("%s: %w", where, err)
		}
		return nil
	}
	err := flags.ParseAll(args, func(flag *pflag.Flag, typed string) error { return set(flag, "--"+flag.Name, typed) })
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var names []string
		flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		err = fmt.Errorf("%w%s", err, didYouMean(unknown.GetSpecifiedName(), "--", names))
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "POSTERN_LOAD_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if typed := os.Getenv(name); err == nil && !flag.Changed && typed != "" {
			err = set(flag, name, typed)
		}
	})
	if err != nil {
		return usageError{err}
	}
	return nil
}

func didYouMean(typed, dashes string, names []string) string {
	if nearest, found := value.Nearest(typed, names...); found {
		return " (did you mean " + dashes + nearest + "?)"
	}
	return ""
}

// option declares a flag whose text, and preset, go through a function.
func option[T any](flags *pflag.FlagSet, name, short, preset string, parse func(string) (T, error), usage string) *T {
	into := new(T)
	set := func(typed string) (err error) {
		*into, err = parse(typed)
		return err
	}
	if err := set(preset); err != nil {
		panic(err)
	}
	flags.FuncP(name, short, usage+" (default "+preset+")", set)
	return into
}

var between, oneOf = value.Between, value.OneOf

func upToADay(typed string) (time.Duration, error) {
	d, err := time.ParseDuration(typed)
	if err != nil || d <= 0 || d > 24*time.Hour {
		return 0, value.Bad(typed, "a time such as 30s or 5m, up to 24h")
	}
	return d, nil
}

func percent(typed string) (float64, error) {
	if share, err := strconv.ParseFloat(strings.TrimSuffix(typed, "%"), 64); err == nil && share >= 0 && share <= 100 {
		return share, nil
	}
	return 0, value.Bad(typed, "a number from 0 to 100")
}

func hostPort(typed string) (string, error) {
	_, _, err := value.HostPort(typed)
	return typed, err
}
