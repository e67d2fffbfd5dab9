package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/postern-proxy/postern/internal/value"
)

// flagSet adds to pflag what every command shares: help in groups, the
// environment, and values that are checked by package value.
type flagSet struct {
	*pflag.FlagSet
	groups []flagGroup
	// fallbacks names a second variable for some flags.
	fallbacks map[string]string
}

type flagGroup struct {
	title string
	first int // how many flags were declared before it
}

func newFlagSet() *flagSet {
	f := &flagSet{FlagSet: pflag.NewFlagSet("", pflag.ContinueOnError)}
	f.SortFlags, f.Usage = false, func() {}
	return f
}

// group puts the flags that are declared next under a title in the help.
func (f *flagSet) group(title string) {
	f.groups = append(f.groups, flagGroup{title, len(f.declared())})
}

func (f *flagSet) declared() (flags []*pflag.Flag) {
	f.VisitAll(func(flag *pflag.Flag) { flags = append(flags, flag) })
	return flags
}

func (f *flagSet) help() (text string) {
	flags := f.declared()
	if len(flags) > 0 {
		text = "\nEvery flag also reads the environment: --some-flag is POSTERN_SOME_FLAG.\n"
	}
	for i := len(f.groups) - 1; i >= 0; i-- {
		group, members := f.groups[i], newFlagSet()
		for _, flag := range flags[group.first:] {
			members.AddFlag(flag)
		}
		text = fmt.Sprintf("\n%s:\n%s%s", group.title, members.FlagUsagesWrapped(110), text)
		flags = flags[:group.first]
	}
	return text
}

// parse reads the arguments, then the environment for the flags that they leave out.
func (f *flagSet) parse(args []string) error {
	if err := f.refuseOneDash(args); err != nil {
		return err
	}
	err := f.ParseAll(args, func(flag *pflag.Flag, typed string) error {
		return f.set(flag, "--"+flag.Name, typed)
	})
	for _, flag := range f.declared() {
		own := "POSTERN_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		for _, name := range []string{own, f.fallbacks[flag.Name]} {
			if typed := os.Getenv(name); err == nil && !flag.Changed && typed != "" && !isServiceLink(flag, typed) {
				err = f.set(flag, name, typed)
			}
		}
	}
	return err
}

// isServiceLink spots POSTERN_PORT=tcp://..., which Kubernetes gives to every
// pod beside a Service named postern.
func isServiceLink(flag *pflag.Flag, typed string) bool {
	return strings.HasSuffix(flag.Name, "port") && strings.Contains(typed, "://")
}

func (f *flagSet) set(flag *pflag.Flag, where, typed string) error {
	if err := f.Set(flag.Name, typed); err != nil {
		return fmt.Errorf("%s: %w", where, errors.Unwrap(err))
	}
	return nil
}

// parsed is a flag whose text goes through a function.
type parsed struct {
	text, placeholder string
	set               func(string) error
}

func (p *parsed) String() string         { return p.text }
func (p *parsed) Type() string           { return p.placeholder }
func (p *parsed) Set(typed string) error { return p.set(typed) }

// one declares a flag with a single value. The name is "long" or "long,s", an
// empty preset leaves the zero value, and usage names the value in `backquotes`:
// in its sentence, or before it and a colon.
func one[T any](f *flagSet, into *T, name, preset string, parse func(string) (T, error), usage string) {
	flag := &parsed{text: preset, set: func(typed string) (err error) {
		*into, err = parse(typed)
		return err
	}}
	if preset != "" {
		if err := flag.set(preset); err != nil {
			panic(err)
		}
	}
	if placeholder, rest, found := strings.Cut(usage, "`: "); found && strings.HasPrefix(usage, "`") {
		flag.placeholder, usage = placeholder[1:], rest
	}
	long, short, _ := strings.Cut(name, ",")
	f.VarP(flag, long, short, usage)
}

// many declares a flag that may be repeated, or hold a comma-separated list.
func many[T any](f *flagSet, into *[]T, name string, parse func(string) (T, error), usage string) {
	one(f, into, name, "", func(typed string) ([]T, error) {
		list := *into
		for item := range strings.SplitSeq(typed, ",") {
			v, err := parse(strings.TrimSpace(item))
			if err != nil {
				return nil, err
			}
			list = append(list, v)
		}
		return list, nil
	}, usage)
}

func text(typed string) (string, error) {
	if typed == "" {
		return "", errors.New("the value is empty")
	}
	return typed, nil
}

var between, oneOf = value.Between, value.OneOf

func atLeast(low time.Duration) func(string) (time.Duration, error) {
	return func(typed string) (time.Duration, error) {
		d, err := time.ParseDuration(typed)
		if err != nil || d < low {
			return 0, value.Bad(typed, fmt.Sprintf("a duration such as 30s or 5m, at least %v", low))
		}
		return d, nil
	}
}

func ipAddress(typed string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(strings.Trim(typed, "[]"))
	if err != nil {
		return addr, value.Bad(typed, "an IP address")
	}
	return addr.Unmap(), nil
}

// metricsPrefix leaves go_ and process_ to the runtime's own series.
func metricsPrefix(typed string) (string, error) {
	prefix := strings.TrimSuffix(typed, "_")
	if !regexp.MustCompile(`^[A-Za-z]\w*$`).MatchString(prefix) || prefix == "go" || prefix == "process" {
		return "", value.Bad(typed, "a letter, then letters, digits or _, and neither go nor process")
	}
	return prefix, nil
}

func hostPort(typed string) (string, error) {
	host, port, err := value.HostPort(typed)
	return net.JoinHostPort(host, strconv.Itoa(int(port))), err
}
