package kernel

import (
	"errors"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/postern-proxy/postern/proxy/internal/nlconn"
)

// Attributes of a policy rule that are newer than package unix.
const (
	fraDSCP          = 25
	fraFlowLabelMask = 27
	fraDSCPMask      = 30
)

const (
	dscpBits      = 0xfc
	legacyTOSBits = 0x1c // what "tos" compares in an IPv4 rule or route
	// maxMarks bounds the look-ups for one session.
	maxMarks = 64
)

// selectors says how one family's routing tells apart the packets of a single flow.
type selectors struct {
	// marks and classes have a sample of each kind of mark and traffic class that
	// is told apart. Both start with 0.
	marks, classes []uint32
	bySource       bool
	// unpredictable means that samples cannot show where a marked packet goes: there are
	// too many kinds of mark, or a rule reads the flow label, which the stack makes up.
	unpredictable bool
}

// pattern matches the numbers that equal value in the bits of mask.
type pattern struct{ value, mask uint32 }

func (p pattern) matches(n uint32) bool { return (n^p.value)&p.mask == 0 }

// readSelectors goes through a family's policy rules. IPv4 routes can select by TOS too: routeTOS has their values.
func readSelectors(c *nlconn.Conn, family uint8, routeTOS map[uint8]bool) (s selectors, err error) {
	marks, classes := map[pattern]bool{}, map[pattern]bool{}
	tosBits := uint32(dscpBits)
	if family == unix.AF_INET {
		tosBits = legacyTOSBits
		for tos := range routeTOS {
			classes[pattern{uint32(tos), tosBits}] = true
		}
	}
	err = c.Dump(unix.RTM_GETRULE, func(message []byte) {
		header, rule := parseRoute(message)
		if mask := rule.number(unix.FRA_FWMASK); mask != 0 {
			marks[pattern{rule.number(unix.FRA_FWMARK), mask}] = true
		}
		if header.Tos != 0 {
			classes[pattern{uint32(header.Tos), tosBits}] = true
		}
		if dscp := rule[fraDSCP]; dscp != nil {
			mask := uint32(dscpBits)
			if rule.has(fraDSCPMask) {
				mask = uint32(rule[fraDSCPMask][0]) << 2
			}
			classes[pattern{uint32(dscp[0]) << 2, mask}] = true
		}
		s.bySource = s.bySource || header.Src_len > 0
		s.unpredictable = s.unpredictable || rule.has(fraFlowLabelMask)
	}, routeHeader(family))
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EAFNOSUPPORT) { // a kernel without policy routing
		err = nil
	}
	s.classes = samples(slices.Collect(maps.Keys(classes))) // there are only 64 in all
	s.marks = samples(slices.Collect(maps.Keys(marks)))
	s.unpredictable = s.unpredictable || s.marks == nil
	return s, err
}

// plain reports whether routing a packet again must give the same result, whatever the firewall did to it.
func (s selectors) plain() bool {
	return len(s.marks) == 1 && len(s.classes) == 1 && !s.bySource && !s.unpredictable
}

func (s selectors) equal(other selectors) bool {
	return slices.Equal(s.marks, other.marks) && slices.Equal(s.classes, other.classes) && s.unpredictable == other.unpredictable
}

// samples returns, in order, the least number for each combination of patterns that a number
// can match. It returns nil if there are more than maxMarks combinations.
//
// It decides one bit at a time, and keeps one number for each set of patterns that still match.
func samples(patterns []pattern) []uint32 {
	least := map[string]uint32{string(slices.Repeat([]byte{1}, len(patterns))): 0}
	for bit := uint32(1); bit != 0; bit <<= 1 {
		next := map[string]uint32{}
		for matching, low := range least {
			for _, number := range []uint32{low, low | bit} {
				still := []byte(matching)
				for i, p := range patterns {
					if (number^p.value)&p.mask&bit != 0 {
						still[i] = 0
					}
				}
				if other, found := next[string(still)]; !found || number < other {
					next[string(still)] = number
				}
			}
		}
		if least = next; len(least) > maxMarks {
			return nil
		}
	}
	return slices.Sorted(maps.Values(least))
}
