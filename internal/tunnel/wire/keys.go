package wire

import (
	"crypto/cipher"
	"encoding/binary"
	"math"

	"github.com/flynn/noise"
	"golang.org/x/crypto/chacha20poly1305"
)

// Keys are one handshake's result, at one end. Callers serialise all calls.
type Keys struct {
	ID KeysID

	number     byte
	send, open cipher.AEAD
	sent       uint32
	nonce      [chacha20poly1305.NonceSize]byte // here, so that it costs no allocation
	window     Window
	joiner     joiner
}

// KeysID is the same at both ends, and differs for each response. It is the start of the sidecar's
// ephemeral public key. The zero value names no keys.
type KeysID [8]byte

func newKeys(number byte, response []byte, send, open *noise.CipherState) *Keys {
	aead := func(s *noise.CipherState) cipher.AEAD {
		key := s.UnsafeKey()
		a, _ := chacha20poly1305.New(key[:]) // it fails only for another size
		return a
	}
	return &Keys{ID: KeysID(response[1:]), number: number | MinSealed, send: aead(send), open: aead(open)}
}

// IsWorn reports whether it is time for new keys. Half of the counters are then left.
func (k *Keys) IsWorn() bool { return max(k.sent, k.window.highest) > math.MaxUint32/2 }

// MayOpen reports whether a sealed packet has these keys' number. K may be nil.
func (k *Keys) MayOpen(packet []byte) bool {
	return k != nil && len(packet) > 0 && packet[0] == k.number
}

// Overhead is what Seal adds to a frame.
const Overhead = sealedHeader + tagSize

// Seal appends a packet to dst, whose frame is the two parts in a row. It appends nothing once
// the counters are used up, since no two packets may have the same.
func (k *Keys) Seal(dst, head, body []byte) []byte {
	if k.sent == math.MaxUint32 {
		return dst
	}
	start := len(dst)
	dst = append(append(binary.BigEndian.AppendUint32(append(dst, k.number), k.sent), head...), body...)
	binary.LittleEndian.PutUint32(k.nonce[4:], k.sent)
	k.sent++
	return k.send.Seal(dst[:start+sealedHeader], k.nonce[:], dst[start+sealedHeader:], dst[start:start+sealedHeader])
}

// Packet is a sealed packet that has been opened.
type Packet struct {
	Keys    *Keys
	Counter uint32
	Age     Age
	Frame   Frame
}

// Open decrypts a packet in place. If that fails, the packet's bytes are lost.
func (k *Keys) Open(packet []byte) (p Packet, ok bool) {
	if len(packet) <= Overhead || !k.MayOpen(packet) {
		return p, false
	}
	counter := binary.BigEndian.Uint32(packet[1:])
	binary.LittleEndian.PutUint32(k.nonce[4:], counter)
	frame, err := k.open.Open(packet[sealedHeader:sealedHeader], k.nonce[:], packet[sealedHeader:], packet[:sealedHeader])
	if err != nil {
		return p, false
	}
	return Packet{k, counter, k.window.Accept(counter), frame}, true
}
