package kernel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/postern-proxy/postern/proxy/internal/nlconn"
)

// firewall finds out whether netfilter can change the route of a packet that this host sends.
//
// A mark does that only when it is set in an nftables chain of type route, which is
// also what iptables' mangle OUTPUT is. The marks of kube-proxy, Cilium and the AWS
// CNI are set elsewhere, so their policy rules never apply to our sockets' packets.
type firewall struct {
	nftables   *nlconn.Conn // opened on first use
	generation []byte       // of the rule set that nftMarks is about
	nftMarks   bool
}

// marks reports whether a rule may change the mark or the DSCP of an outgoing packet before it is routed again.
func (f *firewall) marks() (bool, error) {
	if legacyMangles("ip", unix.AF_INET, unix.SOL_IP) || legacyMangles("ip6", unix.AF_INET6, unix.SOL_IPV6) {
		return true, nil
	}
	generation, err := f.readGeneration()
	switch {
	case errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EINVAL): // a kernel without nftables
		return false, nil
	case err != nil:
		return false, err
	case bytes.Equal(generation, f.generation):
		return f.nftMarks, nil
	}
	marks, err := f.searchRouteChains()
	if err == nil {
		f.generation, f.nftMarks = generation, marks
	}
	return marks, err
}

const (
	nftRequest    = unix.NFNL_SUBSYS_NFTABLES << 8
	nftHeaderSize = nl.SizeofNfgenmsg
)

func (f *firewall) readGeneration() (generation []byte, err error) {
	if f.nftables == nil {
		if f.nftables, err = nlconn.Dial(unix.NETLINK_NETFILTER); err != nil {
			return nil, err
		}
	}
	err = f.nftables.Request(nftRequest|unix.NFT_MSG_GETGEN, 0, func(message []byte) {
		generation = attributesOf(message[nftHeaderSize:])[unix.NFTA_GEN_ID]
	}, &nl.Nfgenmsg{})
	return generation, err
}

// nftChain with no name stands for all the chains of its table.
type nftChain struct {
	family      uint8
	table, name string
}

// searchRouteChains reads the chains of type route, and all that they jump to.
func (f *firewall) searchRouteChains() (marks bool, err error) {
	var chains []nftChain
	add := func(c nftChain) {
		if !slices.Contains(chains, c) {
			chains = append(chains, c)
		}
	}
	err = f.nftables.Dump(nftRequest|unix.NFT_MSG_GETCHAIN, func(message []byte) {
		if c := attributesOf(message[nftHeaderSize:]); c.text(unix.NFTA_CHAIN_TYPE) == "route" {
			add(nftChain{message[0], c.text(unix.NFTA_CHAIN_TABLE), c.text(unix.NFTA_CHAIN_NAME)})
		}
	}, &nl.Nfgenmsg{})
	for i := 0; i < len(chains) && err == nil && !marks; i++ {
		c := chains[i]
		err = f.eachExpression(c, func(name string, data attributes) {
			marks = marks || setsMark(name, data)
			if target, jumps := jumpOf(name, data); jumps {
				add(nftChain{c.family, c.table, target})
			}
		})
	}
	return marks, err
}

func (f *firewall) eachExpression(c nftChain, read func(name string, data attributes)) error {
	filter := []nl.NetlinkRequestData{&nl.Nfgenmsg{NfgenFamily: c.family}, nl.NewRtAttr(unix.NFTA_RULE_TABLE, nl.ZeroTerminated(c.table))}
	if c.name != "" {
		filter = append(filter, nl.NewRtAttr(unix.NFTA_RULE_CHAIN, nl.ZeroTerminated(c.name)))
	}
	return f.nftables.Dump(nftRequest|unix.NFT_MSG_GETRULE, func(message []byte) {
		list, _ := nl.ParseRouteAttr(attributesOf(message[nftHeaderSize:])[unix.NFTA_RULE_EXPRESSIONS])
		for _, element := range list {
			expression := attributesOf(element.Value)
			read(expression.text(unix.NFTA_EXPR_NAME), expression.nested(unix.NFTA_EXPR_DATA))
		}
	}, filter...)
}

// setsMark reports whether an expression can write a packet's mark or header.
func setsMark(name string, data attributes) bool {
	switch name {
	case "meta":
		return data.has(unix.NFTA_META_SREG) && binary.BigEndian.Uint32(data[unix.NFTA_META_KEY]) == unix.NFT_META_MARK
	case "payload":
		return data.has(unix.NFTA_PAYLOAD_SREG)
	case "target": // one of iptables'
		return slices.Contains([]string{"MARK", "CONNMARK", "HMARK", "SET", "DSCP", "TOS", "NFQUEUE"}, data.text(unix.NFTA_TARGET_NAME))
	}
	return name == "queue"
}

// jumpOf returns the chain that an expression goes on to. A verdict map may lead to any.
func jumpOf(name string, data attributes) (chain string, jumps bool) {
	switch name {
	case "immediate":
		chain = data.nested(unix.NFTA_IMMEDIATE_DATA).nested(unix.NFTA_DATA_VERDICT).text(unix.NFTA_VERDICT_CHAIN)
		return chain, chain != ""
	case "lookup":
		return "", data.has(unix.NFTA_LOOKUP_DREG) && data.number(unix.NFTA_LOOKUP_DREG) == unix.NFT_REG_VERDICT
	}
	return "", false
}

// legacyMangles reports whether iptables-legacy has any rule in mangle OUTPUT, or may have.
func legacyMangles(prefix string, family, level int) bool {
	// Asking about a table would create it, so look first.
	names, err := os.ReadFile("/proc/net/" + prefix + "_tables_names")
	if err != nil || !slices.Contains(strings.Fields(string(names)), "mangle") {
		return err != nil && !errors.Is(err, fs.ErrNotExist)
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(fd)
	const getInfo = 64 // IPT_SO_GET_INFO
	var info struct {  // ipt_getinfo
		name              [32]byte
		_                 uint32
		firstRule, policy [unix.NF_INET_NUMHOOKS]uint32 // offsets, by built-in chain
		_                 [2]uint32
	}
	copy(info.name[:], "mangle")
	size := uint32(unsafe.Sizeof(info))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), getInfo,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return errno != 0 || info.firstRule[unix.NF_INET_LOCAL_OUT] != info.policy[unix.NF_INET_LOCAL_OUT]
}
