// Command postern-load tests a deployment with simulated players.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/pflag"
)

const usage = `Test a Postern deployment with simulated players.

Usage:
  postern-load echo [flags]             answer in place of a game server
  postern-load play HOST:PORT [flags]   send players' traffic; report loss and delay

Run 'postern-load COMMAND --help' for a command's flags.
`

// A command declares its flags, and returns what to run once they are parsed.
type command func(*pflag.FlagSet) func(ctx context.Context, stdout, stderr io.Writer) error

var commands = map[string]command{"echo": echo, "play": play}

// usageError is a mistake on the command line, as opposed to a failure.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends it at once
	os.Exit(dispatch(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func dispatch(ctx context.Context, args []string, stdout, stderr io.Writer) (exitCode int) {
	if len(args) > 0 && (args[0] == "help" || args[0] == "-h" || args[0] == "--help") {
		fmt.Fprint(stdout, usage)
		return 0
	}
	if len(args) == 0 {
		fmt.Fprint(stderr, usage)
		return 2
	}
	if commands[args[0]] == nil {
		fmt.Fprintf(stderr, "postern-load: unknown command %q%s\n\n%s", args[0], didYouMean(args[0], "", slices.Sorted(maps.Keys(commands))), usage)
		return 2
	}
	flags := pflag.NewFlagSet(args[0], pflag.ContinueOnError)
	flags.SortFlags, flags.Usage = false, func() {}
	run := commands[args[0]](flags)
	err := parse(flags, args[1:])
	if err == nil {
		err = run(ctx, stdout, stderr)
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, pflag.ErrHelp):
		fmt.Fprintf(stdout, "%s\nFlags of %s (--some-flag also reads POSTERN_LOAD_SOME_FLAG):\n%s", usage, args[0], flags.FlagUsages())
		return 0
	}
	fmt.Fprintf(stderr, "postern-load %s: %v\n", args[0], err)
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(stderr, "Run 'postern-load %s --help' for usage.\n", args[0])
		return 2
	}
	return 1
}
