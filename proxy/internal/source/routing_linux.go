package source

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/postern-proxy/postern/proxy/internal/nlconn"
	"github.com/postern-proxy/postern/proxy/internal/session"
)

// routing brings the game's replies to real addresses back to our sockets, and leaves
// the rest of its traffic alone. It has a table in which every address is local, and two
// kinds of rule that lead there:
//
//   - One for all that is sent from a loopback address. That is enough for TCP, whose
//     replies leave from the address that was dialled.
//   - One for each UDP session, from the game's port to the player's address and port. A
//     socket that is bound to all addresses has no source address until it has a route.
//
// The methods of a nil routing do nothing.
type routing struct {
	loopback int // the interface

	mu     sync.Mutex // orders the changes
	routes *netlink.Handle
	rules  rules
	users  map[[2]netip.AddrPort]int // of each session's rule; nil once closed
}

const (
	// A pod's containers share this folder. It outlives a container's restart, and can be
	// written under a read-only root.
	ledgerFolder = "/dev/shm"
	noFollow     = unix.O_NOFOLLOW
)

// Loopback returns the chooser of loopback addresses, which needs no privileges.
func Loopback(log *slog.Logger) (*Chooser, error) {
	return &Chooser{addressOf: loopbackOf, log: log}, nil
}

// Real returns the chooser of real addresses. Its table is numbered after the proxy's
// port, so that it can clear what a killed process has left, and nothing of another's.
func Real(port uint16, log *slog.Logger) (*Chooser, error) {
	r := &routing{rules: rules{table: 0x7070_0000 | uint32(port)}, users: map[[2]netip.AddrPort]int{}}
	lo, err := net.InterfaceByName("lo")
	if err != nil {
		return nil, err
	}
	r.loopback = lo.Index
	if r.routes, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
		return nil, err
	}
	if r.rules.conn, err = nlconn.Dial(unix.NETLINK_ROUTE); err != nil {
		r.routes.Close()
		return nil, err
	}
	r.flush()
	if err := r.setUp(netip.MustParsePrefix("127.0.0.1/8"), port); err != nil {
		r.close()
		if errors.Is(err, unix.EPERM) {
			return nil, errors.New("--source-address player needs CAP_NET_ADMIN: grant that (in Kubernetes, with runAsUser: 0), or use per-player")
		}
		return nil, fmt.Errorf("--source-address player needs policy routing by source port, as in Linux 4.17: %w", err)
	}
	if err := r.setUp(netip.MustParsePrefix("::1/128"), port); err != nil {
		log.Warn("IPv6 players will be refused: their addresses can only be shown over ::1", "error", err)
	}
	return &Chooser{addressOf: func(from netip.Addr, _ *session.Grant) netip.Addr { return from.WithZone("") }, routing: r, log: log}, nil
}

// setUp also tries a rule by port, so that a system without those fails now.
func (r *routing) setUp(loopback netip.Prefix, anyPort uint16) error {
	anyone := netip.AddrPortFrom(loopback.Addr(), anyPort)
	byPort := sessionRule(anyone, anyone)
	return errors.Join(r.routes.RouteReplace(r.route(loopback.Addr())), r.rules.add(sourceRule(loopback.Masked())), r.rules.add(byPort), r.rules.remove(byPort))
}

func (r *routing) route(family netip.Addr) *netlink.Route {
	return &netlink.Route{
		Table: int(r.rules.table), Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, LinkIndex: r.loopback,
		Dst: block(netip.PrefixFrom(family, 0).Masked()), Src: Localhost(family).AsSlice(),
	}
}

func block(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

// add counts its calls, since a newcomer may try a source that is still in use.
func (r *routing) add(player, game netip.AddrPort) error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key := [2]netip.AddrPort{player, game}
	if r.users == nil {
		return net.ErrClosed
	}
	if player.Port() == 0xffff { // a rule cannot name the last port
		return unix.EADDRNOTAVAIL
	}
	if r.users[key] == 0 {
		if err := r.rules.add(sessionRule(player, game)); err != nil {
			return err
		}
	}
	r.users[key]++
	return nil
}

func (r *routing) remove(player, game netip.AddrPort) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch key := [2]netip.AddrPort{player, game}; r.users[key] {
	case 0: // closed
	case 1:
		delete(r.users, key)
		_ = r.rules.remove(sessionRule(player, game))
	default:
		r.users[key]--
	}
}

func (r *routing) close() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flush()
	r.users = nil
	r.routes.Close()
	r.rules.conn.Close()
}

// flush removes our table, and every rule that leads there.
func (r *routing) flush() {
	for _, family := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		for err := error(nil); err == nil; {
			err = r.rules.remove(anyRule(family))
		}
		_ = r.routes.RouteDel(r.route(family))
	}
}

// allowForeignAddress covers both families: the kernel keeps one flag.
func allowForeignAddress(raw syscall.RawConn) (err error) {
	failed := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TRANSPARENT, 1) })
	return errors.Join(failed, err)
}
