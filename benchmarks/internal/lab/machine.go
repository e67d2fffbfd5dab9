//go:build linux

package lab

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
)

// Machine describes the hardware and the kernel.
func Machine() string {
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	model, kind := runtime.GOARCH, "CPUs"
	if found := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpus); found != nil {
		model = string(found[1])
	}
	if strings.Contains(string(cpus), " hypervisor") {
		kind = "virtual CPUs"
	}
	linux, _, _ := strings.Cut(strings.TrimSpace(string(release)), "-")
	return fmt.Sprintf("%s (%d %s), Linux %s, %s", model, runtime.NumCPU(), kind, linux, runtime.Version())
}
