package wire

import (
	"encoding/binary"

	"github.com/postern-proxy/postern/internal/quality"
)

// Frame is what a sealed packet holds. It is never empty: its first byte is its kind. An end
// passes over a kind that it does not know.
type Frame []byte

// The kinds of frame.
const (
	KindDatagram = iota + 1 // a flow, and one of the game's datagrams
	KindFragment            // a flow, an index, a count, and a part of a larger one
	KindStream              // a QUIC packet
	KindProbe
	KindAnswer
	KindClose // why the sidecar has ended the tunnel
	KindVerdict
)

// Kind returns the frame's kind.
func (f Frame) Kind() byte { return f[0] }

// IsData reports whether the frame is of the game's traffic, which each path's counts are of.
func (f Frame) IsData() bool { return f[0] <= KindStream }

// PathName is the sidecar's name for one way to the player. Only someone who receives
// what goes that way can learn it, so saying it back proves the player's address.
type PathName uint64

// MaxNames bounds each list in a probe.
const MaxNames = 16

// Probe asks the sidecar for an Answer on each path that brings it.
type Probe struct {
	ID uint32
	// Echo has the names that answers have brought to the socket that sends this probe.
	Echo []PathName
	// Leaving says that the socket is being closed. The probe then gets no answer.
	Leaving bool
	// Choice has the paths on which the sidecar is to send the game's traffic.
	Choice []PathName
	// Figures are what the player has measured of this path, for the support desk. Nothing is decided by them.
	Figures quality.Figures
}

// Frame encodes the probe.
func (p *Probe) Frame() Frame {
	f := append(binary.BigEndian.AppendUint32(Frame{KindProbe}, p.ID), flag(p.Leaving), byte(len(p.Echo)), byte(len(p.Choice)))
	for _, names := range [...][]PathName{p.Echo, p.Choice} {
		for _, name := range names {
			f = binary.BigEndian.AppendUint64(f, uint64(name))
		}
	}
	return p.Figures.Append(f)
}

// Probe decodes a frame of that kind. The result's lists lie in room.
func (f Frame) Probe(room *[2 * MaxNames]PathName) (p Probe, ok bool) {
	const fixed = 8
	if len(f) < fixed || max(f[6], f[7]) > MaxNames || len(f) < fixed+8*int(f[6]+f[7])+quality.FiguresSize {
		return p, false
	}
	names := room[:f[6]+f[7]]
	for i := range names {
		names[i] = PathName(binary.BigEndian.Uint64(f[fixed+8*i:]))
	}
	return Probe{binary.BigEndian.Uint32(f[1:]), names[:f[6]], f[5]&1 != 0, names[f[6]:], quality.ParseFigures(f[fixed+8*len(names):])}, true
}

// Answer tells the player about the path that a probe or a handshake came by.
type Answer struct {
	ProbeID uint32
	Path    PathName
	// Run is when the sidecar gave the tunnel to this client, by its own clock. If it changes, the streams are gone.
	Run uint64
	// Edge differs between edges, and Draining says that this one is about to stop.
	Edge     uint32
	Draining bool
	// Received and Sent count the game's packets on this path, at the sidecar.
	Received, Sent uint32
	// Stamp counts probes and answers too, so that it also tells of a path that carries nothing else.
	Stamp quality.Stamp
}

// AnswerSize is the size of an answer's frame.
const AnswerSize = 34 + quality.StampSize

// AppendFrame encodes the answer.
func (a *Answer) AppendFrame(b []byte) Frame {
	big := binary.BigEndian
	b = big.AppendUint64(big.AppendUint64(big.AppendUint32(append(b, KindAnswer), a.ProbeID), uint64(a.Path)), a.Run)
	b = big.AppendUint32(big.AppendUint32(append(big.AppendUint32(b, a.Edge), flag(a.Draining)), a.Received), a.Sent)
	return a.Stamp.Append(b)
}

// Answer decodes a frame of that kind.
func (f Frame) Answer() (a Answer, ok bool) {
	if len(f) < AnswerSize {
		return a, false
	}
	big := binary.BigEndian
	return Answer{
		ProbeID: big.Uint32(f[1:]), Path: PathName(big.Uint64(f[5:])), Run: big.Uint64(f[13:]), Edge: big.Uint32(f[21:]), Draining: f[25]&1 != 0,
		Received: big.Uint32(f[26:]), Sent: big.Uint32(f[30:]), Stamp: quality.ParseStamp(f[34:]),
	}, true
}

// Verdict tells the player that a TCP connection has reached its port, or why a connection or a datagram has not.
type Verdict struct {
	// Port is a place in the greeting, below MaxPorts.
	Port byte
	TCP  bool
	// Refusal is the label of a drop reason, or empty.
	Refusal string
}

// Frame encodes the verdict.
func (v Verdict) Frame() Frame { return append(Frame{KindVerdict, v.Port, flag(v.TCP)}, v.Refusal...) }

// Verdict decodes a frame of that kind.
func (f Frame) Verdict() (v Verdict, ok bool) {
	if len(f) < 3 || f[1] >= MaxPorts {
		return v, false
	}
	return Verdict{f[1], f[2]&1 != 0, string(f[3:])}, true
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
