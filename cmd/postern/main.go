// Command postern is the public door of a private game cluster.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// A command declares its flags, and returns what to run once they are parsed.
type command struct {
	name, args, summary string
	examples            string
	declare             func(*flagSet) (run func(args []string) error)
}

var commands = []command{
	proxyCommand,
	agentCommand,
	endpointsCommand,
	ticketCommand,
	validateCommand,
	qcmpCommand,
	versionCommand,
}

// usageError is a mistake on the command line, as opposed to a failure.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func main() {
	exitCode := dispatch(os.Args[1:])
	flushLogs()
	os.Exit(exitCode)
}

func dispatch(args []string) (exitCode int) {
	if len(args) == 0 {
		printCommands(os.Stderr)
		return 2
	}
	switch args[0] {
	case "help", "-h", "--help":
		if len(args) > 1 && args[1] != "help" && !strings.HasPrefix(args[1], "-") {
			return dispatch([]string{args[1], "--help"})
		}
		printCommands(os.Stdout)
		return 0
	case "-V", "--version":
		return dispatch([]string{"version"})
	}
	args, err := commandFirst(args)
	if err != nil {
		return report("postern", err)
	}
	for _, c := range commands {
		if c.name == args[0] {
			return report("postern "+c.name, c.run(args[1:]))
		}
	}
	return report("postern", unknownCommand(args[0]))
}

func (c command) run(args []string) error {
	flags := newFlagSet()
	run := c.declare(flags)
	switch err := flags.parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		c.printHelp(flags)
		return nil
	case err != nil:
		return usageError{flags.explain(err)}
	case c.args == "" && flags.NArg() > 0:
		return usagef("unexpected argument %q", flags.Arg(0))
	}
	return run(flags.Args())
}

func report(who string, err error) (exitCode int) {
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "%s: %v\n", who, err)
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", who)
		return 2
	}
	return 1
}

func printCommands(w io.Writer) {
	fmt.Fprint(w, "Postern relays players' UDP and TCP to Agones game servers.\n\nUsage: postern COMMAND [flags]\n\n")
	for _, c := range commands {
		fmt.Fprintf(w, "  %-10s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, firstSteps)
}

const firstSteps = `
First steps, with a kubeconfig for your cluster:
  # See which address each GameServer would be reached at
  postern endpoints --address-type InternalIP

  # Relay to them, by the 16-byte tokens in their annotation quilkin.dev/tokens
  postern proxy --agones --address-type InternalIP --token-suffix 16

  # Then watch http://localhost:8000 for servers, traffic and drops

Run 'postern COMMAND --help' for a command's flags.
`

func (c command) printHelp(flags *flagSet) {
	usage := "postern " + c.name + " " + c.args
	if flags.HasFlags() {
		usage = "postern " + c.name + " [flags] " + c.args
	}
	fmt.Printf("%s.\n\nUsage: %s\n", c.summary, strings.TrimSpace(usage))
	if c.examples != "" {
		fmt.Printf("\nExamples:\n%s\n", strings.Trim(c.examples, "\n"))
	}
	fmt.Print(flags.help())
}
