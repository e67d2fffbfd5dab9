// Package hostname finds the name that a client asks for in a stream's opening.
//
// [TLS] and [Minecraft] are pure functions of the bytes read so far. Each gives
// one of three answers: a name, in lower case and without a final dot; an error;
// or a need above len(b), which means to call again with at least that many
// bytes. A need never lies past the end of a valid opening, nor past [MaxOpening].
package hostname

import (
	"errors"
	"strings"
)

// MaxOpening is the most bytes that may be needed to find a name. A post-quantum
// ClientHello has about 2 KiB, and more if it resumes a session.
const MaxOpening = 32 << 10

const maxName = 253 // as in DNS

// The errors quote nothing that the client sent.
var (
	ErrMalformed = errors.New("the opening is not of this port's protocol")
	ErrNoName    = errors.New("the opening names no host")
	ErrTooLarge  = errors.New("the opening is over the size limit")
)

// more is the answer that asks for the first size bytes.
func more(size int) (name string, need int, err error) {
	if size > MaxOpening {
		return "", 0, ErrTooLarge
	}
	return "", size, nil
}

// found is the answer for a name as the client spelled it.
func found(spelled string) (name string, need int, err error) {
	name = strings.TrimSuffix(spelled, ".")
	unprintable := func(r rune) bool { return r <= ' ' || r > '~' }
	if name == "" || name[len(name)-1] == '.' || len(name) > maxName || strings.ContainsFunc(name, unprintable) {
		return "", 0, ErrNoName
	}
	return strings.ToLower(name), 0, nil
}

// cursor reads fields in turn. Once one is cut short, all come back empty.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(size int) (field []byte) {
	if c.short || size < 0 || size > len(c.rest) {
		c.rest, c.short = nil, true
		return nil
	}
	field, c.rest = c.rest[:size], c.rest[size:]
	return field
}

// number reads a big-endian integer of up to three bytes.
func (c *cursor) number(size int) (n int) {
	for _, b := range c.take(size) {
		n = n<<8 | int(b)
	}
	return n
}

// vector reads a field that follows its length, which takes lengthSize bytes.
func (c *cursor) vector(lengthSize int) cursor {
	field := c.take(c.number(lengthSize))
	return cursor{rest: field, short: c.short}
}
