package main

import (
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/postern-proxy/postern/internal/value"
)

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
