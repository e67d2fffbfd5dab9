// Command browser is all that a browser game needs around Postern, on one
// machine: two portless game servers, a certificate and a page.
//
//	go run ./examples/browser
//
// It prints the command with which to start the proxy, and the page's address.
package main

import (
	"context"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

//go:embed index.html play.js
var page embed.FS

func main() {
	pageAddress := flag.String("page", "127.0.0.1:8080", "`address` to serve the page on")
	webPort := flag.Int("web-port", 8443, "the proxy's web `port`")
	flag.Parse()
	if err := run(*pageAddress, *webPort); err != nil {
		log.Fatal(err)
	}
}

func run(pageAddress string, webPort int) error {
	stopped, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "postern-browser")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cert, key, servers := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"), filepath.Join(dir, "gameservers.yaml")

	chat, chatErr := startChat()
	arena, arenaErr := startArena()
	der, certErr := writeCertificate(cert, key)
	listener, err := net.Listen("tcp", pageAddress)
	if err := errors.Join(chatErr, arenaErr, certErr, err); err != nil {
		return err
	}
	if err := os.WriteFile(servers, []byte(chat.manifest()+arena.manifest()), 0o600); err != nil {
		return err
	}

	http.Handle("/", http.FileServerFS(page))
	http.HandleFunc("/match.json", func(w http.ResponseWriter, _ *http.Request) {
		inURL := base64.RawURLEncoding.EncodeToString
		_ = json.NewEncoder(w).Encode(map[string]any{
			"proxy": fmt.Sprint("127.0.0.1:", webPort), "certificateHash": sha256.Sum256(der),
			"chat": inURL(chat.token), "arena": inURL(arena.token),
		})
	})
	go func() { _ = http.Serve(listener, nil) }()

	fmt.Printf("In another terminal, run:\n\n  postern proxy --bind 127.0.0.1 --gameservers-file %s --web-port %d --tls-cert %s --tls-key %s\n\nThen open http://%s\n",
		servers, webPort, cert, key, listener.Addr())
	<-stopped.Done()
	return nil
}
