package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"runtime"
	"time"

	"github.com/postern-proxy/postern/filters"
	"github.com/postern-proxy/postern/route"
)

// Datapath is a way to move datagrams. All make the same decisions.
type Datapath string

// The datapaths.
const (
	// Batch moves many datagrams per system call. It is the default on Linux.
	Batch Datapath = "batch"
	// Kernel has an eBPF program forward established sessions, and Batch the rest.
	// It needs Linux 6.6, CAP_BPF and CAP_NET_ADMIN.
	Kernel Datapath = "kernel"
	// Portable uses package net. It is the default elsewhere.
	Portable Datapath = "portable"
)

// Options configure a Proxy. Only Routes is required.
type Options struct {
	Routes *route.Table
	// Filters is the first chain. Nil passes everything.
	Filters *filters.Chain

	// Bind is the address to listen on. Zero is all, in both families.
	Bind netip.Addr
	// Port is the number for both UDP and TCP. Zero picks a free one.
	Port         uint16
	NoUDP, NoTCP bool
	Datapath     Datapath
	// Interfaces are those that Kernel attaches to: by default every Ethernet one.
	Interfaces []string
	// Workers is how many goroutines move datagrams: by default GOMAXPROCS.
	Workers int

	// IdleTimeout ends a UDP session, or a half-closed TCP one, in which neither
	// side has sent: by default after 60 s.
	IdleTimeout time.Duration
	// OpeningTimeout and DialTimeout are how long a TCP client has to send its
	// opening, and a server to answer: by default 5 s each.
	OpeningTimeout, DialTimeout time.Duration
	// MaxSessions counts UDP and TCP together: by default 250,000.
	MaxSessions int

	// AllowedUpstreams limits where discovered routes may point. Empty is no limit.
	AllowedUpstreams []netip.Prefix
	// OwnListeners are the program's other listeners, such as its admin port,
	// which no route may point to.
	OwnListeners []netip.AddrPort

	// Log is by default slog.Default.
	Log *slog.Logger

	maxKernelSessions int // lets a test fill the map
}

func (o *Options) complete() error {
	if o.Datapath == "" {
		if o.Datapath = Portable; runtime.GOOS == "linux" {
			o.Datapath = Batch
		}
	}
	o.Filters = cmp.Or(o.Filters, filters.NewChain())
	o.Workers = cmp.Or(o.Workers, runtime.GOMAXPROCS(0))
	o.IdleTimeout = cmp.Or(o.IdleTimeout, 60*time.Second)
	o.OpeningTimeout = cmp.Or(o.OpeningTimeout, 5*time.Second)
	o.DialTimeout = cmp.Or(o.DialTimeout, 5*time.Second)
	o.MaxSessions = cmp.Or(o.MaxSessions, 250_000)
	o.Log = cmp.Or(o.Log, slog.Default())

	_, noStreams := o.Filters.Opening()
	switch {
	case o.Routes == nil:
		return errors.New("a proxy needs a route table")
	case o.NoUDP && o.NoTCP:
		return errors.New("a proxy needs UDP, TCP or both")
	case o.NoUDP && noStreams != nil:
		return noStreams
	case len(o.Interfaces) > 0 && o.Datapath != Kernel:
		return errors.New("only the kernel datapath takes interfaces")
	case paths[o.Datapath] == nil:
		return fmt.Errorf("unknown datapath %q", o.Datapath)
	case min(o.Workers, o.MaxSessions) < 0 || min(o.IdleTimeout, o.OpeningTimeout, o.DialTimeout) < 0:
		return errors.New("a limit or timeout is negative")
	}
	return nil
}
