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
