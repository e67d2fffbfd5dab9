package main

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/coder/websocket"
)

// game sends back whatever it gets, and knows nothing of Postern or of TLS.
type game struct {
	name, protocol string
	port           int
	token          []byte
}

func newGame(name, protocol string, l net.Listener) game {
	return game{name, protocol, l.Addr().(*net.TCPAddr).Port, []byte(rand.Text())}
}

// manifest is the GameServer as Agones leaves it, with no port on its node.
func (g game) manifest() string {
	return fmt.Sprintf(`---
apiVersion: agones.dev/v1
kind: GameServer
metadata:
  name: %s
  annotations: {quilkin.dev/tokens: %q}
spec:
  ports: [{name: game, portPolicy: None, protocol: %s, containerPort: %[4]d}]
status:
  state: Allocated
  addresses: [{type: PodIP, address: 127.0.0.1}]
  ports: [{name: game, port: %[4]d}]
`, g.name, base64.StdEncoding.EncodeToString(g.token), g.protocol, g.port)
}

// startChat starts a WebSocket server.
func startChat() (game, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return game{}, err
	}
	go func() {
		_ = http.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{OriginPatterns: []string{"*"}}); err == nil {
				echo(websocket.NetConn(r.Context(), ws, websocket.MessageBinary))
			}
		}))
	}()
	return newGame("chat", "TCP", l), nil
}

// startArena starts a server with plain UDP and TCP.
func startArena() (game, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return game{}, err
	}
	udp, err := net.ListenPacket("udp", l.Addr().String())
	if err != nil {
		return game{}, err
	}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go echo(conn)
		}
	}()
	go func() {
		for buf := make([]byte, 1500); ; {
			if n, from, err := udp.ReadFrom(buf); err == nil {
				_, _ = udp.WriteTo(buf[:n], from)
			}
		}
	}()
	return newGame("arena", "TCPUDP", l), nil
}

func echo(conn net.Conn) {
	defer conn.Close()
	_, _ = io.Copy(conn, conn)
}
