package kernel

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/postern-proxy/postern/proxy/internal/nlconn"
)

// network keeps the program attached, and asks the kernel where packets would
// go. After openNetwork, one goroutine owns it.
type network struct {
	program  *ebpf.Program
	names    []string    // empty: loopback and every Ethernet interface
	anchor   link.Anchor // where in each interface's chain of programs
	netlink  *netlink.Handle
	attached map[int]*attachment
	routes   *nlconn.Conn
	socket   socketDefaults
	policy   *policy
	sysctls  map[string]int
	events   *nl.NetlinkSocket

	mu      sync.Mutex // for pending, which listen fills
	pending *changes
}

type attachment struct {
	link.Link
	name string
	mtu  int
}

func openNetwork(program *ebpf.Program, names []string, first bool) (*network, error) {
	n := &network{program: program, names: names, anchor: link.Tail(), attached: map[int]*attachment{}, sysctls: map[string]int{}}
	if first {
		n.anchor = link.Head()
	}
	err := n.open()
	for _, name := range names {
		if err == nil && !slices.Contains(n.interfaces(), name) {
			err = fmt.Errorf("--interface: %q is %w", name, ErrNoInterface)
		}
	}
	if err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

func (n *network) open() (err error) {
	if n.events, err = subscribe(); err != nil {
		return fmt.Errorf("follow the routing table: %w", err)
	}
	if n.netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
		return err
	}
	if n.routes, err = nlconn.Dial(unix.NETLINK_ROUTE); err != nil {
		return err
	}
	if n.socket, err = readSocketDefaults(); err != nil {
		return err
	}
	if n.policy, err = openPolicy(); err != nil {
		return err
	}
	n.pending = newChanges()
	n.pending.lost = true // so that everything is read
	_, err = n.catchUp(true)
	return err
}

// attach brings the attachments in line with the interfaces that are up.
func (n *network) attach() error {
	var links []netlink.Link
	err := nlconn.UntilWhole(func() (err error) {
		links, err = n.netlink.LinkList()
		return err
	})
	if err != nil {
		return fmt.Errorf("list interfaces: %w", err)
	}
	wanted := map[int]bool{}
	for _, l := range links {
		i := l.Attrs()
		if !n.wants(l) {
			continue
		}
		if n.attached[i.Index] == nil {
			hook, failed := link.AttachTCX(link.TCXOptions{Interface: i.Index, Program: n.program, Attach: ebpf.AttachTCXIngress, Anchor: n.anchor})
			if failed != nil {
				if !errors.Is(failed, unix.ENODEV) { // else it has gone since the listing
					err = explain("attach to "+i.Name, failed)
				}
				continue
			}
			n.attached[i.Index] = &attachment{Link: hook}
		}
		wanted[i.Index], n.attached[i.Index].name, n.attached[i.Index].mtu = true, i.Name, i.MTU
	}
	for index, a := range n.attached {
		if !wanted[index] {
			_ = a.Close()
			delete(n.attached, index)
		}
	}
	return err
}

// wants reports whether the program belongs on a link.
func (n *network) wants(l netlink.Link) bool {
	i := l.Attrs()
	switch {
	case i.EncapType != "ether" && i.Index != loopback || i.Flags&net.FlagUp == 0:
		return false
	case len(n.names) > 0:
		return slices.Contains(n.names, i.Name)
	}
	// A bond's packets come again on the bond itself, whichever member is active.
	// What is routed to a VRF's device is routed once more there.
	return i.RawFlags&unix.IFF_SLAVE == 0 && l.Type() != "vrf"
}

func (n *network) interfaces() (names []string) {
	for _, a := range n.attached {
		names = append(names, a.name)
	}
	slices.Sort(names)
	return names
}

// runsAfterAnother reports whether an interface has a program before ours.
func (n *network) runsAfterAnother(ifindex int) bool {
	chain, err := link.QueryPrograms(link.QueryOptions{Target: ifindex, Attach: ebpf.AttachTCXIngress})
	if err != nil || len(chain.Programs) < 2 || n.attached[ifindex] == nil {
		return false
	}
	ours, err := n.attached[ifindex].Info()
	return err == nil && chain.Programs[0].ID != ours.Program
}

func (n *network) close() {
	if n.events != nil {
		n.events.Close()
	}
	if n.policy != nil {
		n.policy.close()
	}
	n.routes.Close()
	for _, a := range n.attached {
		_ = a.Close()
	}
	if n.netlink != nil {
		n.netlink.Close()
	}
}
