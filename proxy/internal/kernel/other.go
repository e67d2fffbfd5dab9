//go:build !linux

package kernel

import "errors"

// Start fails.
func Start(Config) (Forwarder, error) {
	return nil, errors.New("the kernel datapath needs Linux: use --datapath portable")
}
