package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// stamped is set by the linker in release builds.
var stamped string

var versionCommand = command{
	name:    "version",
	summary: "Print the version",
	declare: func(*flagSet) func([]string) error {
		return func([]string) error {
			_, err := fmt.Printf("postern %s (%s, %s/%s)\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		}
	},
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && stamped == "" {
		return info.Main.Version
	}
	return stamped
}
