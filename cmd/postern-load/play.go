package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/postern-proxy/postern/cmd/postern-load/internal/load"
	"github.com/postern-proxy/postern/internal/value"
)

const (
	maxSize     = 65_507 - value.MaxToken // what a datagram holds beside any token
	maxMessages = 2_000_000_000           // a run keeps a bit for each
)

func play(flags *pflag.FlagSet) func(context.Context, io.Writer, io.Writer) error {
	protocol := option(flags, "protocol", "", "udp", oneOf("udp", "tcp"), "`udp|tcp`")
	players := option(flags, "players", "n", "10", between(1, load.MaxPlayers), "`N` players, each with its own socket")
	rate := option(flags, "tick-rate", "r", "30", between(1, 10_000), "`N` messages a second from each player")
	size := option(flags, "size", "s", "100", between(load.MinSize, maxSize), "`BYTES` in a message, without the token")
	duration := option(flags, "duration", "d", "10s", upToADay, "`TIME` to play")
	var tokens []string
	flags.FuncP("token", "t", "routing token in `BASE64`; repeat it or use commas, and players take them in turn", func(list string) error {
		for typed := range strings.SplitSeq(list, ",") {
			token, err := value.Token(typed)
			if err != nil {
				return err
			}
			tokens = append(tokens, token)
		}
		return nil
	})
	tokenAt := option(flags, "token-at", "", "suffix", oneOf("suffix", "prefix"), "`suffix|prefix` of each datagram; a TCP stream starts with it")
	timeout := option(flags, "timeout", "", "2s", upToADay, "`TIME` to wait for a TCP connection, and for the last echoes")
	maxLoss := option(flags, "max-loss", "", "100", percent, "exit 1 if more than this `PERCENT` is lost")
	output := option(flags, "output", "o", "text", oneOf("text", "json"), "`text|json`")

	return func(ctx context.Context, stdout, stderr io.Writer) error {
		if flags.NArg() != 1 {
			return usageError{errors.New("give one address to play on, as HOST:PORT")}
		}
		address, err := hostPort(flags.Arg(0))
		if err != nil {
			return usageError{err}
		}
		tick := time.Second / time.Duration(*rate)
		messages := max(int(*duration/tick), 1)
		if messages > maxMessages / *players {
			return usageError{fmt.Errorf("--players × --tick-rate × --duration is over the limit of %d messages", maxMessages)}
		}
		game, err := load.Connect(ctx, load.Options{
			Network: *protocol, Address: address, Players: *players, Tick: tick, Messages: messages,
			Size: *size, Tokens: tokens, TokenFirst: *tokenAt == "prefix", Timeout: *timeout,
		})
		if err != nil {
			return err
		}
		result := playWithProgress(ctx, game, stderr)
		if *output == "json" {
			err = json.NewEncoder(stdout).Encode(result)
		} else {
			_, err = io.WriteString(stdout, describe(result))
		}
		return errors.Join(err, judge(result, *maxLoss))
	}
}

func playWithProgress(ctx context.Context, game *load.Game, progress io.Writer) load.Result {
	done := make(chan load.Result)
	go func() { done <- game.Play(ctx) }()
	for start, ticks := time.Now(), time.Tick(time.Second); ; {
		select {
		case result := <-done:
			return result
		case <-ticks:
			soFar := game.Result()
			fmt.Fprintf(progress, "%6v  sent %d, received %d\n", time.Since(start).Round(time.Second), soFar.Sent, soFar.Received)
		}
	}
}

func describe(r load.Result) string {
	text := fmt.Sprintf("players     %d over %s\nsent        %d\nreceived    %d\nlost        %d (%.3f%%)\nreordered   %d\nduplicated  %d\ndamaged     %d\n",
		r.Players, strings.ToUpper(r.Protocol), r.Sent, r.Received, r.Lost, r.LossPercent, r.Reordered, r.Duplicated, r.Damaged)
	if t := r.RoundTrip; t != nil {
		text += fmt.Sprintf("round trip  p50 %.3f ms, p99 %.3f ms, p99.9 %.3f ms, max %.3f ms\n", t.P50, t.P99, t.P999, t.Max)
	}
	if r.Errors > 0 {
		text += fmt.Sprintf("errors      %d, the first: %s\n", r.Errors, r.FirstError)
	}
	return text
}

func judge(r load.Result, maxLoss float64) error {
	switch {
	case r.Damaged > 0:
		return fmt.Errorf("%d replies were not what was sent: is the server 'postern-load echo', and does the proxy remove exactly the token?", r.Damaged)
	case r.Received == 0:
		return errors.New("nothing came back: check the address, --token and --token-at, and that the server is 'postern-load echo'")
	case r.LossPercent > maxLoss:
		return fmt.Errorf("%.3f%% was lost, which is more than --max-loss", r.LossPercent)
	}
	return nil
}
