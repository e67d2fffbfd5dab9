//go:build !linux

package proxy

func enterWorld() (leave func()) { return func() {} }
