//go:build !race

package ticket_test

import "testing"

// Under the race detector, sync.Pool forgets at random.
func TestVerifyAllocatesNothing(t *testing.T) {
	k := keys(1, 2)
	good := mint(k)
	if n := testing.AllocsPerRun(100, func() { valid(k, good); k.Verify(good, "default", "lobby") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
