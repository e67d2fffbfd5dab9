package filters_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-proxy/postern/config"
	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/route"
)

func TestFirewall(t *testing.T) {
	r := newRig(t, `@Firewall, config: {on_write: [], on_read: [
		{action: DENY, sources: [10.9.9.9], ports: [0-65536]},
		{action: ALLOW, sources: [10.0.0.0/8, "fe80::/10", "::ffff:12.0.0.0/104"], ports: [10-20, 65535]}]}`)
	for sender, allowed := range map[string]bool{
		"10.1.1.1:10": true, "10.1.1.1:19": true, "10.1.1.1:20": false, "11.1.1.1:19": false, "10.1.1.1:65535": true,
		"10.9.9.9:65535": false, "[::ffff:10.1.1.1]:19": true, "12.0.0.1:19": true, "[fe80::1%eth0]:19": true, "[::1]:19": false,
	} {
		if got := r.from(sender).read("x"); (got == "x") != allowed {
			t.Errorf("%s: got %s", sender, got)
		}
	}
}

func TestLoadBalancer(t *testing.T) {
	r := newRig(t, "@LoadBalancer")
	same(t, r.read("")+r.read("")+r.read(""), " >A >B >A")
	r.packet.Stream = true
	same(t, r.read("")+r.read(""), " >B >B") // A has no TCP
	r.packet.Routes.Delete(route.ID{Name: "B"})
	same(t, r.read(""), "!protocol_not_offered")
	r.packet.Routes.Delete(route.ID{Name: "A"})
	same(t, r.read(""), "!no_route")

	for _, policy := range []string{"RANDOM", "HASH"} {
		r, toA, moved := newRig(t, "@LoadBalancer, config: {policy: "+policy+"}"), 0, false
		for port := range 1000 {
			first := r.from(fmt.Sprint("10.0.0.1:", 2*port)).read("")
			toA += strings.Count(first, "A")
			moved = moved || r.read("") != first
		}
		if toA < 350 || toA > 650 || moved != (policy == "RANDOM") {
			t.Errorf("%s: %d of 1000 went to A; moved: %v", policy, toA, moved)
		}
	}
}

func TestRateWindowLastsOnePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "@LocalRateLimit, config: {max_packets: 2, period: 1}")
		time.Sleep(700 * time.Millisecond)
		same(t, r.read("1")+r.read("2")+r.read("3"), "12!rate_limited")
		time.Sleep(990 * time.Millisecond)
		same(t, r.read("4"), "!rate_limited")
		time.Sleep(10 * time.Millisecond)
		same(t, r.read("5")+r.read("6")+r.read("7"), "56!rate_limited")
	})
}

func TestRateLimitSenders(t *testing.T) {
	for per, want := range map[string]string{"address": "y-yy-y", "port": "yyyyyy"} {
		r, got := newRig(t, "@LocalRateLimit, config: {max_packets: 1, period: 3600, per: "+per+"}"), ""
		for _, sender := range []string{"10.0.0.1:1", "10.0.0.1:2", "10.0.0.2:1", "[fd00::1]:1", "[fd00::2]:1", "[fd00:0:0:1::1]:1"} {
			got += strings.Replace(r.from(sender).read("y"), "!rate_limited", "-", 1)
		}
		same(t, got, want)
	}
}

func TestAFloodOfSendersFreesNoOneAndLocksNoOneOut(t *testing.T) {
	r := newRig(t, "@LocalRateLimit, config: {max_packets: 2, period: 3600}")
	same(t, r.from("11.0.0.1:1").read("1")+r.read("2"), "12")
	for i := range 600_000 {
		r.packet.From = netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), 1)
		if err := r.Read(r.load("")); err != nil {
			t.Fatalf("sender %d: %v", i, err)
		}
	}
	same(t, r.from("11.0.0.1:1").read("3"), "!rate_limited")
	same(t, r.metric("senders_forgotten_total") >= 600_000-262_144, true)
}

func TestRateLimitCountsAcrossWorkers(t *testing.T) {
	r := newRig(t, "@LocalRateLimit, config: {max_packets: 5001, period: 3600}")
	r.read("")
	var passed atomic.Int64
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for range 5000 {
				if r.Read(&filters.Packet{From: r.packet.From}) == nil {
					passed.Add(1)
				}
			}
		})
	}
	workers.Wait()
	same(t, passed.Load(), 5000)
}

func TestMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Unix(1700000005, 0)))
		r := newRig(t, "@Capture, config: {metadataKey: k, prefix: {size: 8}}", "@Timestamp, config: {metadataKey: k}")
		r.read(unhex("000000006553f100"))
		same(t, r.metric("duration"), 5)
	})
	r := newRig(t, prefix3, matching("k", "{value: abc, "+snappy+"}"))
	same(t, r.read("abc")+r.read("abd")+r.read("abe"), "\x03\x08abc!drop_filter!drop_filter")
	for label, want := range map[string]float64{
		"packets_matched_total": 1, "packets_fallthrough_total": 2, "decompressed_bytes_total": 3, "compressed_bytes_total": 5,
	} {
		same(t, r.metric(label), want)
	}
}

func TestDebugShowsTextButNoToken(t *testing.T) {
	const withheld = "(withheld: may hold a token)"
	nested := matching("k", "{value: h, @Debug}")
	for _, tc := range []struct {
		chain    []string
		in, want string
	}{
		{[]string{"@Debug, config: {id: one}"}, "a\n\x1b[2J\xff\u202e", `a\n\x1b[2J\xff\u202e`},
		{[]string{"@Debug"}, strings.Repeat("x", 5000), strings.Repeat("x", 256)},
		{[]string{suffix3, "@Debug", "@TokenRouter"}, "hi456", "hi"},
		{[]string{"@Debug", bang}, "hi", "hi"},
		{[]string{"@Debug", suffix3}, "hi456", withheld},
		{[]string{prefix3, "@Debug"}, "456hi", withheld},
		{[]string{digits, "@Debug"}, "hi456", withheld},
		{[]string{bang, "@Debug"}, "hi", withheld},
		{[]string{"@Capture, config: {metadataKey: k, prefix: {size: 1, remove: true}}", nested, suffix3}, "hi456", withheld},
	} {
		r := newRig(t, tc.chain...)
		r.read(tc.in)
		var line struct{ Contents, Source string }
		if err := json.Unmarshal([]byte(r.log.String()), &line); err != nil || line.Contents != tc.want || line.Source != "10.1.1.1:19" {
			t.Errorf("%v logged %s (%v), want %q", tc.chain, &r.log, err, tc.want)
		}
	}
}

func TestOpeningOfAStream(t *testing.T) {
	const refused = -1
	for _, tc := range []struct {
		chain []string
		size  int
	}{
		{[]string{bang, snappy}, 0},
		{[]string{snappy, suffix3, "@TokenRouter"}, 3},
		{[]string{suffix3, prefix1}, 4},
		{[]string{bang, suffix3}, 2},
		{[]string{prefix1, matching("k", "{value: 1, "+suffix3+"}, {value: 2, @Drop}")}, 3},
		{[]string{prefix1, matching("k", "{value: 1, "+suffix3+"}, {value: 2, @Pass}")}, refused},
		{[]string{prefix1, matching("k", "{value: 1, "+digits+"}")}, refused},
		{[]string{digits}, refused},
		{[]string{quic2}, refused},
	} {
		if size, err := newRig(t, tc.chain...).Opening(); (err != nil) != (tc.size == refused) || err == nil && size != tc.size {
			t.Errorf("%v: got %d, %v; want %d", tc.chain, size, err, tc.size)
		}
	}
	r := newRig(t, snappy, prefix1, matching("k", "{value: x, "+lz4+"}"))
	r.packet.Stream = true
	same(t, r.read("x"), "x")
}

func TestAMatchThatHoldsAGuardIsOne(t *testing.T) {
	r := newRig(t, matching("k", "{value: 1, @Drop}"), matching("k", "{value: 1, @LocalRateLimit, config: {max_packets: 1}}"))
	same(t, r.list[0].Traits().Role, filters.Router)
	same(t, r.list[1].Traits().Role, filters.Guard)
}

func TestBadSettings(t *testing.T) {
	rule := func(port string) string {
		return "@Firewall, config: {on_write: [], on_read: [{action: ALLOW, sources: [], ports: [" + port + "]}]}"
	}
	for entry, want := range map[string]string{
		"@Decryptor, config: {key: x}":                             "no authentication",
		"@Capture, config: {prefix: {size: 1}, suffix: {size: 1}}": "want exactly one of",
		"@Capture, config: {regex: {pattern: '('}}":                `regex.pattern: "(" is not valid`,
		"@Concatenate, config: {bytes: 'secret!'}":                 "bytes: the value is not valid",
		"@Concatenate, config: {bytes: eHl6, on_raed: APPEND}":     `did you mean "on_read"?`,
		"@Compress, config: {on_read: ZIP, on_write: COMPRESS}":    `"ZIP" is not valid: want one of COMPRESS, DECOMPRESS, DO_NOTHING`,
		rule("20-20"):                        `"20-20" is not valid: want A-B`,
		rule("2229357"):                      `on_read[0].ports[0]: "2229357" is not valid: want a whole number from 1 to 65535`,
		matching("k", "{value: 256, @Pass}"): "from 0 to 255",
		matching("k", "{value: 1, @Capture, config: {prefix: {}}}"): "on_read.branches[0].config.prefix.size: a value is required",
		matching("k", strings.Repeat("{value: 1, @Pass}, ", 1024)):  "more than the limit of 1024 filters",
	} {
		if _, err := config.Parse("c.yaml", file(entry), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s: got %v, want %s", entry, err, want)
		}
	}
}
