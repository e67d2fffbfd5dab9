package hostname

import "slices"

// From RFC 8446, sections 4 and 5.1, and RFC 6066, section 3.
const (
	recordHeader    = 5
	handshakeRecord = 22
	majorVersion    = 3
	maxRecord       = 1 << 14

	messageHeader = 4
	clientHello   = 1

	serverNameExtension = 0
	hostNameType        = 0
)

// TLS returns the server name in a ClientHello, which may span many records.
func TLS(b []byte) (name string, need int, err error) {
	var hello []byte
	size := messageHeader // of the hello, as far as is known
	for at := 0; len(hello) < size; {
		// Asking for all that must still come, not just for the next record, keeps
		// the calls few even if each record holds one byte.
		least := at + recordHeader + size - len(hello)
		if len(b) < at+recordHeader || least > MaxOpening {
			return more(least)
		}
		header := cursor{rest: b[at:]}
		kind, version, length := header.number(1), header.number(2), header.number(2)
		if kind != handshakeRecord || version>>8 != majorVersion || length == 0 || length > maxRecord {
			return "", 0, ErrMalformed
		}
		end := at + recordHeader + length
		if len(b) < end || end > MaxOpening {
			return more(max(end, least))
		}
		if fragment := b[at+recordHeader : end]; hello == nil {
			hello = slices.Clip(fragment) // so that appending copies, and spares b
		} else {
			hello = append(hello, fragment...)
		}
		if hello[0] != clientHello {
			return "", 0, ErrMalformed
		}
		message := cursor{rest: hello[1:]}
		size, at = messageHeader+message.number(3), end
	}
	return serverName(cursor{rest: hello[messageHeader:size]})
}

func serverName(hello cursor) (name string, need int, err error) {
	hello.take(2 + 32) // version, random
	hello.vector(1)    // session ID
	hello.vector(2)    // cipher suites
	hello.vector(1)    // compression methods
	if !hello.short && len(hello.rest) == 0 {
		return "", 0, ErrNoName // before TLS 1.3, extensions are optional
	}
	extensions := hello.vector(2)
	for len(extensions.rest) > 0 {
		if kind, data := extensions.number(2), extensions.vector(2); kind == serverNameExtension {
			names := data.vector(2)
			nameType, host := names.number(1), names.vector(2)
			if host.short || nameType != hostNameType {
				return "", 0, ErrMalformed
			}
			return found(string(host.rest))
		}
	}
	if extensions.short {
		return "", 0, ErrMalformed
	}
	return "", 0, ErrNoName
}
