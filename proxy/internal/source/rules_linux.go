package source

import (
	"encoding/binary"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/postern-proxy/postern/proxy/internal/nlconn"
)

// rulePriority is after the local table, and before what a network plugin adds.
const rulePriority = 1

// rule is a policy rule for what the host itself sends. Package netlink cannot write these:
// it gives the protocol four bytes in place of one, and the kernel then logs a warning for each session.
type rule struct {
	header    nl.RtMsg
	selectors []nl.NetlinkRequestData
}

// anyRule selects all of one family's packets.
func anyRule(family netip.Addr) *rule {
	r := new(rule)
	r.header.Family, r.header.Type = unix.AF_INET6, unix.FR_ACT_TO_TBL
	if family.Is4() {
		r.header.Family = unix.AF_INET
	}
	return r.with(unix.FRA_PRIORITY, nl.Uint32Attr(rulePriority)).with(unix.FRA_IIFNAME, nl.ZeroTerminated("lo"))
}

// sourceRule selects what is sent from a block.
func sourceRule(from netip.Prefix) *rule {
	r := anyRule(from.Addr())
	r.header.Src_len = uint8(from.Bits())
	return r.with(unix.FRA_SRC, from.Addr().AsSlice())
}

// sessionRule selects the datagrams from the game's port to one player's address and port.
func sessionRule(player, game netip.AddrPort) *rule {
	r := anyRule(player.Addr())
	r.header.Dst_len = uint8(player.Addr().BitLen())
	return r.with(unix.FRA_DST, player.Addr().AsSlice()).with(unix.FRA_IP_PROTO, nl.Uint8Attr(unix.IPPROTO_UDP)).
		with(unix.FRA_SPORT_RANGE, onePort(game.Port())).with(unix.FRA_DPORT_RANGE, onePort(player.Port()))
}

func (r *rule) with(attribute int, value []byte) *rule {
	r.selectors = append(r.selectors, nl.NewRtAttr(attribute, value))
	return r
}

// onePort is a range that starts and ends at a port.
func onePort(port uint16) []byte {
	return binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, port), port)
}

// rules adds and removes the rules that lead to one table.
type rules struct {
	table uint32
	conn  *nlconn.Conn
}

func (rs *rules) add(r *rule) error {
	return rs.request(unix.RTM_NEWRULE, unix.NLM_F_CREATE|unix.NLM_F_EXCL, r)
}

// remove takes away the first rule that has all of r's selectors, and maybe more.
func (rs *rules) remove(r *rule) error { return rs.request(unix.RTM_DELRULE, 0, r) }

func (rs *rules) request(kind, flags int, r *rule) error {
	parts := append([]nl.NetlinkRequestData{&r.header, nl.NewRtAttr(unix.FRA_TABLE, nl.Uint32Attr(rs.table))}, r.selectors...)
	return rs.conn.Change(kind, flags, parts...)
}
