package kernel

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/postern-proxy/postern/proxy/internal/nlconn"
)

// policy is what can send a packet another way than a route look-up says:
// policy rules that read more than the flow, the firewall's marks, and IPsec.
type policy struct {
	selectors map[uint8]selectors // by family
	routeTOS  map[uint8]bool      // the values that IPv4 routes have selected by
	stale     bool                // the last listing of the rules failed
	firewall  firewall
	// firewallMarks stays false where no mark could matter, which spares reading the firewall.
	firewallMarks bool
	xfrm          *nlconn.Conn // nil on a kernel without IPsec
	ipsec         []ipsecPolicy
}

// ipsecPolicy selects outgoing packets to encrypt or to block.
type ipsecPolicy struct {
	source, dest               netip.Prefix
	sourcePort, destPort, mark pattern
}

func openPolicy() (*policy, error) {
	xfrm, err := nlconn.Dial(unix.NETLINK_XFRM)
	if err != nil && !errors.Is(err, unix.EPROTONOSUPPORT) {
		return nil, fmt.Errorf("read IPsec policies: %w", err)
	}
	return &policy{selectors: map[uint8]selectors{}, routeTOS: map[uint8]bool{}, xfrm: xfrm}, nil
}

// readRules reports whether the rules now tell other packets apart.
func (p *policy) readRules(routes *nlconn.Conn) (changed bool, err error) {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		now, err := readSelectors(routes, family, p.routeTOS)
		if p.stale = err != nil; p.stale {
			return changed, fmt.Errorf("list policy rules: %w", err)
		}
		changed = changed || !now.equal(p.selectors[family])
		p.selectors[family] = now
	}
	return changed, nil
}

// poll reads the firewall and IPsec. What it cannot read stays as it was.
func (p *policy) poll() (changed bool, err error) {
	var marks bool
	ipsec, err := readIPsec(p.xfrm)
	if err != nil {
		return false, fmt.Errorf("list IPsec policies: %w", err)
	}
	changed, p.ipsec = !slices.Equal(ipsec, p.ipsec), ipsec
	if len(ipsec) > 0 || !p.selectors[unix.AF_INET].plain() || !p.selectors[unix.AF_INET6].plain() {
		if marks, err = p.firewall.marks(); err != nil {
			return changed, fmt.Errorf("read the firewall: %w", err)
		}
	}
	changed, p.firewallMarks = changed || marks != p.firewallMarks, marks
	return changed, nil
}

func readIPsec(xfrm *nlconn.Conn) (policies []ipsecPolicy, err error) {
	if xfrm == nil {
		return nil, nil
	}
	const out, allow = 1, 0 // XFRM_POLICY_OUT, XFRM_POLICY_ALLOW
	err = xfrm.Dump(nl.XFRM_MSG_GETPOLICY, func(message []byte) {
		info, more := nl.DeserializeXfrmUserpolicyInfo(message), attributesOf(message[nl.SizeofXfrmUserpolicyInfo:])
		s := &info.Sel
		// A policy with an interface ID applies only on that tunnel's interface.
		if info.Dir != out || info.Action == allow && !more.has(nl.XFRMA_TMPL) || more.has(nl.XFRMA_IF_ID) || s.Proto != 0 && s.Proto != unix.IPPROTO_UDP {
			return
		}
		prefix := func(a nl.XfrmAddress, bits uint8) netip.Prefix {
			if s.Family == unix.AF_INET {
				return netip.PrefixFrom(netip.AddrFrom4([4]byte(a[:])), int(bits))
			}
			return netip.PrefixFrom(netip.AddrFrom16(a), int(bits))
		}
		port := func(value, mask uint16) pattern { return pattern{uint32(nl.Swap16(value)), uint32(nl.Swap16(mask))} }
		p := ipsecPolicy{
			source: prefix(s.Saddr, s.PrefixlenS), sourcePort: port(s.Sport, s.SportMask),
			dest: prefix(s.Daddr, s.PrefixlenD), destPort: port(s.Dport, s.DportMask),
		}
		if more.has(nl.XFRMA_MARK) {
			mark := nl.DeserializeXfrmMark(more[nl.XFRMA_MARK])
			p.mark = pattern{mark.Value, mark.Mask}
		}
		policies = append(policies, p)
	})
	return policies, err
}

// encrypts reports whether an IPsec policy may apply to a flow.
func (p *policy) encrypts(source, dest netip.AddrPort, mark uint32) bool {
	return slices.ContainsFunc(p.ipsec, func(i ipsecPolicy) bool {
		return i.source.Contains(source.Addr()) && i.sourcePort.matches(uint32(source.Port())) &&
			i.dest.Contains(dest.Addr()) && i.destPort.matches(uint32(dest.Port())) && (p.firewallMarks || i.mark.matches(mark))
	})
}

func (p *policy) close() {
	p.xfrm.Close()
	p.firewall.nftables.Close()
}
