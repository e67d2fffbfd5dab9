//go:build !linux

package kubetest

import "os/exec"

func dieWithParent(*exec.Cmd) {}
