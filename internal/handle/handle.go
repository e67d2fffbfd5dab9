// Package handle shortens a server's name to what fits in a ticket.
package handle

import "crypto/sha256"

// Handle is the start of the SHA-256 of NAMESPACE/NAME. It only finds a server:
// a ticket's MAC covers the whole name, so a collision admits no one.
type Handle [7]byte

// Of returns a server's handle.
func Of(namespace, name string) Handle {
	sum := sha256.Sum256([]byte(namespace + "/" + name))
	return Handle(sum[:])
}
