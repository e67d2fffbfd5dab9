package value

import (
	"fmt"
	"strings"
	"testing"
)

func TestEveryBadPortGetsTheSameWords(t *testing.T) {
	for _, typed := range []string{"0", "-1", "65536", "222935", "33332229357", strings.Repeat("9", 40), "77.5", "http"} {
		want := fmt.Sprintf("%q is not valid: want a whole number from 1 to 65535", typed)
		if _, err := Port(typed); err == nil || err.Error() != want {
			t.Errorf("Port(%s): got %v, want %s", typed, err, want)
		}
		if _, _, err := HostPort("[::1]:" + typed); err == nil || err.Error() != want {
			t.Errorf("HostPort(%s): got %v, want %s", typed, err, want)
		}
	}
}

func TestToken(t *testing.T) {
	if token, err := Token(" NDU2\r\n"); token != "456" || err != nil {
		t.Errorf("got %q, %v", token, err)
	}
	for _, typed := range []string{"secret!", "", strings.Repeat("secret00", 200)} {
		if _, err := Token(typed); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("Token(%.20q): got %v, want an error that hides the token", typed, err)
		}
	}
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"7777", "[::1]:7777", "a.example:0", "10.0.0.1/8", "::ffff:10.0.0.0/104", "20000-20999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		if _, port, err := HostPort(typed); err == nil && port == 0 {
			t.Error("port 0")
		}
		if low, high, err := PortRange(typed); err == nil && (low == 0 || low > high) {
			t.Errorf("the ports %d to %d", low, high)
		}
		// Addresses are compared unmapped, so a mapped block would match none.
		if block, err := Prefix(typed); err == nil && !block.Contains(block.Addr().Unmap()) {
			t.Errorf("%v does not hold its own first address", block)
		}
	})
}
