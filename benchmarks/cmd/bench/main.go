//go:build linux

// Command bench measures Postern beside its peers: see docs/benchmarks.md.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/postern-proxy/postern/benchmarks/internal/lab"
	"github.com/postern-proxy/postern/benchmarks/internal/peer"
	"github.com/postern-proxy/postern/benchmarks/internal/report"
	"github.com/postern-proxy/postern/benchmarks/internal/scenario"
)

// The pages that a run updates.
const results = report.Page("docs/benchmarks.md")

var summaries = []string{"docs/performance.md", "README.md"}

// A plan is what the command line asks for.
type plan struct {
	scenarios []scenario.Scenario
	options   scenario.Options
	write     bool // the pages, as well as printing
}

func main() {
	p, err := parse(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if err := p.run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string) (p plan, err error) {
	o := &p.options
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	scenarios := flags.StringSliceP("scenarios", "s", nil, "`NAMES` of the scenarios to run (default all)")
	peers := flags.StringSliceP("peers", "p", nil, "`NAMES` of the peers to run (default all that are installed)")
	flags.DurationVarP(&o.Duration, "duration", "d", 2*time.Second, "`TIME` that each peer gets for each figure")
	flags.IntSliceVar(&o.Sessions, "sessions", nil, "`NUMBERS` of sessions, in place of each scenario's own")
	flags.IntVar(&o.Window, "window", 128, "`N` round trips in flight in a closed loop")
	flags.StringVar(&o.Setup.PosternPath, "postern", "bin/postern", "`PATH` of the binary to measure, with postern-connect beside it")
	flags.StringVar(&o.Setup.BaselinePath, "baseline", "", "`PATH` of another postern, which joins udp, edge-sidecar, dscp, new-sessions, flood and tcp-beside-udp as a peer")
	extra := flags.String("postern-flags", "", "more `FLAGS` for postern proxy")
	flags.BoolVar(&p.write, "write", true, "update the manual's figures; off by default with any option but --scenarios and --baseline")
	flags.SortFlags, flags.Usage = false, func() { usage(flags) }
	if err := flags.Parse(args); err != nil {
		return p, err
	}
	switch {
	case flags.NArg() > 0:
		return p, fmt.Errorf("unexpected argument %q: did you mean --scenarios?", flags.Arg(0))
	case o.Window < 1 || o.Duration <= 0:
		return p, errors.New("--window and --duration must be above 0")
	case slices.ContainsFunc(o.Sessions, func(n int) bool { return n < 1 || n > 250_000 }):
		return p, errors.New("--sessions must be from 1 to 250000")
	}
	o.Setup.PosternFlags, o.Progress = strings.Fields(*extra), os.Stderr
	flags.Visit(func(given *pflag.Flag) {
		if given.Name != "scenarios" && given.Name != "baseline" && !flags.Changed("write") {
			p.write = false
		}
	})
	if o.Peers, err = choose("peer", *peers, peer.All, func(p *peer.Peer) string { return p.Name }); err != nil {
		return p, err
	}
	p.scenarios, err = choose("scenario", *scenarios, scenario.All, func(s scenario.Scenario) string { return s.Name })
	return p, err
}

func usage(flags *pflag.FlagSet) {
	fmt.Printf("Measure Postern beside its peers. Needs root.\n\n%s\nScenarios:\n", flags.FlagUsages())
	for _, s := range scenario.All {
		fmt.Printf("  %-16s %s\n", s.Name, s.About)
	}
	fmt.Print("\nPeers:\n ")
	for _, p := range peer.All {
		fmt.Print(" ", p.Name)
	}
	fmt.Println()
}

// choose returns the items that are wanted, or all if none is.
func choose[T any](kind string, wanted []string, all []T, name func(T) string) ([]T, error) {
	if len(wanted) == 0 {
		return all, nil
	}
	var chosen []T
	for _, want := range wanted {
		n := slices.IndexFunc(all, func(item T) bool { return name(item) == want })
		if n < 0 {
			return nil, fmt.Errorf("there is no %s %q: --help lists them", kind, want)
		}
		chosen = append(chosen, all[n])
	}
	return chosen, nil
}

func (p plan) run() (err error) {
	setup := &p.options.Setup
	if os.Geteuid() != 0 {
		return errors.New("needs root, to make network namespaces")
	}
	if setup.Core, err = lab.Claim(); err != nil {
		return err
	}
	if setup.TempDir, err = os.MkdirTemp("", "postern-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(setup.TempDir)

	// Namespaces and peers end with this process, so returning is all it takes.
	interrupted, done := make(chan os.Signal, 1), make(chan error, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	go func() {
		var failures []error
		for _, s := range p.scenarios {
			if err := p.runOne(s); err != nil {
				fmt.Printf("Failed: %v\n\n", err)
				failures = append(failures, fmt.Errorf("%s: %w", s.Name, err))
			}
		}
		done <- errors.Join(failures...)
	}()
	select {
	case <-interrupted:
		return errors.New("interrupted")
	case err := <-done:
		return err
	}
}

func (p plan) runOne(s scenario.Scenario) error {
	fmt.Printf("## %s: %s\n", s.Name, s.About)
	if p.write {
		if err := results.Check(s.Name); err != nil {
			return err
		}
	}
	start := time.Now()
	section, err := s.Run(p.options)
	if err != nil {
		return err
	}
	fmt.Fprintf(p.options.Progress, "  took %v\n", time.Since(start).Round(time.Second))
	fmt.Printf("\n%s\n", section)
	if !p.write {
		return nil
	}
	return errors.Join(results.Write(s.Name, section), report.Summarise(section, summaries...))
}
