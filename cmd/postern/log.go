package main

import (
	"log/slog"
	"os"

	"golang.org/x/term"
)

type logFlags struct {
	format, level string
}

func (l *logFlags) declare(f *flagSet) {
	one(f, &l.format, "log-format", "auto", oneOf("auto", "json", "plain", "pretty"), "`auto|json|plain`; auto is plain on a terminal, else JSON; pretty means plain")
	one(f, &l.level, "log-level", "info", oneOf("debug", "info", "warn", "error"), "`debug|info|warn|error`")
}

// logger also becomes the default one, for libraries.
func (l *logFlags) logger() *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(l.level)) // checked by the flag
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if l.format == "json" || l.format == "auto" && !term.IsTerminal(int(os.Stderr.Fd())) {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	slog.SetDefault(slog.New(handler))
	return slog.Default()
}
