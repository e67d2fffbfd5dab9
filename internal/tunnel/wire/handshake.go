package wire

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"strings"

	"github.com/flynn/noise"

	"github.com/postern-proxy/postern/ticket"
)

// Greeting is what the player says in the handshake. It holds nothing of the game's, since
// whoever has seen it can send it again.
type Greeting struct {
	// KeyNumber tells the new keys' packets from those of the last. It has seven bits.
	KeyNumber byte
	// Run changes when the player's end starts again, and so has lost its streams.
	Run uint64
	// Ports are the names of the server's ports that flows and streams lead to. The first is empty, for the main port.
	Ports []string
	// Keeps names keys that the player would rather go on with. A sidecar that has them gives no response.
	Keeps KeysID
	// Joined is the first Answer.Run that this run of the player's end has had, or zero. Of two that
	// come back with one invite, it shows which is the newer, even to a sidecar that has restarted.
	Joined uint64
}

// The limits of a Greeting's Ports.
const (
	MaxPorts    = 16
	MaxPortName = 63
)

const (
	initiationHead = 5 // the type, and a probe's ID
	keySize        = 32
	// minGreeting makes an initiation larger than its response, so that an edge lets that through.
	minGreeting  = 64
	responseSize = 1 + keySize + tagSize
)

var suite = noise.NewCipherSuite(noise.DH25519, noise.CipherChaChaPoly, noise.HashSHA256)

// newState starts Noise_NNpsk0_25519_ChaChaPoly_SHA256 with a private ephemeral key.
func newState(initiator bool, prologue []byte, secret, ephemeral [keySize]byte) *noise.HandshakeState {
	state, _ := noise.NewHandshakeState(noise.Config{ // it fails only for a secret of another size
		CipherSuite: suite, Pattern: noise.HandshakeNN, PresharedKey: secret[:], PresharedKeyPlacement: 0,
		Initiator: initiator, Prologue: prologue, Random: bytes.NewReader(ephemeral[:]),
	})
	return state
}

// NewEphemeral returns a private key for one handshake.
func NewEphemeral() (key [keySize]byte) {
	rand.Read(key[:])
	return key
}

// Initiator is the player's side of one handshake. It must not be used after Finish has succeeded.
type Initiator struct {
	invite    ticket.Invite
	greeting  Greeting
	ephemeral [keySize]byte
	message   []byte
}

// NewInitiator starts a handshake.
func NewInitiator(invite ticket.Invite, g Greeting, ephemeral [keySize]byte) *Initiator {
	i := &Initiator{invite: invite, greeting: g, ephemeral: ephemeral}
	_, i.message = i.begin()
	return i
}

func (i *Initiator) begin() (*noise.HandshakeState, []byte) {
	names := strings.Join(i.greeting.Ports, ",")
	payload := binary.BigEndian.AppendUint64([]byte{i.greeting.KeyNumber}, i.greeting.Run)
	payload = append(binary.BigEndian.AppendUint16(payload, uint16(len(names))), names...)
	payload = binary.BigEndian.AppendUint64(append(payload, i.greeting.Keeps[:]...), i.greeting.Joined)
	payload = append(payload, make([]byte, max(minGreeting-len(payload), 0))...)
	state := newState(true, i.invite.Ticket[:], i.invite.Secret, i.ephemeral)
	message, _, _, _ := state.WriteMessage(nil, payload) // it fails only out of turn
	return state, message
}

// Keeps returns the keys that its greeting names.
func (i *Initiator) Keeps() KeysID { return i.greeting.Keeps }

// Initiation returns the first packet, less the ticket. It also serves as a probe.
func (i *Initiator) Initiation(probeID uint32) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{TypeInitiation}, probeID), i.message...)
}

// Finish returns the keys, or nil if the packet is no response to this handshake. It starts from
// the beginning each time, so that a forged response spoils nothing.
func (i *Initiator) Finish(response []byte) *Keys {
	if len(response) < responseSize {
		return nil
	}
	state, _ := i.begin()
	_, send, open, err := state.ReadMessage(nil, response[1:responseSize])
	if err != nil {
		return nil
	}
	return newKeys(i.greeting.KeyNumber, response, send, open)
}

// AfterResponse returns the sealed packet that follows a response in its datagram.
func AfterResponse(response []byte) []byte { return response[min(responseSize, len(response)):] }

// SplitInitiation returns the ID of the probe that an initiation is too, and the handshake's message.
func SplitInitiation(packet []byte) (probeID uint32, message []byte, ok bool) {
	if len(packet) < initiationHead+keySize+minGreeting+tagSize || len(packet) > MaxPacket {
		return 0, nil, false
	}
	return binary.BigEndian.Uint32(packet[1:]), packet[initiationHead:], true
}

// Handshake is the sidecar's side of one.
type Handshake struct {
	Greeting
	Keys *Keys
	// Response is the second packet. A sealed Answer must follow it in the same datagram.
	Response []byte
}

// Respond fails unless the message was made with the invite's ticket and secret.
func Respond(t ticket.Ticket, secret, ephemeral [keySize]byte, message []byte) (*Handshake, error) {
	state := newState(false, t[:], secret, ephemeral)
	payload, _, _, err := state.ReadMessage(nil, message)
	if err != nil {
		return nil, err
	}
	g, ok := parseGreeting(payload)
	if !ok {
		return nil, errors.New("the greeting is cut short")
	}
	response, open, send, err := state.WriteMessage([]byte{TypeResponse}, nil)
	if err != nil {
		return nil, err
	}
	return &Handshake{g, newKeys(g.KeyNumber, response, send, open), response}, nil
}

func parseGreeting(payload []byte) (g Greeting, ok bool) {
	const namesAt = 11
	if len(payload) < namesAt {
		return g, false
	}
	keepsAt := namesAt + int(binary.BigEndian.Uint16(payload[9:]))
	joinedAt := keepsAt + len(g.Keeps)
	if len(payload) < joinedAt+8 {
		return g, false
	}
	return Greeting{
		KeyNumber: payload[0], Run: binary.BigEndian.Uint64(payload[1:]), Ports: strings.SplitN(string(payload[namesAt:keepsAt]), ",", MaxPorts),
		Keeps: KeysID(payload[keepsAt:]), Joined: binary.BigEndian.Uint64(payload[joinedAt:]),
	}, true
}
