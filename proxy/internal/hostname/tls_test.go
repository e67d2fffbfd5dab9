package hostname

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
)

type recorder struct {
	net.Conn
	sent bytes.Buffer
}

func (r *recorder) Write(b []byte) (int, error) { return r.sent.Write(b) }
func (r *recorder) Read([]byte) (int, error)    { return 0, io.EOF }

// goHello returns the message, without its record, with which crypto/tls opens.
func goHello(config *tls.Config) []byte {
	var conn recorder
	_ = tls.Client(&conn, config).Handshake()
	return conn.sent.Bytes()[recordHeader:]
}

func prefixed(lengthSize int, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	length := []byte{byte(len(body) >> 16), byte(len(body) >> 8), byte(len(body))}
	return append(length[3-lengthSize:], body...)
}

func records(message []byte, size int) (stream []byte) {
	for fragment := range slices.Chunk(message, size) {
		stream = append(append(stream, handshakeRecord, 3, 1), prefixed(2, fragment)...)
	}
	return stream
}

// helloWith makes the messages that crypto/tls does not. tail follows the fixed fields.
func helloWith(tail []byte) []byte {
	fixed := slices.Concat([]byte{3, 3}, make([]byte, 32), []byte{0, 0, 4, 0x1a, 0x1a, 0x13, 0x01, 1, 0})
	return append([]byte{clientHello}, prefixed(3, fixed, tail)...)
}

func sni(name string) []byte {
	return append([]byte{0, 0}, prefixed(2, prefixed(2, []byte{hostNameType}, prefixed(2, []byte(name))))...)
}

func grease(size int) []byte { return append([]byte{0x3a, 0x3a}, prefixed(2, make([]byte, size))...) }

func TestTLSFindsTheNameHoweverTheHelloIsSplit(t *testing.T) {
	const host = "arena.play.example"
	for name, hello := range map[string][]byte{
		"post-quantum":  goHello(&tls.Config{ServerName: host, CurvePreferences: []tls.CurveID{tls.X25519MLKEM768}}),
		"TLS 1.2":       goHello(&tls.Config{ServerName: "Arena.Play.Example", MaxVersion: tls.VersionTLS12}),
		"GREASE, a dot": helloWith(prefixed(2, grease(0), grease(300), sni(host+"."), grease(1))),
	} {
		t.Run(name, func(t *testing.T) {
			for _, size := range []int{1, 3, 100, maxRecord} {
				expectName(t, TLS, records(hello, size), host)
			}
			for cut := 1; cut < len(hello); cut++ {
				stream := append(records(hello[:cut], maxRecord), records(hello[cut:], maxRecord)...)
				if got, calls, err := read(t, TLS, stream); got != host || calls > 5 {
					t.Fatalf("records cut at %d: got %q, %v in %d calls", cut, got, err, calls)
				}
			}
		})
	}
	expectName(t, TLS, records(helloWith(prefixed(2, grease(20000), sni(host))), maxRecord), host)
}

func TestTinyRecordsTakeFewCalls(t *testing.T) {
	stream := records(helloWith(prefixed(2, grease(5000), sni("a.example"))), 1)
	if name, calls, err := read(t, TLS, stream); name != "a.example" || calls > maxCalls {
		t.Errorf("got %q, %v in %d calls", name, err, calls)
	}
}

func TestTLSRefusals(t *testing.T) {
	whole := func(message []byte) []byte { return records(message, maxRecord) }
	for name, c := range map[string]struct {
		stream []byte
		want   error
	}{
		"by address":      {whole(goHello(&tls.Config{ServerName: "127.0.0.1"})), ErrNoName},
		"no extensions":   {whole(helloWith(nil)), ErrNoName},
		"a line break":    {whole(helloWith(prefixed(2, sni("a\nb")))), ErrNoName},
		"HTTP":            {[]byte("GET / HTTP/1.1\r\n"), ErrMalformed},
		"a ServerHello":   {whole([]byte{2, 0, 0, 0}), ErrMalformed},
		"an empty record": {[]byte{22, 3, 1, 0, 0, 22, 3, 1, 0, 0}, ErrMalformed},
		"a cut name":      {whole(helloWith(prefixed(2, sni("a.example")[:10]))), ErrMalformed},
		"a cut extension": {whole(helloWith(prefixed(2, grease(9)[:6]))), ErrMalformed},
		"a huge hello":    {whole([]byte{clientHello, 1, 0, 0}), ErrTooLarge},
		"a huge framing":  {records(helloWith(prefixed(2, grease(6000), sni("a"))), 1), ErrTooLarge},
	} {
		if got, _, err := read(t, TLS, c.stream); !errors.Is(err, c.want) {
			t.Errorf("%s: got %q, %v; want %v", name, got, err, c.want)
		}
	}
}

func FuzzTLS(f *testing.F) {
	hello := helloWith(prefixed(2, grease(2), sni("A.example.")))
	fuzz(f, TLS, records(hello, maxRecord), records(hello, 3), records(goHello(&tls.Config{ServerName: "a.example"}), 512))
}
