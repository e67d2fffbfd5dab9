package kernel

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// maxChanges bounds the prefixes, and the links, that are noted between two rounds.
// Past it, everything counts as changed.
const maxChanges = 4096

// changes is what has happened to the network, as far as it tells which sessions may now go another way.
type changes struct {
	everything bool
	prefixes   map[netip.Prefix]bool // routes or rules for these addresses have changed
	lengths    map[int]bool          // of those prefixes
	links      map[int]bool          // by index
	rules      bool                  // the selectors must be read again
	routeTOS   map[uint8]bool
	lost       bool // events were lost, so all must be read again
}

func newChanges() *changes {
	return &changes{prefixes: map[netip.Prefix]bool{}, lengths: map[int]bool{}, links: map[int]bool{}, routeTOS: map[uint8]bool{}}
}

func subscribe() (*nl.NetlinkSocket, error) {
	return nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_LINK, unix.RTNLGRP_NEXTHOP,
		unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV6_ROUTE, unix.RTNLGRP_IPV6_RULE)
}

// listen notes each event and calls wake, until close. It has a goroutine of its own.
func (n *network) listen(wake func()) {
	states := map[int]linkState{}
	for {
		events, _, err := n.events.Receive()
		if err != nil && !errors.Is(err, unix.ENOBUFS) {
			return
		}
		n.mu.Lock()
		if n.pending == nil {
			n.pending = newChanges()
		}
		if err != nil {
			n.pending.lost = true
			clear(states)
		}
		for _, event := range events {
			n.pending.note(event, states)
		}
		n.mu.Unlock()
		wake()
	}
}

func (c *changes) note(event syscall.NetlinkMessage, states map[int]linkState) {
	switch event.Header.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		c.noteLink(event, states)
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		c.noteRoute(event.Data)
	case unix.RTM_NEWRULE, unix.RTM_DELRULE:
		c.noteRule(event.Data)
	default: // a next hop, which any route may use
		c.everything = true
	}
}

// linkState is what matters here of a link. Many events, such as a bridge's for each new port, leave it as it was.
type linkState struct {
	name               string
	flags, mtu, master uint32
}

func (c *changes) noteLink(event syscall.NetlinkMessage, states map[int]linkState) {
	header, link := nl.DeserializeIfInfomsg(event.Data), attributesOf(event.Data[unix.SizeofIfInfomsg:])
	index := int(header.Index)
	now := linkState{link.text(unix.IFLA_IFNAME), header.Flags, link.number(unix.IFLA_MTU), link.number(unix.IFLA_MASTER)}
	switch {
	case header.Family != unix.AF_UNSPEC: // about the link's part in a bridge
		return
	case event.Header.Type == unix.RTM_DELLINK:
		delete(states, index)
	case states[index] == now:
		return
	default:
		states[index] = now
	}
	if len(c.links) < maxChanges {
		c.links[index] = true
	} else {
		c.lost = true
	}
}

func (c *changes) noteRoute(message []byte) {
	header, route := parseRoute(message)
	if header.Tos != 0 {
		c.routeTOS[header.Tos], c.rules = true, true
	}
	dest := route.addr(unix.RTA_DST)
	if !dest.IsValid() { // a default route
		c.everything = true
		return
	}
	c.notePrefix(netip.PrefixFrom(dest, int(header.Dst_len)))
}

func (c *changes) noteRule(message []byte) {
	c.rules = true
	switch header, rule := parseRoute(message); {
	case header.Flags&unix.FIB_RULE_INVERT != 0:
		c.everything = true
	case header.Dst_len > 0:
		c.notePrefix(netip.PrefixFrom(rule.addr(unix.FRA_DST), int(header.Dst_len)))
	case header.Src_len > 0:
		c.notePrefix(netip.PrefixFrom(rule.addr(unix.FRA_SRC), int(header.Src_len)))
	default:
		c.everything = true
	}
}

func (c *changes) notePrefix(p netip.Prefix) {
	switch {
	case p.Addr().IsLinkLocalUnicast() || p.Addr().IsMulticast(): // every link has such routes, and no rule uses them
	case len(c.prefixes) == maxChanges:
		c.everything = true
	default:
		c.prefixes[p.Masked()], c.lengths[p.Bits()] = true, true
	}
}

// covers reports whether a route or rule for addr has changed.
func (c *changes) covers(addr netip.Addr) bool {
	for bits := range c.lengths {
		if p, err := addr.Prefix(bits); err == nil && c.prefixes[p] {
			return true
		}
	}
	return false
}

// catchUp brings the network's state in line with the events since its last call,
// and returns what they changed, or nil. With poll, it also reads what sends no events.
func (n *network) catchUp(poll bool) (*changes, error) {
	n.mu.Lock()
	c := n.pending
	n.pending = nil
	n.mu.Unlock()
	if c == nil {
		if !poll {
			return nil, nil
		}
		c = newChanges()
	}
	clear(n.sysctls)

	var errs []error
	if c.lost {
		c.everything, c.rules = true, true
		errs = append(errs, n.routes.Dump(unix.RTM_GETROUTE, c.noteRoute, routeHeader(unix.AF_INET))) // for their TOS
	}
	if c.lost || len(c.links) > 0 {
		errs = append(errs, n.attach(), n.noteRoutesOfLinks(c))
	}
	for tos := range c.routeTOS {
		n.policy.routeTOS[tos] = true
	}
	if c.rules || n.policy.stale {
		changed, err := n.policy.readRules(n.routes)
		c.everything, errs = c.everything || changed, append(errs, err)
	}
	if c.rules || poll {
		changed, err := n.policy.poll()
		c.everything, errs = c.everything || changed, append(errs, err)
	}
	if !c.everything && len(c.prefixes) == 0 && len(c.links) == 0 {
		c = nil
	}
	return c, errors.Join(errs...)
}

// noteRoutesOfLinks is needed because a route dies and revives with its link's carrier, without an event of its own.
func (n *network) noteRoutesOfLinks(c *changes) error {
	for index := range c.links {
		for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
			if c.everything {
				return nil
			}
			err := n.routes.Dump(unix.RTM_GETROUTE, c.noteRoute, routeHeader(family), numberAttribute(unix.RTA_OIF, uint32(index)))
			if err != nil && !errors.Is(err, unix.ENODEV) {
				c.everything = true
				return fmt.Errorf("list routes: %w", err)
			}
		}
	}
	return nil
}
