//go:build !linux

package tcp

var pump = copyPortable
