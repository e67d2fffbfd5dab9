package wire

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern-proxy/postern/internal/quality"
	"github.com/postern-proxy/postern/internal/testkit/testenv"
	"github.com/postern-proxy/postern/ticket"
)

// counting returns the 32 bytes from first upwards.
func counting(first byte) (key [keySize]byte) {
	for i := range key {
		key[i] = first + byte(i)
	}
	return key
}

// These are the inputs of the manual's vectors.
var (
	ticketKey, playersKey, sidecarsKey = counting(0), counting(32), counting(64)

	anInvite = testenv.Must(testenv.Must(ticket.NewKeys(ticketKey[:])).
			Invite("default", "arena-x7k2p", "", 42, time.Unix(2_000_000_000, 0), "eu1.example:7777"))
	aGreeting = Greeting{KeyNumber: 1, Run: 7, Ports: []string{"", "voice"}}
)

func shakeHands() (player *Keys, sidecar *Handshake) {
	initiator := NewInitiator(anInvite, aGreeting, playersKey)
	_, message, _ := SplitInitiation(initiator.Initiation(1))
	sidecar = testenv.Must(Respond(anInvite.Ticket, anInvite.Secret, sidecarsKey, message))
	return initiator.Finish(sidecar.Response), sidecar
}

// eachBitChanged returns a copy of a packet for each of its bits.
func eachBitChanged(packet []byte) (altered [][]byte) {
	for bit := range 8 * len(packet) {
		altered = append(altered, bytes.Clone(packet))
		altered[bit][bit/8] ^= 1 << (bit % 8)
	}
	return altered
}

func TestAHandshakeNeedsTheTicketTheSecretAndEveryBit(t *testing.T) {
	initiator := NewInitiator(anInvite, aGreeting, playersKey)
	_, message, _ := SplitInitiation(initiator.Initiation(1))
	h := testenv.Must(Respond(anInvite.Ticket, anInvite.Secret, sidecarsKey, message))
	if !reflect.DeepEqual(h.Greeting, aGreeting) {
		t.Errorf("the greeting came as %+v", h.Greeting)
	}
	refuse := func(invite ticket.Invite, message []byte) {
		if _, err := Respond(invite.Ticket, invite.Secret, sidecarsKey, message); err == nil {
			t.Errorf("%x passes", message)
		}
	}
	refuse(ticket.Invite{Ticket: anInvite.Ticket}, message)
	refuse(ticket.Invite{Secret: anInvite.Secret}, message)
	for _, altered := range eachBitChanged(message) {
		refuse(anInvite, altered)
	}
	for _, altered := range eachBitChanged(h.Response)[8:] { // callers have read the type
		if initiator.Finish(altered) != nil {
			t.Errorf("%x passes", altered)
		}
	}
	if initiator.Finish(h.Response) == nil {
		t.Error("forged responses have spoilt the true one")
	}
}

func TestAGreetingNamesKeysAsTheSidecarKnowsThem(t *testing.T) {
	player, sidecar := shakeHands()
	again := Greeting{Ports: []string{"", strings.Repeat("n", MaxPortName)}, Keeps: player.ID, Joined: 9}
	_, message, _ := SplitInitiation(NewInitiator(anInvite, again, playersKey).Initiation(1))
	next := testenv.Must(Respond(anInvite.Ticket, anInvite.Secret, NewEphemeral(), message))
	if next.Keeps != sidecar.Keys.ID || next.Joined != 9 || next.Keys.ID == sidecar.Keys.ID {
		t.Errorf("after the keys %x came %+v, and the keys %x", sidecar.Keys.ID, next.Greeting, next.Keys.ID)
	}
}

func TestAResponseIsSmallerThanAnyInitiation(t *testing.T) {
	if size := len(NewInitiator(anInvite, Greeting{}, playersKey).Initiation(0)); size < responseSize+Overhead+AnswerSize {
		t.Errorf("an initiation has only %d bytes", size)
	}
}

func TestASealedPacketOpensOnlyWholeAndAtTheOtherEnd(t *testing.T) {
	player, sidecar := shakeHands()
	packet := player.SealDatagram(nil, 1, []byte("move"), 0)
	for _, altered := range eachBitChanged(packet) {
		if _, ok := sidecar.Keys.Open(altered); ok {
			t.Error("a packet opens with one bit changed")
		}
	}
	if _, ok := player.Open(bytes.Clone(packet)); ok {
		t.Error("a packet opens at its sender")
	}
	for _, want := range []Age{Fresh, Duplicate} {
		if p, ok := sidecar.Keys.Open(bytes.Clone(packet)); !ok || p.Age != want {
			t.Errorf("got %+v (%t), want the age %d", p, ok, want)
		}
	}
}

func TestCountersNeverWrapAround(t *testing.T) {
	player, _ := shakeHands()
	player.sent = math.MaxUint32 - 1
	if !player.IsWorn() || player.Seal(nil, []byte{KindProbe}, nil) == nil {
		t.Error("the keys must be worn, and have one counter left")
	}
	if packet := player.Seal(nil, []byte{KindProbe}, nil); packet != nil {
		t.Errorf("%x was sealed after the last counter", packet)
	}
}

func TestFragmentsAreJoinedInAnyOrderButNotLate(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	player, sidecar := shakeHands()
	carry := func(datagram []byte, gap time.Duration) (whole [][]byte) {
		var packets [][]byte
		for i := range Packets(len(datagram)) {
			packets = append(packets, player.SealDatagram(nil, NewFlow(3, 9), datagram, i))
		}
		for n, i := range random.Perm(len(packets)) {
			p, _ := sidecar.Keys.Open(packets[i])
			if len(packets[i])+ticket.Size > MaxPacket {
				t.Errorf("a packet has %d bytes", len(packets[i]))
			}
			if flow, got, ok := p.Datagram(time.Duration(n) * gap); ok && flow.Port() == 3 {
				whole = append(whole, got)
			}
		}
		return whole
	}
	for _, size := range []int{0, 1, maxFrame - datagramHead, maxFrame - datagramHead + 1, 2 * fragmentSize, 2*fragmentSize + 1, MaxDatagram} {
		datagram := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(datagram)
		if got := carry(datagram, 0); len(got) != 1 || !bytes.Equal(got[0], datagram) {
			t.Errorf("%d bytes came as %d datagrams, or altered", size, len(got))
		}
	}
	if got := carry(make([]byte, 2000), joinWithin+1); len(got) > 0 {
		t.Error("a fragment was kept past its time")
	}
}

// FuzzFrames has an end that knows the keys, and seals whatever it likes.
func FuzzFrames(f *testing.F) {
	f.Add([]byte((&Probe{ID: 1, Echo: []PathName{2}, Leaving: true, Choice: []PathName{3, 4}}).Frame()), []byte((&Answer{1, 2, 3, 4, true, 5, 6, quality.Stamp{Clock: 7, Received: 8, Sent: 9}}).AppendFrame(nil)))
	f.Add([]byte{KindFragment, 0, 0, 0, 2, 'a'}, []byte{KindFragment, 0, 0, 1, 2, 'b'})
	f.Add([]byte{KindFragment, 0, 0, 2, 2, 'a'}, []byte{KindDatagram, 0})
	f.Add([]byte(Verdict{1, true, "dial_failed"}.Frame()), []byte{KindVerdict, MaxPorts, 0})
	f.Add([]byte{KindProbe, 0, 0, 0, 0, 0, 255, 1}, []byte{KindAnswer})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		keys := new(Keys)
		for counter, frame := range []Frame{first, second} {
			if len(frame) == 0 {
				continue
			}
			packet := Packet{Keys: keys, Counter: uint32(counter), Frame: frame}
			if _, datagram, ok := packet.Datagram(0); ok && len(datagram) >= len(first)+len(second) {
				t.Errorf("%x came out", datagram)
			}
			if probe, ok := frame.Probe(new([2 * MaxNames]PathName)); ok {
				again, _ := probe.Frame().Probe(new([2 * MaxNames]PathName))
				if !reflect.DeepEqual(again, probe) {
					t.Errorf("%+v came back as %+v", probe, again)
				}
			}
			if verdict, ok := frame.Verdict(); ok {
				if again, _ := verdict.Frame().Verdict(); again != verdict || verdict.Port >= MaxPorts {
					t.Errorf("%+v came back as %+v", verdict, again)
				}
			}
			if answer, ok := frame.Answer(); ok {
				if again, _ := answer.AppendFrame(nil).Answer(); again != answer {
					t.Errorf("%+v came back as %+v", answer, again)
				}
			}
		}
	})
}

// FuzzGreeting has a player who knows the secret, and greets in any way.
func FuzzGreeting(f *testing.F) {
	f.Add([]byte{})
	f.Add([]byte("\x01runrunru\xff\xffvoice"))
	f.Add(append([]byte("\x01runrunru\x00\x28"), bytes.Repeat([]byte(","), 64)...))
	f.Fuzz(func(t *testing.T, payload []byte) {
		message, _, _, _ := newState(true, anInvite.Ticket[:], anInvite.Secret, playersKey).WriteMessage(nil, payload)
		if h, err := Respond(anInvite.Ticket, anInvite.Secret, sidecarsKey, message); err == nil && (len(h.Ports) == 0 || len(h.Ports) > MaxPorts) {
			t.Errorf("it has %d ports", len(h.Ports))
		}
	})
}

// FuzzPackets has a sender who knows no key.
func FuzzPackets(f *testing.F) {
	player, sidecar := shakeHands()
	initiator := NewInitiator(anInvite, aGreeting, playersKey)
	genuine := [][]byte{
		initiator.Initiation(1), sidecar.Response, player.SealDatagram(nil, 0, nil, 0),
		Cookie(anInvite.Secret, make([]byte, ChallengeSize)), Refusal(anInvite.Secret, "banned"),
	}
	for _, packet := range genuine {
		f.Add(packet)
		f.Add(packet[:len(packet)-1])
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		_, passes := Verify(anInvite.Secret, packet)
		_, opens := sidecar.Keys.Open(bytes.Clone(packet))
		if (passes || opens) && !slices.ContainsFunc(genuine, func(g []byte) bool { return bytes.Equal(g, packet) }) {
			t.Errorf("%x passes", packet)
		}
		if _, message, ok := SplitInitiation(packet); ok && !bytes.Equal(message, initiator.message) {
			if _, err := Respond(anInvite.Ticket, anInvite.Secret, sidecarsKey, message); err == nil {
				t.Errorf("%x passes as an initiation", packet)
			}
		}
		if initiator.Finish(packet) != nil && !bytes.Equal(packet[1:len(packet)-len(AfterResponse(packet))], sidecar.Response[1:]) {
			t.Errorf("%x passes as a response", packet)
		}
	})
}
